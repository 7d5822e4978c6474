#include "codegen/cpu/contraction/packing.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/kernel/four_bits.hpp"
#include "codegen/kernel/index.hpp"
#include "codegen/kernel/scalar.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/tensor/floats.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

/// The rows that one task packs.
constexpr int64_t rowsPerTask = 1024;

/// What `variables` add to `index`, for all their values in row-major order.
Shape offsetsOf(const kernel::Sum& index, llvm::ArrayRef<Expr> variables) {
  Shape offsets{0};
  for (const Expr variable : variables) {
    Shape own(variable.extent());
    for (const auto [value, coefficient] : index.terms) {
      if (!value.dependsOn(variable)) continue;
      for (int64_t i = 0; i < variable.extent(); ++i)
        own[i] += coefficient * kernel::rangeWhile(value, variable, {i, i}).low;
    }
    Shape all;
    all.reserve(offsets.size() * own.size());
    for (const int64_t before : offsets) {
      for (const int64_t offset : own) all.push_back(before + offset);
    }
    offsets = std::move(all);
  }
  return offsets;
}

/// The load of the constant that a weight comes from.
Expr constantIn(const Problem& problem) {
  return loadIn(problem.words ? problem.words->weight : problem.weight);
}

/// Where each weight lies in its constant: at the sum of one entry of each list. A row of a panel is one
/// step.
struct Sources {
  Sources(const Problem& problem, const PanelOrder& order) {
    const kernel::Sum index(constantIn(problem).operand(0));
    start = index.constant;
    outers = offsetsOf(index, order.outer);
    columns = offsetsOf(index, order.column);
    steps = offsetsOf(index, order.steps);
    if (!problem.words) return;
    members = offsetsOf(index, problem.words->member);
    for (const int64_t word : offsetsOf(kernel::Sum(problem.channel), order.steps))
      membersInside.push_back(
          std::min(problem.words->channels.fixed() - word * std::ssize(members), std::ssize(members)));
  }

  int64_t start = 0;
  Shape outers;
  Shape columns;
  Shape steps;
  Shape members{0};
  /// With words: for each step, how many of its members are channels.
  Shape membersInside;
};

/// Copies the weights from `source` into `packed`. `Element` is an integer of the size of one.
template <typename Element>
void gather(const Tensor& source, const Sources& sources, const Tensor& packed) {
  const auto* from = static_cast<const Element*>(source.rawData());
  auto* to = static_cast<Element*>(packed.mutableRawData());
  const int64_t depth = std::ssize(sources.steps);
  const int64_t members = std::ssize(sources.members);
  const int64_t panels = packed.shape()[1];
  const int64_t width = packed.shape()[3];
  const int64_t rows = packed.size() / width;
  parallelFor(ceilDiv(rows, rowsPerTask), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * rowsPerTask; row < std::min(end * rowsPerTask, rows); ++row) {
      const int64_t panel = row / depth;
      const int64_t first = panel % panels * width;
      const int64_t count = std::min(width, std::ssize(sources.columns) - first);
      const int64_t start = sources.start + sources.outers[panel / panels] + sources.steps[row % depth];
      const int64_t inside = sources.membersInside.empty() ? 1 : sources.membersInside[row % depth];
      Element* out = to + row * width * members;
      std::fill(out + (inside == members ? count * members : 0), out + width * members, Element{0});
      for (int64_t member = 0; member < inside; ++member) {
        const int64_t origin = start + sources.members[member];
        for (int64_t i = 0; i < count; ++i)
          out[i * members + member] = from[origin + sources.columns[first + i]];
      }
    }
  });
}

/// The result's shape is [outer][panel][step][width], by which a saved program recognises weights that differ
/// only in width.
Tensor packConstant(const kernel::Kernel& kernel, const Problem& problem, const PanelOrder& order) {
  const Tensor& source = kernel.buffers[constantIn(problem).integer()].data;
  const Sources sources(problem, order);
  Tensor packed =
      Tensor::allocate(problem.words ? static_cast<DataType>(problem.weight.type()) : source.type(),
                       {order.outer.extent(), order.panels().fixed(), volumeOf(order.steps), order.width});
  switch (sizeOf(source.type())) {
    case 1: gather<uint8_t>(source, sources, packed); break;
    case 2: gather<uint16_t>(source, sources, packed); break;
    case 4: gather<uint32_t>(source, sources, packed); break;
    default: gather<uint64_t>(source, sources, packed); break;
  }
  return packed;
}

}  // namespace

Expr PanelOrder::index(Expr atOuter, Expr panel, Expr offset) const {
  return (atOuter * panels() + panel) * panelSize() + positionOf(steps) * width + offset;
}

bool isPackable(const Problem& problem) {
  const Expr element = constantIn(problem);
  if (!problem.hasConstantWeights || (problem.words && problem.words->weight != element)) return false;
  if (element.operand(0).isSymbolic() ||
      !tripsOf({problem.group, problem.filter, problem.channel}).isConstant())
    return false;
  return llvm::all_of(kernel::Sum(element.operand(0)).terms,
                      [](const auto& term) { return term.value.variables().size() == 1; });
}

PackedWeights::PackedWeights(Launches& launches, const Problem& problem, PanelOrder order, bool expands)
    : order_(std::move(order)), weight_(problem.weight), stored_(problem.words ? weight_ : loadIn(weight_)) {
  if (!isPackable(problem)) {
    packWhileRunning(launches, [&](Expr panel, Expr offset) {
      return kernel::Substitution(order_.column, order_.columnAt(panel, offset))(weight_);
    });
    return;
  }
  kernel::Kernel& kernel = launches.kernel();
  Tensor table = packConstant(kernel, problem, order_);
  const bool onlyWidens = stored_ != weight_ && weight_.type() == kernel::Type::F32 &&
                          bitsOf(stored_.type()) <= 16 &&
                          weight_ == cast(kernel::Type::F32, kernel::widen(stored_));
  if (expands && onlyWidens) {
    table = asFloats(table);
    stored_ = weight_;
  }
  hasFourBits_ = stored_ != weight_ && kernel.buffers[stored_.integer()].hasFourBits;
  buffer_ = kernel.addTable(hasFourBits_ ? kernel::inFourBits(table, order_.width) : table);
  if (expands && stored_ != weight_) {
    const PackedWeights narrow = *this;
    packWhileRunning(launches,
                     [&](Expr panel, Expr offset) { return narrow.at(order_.outer, panel, offset); });
  }
}

void PackedWeights::packWhileRunning(Launches& launches, llvm::function_ref<Expr(Expr, Expr)> weightAt) {
  kernel::Context& context = weight_.context();
  buffer_ = launches.addTemporary(weight_.type(), order_.size());
  std::vector<kernel::Stage> stages;
  const auto addStage = [&](int64_t first, const Extent& panels, int64_t width) {
    const Expr panel = context.variable("panel", panels);
    const Expr offset = context.variable("m", width);
    Exprs variables{order_.outer, panel, offset};
    llvm::append_range(variables, order_.steps);
    stages.push_back(
        {variables,
         {{buffer_, order_.index(order_.outer, panel + first, offset), weightAt(panel + first, offset)}}});
  };
  if (order_.column.isSymbolic()) {
    addStage(0, order_.panels(), order_.width);
  } else {
    const int64_t whole = order_.column.extent() / order_.width;
    const int64_t rest = order_.column.extent() % order_.width;
    if (whole > 0) addStage(0, whole, order_.width);
    if (rest > 0) addStage(whole, 1, rest);
  }
  launches.add(std::move(stages));
  stored_ = weight_;
  hasFourBits_ = false;
}

Expr PackedWeights::at(Expr outer, Expr panel, Expr offset) const {
  const Expr index = order_.index(outer, panel, offset);
  if (stored_ == weight_) return load(weight_.type(), buffer_, index);
  const Expr row = (outer * order_.panels() + panel) * tripsOf(order_.steps) + positionOf(order_.steps);
  kernel::Substitution place(
      stored_, hasFourBits_ ? kernel::loadFourBits(stored_.type(), buffer_, order_.width, row, offset)
                            : load(stored_.type(), buffer_, index));
  place.set(order_.outer, outer);
  place.set(order_.column, order_.columnAt(panel, offset));
  return place(weight_);
}

void PanelPrefetch::attach(const Launches& launches, llvm::MutableArrayRef<Expr> row) const {
  // A single pass has no time to spare, and the hardware prefetcher follows its one stream.
  if (passes == 1) return;
  const int64_t line = static_cast<int64_t>(cacheLineBytes) / bytesOf(launches.kernel().buffers[buffer].type);
  const int64_t share = ceilDiv(width, passes);
  const Expr start = next + (pass * steps + step) * share;
  for (int64_t i = 0; i < std::min(ceilDiv(share, line), std::ssize(row)); ++i)
    row[i] = prefetch(row[i], buffer, start + i * line);
}

}  // namespace warpweld::cpu::contraction
