#include "compiler/onnx/open/follow.hpp"

#include <llvm/ADT/TypeSwitch.h>

#include <format>

namespace warpweld::importer {
namespace {

[[noreturn]] void refuse() { unsupported("it cannot work along an axis whose length depends on the data"); }

/// The axis along which `index` counts 0, 1, 2, ..., if it does nothing else.
std::optional<size_t> countingAxis(mlir::Value index) {
  if (auto spread = index.getDefiningOp<ww::BroadcastOp>()) index = spread.getInput();
  auto iota = index.getDefiningOp<ww::IotaOp>();
  return iota ? std::optional(iota.getAxis()) : std::nullopt;
}

class Follower {
 public:
  Follower(Graph& graph, bool isNeutral) : graph_(graph), isNeutral_(isNeutral) {}

  void define(Value value, Extents extents) { open_[value.ir()] = std::move(extents); }
  Extents extentsOf(mlir::Value value) const {
    const auto found = open_.find(value);
    return found != open_.end() ? found->second : Item(Value(graph_, value)).extents();
  }

  void follow(mlir::Operation* op) {
    if (llvm::none_of(op->getOperands(), [&](mlir::Value operand) { return open_.contains(operand); }))
      return;
    result_ = Item(Value(graph_, op->getResult(0))).extents();
    for (mlir::OpOperand& use : op->getOpOperands()) {
      for (const auto [axis, extent] : llvm::enumerate(extentsOf(use.get()))) {
        if (extent.isOpen()) carry(use, axis, extent);
      }
    }
    open_[op->getResult(0)] = result_;
  }

 private:
  void put(size_t axis, const Extent& extent) {
    Extent& place = result_.at(axis);
    if (place.room != extent.room) refuse();
    place = place.isOpen() ? common(graph_, place, extent, "the lengths of two of its axes differ") : extent;
  }

  void putIf(bool isUntouched, size_t axis, const Extent& extent) {
    if (!isUntouched) refuse();
    put(axis, extent);
  }

  /// The axis stays, or takes in some of those after it.
  void carryThroughReshape(ww::ReshapeOp op, size_t axis, const Extent& extent) {
    const auto from = ww::shapeOf(op.getInput());
    const auto to = ww::shapeOf(op);
    for (size_t target = 0; target < to.size(); ++target) {
      if (to[target] == 1 || elementCount(to.take_front(target)) != elementCount(from.take_front(axis)))
        continue;
      if (to[target] == extent.room) return put(target, extent);
      const Extents source = extentsOf(op.getInput());
      int64_t factor = 1;
      for (size_t next = axis + 1; next < from.size() && !source[next].isOpen(); ++next) {
        factor *= from[next];
        if (extent.room * factor == to[target])
          return put(target, {.room = to[target], .count = extentOf(extent.count * factor).count});
      }
    }
    refuse();
  }

  void carryThroughGather(mlir::OpOperand& use, size_t axis, const Extent& extent) {
    if (use.getOperandNumber() > 0) return put(axis, extent);
    const std::optional<size_t> target = countingAxis(use.getOwner()->getOperand(1 + axis));
    if (!target) refuse();
    for (const mlir::Value index : use.getOwner()->getOperands().drop_front()) {
      // The indices say how far the axis is read.
      if (const Extent read = extentsOf(index)[*target]; read.isOpen())
        return require(read.count <= extent.count, "its indices reach outside its data");
    }
    put(*target, extent);
  }

  void carryThroughMatmul(mlir::OpOperand& use, size_t axis, const Extent& extent) {
    const size_t summed = result_.size() - 1 - use.getOperandNumber();
    if (axis != summed) return put(axis, extent);
    if (!isNeutral_) refuse();
    const size_t other = 1 - use.getOperandNumber();
    common(graph_, extent, extentsOf(use.getOwner()->getOperand(other))[result_.size() - 1 - other],
           "the lengths of the axes that it multiplies differ");
  }

  void carry(mlir::OpOperand& use, size_t axis, const Extent& extent) {
    const bool isFirst = use.getOperandNumber() == 0;
    if (use.getOwner()->hasTrait<ww::Pointwise>()) return put(axis, extent);
    llvm::TypeSwitch<mlir::Operation*>(use.getOwner())
        .Case([&](ww::BroadcastOp) { put(axis, extent); })
        .Case([&](ww::ReshapeOp op) { carryThroughReshape(op, axis, extent); })
        .Case([&](ww::TransposeOp op) {
          put(llvm::find(op.getPermutation(), static_cast<int64_t>(axis)) - op.getPermutation().begin(),
              extent);
        })
        .Case([&](ww::SliceOp op) { putIf(op.getSteps()[axis] == 1, axis, extent); })
        .Case([&](ww::PadOp op) { putIf(op.getLow()[axis] == 0, axis, extent); })
        .Case([&](ww::ConcatOp) { put(axis, extent); })
        .Case([&](ww::GatherOp) { carryThroughGather(use, axis, extent); })
        .Case([&](ww::ReduceOp) {
          if (result_[axis].room > 1 || !isNeutral_) put(axis, extent);
        })
        .Case([&](ww::WindowReduceOp op) {
          putIf(op.getWindow()[axis] == 1 && op.getStrides()[axis] == 1 && op.getLow()[axis] == 0, axis,
                extent);
        })
        .Case([&](ww::MatmulOp) { carryThroughMatmul(use, axis, extent); })
        .Case([&](ww::ConvOp) { putIf(isFirst && axis == 0, axis, extent); })
        .Case([&](ww::GridSampleOp) {
          putIf(isFirst ? axis < 2 : axis + 1 < result_.size(), isFirst || axis == 0 ? axis : axis + 1,
                extent);
        })
        .Case([&](ww::ResizeOp op) {
          putIf(op.getNumerators()[axis] == op.getDenominators()[axis] && op.getRoi().empty(), axis, extent);
        })
        .Default([](mlir::Operation*) { refuse(); });
  }

  Graph& graph_;
  bool isNeutral_;
  llvm::DenseMap<mlir::Value, Extents> open_;
  Extents result_;
};

}  // namespace

Items importPadded(const Node& node, const Operator& known, std::optional<double> neutral) {
  Graph& graph = node.graph();
  Follower follower(graph, neutral.has_value());
  Items inputs = node.items();
  mlir::Operation* first = nullptr;
  for (const auto [index, input] : llvm::enumerate(inputs)) {
    if (!input.isOpen()) continue;
    if (llvm::is_contained(known.inputs.constant, index) || llvm::is_contained(known.inputs.shapeOnly, index))
      refuse();
    // Integers may be indices, which have to be in range in the padding too.
    const bool isFilled = neutral || !isFloat(input.type());
    const Value padded = graph.distinct(isFilled ? input.filled(neutral.value_or(0)) : input.padded());
    follower.define(padded, input.extents());
    if (first == nullptr) first = padded.ir().getDefiningOp();
    input = padded;
  }
  Items outputs = known.import(node.with(std::move(inputs)));
  if (first == nullptr) return outputs;

  mlir::Block* block = first->getBlock();
  for (mlir::Operation* op :
       llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first->getIterator(), block->end()))))
    follower.follow(op);
  for (const auto [index, output] : llvm::enumerate(outputs)) {
    if (!output || !node.wants(index)) continue;
    output = Item(output.padded(), follower.extentsOf(output.padded().ir()));
    // Such a result was made from the room of an axis.
    if (!output.isOpen() && !neutral) refuse();
  }
  return outputs;
}

Items importPadded(const Node& node, std::optional<double> neutral) {
  return importPadded(node, *Registry::get().find(node.definition().type), neutral);
}

}  // namespace warpweld::importer
