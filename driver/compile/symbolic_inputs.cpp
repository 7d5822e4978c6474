#include "driver/compile/symbolic_inputs.hpp"

#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <format>

#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"

namespace warpweld::pipeline {
namespace {

/// The sizes that cost models assume: of a batch, of an axis of a volume, and of any other axis.
constexpr int64_t nominalBatch = 1;
constexpr int64_t nominalSideOfVolume = 64;
constexpr int64_t nominalLength = 256;

int64_t nominalExtent(llvm::StringRef name, size_t axis, size_t rank) {
  if (name.contains_insensitive("batch") || (axis == 0 && rank >= 3)) return nominalBatch;
  return rank >= 5 ? nominalSideOfVolume : nominalLength;
}

/// Whether a dimension's name can stand in the text of an extent, and so in the IR's dumps.
bool isIdentifier(llvm::StringRef name) {
  constexpr size_t longest = 32;
  return !name.empty() && name.size() <= longest && llvm::isAlpha(name.front()) &&
         llvm::all_of(name, [](char letter) { return llvm::isAlnum(letter) || letter == '_'; });
}

}  // namespace

SymbolicInputs::SymbolicInputs(const Model& model, const Signature& signature, const CompileOptions& options,
                               Ranges ranges)
    : model_(model),
      signature_(signature),
      options_(options),
      inputs_(symbolicInputsOf(signature)),
      symbols_(1) {
  size_t number = 0;
  for (const auto& [input, form] : llvm::zip_equal(model.inputs(), signature)) {
    for (size_t axis = 0; axis < form.shape.size(); ++axis, ++number) {
      const bool isDynamic = !input.hasShape || axis >= input.shape.size() || input.shape[axis].extent < 0;
      if (isDynamic && !form.value.defined()) addAxis(input, axis, number, form.shape[axis], ranges);
    }
  }
  if (inputs_ && takesSymbols(options)) return;
  const auto all = llvm::to_vector(llvm::make_first_range(axes_));
  pin(all,
      inputs_ ? "the reference runs one shape at a time" : "an input is neither dense nor channels last");
}

void SymbolicInputs::addAxis(const ValueInfo& input, size_t axis, size_t number, int64_t extent,
                             Ranges ranges) {
  const size_t rank = signature_[&input - model_.inputs().data()].shape.size();
  const std::string name = axis < input.shape.size() ? input.shape[axis].name : "";
  Axis added{{.number = number,
              .name = isIdentifier(name) ? name : std::format("_{}", number),
              .range = {1, maxSymbolicElements},
              .nominal = nominalExtent(name, axis, rank),
              .actual = extent}};
  given_[number] =
      symbols_.front().add({number, std::format("_{}", number), {-INT64_MAX, INT64_MAX}, extent, extent});
  if (const auto range = options_.dimRanges.find(name);
      ranges == Ranges::Given && range != options_.dimRanges.end()) {
    const auto [low, high] = range->second;
    added.symbol.range = {std::max<int64_t>(low, 1), high};
    if (low == 0 && extent > 0) guards_.push_back(given(number) - 1);
    added.symbol.nominal =
        std::llround(std::sqrt(static_cast<double>(added.symbol.range.low) * static_cast<double>(high)));
  }

  // Exporters reuse names, so two axes with one name need not be equal. Nor need a run have the given extent.
  const auto agrees = [&](const Extent& other) {
    const Extent difference = given(number) - other;
    const Extent distance = max(difference, -difference);
    rangeGuards_.push_back(difference.actual() == 0 ? -distance : distance - 1);
    return difference.actual() == 0;
  };
  const auto named =
      llvm::find_if(axes_, [&](const auto& other) { return other.second.symbol.name == added.symbol.name; });
  const auto shape = options_.shapes.find(input.name);
  if (named != axes_.end() && agrees(given(named->first))) {
    added.sameAs = named->first;
  } else if (shape != options_.shapes.end() && axis < shape->second.size()) {
    added.isPinned = agrees(shape->second[axis]);
  } else if (options_.dims.contains(name)) {
    added.isPinned = agrees(options_.dims.at(name));
  }
  if (named != axes_.end()) added.symbol.name = std::format("_{}", number);
  const Range range = added.symbol.range;
  axes_[number] = added;
  if (added.sameAs || added.isPinned) return;
  if (extent < range.low || extent > range.high || range.low == range.high) {
    pin({&number, 1}, "its extent is 0, very large, or the only one in its range");
  } else {
    rangeGuards_.insert(rangeGuards_.end(), {given(number) - range.low, range.high - given(number)});
  }
}

void SymbolicInputs::guardEqual(const Extent& a, const Extent& b) {
  guards_.insert(guards_.end(), {a - b, b - a});
}

bool SymbolicInputs::hasSymbols() const {
  return llvm::any_of(llvm::make_second_range(axes_),
                      [](const Axis& axis) { return !axis.isPinned && !axis.sameAs; });
}

void SymbolicInputs::pin(std::span<const size_t> numbers, const std::string& cause) {
  for (const size_t number : numbers) {
    Axis& axis = axes_.at(number);
    if (axis.sameAs || std::exchange(axis.isPinned, true)) continue;
    guardEqual(given(number), axis.symbol.actual);
    notes_.push_back(std::format("dimension {} is compiled as the constant {}: {}", axis.symbol.name,
                                 axis.symbol.actual, cause));
  }
}

void SymbolicInputs::merge(size_t first, size_t second) {
  guardEqual(given(first), given(second));
  axes_.at(std::max(first, second)).sameAs = std::min(first, second);
}

importer::Specialization SymbolicInputs::nextSpecialization() {
  Symbols& symbols = symbols_.emplace_back();
  importer::Specialization specialization = specialize(model_, signature_, options_);
  std::map<size_t, Extent> extents;
  for (const auto& [number, axis] : axes_) {
    if (axis.sameAs) {
      extents[number] = extents.at(*axis.sameAs);
    } else {
      extents[number] = axis.isPinned ? axis.symbol.actual : symbols.add(axis.symbol);
    }
  }
  if (!hasSymbols() || !inputs_) return specialization;
  specialization.symbols = &symbols;
  size_t number = 0;
  auto input = specialization.inputs.begin();
  for (const SymbolicPlan::Input& form : *inputs_) {
    if (!form.given) continue;
    for (Extent& extent : input->shape) {
      if (const auto found = extents.find(number++); found != extents.end()) extent = found->second;
    }
    if (form.channelsAxis) {
      auto order = llvm::to_vector(llvm::seq<int64_t>(static_cast<int64_t>(form.rank)));
      std::rotate(order.begin() + *form.channelsAxis, order.begin() + *form.channelsAxis + 1, order.end());
      input->strides = stridesFor(input->shape, order);
    }
    ++input;
  }
  return specialization;
}

void SymbolicInputs::compile(Attempt attempt) {
  for (bool isDone = false; !isDone;) {
    const importer::Specialization specialization = nextSpecialization();
    const auto keepGuards = [&] { llvm::append_range(guards_, symbols_.back().guards()); };
    try {
      attempt(specialization, hasSymbols() ? &shapes_ : nullptr);
      keepGuards();
      guardsBeforeRefusal_.reset();
      isDone = true;
    } catch (const PinSymbols& pinned) {
      keepGuards();
      pin(pinned.symbols, (pinned.cause.empty() ? "the compiler" : pinned.cause) + " needs a fixed size");
    } catch (const MergeSymbols& equal) {
      keepGuards();
      merge(equal.first, equal.second);
    } catch (const Error& error) {
      if (!hasSymbols() ||
          (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported))
        throw;
      keepGuards();
      guardsBeforeRefusal_ = guards_.size();
      pin(llvm::to_vector(llvm::make_first_range(axes_)), std::string("with symbols, ") + error.what());
    }
  }
}

std::shared_ptr<const SymbolicPlan> SymbolicInputs::planOf(const CompiledGraph& graph) {
  if (!hasSymbols() || !inputs_) return nullptr;
  for (const Extent& guard : rangeGuards_) shapes_.guard(guard);
  for (const Extent& guard : guards_) shapes_.guard(guard);
  for (const Extent& guard : symbols_.back().guards()) shapes_.guard(guard);
  auto sizes = std::make_shared<PlanSizes>(*graph.sizes);
  sizes->shapes = shapes_.program();
  return std::make_shared<const SymbolicPlan>(graph.plan, *inputs_, std::move(sizes));
}

ShapeProgram SymbolicInputs::guards() const {
  ShapeProgramBuilder builder;
  for (const Extent& guard : guards_.slice(0, guardsBeforeRefusal_.value_or(guards_.size())))
    builder.guard(guard);
  return builder.program();
}

}  // namespace warpweld::pipeline
