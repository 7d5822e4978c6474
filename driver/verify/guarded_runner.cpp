#include "driver/verify/guarded_runner.hpp"

#include <cstring>
#include <format>

#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"
#include "driver/verify/compare.hpp"
#include "driver/verify/memory_fault.hpp"
#include "runtime/tensor/guarded.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::verifier {
namespace {

using Argument = Executable::Argument;
using Kind = kernel::Buffer::Kind;

/// The bytes from the tensor's lowest element to its highest.
Argument memoryAround(const Tensor& tensor) {
  const ByteRange range = byteRange(tensor.type(), tensor.shape(), tensor.strides());
  // The cast is safe, since only the runner's own tensors are written.
  auto* origin = static_cast<std::byte*>(const_cast<void*>(tensor.rawData()));
  return {.memory = {origin + range.begin, static_cast<size_t>(range.size())}, .origin = -range.begin};
}

Tensor filledWith(std::byte fill, const Tensor& tensor) {
  std::ranges::fill(memoryAround(tensor).memory, fill);
  return tensor;
}

/// Copies the bytes that both arguments cover, with their origins aligned.
void copyShared(const Argument& from, const Argument& to) {
  const int64_t begin = std::max(-from.origin, -to.origin);
  const int64_t end = std::min(std::ssize(from.memory) - from.origin, std::ssize(to.memory) - to.origin);
  if (begin < end) std::memcpy(&to.memory[to.origin + begin], &from.memory[from.origin + begin], end - begin);
}

/// A view of `memory` with the type, shape and strides of `value`. Undefined if that would leave the memory.
Tensor viewOf(mlir::Value value, const Argument& memory, std::shared_ptr<const void> owner = {}) {
  const Shape shape = ww::shapeOf(value).vec();
  const Shape strides = ww::stridesOf(value);
  const ByteRange range = byteRange(ww::dataType(value), shape, strides);
  if (range.begin < -memory.origin || range.end > std::ssize(memory.memory) - memory.origin) return {};
  return Tensor::view(ww::dataType(value), static_cast<void*>(memory.memory.data() + memory.origin), shape,
                      strides, std::move(owner));
}

/// A result that is part of a concat has gaps, which belong to other kernels.
bool wroteInGaps(const Tensor& result, const Argument& memory, std::byte fill) {
  if (result.size() * sizeOf(result.type()) == memory.memory.size()) return false;
  const Tensor expected = filledWith(fill, guardedTensor(result.type(), result.shape(), result.strides()));
  expected.copyFrom(result);
  return !std::ranges::equal(memoryAround(expected).memory, memoryAround(result).memory);
}

/// Calls `body(argument's position, buffer, its binding)` for each argument of the fusion's launches.
template <typename Body>
void forEachArgument(const Plan& plan, const pipeline::CompiledFusion& fusion, const Body& body) {
  for (size_t launch = 0; launch < fusion.launches.size(); ++launch) {
    const std::vector<int>& buffers = fusion.launches[launch].buffers;
    for (size_t i = 0; i < buffers.size(); ++i)
      body(i, fusion.buffers[buffers[i]], plan.steps[fusion.firstStep + launch].arguments.at(i));
  }
}

std::string describeFault(const void* address, std::span<const Argument> arguments) {
  constexpr int64_t near = 1 << 20;
  int64_t nearest = near;
  std::string place = "far outside its buffers";
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int64_t offset =
        reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(arguments[i].memory.data());
    const int64_t gap = offset < 0 ? -offset : offset - std::ssize(arguments[i].memory);
    if (gap >= nearest) continue;
    nearest = gap;
    place = std::format("{} of its argument {}", offset < 0 ? "before the start" : "past the end", i);
  }
  return "it touched memory " + place;
}

}  // namespace

GuardedKernelRunner::GuardedKernelRunner(std::shared_ptr<const Plan> plan, CompileOptions options,
                                         std::span<const Tensor> inputs, GuardedEdge edge, std::byte fill)
    : plan_(std::move(plan)),
      options_(std::move(options)),
      inputs_(inputs.begin(), inputs.end()),
      arena_(filledWith(fill, Tensor::allocate(DataType::U8, {plan_->arenaBytes}))),
      edge_(edge),
      fill_(fill) {
  // With one thread, a kernel runs on the thread that catches its faults.
  options_.threads = 1;
  executable_ = pipeline::load(plan_, options_);
  for (const Port& port : plan_->outputs)
    outputs_.push_back(filledWith(fill, guardedTensor(port.type, port.shape, port.strides)));
}

Argument GuardedKernelRunner::memoryOf(const BufferRef& reference) const {
  Argument memory;
  switch (reference.space) {
    case Space::Input: memory = memoryAround(inputs_.at(reference.index)); break;
    case Space::Output: memory = memoryAround(outputs_.at(reference.index)); break;
    case Space::Scalars:
    case Space::Constant: memory = memoryAround(plan_->constants.at(reference.index)); break;
    case Space::Arena: memory = memoryAround(arena_); break;
    case Space::Status: return {};
  }
  memory.origin += reference.offset;
  return memory;
}

GuardedKernelRunner::Block GuardedKernelRunner::guardedBlock(const kernel::Buffer& buffer,
                                                             const BufferRef& reference) const {
  const int64_t width = kernel::bitsOf(buffer.type) / 8;
  const int64_t origin = -std::min<int64_t>(buffer.bounds.low.fixed(), 0) * width;
  // The block ends where the kernel says that its accesses do, or where the bound memory does if that is
  // sooner.
  int64_t bytes = std::max<int64_t>(buffer.bounds.high.fixed() + 1, 0) * width;
  const Argument bound = memoryOf(reference);
  const bool startsAsZeros = reference.space == Space::Status;
  if (!startsAsZeros) bytes = std::clamp<int64_t>(std::ssize(bound.memory) - bound.origin, 0, bytes);
  const auto size = static_cast<size_t>(origin + bytes);
  Block block{.owner = allocateGuarded(size, edge_, reference.space == Space::Input ? 1 : cacheLineBytes)};
  block.argument = {.memory = {block.owner.get(), size}, .origin = origin};
  if (!startsAsZeros) std::ranges::fill(block.argument.memory, fill_);
  if (buffer.kind == Kind::Operand || reference.space == Space::Constant || reference.space == Space::Scalars)
    copyShared(bound, block.argument);
  return block;
}

std::string GuardedKernelRunner::launch(size_t step, std::span<const Argument> arguments) {
  std::optional<const void*> address;
  try {
    address = catchMemoryFault([&] { executable_->runStep(step, arguments); });
  } catch (const Error& error) {
    // A GPU reports a kernel's fault itself.
    if (error.kind() != ErrorKind::Device) throw;
    return error.what();
  }
  if (address) return describeFault(*address, arguments);
  const Step& launched = plan_->steps[step];
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::span<std::byte> memory = arguments[i].memory;
    if (launched.arguments[i].space == Space::Status) {
      uint32_t site = 0;
      std::memcpy(&site, memory.data(), sizeof site);
      if (site != 0)
        return "it reported: " + (site <= launched.sites.size() ? launched.sites[site - 1] : "?");
    }
    // Alignment leaves a few zeroed bytes before the guard.
    const auto end = reinterpret_cast<uintptr_t>(memory.data() + memory.size());
    const std::span slack(memory.data() + memory.size(), (0 - end) % cacheLineBytes);
    if (std::ranges::any_of(slack, [](std::byte b) { return b != std::byte{0}; }))
      return std::format("it wrote past the end of its argument {}", i);
  }
  return "";
}

GuardedKernelRunner::Outcome GuardedKernelRunner::run(const pipeline::CompiledFusion& fusion) {
  std::map<int, Block> blocks;
  for (size_t i = 0; i < fusion.launches.size(); ++i) {
    const size_t step = fusion.firstStep + i;
    std::vector<Argument> arguments;
    for (const int buffer : fusion.launches[i].buffers) {
      const BufferRef& reference = plan_->steps[step].arguments.at(arguments.size());
      if (!blocks.contains(buffer)) blocks[buffer] = guardedBlock(fusion.buffers[buffer], reference);
      arguments.push_back(blocks[buffer].argument);
    }
    if (std::string failure = launch(step, arguments); !failure.empty())
      return {.failure = std::move(failure)};
  }
  Outcome outcome;
  for (const mlir::Value result : fusion.op->getResults())
    outcome.results.push_back(
        filledWith(fill_, Tensor::allocate(ww::dataType(result), ww::shapeOf(result).vec())));
  for (const auto& [number, block] : blocks) {
    const kernel::Buffer& buffer = fusion.buffers[number];
    if (buffer.kind != Kind::Result) continue;
    const Tensor written = viewOf(fusion.op->getResult(buffer.position), block.argument, block.owner);
    if (!written.defined())
      return {.failure = std::format("its result {} has too little memory", buffer.position)};
    outcome.results[buffer.position] = written;
    if (wroteInGaps(written, block.argument, fill_))
      return {.failure = std::format("it wrote between the elements of its result {}", buffer.position)};
  }
  return outcome;
}

void GuardedKernelRunner::store(const pipeline::CompiledFusion& fusion, std::span<const Tensor> results) {
  forEachArgument(*plan_, fusion, [&](size_t, const kernel::Buffer& buffer, const BufferRef& reference) {
    if (reference.space != Space::Arena && reference.space != Space::Output) return;
    const Argument memory = memoryOf(reference);
    if (buffer.kind == Kind::Temporary) {
      const int64_t room = std::ssize(memory.memory) - memory.origin;
      std::fill_n(memory.memory.data() + memory.origin, std::clamp<int64_t>(room, 0, reference.bytes), fill_);
    } else if (buffer.kind == Kind::Result) {
      const Tensor place = viewOf(fusion.op->getResult(buffer.position), memory);
      if (place.defined()) place.copyFrom(results[buffer.position]);
    }
  });
}

std::string GuardedKernelRunner::findWrongBinding(const pipeline::CompiledFusion& fusion,
                                                  std::span<const Tensor> operands) const {
  std::string found;
  forEachArgument(
      *plan_, fusion, [&](size_t position, const kernel::Buffer& buffer, const BufferRef& reference) {
        if (buffer.kind != Kind::Operand || !found.empty()) return;
        const Tensor bound = viewOf(fusion.op->getOperand(buffer.position), memoryOf(reference));
        if (!bound.defined() || compare("", bound, operands[buffer.position], {}).badElements > 0)
          found = std::format("its argument {} is bound to memory that does not hold that operand", position);
      });
  return found;
}

}  // namespace warpweld::verifier
