#include "codegen/gpu/schedule/analysis.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/gpu/schedule/tuning.hpp"
#include "codegen/gpu/wide_access.hpp"
#include "codegen/kernel/loops.hpp"
#include "runtime/extent/saturating.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {

bool followsData(Expr load, Expr variable) {
  return llvm::any_of(nodesOf(load.operand(0), Op::Load),
                      [&](Expr inner) { return inner.dependsOn(variable); });
}

bool countsByteChannels(llvm::ArrayRef<Expr> roots, Expr variable) {
  return variable.length().isConstant() && variable.extent() <= tuning::longestInnermostLoop &&
         llvm::any_of(nodesOf(roots, Op::Load), [&](Expr load) {
           return kernel::bitsOf(load.type()) == 8 && isContiguous(load, variable);
         });
}

int64_t nominalCountOf(llvm::ArrayRef<Expr> variables) {
  int64_t count = 1;
  for (const Expr variable : variables) count = saturating::multiply(count, variable.nominal());
  return count;
}

int64_t largestDivisor(int64_t number, int64_t atMost) {
  int64_t divisor = std::clamp<int64_t>(atMost, 1, number);
  while (number % divisor != 0) --divisor;
  return divisor;
}

std::vector<Expr> nodesOf(llvm::ArrayRef<Expr> roots, Op op) {
  std::vector<Expr> nodes = kernel::reachable(roots);
  std::erase_if(nodes, [&](Expr node) { return node.op() != op; });
  return nodes;
}

bool dependsOnlyOn(Expr node, llvm::ArrayRef<Expr> variables) {
  return llvm::all_of(node.variables(),
                      [&](Expr variable) { return llvm::is_contained(variables, variable); });
}

bool isContiguous(Expr load, Expr variable) {
  return !variable.isConstant() && std::abs(kernel::strideOf(load.operand(0), variable).value_or(0)) == 1;
}

std::pair<std::vector<Expr>, std::vector<Expr>> partitionByUse(llvm::ArrayRef<Expr> variables,
                                                               llvm::ArrayRef<Expr> nodes) {
  std::pair<std::vector<Expr>, std::vector<Expr>> parts;
  for (const Expr variable : variables) {
    const bool used = llvm::any_of(nodes, [&](Expr node) { return node.dependsOn(variable); });
    (used ? parts.first : parts.second).push_back(variable);
  }
  return parts;
}

int64_t vectorWidth(llvm::ArrayRef<Expr> roots, Expr variable) {
  std::vector<Expr> nodes = kernel::reachable(roots);
  std::erase_if(nodes, [&](Expr node) { return !node.dependsOn(variable); });
  const bool reduces = llvm::any_of(nodes, [](Expr node) { return node.op() == Op::Reduce; });
  int bits = 8;
  for (const Expr root : roots)
    if (root.type() != Type::Index) bits = std::max(bits, kernel::bitsOf(root.type()));
  int64_t loads = 0;
  for (const Expr node : nodes) {
    if (node.op() != Op::Load) continue;
    const std::optional<int64_t> stride = kernel::nominalStrideOf(node.operand(0), variable);
    if (reduces ? !isContiguous(node, variable) : followsData(node, variable)) return 1;
    if (std::abs(stride.value_or(0)) > tuning::longestVectorStride) return 1;
    bits = std::max(bits, kernel::bitsOf(node.type()));
    ++loads;
  }
  int64_t width = widestAccessBytes * 8 / bits;
  while (width > 1 &&
         (loads * width > tuning::mostLoadedValues || std::ssize(nodes) * width > tuning::mostNodes))
    width /= 2;
  return width;
}

int64_t vectorWidth(const Stage& stage) {
  return stage.variables.empty() ? 1 : vectorWidth(rootsOf(stage), stage.variables.back());
}

Stage unroll(const Stage& stage, Expr variable, int64_t count) {
  if (count == 1) return stage;
  const Expr run = variable.context().variable(variable.name(), ceilDiv(variable.length(), count));
  const Expr first = min(run * count, run.context().index(variable.length() - count));
  Stage result{stage.variables, {}};
  llvm::replace(result.variables, variable, run);
  std::erase_if(result.variables, [](Expr other) { return other.isConstant(); });
  for (int64_t i = 0; i < count; ++i) {
    Stage copy = stage;
    kernel::Substitution substitution(variable, first + i);
    rewrite(copy, substitution);
    llvm::append_range(result.stores, copy.stores);
  }
  return result;
}

Stage wholeVectors(const Stage& stage, int64_t width) {
  if (width == 1) return stage;
  const Expr last = stage.variables.back();
  const Extent whole = floorDiv(last.length(), width) * width;
  const Stage head = whole == last.length() ? stage : kernel::restrictStage(stage, last, 0, whole);
  return unroll(head, head.variables.back(), width);
}

Stage withoutLookups(Stage stage) {
  kernel::Substitution plain = kernel::inlineLookups();
  rewrite(stage, plain);
  return stage;
}

int64_t sharedWidth(const Stage& stage, int64_t lanes, const Multiples& known) {
  if (stage.variables.empty()) return 1;
  int64_t width = known.widthFor(stage.variables.back().length(), vectorWidth(stage));
  while (width > 1 && 2 * (nominalCountOf(stage.variables) / width) < lanes) width /= 2;
  return width;
}

void writeShared(Writer& writer, Stage stage, Expr lane, const Extent& lanes, int64_t width) {
  if (width > 1) stage = wholeVectors(stage, writer.known().widthFor(stage.variables.back().length(), width));
  const bool single = stage.variables.size() == 1;
  const Expr position =
      single ? stage.variables[0] : writer.context().variable("i", tripsOf(stage.variables));
  writer.openLoop(position, lane, lanes);
  if (!single) writer.bindAll(stage.variables, position);
  writer.store(stage.stores);
  writer.close();
}

}  // namespace warpweld::gpu
