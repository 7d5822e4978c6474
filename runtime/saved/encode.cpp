#include <algorithm>
#include <map>
#include <unordered_map>

#include <warpweld/compile.hpp>

#include "runtime/plan/winograd_filters.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/frame.hpp"
#include "runtime/saved/index_generated.h"
#include "runtime/saved/panels.hpp"
#include "runtime/tensor/floats.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::saved {
namespace {

using flatbuffers::Offset;

static_assert(static_cast<int>(DataType::F64) == static_cast<int>(index::DataType::MAX) &&
              static_cast<int>(Target::Hip) == static_cast<int>(index::Target::MAX) &&
              static_cast<int>(Space::Scalars) == static_cast<int>(index::Space::MAX));

std::string_view bytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.rawData()), tensor.size() * sizeOf(tensor.type())};
}

std::string_view bytesOf(const std::vector<std::byte>& code) {
  return {reinterpret_cast<const char*>(code.data()), code.size()};
}

/// A packed weight's first column, a key that does not depend on the panel width. Empty for other tensors.
std::string firstColumn(const Tensor& tensor) {
  if (!haveSameRows(tensor, tensor)) return {};
  return std::string(bytesOf(tensor.strided({tensor.shape()[2]}, {tensor.shape()[3]}).dense()));
}

bool canBeCutFrom(const Tensor& from, const Tensor& wanted) {
  if (!haveSameRows(from, wanted)) return false;
  const Tensor cut = Tensor::allocate(wanted.type(), wanted.shape());
  recut(from, cut);
  return bytesOf(cut) == bytesOf(wanted);
}

bool isWinogradOf(const Tensor& filters, const Tensor& wanted) {
  if (!winogradSide(filters.shape(), wanted.shape())) return false;
  const Tensor transformed = Tensor::allocate(DataType::F32, wanted.shape());
  transformFilters(filters, transformed);
  return bytesOf(transformed) == bytesOf(wanted);
}

class Encoder {
 public:
  std::vector<std::string_view> file(const Contents& contents);

 private:
  using Text = Offset<flatbuffers::String>;

  template <typename Items>
  auto list(const Items& items) {
    std::vector<decltype(put(*items.begin()))> entries;
    for (const auto& item : items) entries.push_back(put(item));
    return builder_.CreateVector(entries);
  }

  Offset<flatbuffers::Vector<int64_t>> numbers(const Shape& shape) { return builder_.CreateVector(shape); }

  index::Blob blob(std::string_view bytes) {
    const auto [entry, isNew] = blobs_.try_emplace(bytes);
    if (isNew) entry->second = frame_.add(bytes);
    return {entry->second, bytes.size()};
  }

  /// The tensor of 16 bits from which loading can make `tensor`: a constant of the plan, or else a new one.
  /// Undefined if there is none.
  Tensor halvesFor(const Tensor& tensor) {
    constexpr int64_t fewestElements = 1024;
    if (tensor.type() != DataType::F32 || tensor.size() < fewestElements) return {};
    for (const Tensor& filters : halves_) {
      if (isWinogradOf(filters, tensor)) return filters;
    }
    // The file's blobs point into these.
    return made_.emplace_back(asExactHalves(tensor));
  }

  /// Adds a tensor, and returns its index among the program's tensors.
  uint32_t put(const Tensor& tensor) {
    const std::string_view bytes = bytesOf(tensor);
    const std::pair key(tensor.type(), tensor.shape());
    if (places_[bytes].contains(key)) return places_[bytes].at(key);
    const Tensor halves = halvesFor(tensor);
    const uint32_t source = halves.defined() ? put(halves) : 0;
    const auto entry = places_[bytes].emplace(key, static_cast<uint32_t>(tensors_.size())).first;

    const auto type = static_cast<index::DataType>(tensor.type());
    if (halves.defined()) {
      tensors_.push_back(index::CreateTensor(builder_, type, numbers(tensor.shape()), nullptr, 0, source));
      return entry->second;
    }
    std::vector<Stored>& alike = stored_[firstColumn(tensor)];
    const auto whole =
        blobs_.contains(bytes) ? alike.end() : std::ranges::find_if(alike, [&](const Stored& other) {
          return canBeCutFrom(other.tensor, tensor);
        });
    if (whole != alike.end()) {
      tensors_.push_back(index::CreateTensor(builder_, type, numbers(tensor.shape()), nullptr, whole->place));
    } else {
      const index::Blob data = blob(bytes);
      tensors_.push_back(index::CreateTensor(builder_, type, numbers(tensor.shape()), &data));
      if (haveSameRows(tensor, tensor)) alike.push_back({tensor, entry->second});
    }
    return entry->second;
  }

  Text put(const std::string& text) { return builder_.CreateSharedString(text); }

  Offset<index::Property> put(const std::pair<const std::string, std::string>& property) {
    return index::CreateProperty(builder_, put(property.first), put(property.second));
  }

  Offset<index::Dimension> put(const Dimension& dimension) {
    return index::CreateDimension(builder_, dimension.extent, put(dimension.name));
  }

  Offset<index::Port> put(const Port& port) {
    return index::CreatePort(builder_, put(port.name), static_cast<index::DataType>(port.type),
                             numbers(port.shape), numbers(port.strides), numbers({}));
  }

  Offset<index::CodeModule> put(const CodeModule& module) {
    const index::Blob code = blob(bytesOf(module.bytes));
    const index::Blob ptx = blob(bytesOf(module.ptx));
    return index::CreateCodeModule(builder_, &code, &ptx);
  }

  Offset<index::OpaqueKernel> put(const OpaqueKernel& opaque) {
    return index::CreateOpaqueKernel(builder_, static_cast<index::OpaqueKind>(opaque.kind),
                                     static_cast<index::DataType>(opaque.type), opaque.rows, opaque.length,
                                     opaque.count, opaque.width, opaque.descending,
                                     static_cast<index::Update>(opaque.update));
  }

  Offset<index::Kernel> put(const KernelEntry& kernel) {
    const index::Extents grid(kernel.grid[0], kernel.grid[1], kernel.grid[2]);
    const index::Extents block(kernel.block[0], kernel.block[1], kernel.block[2]);
    return index::CreateKernel(builder_, put(kernel.name), kernel.module, kernel.entryOffset, kernel.tasks,
                               kernel.scratchBytes, kernel.opaque ? put(*kernel.opaque) : 0, &grid, &block,
                               put(kernel.resources));
  }

  Offset<index::InputForm> put(const InputForm& form) {
    return index::CreateInputForm(builder_, form.given, numbers(form.shape), numbers(form.strides),
                                  form.value.defined() ? static_cast<int32_t>(put(form.value)) : -1);
  }

  Offset<index::Metadata> put(const Metadata& metadata) {
    return index::CreateMetadata(builder_, put(metadata.producer), put(metadata.producerVersion),
                                 put(metadata.domain), metadata.version, put(metadata.description),
                                 put(metadata.graphName), put(metadata.graphDescription),
                                 list(metadata.properties));
  }

  Offset<index::ValueInfo> put(const ValueInfo& value) {
    return index::CreateValueInfo(builder_, put(value.name), static_cast<index::DataType>(value.type),
                                  list(value.shape), value.hasShape, value.hasDefault, value.decidesShape);
  }

  Offset<index::Step> put(const Step& step) {
    std::vector<index::BufferRef> arguments;
    for (const BufferRef& buffer : step.arguments)
      arguments.emplace_back(static_cast<index::Space>(buffer.space), buffer.index, buffer.offset,
                             buffer.bytes);
    return index::CreateStep(builder_, step.kernel, builder_.CreateVectorOfStructs(arguments),
                             list(step.nodes), step.bytes, step.flops, list(step.sites), 0,
                             static_cast<index::StepKind>(step.kind));
  }

  Offset<index::Plan> put(const Plan& plan, const PlanSizes* sizes) {
    halves_.clear();
    std::ranges::copy_if(plan.constants, std::back_inserter(halves_), [](const Tensor& constant) {
      return constant.defined() && isFloat(constant.type()) && sizeOf(constant.type()) == 2;
    });
    return index::CreatePlan(builder_, static_cast<index::Target>(plan.target), put(plan.arch),
                             list(plan.cpuFeatures), plan.emulated, plan.oldestDriver, plan.oldestPtxDriver,
                             list(plan.inputs), list(plan.outputs), list(plan.constants), plan.arenaBytes,
                             plan.statusBytes, list(modulesOf(plan)), list(plan.kernels), list(plan.steps),
                             sizes != nullptr ? put(*sizes) : 0);
  }

  Offset<index::ShapeInstruction> put(const ShapeProgram::Instruction& instruction) {
    return index::CreateShapeInstruction(builder_, static_cast<index::ShapeOp>(instruction.op), instruction.a,
                                         instruction.b);
  }

  Offset<index::Slots> put(const std::vector<PlanSizes::Slot>& slots) {
    return index::CreateSlots(builder_, builder_.CreateVector(slots));
  }

  Offset<index::KernelSizes> put(const PlanSizes::Kernel& kernel) {
    return index::CreateKernelSizes(builder_, kernel.tasks, kernel.scratchBytes,
                                    builder_.CreateVector(kernel.opaqueSizes));
  }

  Offset<index::ArgumentSizes> put(const PlanSizes::Argument& argument) {
    return index::CreateArgumentSizes(builder_, argument.offset, argument.bytes, argument.zeroedBytes);
  }

  Offset<index::Check> put(const PlanSizes::Check& check) {
    return index::CreateCheck(builder_, static_cast<index::CheckKind>(check.kind), check.a, check.b,
                              check.symbol, put(check.failure));
  }

  Offset<index::ReadStep> put(const PlanSizes::Read& read) {
    return index::CreateReadStep(builder_, read.isBool, read.firstSymbol, read.count, read.range.low,
                                 read.range.high);
  }

  Offset<index::CopyStep> put(const PlanSizes::Copy& copy) {
    return index::CreateCopyStep(builder_, static_cast<index::DataType>(copy.type),
                                 builder_.CreateVector(copy.shape), builder_.CreateVector(copy.fromStrides),
                                 builder_.CreateVector(copy.toStrides));
  }

  Offset<index::Varying> put(const PlanSizes::Loop::Varying& extent) {
    return index::CreateVarying(builder_, extent.inside, extent.after, extent.first, extent.next);
  }

  Offset<index::Joined> put(const PlanSizes::Loop::Joined& extent) {
    return index::CreateJoined(builder_, extent.symbol, extent.each, extent.isSum);
  }

  Offset<index::LoopStep> put(const PlanSizes::Loop& loop) {
    return index::CreateLoopStep(builder_, loop.bodySteps, loop.turns, loop.goesOn, loop.turnSymbol,
                                 builder_.CreateVector(loop.carried), builder_.CreateVector(loop.returned),
                                 list(loop.varying), list(loop.joined), list(loop.checks), put(loop.uneven));
  }

  Offset<index::StepSizes> put(const PlanSizes::Step& step) {
    return index::CreateStepSizes(builder_, step.flops, list(step.arguments), step.hasElements,
                                  list(step.checks), step.read ? put(*step.read) : 0,
                                  step.copy ? put(*step.copy) : 0, step.loop ? put(*step.loop) : 0);
  }

  Offset<index::Allocation> put(const PlanSizes::Allocation& allocation) {
    return index::CreateAllocation(builder_, allocation.bytes, allocation.firstStep, allocation.lastStep);
  }

  Offset<index::Scalars> put(const PlanSizes::Scalars& scalars) {
    return index::CreateScalars(builder_, scalars.constant, builder_.CreateVector(scalars.values));
  }

  Offset<index::Resize> put(const PlanSizes::Resize& resize) {
    const ResizeAxis& axis = resize.axis;
    return index::CreateResize(builder_, static_cast<index::ResizeMode>(axis.mode),
                               static_cast<index::ResizeCoordinates>(axis.coordinates),
                               static_cast<index::ResizeRounding>(axis.rounding), axis.numerator,
                               axis.denominator, axis.cubicCoefficient, axis.antialias, axis.excludeOutside,
                               axis.isFixedPoint, resize.inputs, resize.outputs, resize.taps, resize.slope,
                               resize.starts, resize.weights,
                               static_cast<index::DataType>(resize.weightType));
  }

  Offset<index::PlanSizes> put(const PlanSizes& sizes) {
    const auto& wanted = sizes.wanted;
    return index::CreatePlanSizes(
        builder_, list(sizes.shapes.instructions), builder_.CreateVector(sizes.shapes.guards),
        list(sizes.outputShapes), list(sizes.kernels), list(sizes.steps), list(sizes.allocations),
        list(sizes.scalars), list(sizes.resizes),
        wanted ? index::CreateWanted(builder_, wanted->symbol, wanted->range.low, wanted->range.high) : 0,
        sizes.isStepwise);
  }

  Offset<index::PinnedSize> put(const PinnedSizes::value_type& pinned) {
    return index::CreatePinnedSize(builder_, static_cast<uint32_t>(pinned.first), pinned.second);
  }

  Offset<index::Variant> put(const SavedVariant& variant) {
    variant.fillConstants();
    const std::optional<Ranges>& ranges = variant.ranges;
    return index::CreateVariant(
        builder_, list(variant.signature),
        ranges ? put(*ranges->plan->plan, ranges->plan->sizes.get())
               : put(*variant.plan, variant.plan->stepwise.get()),
        list(variant.notes.warnings),
        ranges ? index::CreateRanges(builder_, list(ranges->smallest), list(ranges->largest)) : 0,
        list(variant.pinnedSizes));
  }

  struct Stored {
    Tensor tensor;
    uint32_t place = 0;
  };

  flatbuffers::FlatBufferBuilder builder_;
  FrameWriter frame_;
  std::vector<Offset<index::Tensor>> tensors_;
  /// Both maps are keyed by content, so that equal data is stored once.
  std::unordered_map<std::string_view, uint64_t> blobs_;
  std::unordered_map<std::string_view, std::map<std::pair<DataType, Shape>, uint32_t>> places_;
  /// The packed weights from which others may be repacked, by `firstColumn`.
  std::unordered_map<std::string, std::vector<Stored>> stored_;
  /// The present plan's constants of f16 and bf16, and those that `halvesFor` has made.
  std::vector<Tensor> halves_;
  std::vector<Tensor> made_;
};

std::vector<std::string_view> Encoder::file(const Contents& contents) {
  const auto variants = list(contents.variants);
  builder_.Finish(index::CreateProgram(builder_, put(std::string(version())), put(contents.metadata),
                                       list(contents.inputs), list(contents.outputs),
                                       builder_.CreateVector(tensors_), variants));
  return frame_.finish({reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()});
}

}  // namespace

void encode(const Contents& contents, const std::function<void(std::span<const std::string_view>)>& write) {
  for (const SavedVariant& variant : contents.variants) {
    try {
      checkVariant(contents, variant);
    } catch (const Error& error) {
      throw Error(ErrorKind::Internal, std::string("the program to be saved ") + error.what());
    }
  }
  Encoder encoder;
  write(encoder.file(contents));
}

}  // namespace warpweld::saved
