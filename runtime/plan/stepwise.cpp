#include "runtime/plan/stepwise.hpp"

#include <algorithm>
#include <chrono>
#include <format>
#include <utility>

#include "runtime/base/stop.hpp"
#include "runtime/plan/step_heap.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

[[noreturn]] void damaged() {
  throw Error(ErrorKind::InvalidInput, "the program is damaged: a step's argument lies outside its memory");
}

/// A value's memory on the device.
struct Buffer {
  std::byte* address = nullptr;
  int64_t bytes = 0;
  /// Its place in the heap, or -1 if it has none yet or only refers to another's memory.
  int64_t offset = -1;
  /// Set if that place is beyond the device's workspace.
  std::shared_ptr<std::byte> overflow;
};

/// The pieces that a loop's turns have given for one result.
struct Pieces {
  Buffer buffer;
  int64_t bytes = 0;
};

}  // namespace

class StepwisePlan::Run {
 public:
  Run(const StepwisePlan& prepared, StepDevice& device, std::vector<double>* stepSeconds)
      : prepared_(prepared),
        plan_(prepared.plan_),
        sizes_(prepared.sizes_),
        device_(device),
        stepSeconds_(stepSeconds),
        workspace_(device.workspace()),
        values_(prepared.firstValues_),
        buffers_(sizes_.allocations.size()),
        outputs_(plan_.outputs.size()) {}

  int64_t run() {
    if (stepSeconds_ != nullptr) stepSeconds_->assign(plan_.steps.size(), 0);
    runSteps(0, plan_.steps.size());
    for (size_t position = 0; position < outputs_.size(); ++position) output(position);
    return heap_.peak();
  }

 private:
  void runSteps(size_t first, size_t end) {
    using Clock = std::chrono::steady_clock;
    for (size_t number = first; number < end; ++number) {
      const PlanSizes::Step& step = sizes_.steps[number];
      const auto start = stepSeconds_ != nullptr ? Clock::now() : Clock::time_point();
      current_ = number;
      if (step.loop) {
        runLoop(number, *step.loop);
      } else if (values_[step.hasElements] == 0) {
        skip(number);
      } else if (step.read) {
        read(number, *step.read);
      } else if (step.copy) {
        device_.copy(step.copy->type, valuesAt(values_, step.copy->shape), addressOf(number, 1),
                     valuesAt(values_, step.copy->toStrides), addressOf(number, 0),
                     valuesAt(values_, step.copy->fromStrides));
      } else {
        launch(number);
      }
      for (const uint32_t allocation : prepared_.released_[number]) release(buffers_[allocation]);
      if (step.loop) {
        number += step.loop->bodySteps;
      } else if (stepSeconds_ != nullptr) {
        device_.wait();
        (*stepSeconds_)[number] += std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
  }

  void define(uint32_t symbol, int64_t value) {
    if (symbol < prepared_.dependents_.size())
      sizes_.shapes.define(prepared_.dependents_[symbol], value, values_);
  }

  void enforceAll(const std::vector<PlanSizes::Check>& checks) const {
    for (const auto& [kind, a, b, symbol, failure] : checks)
      enforce(kind, values_[a], values_[b], failure, symbol);
  }

  //===- Memory -===//

  /// Throws if the heap and the outputs so far cannot be had, with `more` bytes beside them.
  void requireRoom(int64_t more) const {
    if (plan_.target != Target::Cpu && !plan_.emulated) return;
    const bool hasNode = current_ < plan_.steps.size() && !plan_.steps[current_].nodes.empty();
    requireMemory(heap_.peak() + outputBytes_ + more,
                  hasNode ? std::format("node \"{}\": for the sizes that the data give,",
                                        plan_.steps[current_].nodes.front())
                          : "for the sizes that the data give,");
  }

  Buffer allocate(int64_t bytes) {
    Buffer buffer{.bytes = bytes, .offset = heap_.take(bytes)};
    if (buffer.offset + StepHeap::roomFor(bytes) <= std::ssize(workspace_)) {
      buffer.address = workspace_.data() + buffer.offset;
    } else {
      requireRoom(0);
      buffer.overflow = device_.allocate(StepHeap::roomFor(bytes));
      buffer.address = buffer.overflow.get();
    }
    return buffer;
  }

  void release(Buffer& buffer) {
    if (buffer.offset >= 0) heap_.give(buffer.offset, buffer.bytes);
    if (buffer.overflow) device_.wait();
    buffer = {};
  }

  /// An allocation gets its memory when it is first used.
  Buffer& bufferOf(uint32_t allocation) {
    Buffer& buffer = buffers_[allocation];
    if (buffer.address == nullptr) buffer = allocate(sizeAt(values_, sizes_.allocations[allocation].bytes));
    return buffer;
  }

  const Buffer& output(size_t position) {
    std::optional<Buffer>& known = outputs_[position];
    if (known) return *known;
    Port port = plan_.outputs[position];
    for (size_t axis = 0; axis < port.shape.size(); ++axis)
      port.shape[axis] = sizeAt(values_, sizes_.outputShapes[position][axis]);
    port.strides = denseStrides(port.shape);
    const int64_t bytes = elementCount(port.shape) * static_cast<int64_t>(sizeOf(port.type));
    requireRoom(bytes);
    outputBytes_ += bytes;
    return known.emplace(device_.bindOutput(position, port), bytes);
  }

  int64_t bytesOf(size_t step, size_t position) const {
    return sizeAt(values_, sizes_.steps[step].arguments[position].bytes);
  }

  std::byte* addressOf(size_t step, size_t position) {
    const BufferRef& argument = plan_.steps[step].arguments[position];
    const int64_t offset = sizeAt(values_, sizes_.steps[step].arguments[position].offset);
    if (argument.space != Space::Arena && argument.space != Space::Output)
      return device_.baseOf(argument) + offset;
    const Buffer& buffer = argument.space == Space::Arena ? bufferOf(argument.index) : output(argument.index);
    if (offset + values_[sizes_.steps[step].arguments[position].bytes] > buffer.bytes) damaged();
    return buffer.address + offset;
  }

  void copyBytes(std::byte* to, const std::byte* from, int64_t bytes) {
    if (bytes > 0) device_.copy(DataType::U8, {bytes}, to, {1}, from, {1});
  }

  //===- Steps -===//

  void skip(size_t number) {
    const std::vector<PlanSizes::Argument>& arguments = sizes_.steps[number].arguments;
    for (size_t position = 0; position < arguments.size(); ++position) {
      const int64_t bytes = sizeAt(values_, arguments[position].zeroedBytes);
      if (bytes > 0) device_.clear(addressOf(number, position), std::min(bytes, bytesOf(number, position)));
    }
  }

  void read(size_t number, const PlanSizes::Read& read) {
    std::vector<int64_t> numbers(read.count);
    const auto bytes =
        std::as_writable_bytes(std::span(numbers)).first(read.count * (read.isBool ? 1 : sizeof(int64_t)));
    if (std::ssize(bytes) > bytesOf(number, 0)) damaged();
    device_.download(bytes, addressOf(number, 0));
    for (uint32_t i = 0; i < read.count; ++i) {
      const int64_t value = read.isBool ? static_cast<int64_t>(bytes[i] != std::byte{0}) : numbers[i];
      define(read.firstSymbol + i, std::clamp(value, read.range.low, read.range.high));
    }
    enforceAll(sizes_.steps[number].checks);
  }

  /// Computes a Resize's tables and adds them to `tables`, by the numbers of their constants.
  void uploadTables(const PlanSizes::Resize& resize, std::map<uint32_t, Buffer>& tables) {
    const auto [starts, weights] = tablesOf(resize, values_);
    for (const auto& [constant, table] :
         {std::pair(resize.starts, starts), std::pair(resize.weights, weights)}) {
      if (!constant) continue;
      tables[*constant] = allocate(table.size() * static_cast<int64_t>(sizeOf(table.type())));
      device_.upload(tables[*constant].address, table);
    }
  }

  void launch(size_t number) {
    const Step& step = plan_.steps[number];
    enforceAll(sizes_.steps[number].checks);
    std::map<uint32_t, Buffer> tables;
    int64_t work = values_[sizes_.steps[number].flops];
    addresses_.clear();
    scalars_.clear();
    for (const BufferRef& argument : step.arguments) {
      work += values_[sizes_.steps[number].arguments[addresses_.size()].bytes];
      if (argument.space == Space::Scalars) {
        if (prepared_.scalars_[argument.index] == nullptr || !scalars_.empty()) damaged();
        for (const PlanSizes::Slot slot : prepared_.scalars_[argument.index]->values)
          scalars_.push_back(values_[slot]);
        addresses_.push_back(scalars_.data());
      } else if (argument.space == Space::Constant && prepared_.resizes_[argument.index] != nullptr) {
        if (!tables.contains(argument.index)) uploadTables(*prepared_.resizes_[argument.index], tables);
        addresses_.push_back(tables[argument.index].address);
      } else {
        addresses_.push_back(addressOf(number, addresses_.size()));
      }
    }
    const KernelSizes sizes = sizesOf(plan_.kernels[step.kernel], sizes_.kernels[step.kernel], values_);
    Buffer scratch = device_.scratchFor(sizes) > 0 ? allocate(device_.scratchFor(sizes)) : Buffer();
    device_.launch({&step, sizes, addresses_, scalars_, work, scratch.address});
    release(scratch);
    for (auto& [constant, table] : tables) release(table);
  }

  //===- Loops -===//

  /// Takes `piece`, or copies its first `bytes` to the end of the others.
  void append(Pieces& pieces, Buffer piece, int64_t bytes) {
    if (pieces.bytes == 0) {
      pieces.bytes = bytes;
      std::swap(pieces.buffer, piece);
    } else {
      if (pieces.bytes + bytes > pieces.buffer.bytes) {
        Buffer larger = allocate(2 * (pieces.bytes + bytes));
        copyBytes(larger.address, pieces.buffer.address, pieces.bytes);
        release(pieces.buffer);
        pieces.buffer = std::move(larger);
      }
      copyBytes(pieces.buffer.address + pieces.bytes, piece.address, bytes);
      pieces.bytes += bytes;
    }
    release(piece);
  }

  /// Makes the first `bytes` of `source` the argument at `position`, with zeros after them if that is longer.
  void deliver(size_t number, size_t position, Buffer source, int64_t bytes) {
    const BufferRef& result = plan_.steps[number].arguments[position];
    const int64_t wanted = bytesOf(number, position);
    if (bytes > wanted) damaged();
    const bool isWhole =
        result.space == Space::Arena && values_[sizes_.allocations[result.index].bytes] == bytes;
    if (isWhole && source.offset >= 0) {
      std::swap(buffers_[result.index], source);
    } else if (wanted > 0) {
      std::byte* address = addressOf(number, position);
      copyBytes(address, source.address, bytes);
      if (bytes < wanted) device_.clear(address + bytes, wanted - bytes);
    }
    release(source);
  }

  void runLoop(size_t number, const PlanSizes::Loop& loop) {
    const size_t carried = loop.carried.size();
    // The size of each carried value, whose buffer may be larger.
    Shape carriedBytes;
    for (size_t i = 0; i < carried; ++i) {
      carriedBytes.push_back(bytesOf(number, i));
      buffers_[loop.carried[i]] = {carriedBytes[i] > 0 ? addressOf(number, i) : nullptr, carriedBytes[i]};
    }
    std::vector<Pieces> pieces(loop.returned.size() - carried);
    Shape varying;
    for (const PlanSizes::Loop::Varying& extent : loop.varying) varying.push_back(values_[extent.first]);
    Shape joined(loop.joined.size());

    const int64_t turns = values_[loop.turns];
    for (int64_t turn = 0; turn < turns; ++turn) {
      throwIfStopped();
      if (turn == maxSymbolicElements)
        throw Error(ErrorKind::InvalidInput, "a loop is over the limit of 2^29 turns");
      if (loop.turnSymbol) define(*loop.turnSymbol, turn);
      for (size_t i = 0; i < varying.size(); ++i) define(loop.varying[i].inside, varying[i]);
      enforceAll(loop.checks);
      runSteps(number + 1, number + 1 + loop.bodySteps);
      for (size_t i = 0; i < loop.returned.size(); ++i) {
        Buffer returned = std::exchange(bufferOf(loop.returned[i]), {});
        // An inner loop may have left it in a larger buffer.
        const int64_t bytes = sizeAt(values_, sizes_.allocations[loop.returned[i]].bytes);
        if (i >= carried) {
          append(pieces[i - carried], std::move(returned), bytes);
          continue;
        }
        carriedBytes[i] = bytes;
        release(buffers_[loop.carried[i]]);
        buffers_[loop.carried[i]] = std::move(returned);
      }
      for (size_t i = 0; i < varying.size(); ++i) varying[i] = values_[loop.varying[i].next];
      for (size_t i = 0; i < joined.size(); ++i) {
        const int64_t each = values_[loop.joined[i].each];
        if (!loop.joined[i].isSum && turn > 0 && each != joined[i])
          throw Error(ErrorKind::InvalidInput, loop.uneven);
        joined[i] = loop.joined[i].isSum ? joined[i] + each : each;
      }
      if (values_[loop.goesOn] == 0) break;
    }

    current_ = number;
    for (size_t i = 0; i < varying.size(); ++i) define(loop.varying[i].after, varying[i]);
    for (size_t i = 0; i < joined.size(); ++i) define(loop.joined[i].symbol, joined[i]);
    enforceAll(sizes_.steps[number].checks);
    for (size_t i = 0; i < carried; ++i)
      deliver(number, carried + i, std::exchange(buffers_[loop.carried[i]], {}), carriedBytes[i]);
    for (size_t i = 0; i < pieces.size(); ++i)
      deliver(number, 2 * carried + i, std::move(pieces[i].buffer), pieces[i].bytes);
  }

  const StepwisePlan& prepared_;
  const Plan& plan_;
  const PlanSizes& sizes_;
  StepDevice& device_;
  std::vector<double>* stepSeconds_;
  std::span<std::byte> workspace_;
  StepHeap heap_;
  Shape values_;
  std::vector<Buffer> buffers_;
  std::vector<std::optional<Buffer>> outputs_;
  int64_t outputBytes_ = 0;
  /// The step that is running, for messages.
  size_t current_ = 0;
  /// Members rather than locals of `launch`, so that a launch allocates nothing.
  std::vector<void*> addresses_;
  Shape scalars_;
};

StepwisePlan::StepwisePlan(const Plan& plan, const PlanSizes& sizes)
    : plan_(plan),
      sizes_(sizes),
      dependents_(sizes.shapes.dependentsOfDataSymbols()),
      released_(plan.steps.size()),
      scalars_(plan.constants.size()),
      resizes_(plan.constants.size()) {
  std::optional<Shape> values = sizes.shapes.run(symbolValuesOf(plan));
  if (!values)
    throw Error(ErrorKind::InvalidInput, "the program is damaged: its code does not fit its inputs");
  firstValues_ = *std::move(values);
  for (uint32_t number = 0; number < sizes.allocations.size(); ++number) {
    if (const uint32_t last = sizes.allocations[number].lastStep; last < released_.size())
      released_[last].push_back(number);
  }
  for (const PlanSizes::Scalars& scalars : sizes.scalars) scalars_[scalars.constant] = &scalars;
  for (const PlanSizes::Resize& resize : sizes.resizes) {
    if (resize.starts) resizes_[*resize.starts] = &resize;
    if (resize.weights) resizes_[*resize.weights] = &resize;
  }
}

int64_t StepwisePlan::run(StepDevice& device, std::vector<double>* stepSeconds) const {
  return Run(*this, device, stepSeconds).run();
}

Shape StepwisePlan::valuesFor(std::span<const int64_t> dataSymbols) const {
  Shape values = firstValues_;
  for (size_t symbol = 0; symbol < std::min(dataSymbols.size(), dependents_.size()); ++symbol)
    sizes_.shapes.define(dependents_[symbol], dataSymbols[symbol], values);
  return values;
}

}  // namespace warpweld
