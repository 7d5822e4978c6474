#include "codegen/cpu/emitter.hpp"

#include <llvm/IR/Verifier.h>
#include <llvm/Support/xxhash.h>

#include <format>

#include "codegen/cpu/emit/function.hpp"
#include "codegen/kernel/printer.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Buffer;
using kernel::Op;

void collectStored(const Block& block, std::set<int>& buffers) {
  for (const Statement& statement : block) {
    if (statement.kind == Statement::Kind::Store) buffers.insert(statement.store.buffer);
    collectStored(statement.body, buffers);
  }
}

std::set<int> buffersOf(const kernel::Kernel& kernel, const Nest& nest) {
  std::set<int> buffers;
  collectStored(nest.body, buffers);
  for (const kernel::Expr node : kernel::reachable(rootsOf(nest.body))) {
    if (node.op() == Op::Load || node.op() == Op::Prefetch) buffers.insert(static_cast<int>(node.integer()));
    if (node.op() == Op::Check) buffers.insert(kernel.statusBuffer());
  }
  if (kernel.scalarsBuffer() < std::ssize(kernel.buffers)) buffers.insert(kernel.scalarsBuffer());
  return buffers;
}

void print(kernel::Printer& printer, const Block& block) {
  for (const Statement& statement : block) {
    if (statement.kind == Statement::Kind::Store) {
      printer.print(statement.store);
      continue;
    }
    printer.line(std::format("{} {}:", statement.kind == Statement::Kind::Loop ? "for" : "if",
                             printer(statement.head)));
    printer.indent(1);
    print(printer, statement.body);
    printer.indent(-1);
  }
}

}  // namespace

Signature signatureOf(const kernel::Kernel& kernel, const Nest& nest) {
  Signature signature;
  std::vector<int> locals;
  for (const int number : buffersOf(kernel, nest))
    (kernel.buffers[number].kind == Buffer::Kind::Local ? locals : signature.buffers).push_back(number);
  // Those of constant size come first, so that their offsets are constants too.
  std::ranges::stable_partition(locals,
                                [&](int number) { return kernel.buffers[number].bounds.isConstant(); });
  for (const int number : locals) {
    const Buffer& buffer = kernel.buffers[number];
    signature.scratchOffsets[number] = signature.scratchBytes;
    signature.scratchBytes += roundUp((buffer.bounds.high + 1) * (bitsOf(buffer.type) / 8), cacheLineBytes);
  }
  return signature;
}

void addScalarsFor(kernel::Kernel& kernel, const Nest& nest, const Machine& machine) {
  if (kernel.context->scalars().empty() &&
      llvm::all_of(kernel.buffers, [](const Buffer& buffer) { return buffer.bounds.isConstant(); }))
    return;
  for (const auto& [number, offset] : signatureOf(kernel, nest).scratchOffsets) {
    if (!offset.isConstant()) kernel.context->scalar(offset);
  }
  for (const kernel::Expr node : kernel::reachable(rootsOf(nest.body))) {
    if (node.op() != Op::Load && node.op() != Op::Prefetch) continue;
    const Extent last = kernel.buffers[node.integer()].bounds.high;
    if (last.isConstant()) continue;
    const bool readsWindow =
        node.op() == Op::Load &&
        analyzeLanes(node.operand(0), node.type(), kernel, machine).kind == LaneIndex::Kind::Window;
    // A window is two whole registers, which the buffer has to hold.
    if (readsWindow) proveOrGuard(last + 1, machine.vectorBytes / 2);
    if (readsWindow || node.op() == Op::Prefetch) kernel.context->scalar(last);
  }
}

std::string toString(const kernel::Kernel& kernel, const Nest& nest, const Signature& signature) {
  kernel::Printer printer;
  for (const int number : buffersOf(kernel, nest)) {
    const Buffer& buffer = kernel.buffers[number];
    printer.print(number, buffer);
    const auto offset = signature.scratchOffsets.find(number);
    const Extent start = offset == signature.scratchOffsets.end() ? 0 : offset->second;
    if (const kernel::Expr slot = kernel.context->findScalar(start)) printer.line("  at " + printer(slot));
    if (const kernel::Expr slot = kernel.context->findScalar(buffer.bounds.high))
      printer.line(std::format("  ends at {}, with {} spare", printer(slot), buffer.spare));
    if (buffer.resize)
      printer.line(
          std::format("  slope {}, taps {}", buffer.resize->slope, buffer.resize->taps.range().high));
    // `analyzeLanes` reads tables of indices, so the generated code depends on their contents.
    if (buffer.kind == Buffer::Kind::Table && buffer.type == kernel::Type::I32) {
      const llvm::ArrayRef bytes(static_cast<const uint8_t*>(buffer.data.rawData()),
                                 buffer.data.size() * sizeof(int32_t));
      printer.line(std::format("  hash {:x}", llvm::xxh3_64bits(bytes)));
    }
  }
  printer.line("tasks " + printer(nest.task));
  print(printer, nest.body);
  return printer.text();
}

void emitFunction(llvm::Module& module, const std::string& name, const kernel::Kernel& kernel,
                  const Nest& nest, const Signature& signature, const Machine& machine) {
  FunctionEmitter(module.getContext(), kernel, machine).emit(module, name, nest, signature);
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  if (llvm::verifyModule(module, &stream))
    throw Error(ErrorKind::Internal, "a CPU kernel is invalid: " + problem);
}

}  // namespace warpweld::cpu
