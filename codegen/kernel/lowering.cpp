#include "codegen/kernel/lowering.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include "codegen/kernel/elements.hpp"
#include "codegen/kernel/long_sums.hpp"
#include "codegen/kernel/scalar.hpp"
#include "compiler/ir/attention.hpp"
#include "compiler/ir/graph.hpp"
#include "runtime/plan/symbolic_plan.hpp"

namespace warpweld::kernel {
namespace {

constexpr size_t maxNameParts = 4;

std::string nameOf(ww::FusionOp fusion) {
  llvm::SmallSetVector<llvm::StringRef, 8> parts;
  for (const bool pointwise : {false, true}) {
    for (mlir::Operation& op : fusion.getBody()->without_terminator()) {
      const bool minor = op.hasTrait<ww::View>() || mlir::isa<ww::ConstantOp, ww::IotaOp, ww::ExtentsOp>(op);
      if (!minor && op.hasTrait<ww::Pointwise>() == pointwise && parts.size() < maxNameParts)
        parts.insert(op.getName().stripDialect());
    }
  }
  return parts.empty() ? "copy" : llvm::join(parts, "_");
}

Buffer bufferOf(Buffer::Kind kind, size_t position, mlir::Value value) {
  Buffer buffer{kind, typeOf(ww::dataType(value)), static_cast<int>(position)};
  for (const auto [extent, stride] : llvm::zip_equal(ww::extentsOf(value), ww::layoutOf(value))) {
    (stride.range().high < 0 ? buffer.bounds.low : buffer.bounds.high) += (extent - 1) * stride;
  }
  if (ww::isEmpty(value)) buffer.bounds = {0, -1};
  if (auto constant = value.getDefiningOp<ww::ConstantOp>()) {
    buffer.data = ww::constantValue(constant);
    buffer.hasFourBits = constant->hasAttr(ww::fourBitsAttribute) && !ww::isSplat(constant);
  }
  return buffer;
}

Index variablesFor(Context& context, mlir::Value value) {
  Index variables;
  for (const Extent& extent : ww::extentsOf(value)) variables.push_back(context.variable("i", extent));
  return variables;
}

/// Fills in the stages of a fusion's kernel, and its contraction if it has one.
class Lowering {
 public:
  Lowering(ww::FusionOp fusion, Kernel& kernel) : fusion_(fusion), kernel_(&kernel), elements_(kernel) {}

  /// Results of one shape share a stage.
  void lowerStages() {
    llvm::SmallVector<std::pair<Extents, Index>> spaces;
    for (const mlir::OpResult result : fusion_.getResults()) {
      if (ww::isEmpty(result)) continue;
      auto* space =
          llvm::find_if(spaces, [&](const auto& other) { return other.first == ww::extentsOf(result); });
      if (space == spaces.end()) {
        space = &spaces.emplace_back(ww::extentsOf(result), variablesFor(*kernel_->context, result));
        kernel_->stages.emplace_back();
      }
      addStore(kernel_->stages[space - spaces.begin()], result, space->second, space->second);
    }
    simplifyLoops(*kernel_);
  }

  /// Lowers a fusion around the conv or matmul `anchor`. The epilogue loops over the anchor's result, so that
  /// index is mapped forward through reshapes and transposes to each result of the fusion.
  void lowerContraction(mlir::Operation* anchor) {
    Context& context = *kernel_->context;
    const mlir::Value sum = anchor->getResult(0);
    const Index variables = variablesFor(context, sum);
    const Expr zero = anchor->getNumOperands() > 2 ? elements_.at(anchor->getOperand(2), {}) : Expr();
    const std::optional<ww::Attention> attention = anchor->hasAttr(ww::attentionAttribute)
                                                       ? ww::matchAttention(mlir::cast<ww::MatmulOp>(anchor))
                                                       : std::nullopt;
    Contraction contraction{
        .lhs = attention ? logitsOf(*attention) : accessorOf(anchor->getOperand(0), ww::dataType(sum)),
        .rhs = accessorOf(anchor->getOperand(1), ww::dataType(sum)),
        .extents = ww::extentsOf(sum),
        .variables = {variables.begin(), variables.end()},
        .accumulator = context.accumulator(computeType(ww::dataType(sum))),
        .precision = precisionOf(anchor),
        .zero = zero};
    if (zero) contraction.lhs.value = contraction.lhs.value - cast(Type::I32, zero);
    if (auto conv = mlir::dyn_cast<ww::ConvOp>(anchor)) {
      contraction.kind = conv.getTransposed() ? Contraction::Kind::TransposedConv : Contraction::Kind::Conv;
      contraction.strides = conv.getStrides().vec();
      contraction.dilations = conv.getDilations().vec();
      contraction.low = conv.getLow().vec();
      contraction.groups = static_cast<int64_t>(conv.getGroups());
    }
    // A sum that is known to be no longer than this takes fewer levels of blocks.
    if (!contraction.lhs.extents.back().isConstant() && contraction.kind == Contraction::Kind::Matmul)
      proveOrGuard(termsPerBlock * blocksPerBlock, contraction.lhs.extents.back());
    kernel_->flops = flopsOf(anchor, contraction);
    if (attention) {
      mlir::Operation* scores = attention->scores;
      const DataType type = ww::dataType(scores->getResult(0));
      contraction.scores = {accessorOf(scores->getOperand(0), type), accessorOf(scores->getOperand(1), type),
                            precisionOf(scores), attention->zerosIfMasked, attention->zerosIfNan};
      kernel_->flops += 2 * contraction.lhs.extents.product() * contraction.scores->queries.extents.back();
    }
    elements_.define(sum, variables, contraction.accumulator);
    kernel_->contraction = std::move(contraction);

    llvm::DenseMap<mlir::Value, Index> indices{{sum, variables}};
    for (mlir::Operation& op : fusion_.getBody()->without_terminator()) carryForward(&op, indices);
    kernel_->stages.emplace_back();
    for (const mlir::OpResult result : fusion_.getResults()) {
      const auto found = indices.find(yielded(result));
      if (found == indices.end())
        throw Error(ErrorKind::Internal, "a result of a contraction's kernel is not in its epilogue");
      addStore(kernel_->stages.front(), result, found->second, variables);
    }
  }

 private:
  mlir::Value yielded(mlir::OpResult result) {
    return fusion_.getBody()->getTerminator()->getOperand(result.getResultNumber());
  }

  static Extent flopsOf(mlir::Operation* anchor, const Contraction& contraction) {
    if (contraction.kind == Contraction::Kind::Matmul)
      return 2 * ww::countOf(anchor->getResult(0)) * contraction.lhs.extents.back();
    const mlir::Value each =
        contraction.kind == Contraction::Kind::Conv ? anchor->getResult(0) : anchor->getOperand(0);
    return 2 * ww::countOf(each) * floorDiv(ww::countOf(anchor->getOperand(1)), contraction.rhs.extents[0]);
  }

  static Precision precisionOf(mlir::Operation* anchor) {
    if (anchor->hasAttr(ww::tf32Attribute)) return Precision::Tf32;
    const DataType type = ww::dataType(anchor->getOperand(0));
    if (ww::dataType(anchor->getResult(0)) != DataType::F32 || type != ww::dataType(anchor->getOperand(1)))
      return Precision::F32;
    return type == DataType::F16 ? Precision::F16 : type == DataType::BF16 ? Precision::BF16 : Precision::F32;
  }

  Accessor accessorOf(mlir::Value value, DataType sums) {
    const Index variables = variablesFor(*kernel_->context, value);
    const Expr element = elements_.at(value, variables);
    return {ww::extentsOf(value),
            {variables.begin(), variables.end()},
            cast(computeType(sums), element),
            ww::dataType(value) == sums ? Expr() : narrow(element, ww::dataType(value))};
  }

  /// The input of an attention's softmax, in terms of the accumulator of its scores.
  Accessor logitsOf(const ww::Attention& attention) {
    const mlir::Value scores = attention.scores->getResult(0);
    const Index variables = variablesFor(*kernel_->context, scores);
    elements_.define(scores, variables, kernel_->context->accumulator(Type::F32));
    llvm::DenseMap<mlir::Value, Index> indices{{scores, variables}};
    for (mlir::Operation* op : attention.steps) carryForward(op, indices);
    return {ww::extentsOf(scores),
            {variables.begin(), variables.end()},
            elements_.at(attention.logits, indices[attention.logits])};
  }

  /// `indices` maps each value of the epilogue to the index of its current element. Adds the result of `op`,
  /// if one of its operands is in the map.
  void carryForward(mlir::Operation* op, llvm::DenseMap<mlir::Value, Index>& indices) {
    const auto carrier =
        llvm::find_if(op->getOperands(), [&](mlir::Value operand) { return indices.contains(operand); });
    if (carrier == op->getOperands().end()) return;
    const Index source = indices[*carrier];
    const mlir::Value result = op->getResult(0);
    Index index = source;
    if (auto transpose = mlir::dyn_cast<ww::TransposeOp>(op)) {
      for (const auto [axis, from] : llvm::enumerate(transpose.getPermutation())) index[axis] = source[from];
    } else if (mlir::isa<ww::ReshapeOp>(op)) {
      index = reshapeIndex(*kernel_->context, source, ww::extentsOf(*carrier), ww::extentsOf(result));
    } else if (!op->hasTrait<ww::Pointwise>()) {
      throw Error(ErrorKind::Internal, op->getName().getStringRef().str() + " was fused into an epilogue");
    }
    if (op->hasTrait<ww::View>()) elements_.define(result, index, elements_.at(*carrier, source));
    for (const mlir::Value operand : op->getOperands()) {
      if (indices.contains(operand) && op->hasTrait<ww::Pointwise>())
        elements_.define(operand, index, elements_.at(operand, indices[operand]));
    }
    indices[result] = index;
  }

  /// Adds the store of `result`. A stage's first store also sets its loops: `variables`, in memory order.
  void addStore(Stage& stage, mlir::OpResult result, const Index& index, const Index& variables) {
    const Expr offset = offsetOf(*kernel_->context, result, index);
    if (stage.stores.empty()) {
      llvm::copy_if(variables, std::back_inserter(stage.variables),
                    [](Expr variable) { return !variable.isConstant(); });
      auto stride = [&](Expr variable) { return nominalStrideOf(offset, variable).value_or(0); };
      llvm::stable_sort(stage.variables, [&](Expr a, Expr b) { return stride(a) > stride(b); });
    }
    const int buffer = static_cast<int>(fusion_.getNumOperands() + result.getResultNumber());
    stage.stores.push_back(
        {buffer, offset, narrow(elements_.at(yielded(result), index), ww::dataType(result))});
  }

  ww::FusionOp fusion_;
  Kernel* kernel_;
  Elements elements_;
};

/// The fusion's last conv or matmul, unless it has nothing to compute.
mlir::Operation* anchorOf(ww::FusionOp fusion) {
  for (mlir::Operation& op : llvm::reverse(*fusion.getBody())) {
    if (!mlir::isa<ww::ConvOp, ww::MatmulOp>(op)) continue;
    const bool empty =
        ww::isEmpty(op.getOperand(0)) || ww::isEmpty(op.getOperand(1)) || ww::isEmpty(op.getResult(0));
    return empty ? nullptr : &op;
  }
  return nullptr;
}

/// Describes a sort, scatter or non-max suppression in `kernel`. Does nothing for the opaque ops that are
/// steps of the runtime, and if the result has no elements.
void lowerOpaque(mlir::Operation* op, Kernel& kernel) {
  if (!mlir::isa<ww::SortOp, ww::ScatterOp, ww::NmsOp>(op) || ww::isEmpty(op->getResult(0))) return;
  const Extents first = ww::extentsOf(op->getOperand(0));
  const Extents result = ww::extentsOf(op->getResult(0));
  OpaqueKernel& opaque = kernel.opaque.emplace();
  opaque.type = ww::dataType(op->getOperand(0));
  if (auto sort = mlir::dyn_cast<ww::SortOp>(op)) {
    opaque.descending = sort.getDescending();
    kernel.opaqueSizes = {first[0], first[1], result[1], 1};
  } else if (auto scatter = mlir::dyn_cast<ww::ScatterOp>(op)) {
    opaque.kind = OpaqueKernel::Kind::Scatter;
    opaque.update = static_cast<OpaqueKernel::Update>(scatter.getUpdate());
    kernel.opaqueSizes = {1, first[0], ww::countOf(scatter.getPositions()), first[1]};
  } else {
    opaque.kind = OpaqueKernel::Kind::Nms;
    kernel.opaqueSizes = {result[0] * result[1], first.back(), result.back(), result[1]};
  }
  setSizes(opaque, kernel.opaqueSizes.actual());
}

/// Counts the floating-point operations of a stage, assuming that each value is computed once.
Extent countFlops(const Stage& stage) {
  Extent flops;
  for (const Expr node : reachable(rootsOf(stage))) {
    if (!isFloat(node.type()) || node.op() < Op::Fma) continue;
    Extent times = node.op() == Op::Fma ? 2 : 1;
    // A loop whose trip count comes from the data counts as one iteration.
    for (const Expr variable : node.variables()) times *= variable.isCounted() ? 1 : variable.length();
    flops += times;
  }
  return flops;
}

}  // namespace

Kernel lowerFusion(ww::FusionOp fusion) {
  Kernel kernel{.name = nameOf(fusion)};
  for (const auto [i, operand] : llvm::enumerate(fusion.getOperands()))
    kernel.buffers.push_back(bufferOf(Buffer::Kind::Operand, i, operand));
  for (const auto [i, result] : llvm::enumerate(fusion.getResults()))
    kernel.buffers.push_back(bufferOf(Buffer::Kind::Result, i, result));
  Lowering lowering(fusion, kernel);
  if (mlir::Operation* opaque = ww::opaqueIn(fusion)) {
    lowerOpaque(opaque, kernel);
  } else if (mlir::Operation* anchor = anchorOf(fusion)) {
    lowering.lowerContraction(anchor);
  } else {
    lowering.lowerStages();
    for (const Stage& stage : kernel.stages) kernel.flops += countFlops(stage);
  }
  if (!kernel.sites.empty()) kernel.addBuffer(Buffer::Kind::Status, Type::I32, 1);
  return kernel;
}

}  // namespace warpweld::kernel
