#include "runtime/program/program.hpp"

#include <algorithm>
#include <chrono>
#include <format>
#include <utility>

#include <warpweld/hosting.hpp>
#include <warpweld/stream.hpp>

#include "runtime/base/block_pool.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/gpu/emulator/counts.hpp"
#include "runtime/gpu/executable.hpp"
#include "runtime/plan/compilation.hpp"
#include "runtime/plan/pinned_sizes.hpp"
#include "runtime/program/catalog.hpp"
#include "runtime/program/layouts.hpp"
#include "runtime/program/run_seeds.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld {
namespace {

/// One run's tensors in the model's order, and their addresses in the plan's.
struct Call {
  Bound inputs;
  Bound outputs;
  Tensor seed;
  std::vector<const void*> inputAddresses;
  std::vector<void*> outputAddresses;
};

/// A Call that reuses the vectors of this thread's previous one, so that a steady run allocates nothing.
class ReusedCall : public Call {
 public:
  ReusedCall() : Call(std::move(spare())) {}
  ReusedCall(const ReusedCall&) = delete;
  ReusedCall& operator=(const ReusedCall&) = delete;
  ~ReusedCall() { spare() = std::move(static_cast<Call&>(*this)); }

 private:
  static Call& spare() {
    thread_local Call call;
    return call;
  }
};

bool isAligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.rawData()) % sizeOf(tensor.type()) == 0;
}

/// The times of one profiled run: each step, and each layout copy.
struct RunTimes {
  std::vector<double> steps;
  std::vector<KernelInfo> copies;
};

/// Allocates a tensor. A large one's memory returns to `pool` when its last handle goes.
Tensor allocateFrom(const std::shared_ptr<BlockPool>& pool, DataType type, const Shape& shape,
                    const Shape& strides) {
  // Below this size, malloc keeps the pages itself.
  constexpr int64_t leastRecycledBytes = 64 << 10;
  const ByteRange range = byteRange(type, shape, strides);
  const auto element = static_cast<int64_t>(sizeOf(type));
  if (range.size() < leastRecycledBytes)
    return Tensor::allocate(type, {range.size() / element}).strided(shape, strides, -range.begin / element);
  const auto bytes = static_cast<size_t>(range.size());
  const std::shared_ptr<BlockPool::Block> block(pool->take(bytes, 2 * bytes).release(),
                                                [home = std::weak_ptr(pool)](BlockPool::Block* done) {
                                                  std::unique_ptr<BlockPool::Block> returned(done);
                                                  if (const auto alive = home.lock())
                                                    alive->give(std::move(returned));
                                                });
  return Tensor::view(type, static_cast<void*>(block->memory.get() - range.begin), shape, strides, block);
}

std::vector<std::shared_ptr<BlockPool>> poolsFor(const Binder& values) {
  constexpr size_t sparesEach = 4;
  std::vector<std::shared_ptr<BlockPool>> pools(values.values().size());
  for (auto& pool : pools) pool = std::make_shared<BlockPool>(sparesEach);
  return pools;
}

std::string nameOf(Device device) {
  if (device.kind == Device::Kind::Host) return "the host";
  return std::format("{} device {}", device.kind == Device::Kind::Cuda ? "CUDA" : "HIP", device.number);
}

gpu::GpuExecutable& onGpu(Variant& variant) {
  return dynamic_cast<gpu::GpuExecutable&>(variant.executable());
}

thread_local const StreamScope* currentStreamScope = nullptr;
thread_local const OutputScope* currentOutputScope = nullptr;

/// Runs and waits. Only a run on the program's own stream can be timed.
void runOnGpu(Variant& variant, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
              std::vector<double>* stepSeconds) {
  if (currentStreamScope == nullptr || stepSeconds != nullptr)
    return onGpu(variant).runTensors(inputs, outputs, stepSeconds);
  PendingRun(onGpu(variant).enqueue(inputs, outputs, currentStreamScope->stream())).wait();
}

/// The plan's inputs, and its outputs: undefined where the caller gave none.
std::pair<std::vector<Tensor>, std::vector<Tensor>> tensorsOf(const Call& call, const Variant& variant) {
  std::pair<std::vector<Tensor>, std::vector<Tensor>> tensors;
  for (const size_t position : variant.inputPositions()) tensors.first.push_back(*call.inputs[position]);
  for (const Tensor* output : call.outputs) tensors.second.push_back(output != nullptr ? *output : Tensor());
  return tensors;
}

}  // namespace

class Program::Impl {
 public:
  explicit Impl(ProgramSource source)
      : inputs_(std::move(source.inputs), "input"),
        outputs_(std::move(source.outputs), "output"),
        extents_(std::move(source.extents)),
        preparedOnly_(source.preparedOnly),
        device_(source.device),
        parallelism_(source.parallelism),
        identity_(std::move(source.identity)),
        catalog_(std::move(source.catalog)),
        ranged_(std::move(source.ranged)),
        variants_(inputs_, std::move(source.compiler)),
        inputPools_(poolsFor(inputs_)),
        outputPools_(poolsFor(outputs_)),
        seeds_(inputs_.values()) {}

  const Binder& inputs() const { return inputs_; }
  const Binder& outputs() const { return outputs_; }
  const Identity& identity() const { return identity_; }

  saved::Contents contents() const {
    if (catalog_) return catalog_->contents();
    saved::Contents contents{identity_.metadata, inputs_.values(), outputs_.values(), ranged_};
    for (const std::shared_ptr<Variant>& variant : variants_.compiled()) {
      const auto isItsSource = [&](const saved::SavedVariant& ranged) {
        return ranged.plan == variant->sharedPlan() ||
               (ranged.ranges && ranged.ranges->plan->plan == variant->plan().origin);
      };
      if (std::ranges::any_of(ranged_, isItsSource)) continue;
      contents.variants.push_back(
          {variant->signature(), variant->sharedPlan(), variant->pinned(), variant->compilation()});
    }
    return contents;
  }

  Compilation prepare(const NamedTensors& inputs) {
    Bound bound;
    inputs_.bind(inputs, bound);
    Tensor seed;
    seeds_.bind(bound, seed);
    checkDevices(inputs_, bound);
    return prepare(signatureOf(inputs_.values(), bound));
  }

  Compilation prepareShapes(const std::map<std::string, Shape>& shapes) {
    GivenExtents extents = extents_;
    for (const auto& [name, shape] : shapes) extents.shapes[name] = shape;
    DeclaredSignature declared = declaredSignature(inputs_, extents);
    if (!declared.signature) throw Error(ErrorKind::InvalidInput, declared.whyOpen);
    return prepare(std::move(*declared.signature));
  }

  /// Writes into `destinations`, or else gives all outputs in `results`.
  std::shared_ptr<Variant> run(const NamedTensors& inputs, const NamedTensors& destinations,
                               NamedTensors* results, RunTimes* times = nullptr) {
    const DefaultFloatMode floatMode;
    std::vector<double>* stepSeconds = times != nullptr ? &times->steps : nullptr;
    ReusedCall call;
    std::vector<Tensor> copies;
    std::shared_ptr<Variant> variant = begin(inputs, destinations, call, copies, times);
    const std::vector<Port>& ports = variant->plan().outputs;
    if (variant->plan().stepwise) {
      const auto stream =
          currentStreamScope != nullptr ? std::optional(currentStreamScope->stream()) : std::nullopt;
      return runStepwise(call, std::move(variant), results, stream, times);
    }
    if (device_.kind != Device::Kind::Host) {
      auto [given, wanted] = tensorsOf(call, *variant);
      for (size_t position = 0; results != nullptr && position < ports.size(); ++position) {
        wanted[position] = allocateResult(position, ports[position]);
        results->add(outputs_.values()[position].name, wanted[position]);
      }
      runOnGpu(*variant, given, wanted, stepSeconds);
      return variant;
    }

    call.inputAddresses.clear();
    for (const size_t position : variant->inputPositions())
      call.inputAddresses.push_back(call.inputs[position]->rawData());
    call.outputAddresses.clear();
    std::vector<std::pair<size_t, Tensor>> owned;
    for (size_t position = 0; position < ports.size(); ++position) {
      const Tensor* tensor = call.outputs[position];
      if (results != nullptr) {
        tensor = &owned.emplace_back(position, allocateResult(position, ports[position])).second;
      } else if (tensor == nullptr || !tensor->isDense() || !isAligned(*tensor)) {
        tensor = &owned.emplace_back(position, allocateOutput(position, ports[position])).second;
      }
      call.outputAddresses.push_back(tensor->mutableRawData());
    }

    variant->executable().run(call.inputAddresses, call.outputAddresses, stepSeconds);

    for (auto& [position, tensor] : owned) {
      if (call.outputs[position] != nullptr) {
        copyLayout(tensor, *call.outputs[position], outputs_.values()[position].name, times);
      } else if (results != nullptr) {
        results->add(outputs_.values()[position].name, std::move(tensor));
      }
    }
    return variant;
  }

  PendingRun enqueue(const NamedTensors& inputs, const NamedTensors& destinations, void* stream) {
    if (device_.kind == Device::Kind::Host)
      throw Error(ErrorKind::InvalidInput, "only a program for cuda or hip can be enqueued on a stream");
    ReusedCall call;
    std::vector<Tensor> copies;
    const std::shared_ptr<Variant> variant = begin(inputs, destinations, call, copies, nullptr);
    if (variant->plan().stepwise) {
      NamedTensors allocated;
      runStepwise(call, variant, currentOutputScope != nullptr ? &allocated : nullptr, stream, nullptr);
      return PendingRun([] {});
    }
    auto [given, wanted] = tensorsOf(call, *variant);
    for (size_t position = 0; currentOutputScope != nullptr && position < wanted.size(); ++position) {
      if (!wanted[position].defined())
        wanted[position] = allocateResult(position, variant->plan().outputs[position]);
    }
    return PendingRun(onGpu(*variant).enqueue(given, wanted, stream));
  }

 private:
  /// Checks a call's tensors, and finds the code for them. `copies` keeps the inputs that had to be copied.
  std::shared_ptr<Variant> begin(const NamedTensors& inputs, const NamedTensors& destinations, Call& call,
                                 std::vector<Tensor>& copies, RunTimes* times) {
    throwIfStopped();
    inputs_.bind(inputs, call.inputs);
    if (seeds_.bind(call.inputs, call.seed)) *call.seed.mutableData<int64_t>() = seeds_.next();
    outputs_.bind(destinations, call.outputs);
    checkDevices(inputs_, call.inputs);
    checkDevices(outputs_, call.outputs);
    std::shared_ptr<Variant> variant = select(call.inputs);
    for (size_t position = 0; !variant->plan().stepwise && position < call.outputs.size(); ++position)
      checkDestination(call, position, variant->plan().outputs[position]);
    copies = conform(variant->signature(), call.inputs, times);
    return variant;
  }

  /// Compiles for `signature`, and for each value of a pinned data symbol that has only a few.
  Compilation prepare(Signature signature) {
    const std::shared_ptr<Variant> first = obtain(std::move(signature), /*keep=*/true);
    std::shared_ptr<Variant> described = first;
    if (!catalog_) {
      forEachFewPinnedSizes(first->plan(), [&](const PinnedSizes& pinned) -> const Plan& {
        const std::shared_ptr<Variant> next =
            variants_.obtain(first->signature(), Shapes::Fixed, /*keep=*/true, pinned);
        if (isUnfinished(described->plan())) described = next;
        return next->plan();
      });
    }
    return described->compilation();
  }

  /// Runs a stepwise plan, and goes on to other variants until one fits the sizes that the data give. Returns
  /// that.
  std::shared_ptr<Variant> runStepwise(Call& call, std::shared_ptr<Variant> variant, NamedTensors* results,
                                       std::optional<void*> stream, RunTimes* times) {
    // The variant that was last used may be for other data. The search then starts from the one with no
    // pinned sizes, so that where it ends does not depend on earlier runs.
    for (bool isOnPath = variant->pinned().empty();; isOnPath = true) {
      PinnedSizes pinned;
      try {
        runVariantStepwise(call, *variant, results, stream, times);
        return variant;
      } catch (const OtherSize& other) {
        if (isOnPath) pinned = pinnedWith(variant->pinned(), other.symbol, other.value);
      }
      if (preparedOnly_ && identity_.target != Target::Reference)
        requirePrepared(variant->signature(), pinned);
      variant = variants_.obtain(variant->signature(), variant->shapes(), /*keep=*/false, std::move(pinned));
    }
  }

  void runVariantStepwise(Call& call, Variant& variant, NamedTensors* results, std::optional<void*> stream,
                          RunTimes* times) {
    const bool isOnHost = device_.kind == Device::Kind::Host;
    std::vector<Tensor> owned(call.outputs.size());
    const auto provide = [&](size_t position, const Port& port) {
      checkDestination(call, position, port);
      const Tensor* given = call.outputs[position];
      if (given != nullptr && (!isOnHost || (given->isDense() && isAligned(*given)))) return *given;
      if (results != nullptr) return owned[position] = allocateResult(position, port);
      return isOnHost ? owned[position] = allocateOutput(position, port) : Tensor();
    };
    const std::vector<Tensor> inputs = tensorsOf(call, variant).first;
    variant.executable().runStepwise({inputs, provide, stream, times != nullptr ? &times->steps : nullptr});
    for (size_t position = 0; position < owned.size(); ++position) {
      if (!owned[position].defined()) continue;
      if (call.outputs[position] != nullptr) {
        copyLayout(owned[position], *call.outputs[position], outputs_.values()[position].name, times);
      } else if (results != nullptr) {
        results->add(outputs_.values()[position].name, std::move(owned[position]));
      }
    }
  }

  void requirePrepared(const Signature& signature, const PinnedSizes& pinned) const {
    const auto isRanged = [&](const saved::SavedVariant& other) {
      return other.pinnedSizes == pinned && other.serves(signature);
    };
    const auto isCompiled = [&](const std::shared_ptr<Variant>& other) {
      return other->pinned() == pinned && sameSignature(other->signature(), signature);
    };
    if (std::ranges::any_of(ranged_, isRanged) || std::ranges::any_of(variants_.compiled(), isCompiled))
      return;
    throw Error(
        ErrorKind::InvalidInput,
        pinned.empty()
            ? std::format("the program was not prepared for {}\n  call prepare with such inputs first",
                          describe(inputs_.values(), signature))
            : std::format("the model needs code for each value of a size from the data, and the program was "
                          "not prepared for {}",
                          pinned.rbegin()->second));
  }

  void checkDevices(const Binder& binder, const Bound& tensors) const {
    for (size_t position = 0; position < tensors.size(); ++position) {
      if (tensors[position] == nullptr || tensors[position]->isOnHost()) continue;
      const ValueInfo& value = binder.values()[position];
      if (tensors[position]->device() != device_) {
        throw Error(ErrorKind::InvalidInput,
                    std::format("\"{}\" lies on {}, but the program runs on {}", value.name,
                                nameOf(tensors[position]->device()), nameOf(device_)));
      }
      if (value.decidesShape)
        throw Error(ErrorKind::InvalidInput,
                    std::format("\"{}\" decides a shape, so it has to lie on the host", value.name));
    }
  }

  std::shared_ptr<Variant> select(const Bound& inputs) {
    if (auto variant = variants_.find(inputs)) return variant;
    Signature signature = signatureOf(inputs_.values(), inputs);
    if (!catalog_) useStandardLayouts(signature, inputs);
    if (preparedOnly_) requirePrepared(signature, {});
    return obtain(std::move(signature), /*keep=*/false);
  }

  /// A loaded program cannot compile, so it takes the saved variant that differs in strides at most.
  std::shared_ptr<Variant> obtain(Signature signature, bool keep) {
    if (catalog_) {
      signature = catalog_->nearest(signature);
      keep = !catalog_->hasRanges();
    }
    return variants_.obtain(std::move(signature), keep ? Shapes::Fixed : Shapes::MayBeSymbolic, keep);
  }

  void checkDestination(const Call& call, size_t position, const Port& port) const {
    const Tensor* tensor = call.outputs[position];
    if (tensor == nullptr) return;
    const auto refusal = [&](const std::string& fault) {
      return Error(ErrorKind::InvalidInput,
                   std::format("output \"{}\" {}", outputs_.values()[position].name, fault));
    };
    if (tensor->type() != port.type || tensor->shape() != port.shape)
      throw refusal(
          std::format("is {}, but the model gives {}", tensor->describe(), describe(port.type, port.shape)));
    if (!tensor->isWritable()) throw refusal("is a read-only view");
    if (overlapsItself(*tensor)) throw refusal("has strides that put two elements in one place");
    for (size_t other = 0; other < call.inputs.size(); ++other) {
      if (call.inputs[other] != nullptr && shareMemory(*tensor, *call.inputs[other]))
        throw refusal(std::format("overlaps input \"{}\"", inputs_.values()[other].name));
    }
    for (size_t other = 0; other < position; ++other) {
      if (call.outputs[other] != nullptr && shareMemory(*tensor, *call.outputs[other]))
        throw refusal(std::format("overlaps output \"{}\"", outputs_.values()[other].name));
    }
  }

  Tensor allocateOutput(size_t position, const Port& port) const {
    return allocateFrom(outputPools_[position], port.type, port.shape, port.strides);
  }

  /// Allocates an output that the run returns.
  Tensor allocateResult(size_t position, const Port& port) const {
    if (currentOutputScope == nullptr) return allocateOutput(position, port);
    Tensor tensor = currentOutputScope->allocator()(position, port.type, port.shape);
    if (tensor.type() != port.type || tensor.shape() != port.shape || !tensor.isWritable() ||
        !tensor.isDense() || !isAligned(tensor) || (!tensor.isOnHost() && tensor.device() != device_)) {
      throw Error(
          ErrorKind::InvalidInput,
          std::format("output \"{}\" needs a dense, writable {}, but {} was allocated for it",
                      outputs_.values()[position].name, describe(port.type, port.shape), tensor.describe()));
    }
    return tensor;
  }

  /// Copies the input or output `name` between the caller's layout and the plan's. `times` may be null.
  void copyLayout(const Tensor& from, const Tensor& to, const std::string& name, RunTimes* times) const {
    const auto start = std::chrono::steady_clock::now();
    copyInParallel(from, to, parallelism_);
    if (times == nullptr) return;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    times->copies.push_back({.name = std::format("strided copy of \"{}\"", name),
                             .bytes = 2 * from.size() * static_cast<int64_t>(sizeOf(from.type())),
                             .seconds = elapsed.count()});
  }

  /// Copies each host input that is misaligned or lacks the strides of `signature`, and points `inputs` at
  /// the copies. `gpu::Staging` copies GPU tensors.
  std::vector<Tensor> conform(const Signature& signature, Bound& inputs, RunTimes* times) const {
    std::vector<Tensor> copies;
    for (size_t position = 0; position < inputs.size(); ++position) {
      const Tensor*& input = inputs[position];
      const InputForm& form = signature[position];
      if (input == nullptr || !input->isOnHost() || (isAligned(*input) && hasStrides(*input, form.strides)))
        continue;
      copies.reserve(inputs.size());
      copies.push_back(allocateFrom(inputPools_[position], input->type(), form.shape,
                                    form.strides.empty() ? denseStrides(form.shape) : form.strides));
      copyLayout(*input, copies.back(), inputs_.values()[position].name, times);
      input = &copies.back();
    }
    return copies;
  }

  Binder inputs_;
  Binder outputs_;
  GivenExtents extents_;
  bool preparedOnly_;
  Device device_;
  Parallelism parallelism_;
  Identity identity_;
  std::shared_ptr<const saved::Catalog> catalog_;
  std::vector<saved::SavedVariant> ranged_;
  VariantCache variants_;
  std::vector<std::shared_ptr<BlockPool>> inputPools_;
  std::vector<std::shared_ptr<BlockPool>> outputPools_;
  RunSeeds seeds_;
};

Program makeProgram(ProgramSource source) {
  return Program(std::make_shared<Program::Impl>(std::move(source)));
}

StreamScope::StreamScope(void* stream) : stream_(stream), outer_(std::exchange(currentStreamScope, this)) {}

StreamScope::~StreamScope() { currentStreamScope = outer_; }

OutputScope::OutputScope(Allocate allocate)
    : allocate_(std::move(allocate)), outer_(std::exchange(currentOutputScope, this)) {}

OutputScope::~OutputScope() { currentOutputScope = outer_; }

const Identity& identityOf(const Program::Impl& program) { return program.identity(); }

saved::Contents contentsOf(const Program::Impl& program) { return program.contents(); }

const std::vector<ValueInfo>& Program::inputs() const { return impl_->inputs().values(); }

const std::vector<ValueInfo>& Program::outputs() const { return impl_->outputs().values(); }

NamedTensors Program::run(const NamedTensors& inputs) const {
  NamedTensors results;
  impl_->run(inputs, {}, &results);
  return results;
}

void Program::run(const NamedTensors& inputs, const NamedTensors& outputs) const {
  impl_->run(inputs, outputs, nullptr);
}

PendingRun Program::enqueue(const NamedTensors& inputs, const NamedTensors& outputs, void* stream) const {
  return impl_->enqueue(inputs, outputs, stream);
}

Compilation Program::prepare(const NamedTensors& inputs) const { return impl_->prepare(inputs); }

Compilation Program::prepareShapes(const std::map<std::string, Shape>& shapes) const {
  return impl_->prepareShapes(shapes);
}

std::vector<KernelInfo> Program::profile(const NamedTensors& inputs, int runs,
                                         const NamedTensors& outputs) const {
  if (runs < 1)
    throw Error(ErrorKind::InvalidInput, std::format("a profile needs at least one run, not {}", runs));
  RunTimes first;
  std::vector<KernelInfo> kernels;
  const std::vector<gpu::emulator::CountedLaunch> counted = gpu::emulator::countLaunches(
      [&] { kernels = impl_->run(inputs, outputs, nullptr, &first)->compilation().kernels; });
  gpu::emulator::assignCounts(counted, kernels);
  const size_t launches = kernels.size();
  kernels.insert(kernels.end(), first.copies.begin(), first.copies.end());
  std::vector<std::vector<double>> times(kernels.size());
  for (int run = 0; run < runs; ++run) {
    // The emulator's times mean nothing, so it runs only once.
    RunTimes took = isEmulated() ? first : RunTimes();
    if (!isEmulated()) impl_->run(inputs, outputs, nullptr, &took);
    for (size_t step = 0; step < kernels.size(); ++step)
      times[step].push_back(step < launches ? took.steps.at(step) : took.copies.at(step - launches).seconds);
  }
  for (size_t step = 0; step < kernels.size(); ++step) {
    const auto median = times[step].begin() + runs / 2;
    std::ranges::nth_element(times[step], median);
    kernels[step].seconds = *median;
  }
  return kernels;
}

const Tensor* NamedTensors::find(std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &NamedTensor::name);
  return found == items_.end() ? nullptr : &found->tensor;
}

const Tensor& NamedTensors::operator[](std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  throw Error(ErrorKind::InvalidInput, std::format("there is no tensor \"{}\"", name));
}

const Tensor& NamedTensors::operator[](size_t position) const {
  if (position < items_.size()) return items_[position].tensor;
  throw Error(ErrorKind::InvalidInput,
              std::format("there is no tensor number {} among {}", position, items_.size()));
}

}  // namespace warpweld
