#include "driver/verify/inputs/input_use.hpp"

#include <cmath>
#include <deque>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"

namespace warpweld::verifier {
namespace {

using mlir::isa;
using Kind = Use::Kind;

/// How many values are followed from one input.
constexpr size_t longestSearch = 500;

/// A value that comes from the input, and the ops on the way.
struct Path {
  mlir::Value value;
  std::vector<mlir::OpOperand*> steps;

  template <typename Predicate>
  bool hasOnly(Predicate predicate) const {
    return llvm::all_of(steps, [&](mlir::OpOperand* step) { return predicate(step->getOwner()); });
  }
};

bool onlyMoves(mlir::Operation* op) {
  return op->hasTrait<ww::View>() || isa<ww::CastOp, ww::ConcatOp, ww::PadOp, ww::GatherOp>(op);
}

bool keepsScale(mlir::Operation* op) {
  return onlyMoves(op) || isa<ww::AddOp, ww::SubOp, ww::MulOp, ww::DivOp, ww::NegOp, ww::MinOp, ww::MaxOp,
                              ww::WhereOp, ww::ResizeOp>(op);
}

/// The least and greatest finite element of a constant, from a sample that includes both ends.
std::pair<double, double> rangeOf(const ImportedModel& imported, mlir::Value constant) {
  const Tensor tensor = imported.compute({&constant, 1})[0];
  std::vector<double> sample;
  constexpr int64_t samples = 251;
  for (int64_t i = 0; i <= samples && tensor.size() > 0; ++i) {
    double value = 0;
    reference::read<double>(tensor, (tensor.size() - 1) * i / samples, {&value, 1});
    if (std::isfinite(value)) sample.push_back(value);
  }
  if (sample.empty()) return {0, 0};
  return {std::ranges::min(sample), std::ranges::max(sample)};
}

/// Works out the scale of an input from the constants that it meets on its way to a grid.
Use coordinateUse(const ImportedModel& imported, const Path& path) {
  Use use{.kind = Kind::Points};
  // Half the range of what is added. A base grid spans the image, and the offsets of a window do not.
  double spread = 0;
  for (mlir::OpOperand* step : path.steps) {
    mlir::Operation* op = step->getOwner();
    if (!isa<ww::AddOp, ww::SubOp, ww::MulOp, ww::DivOp>(op)) continue;
    const mlir::Value other = op->getOperand(1 - step->getOperandNumber());
    if (!imported.isConstant(other)) continue;
    const auto [low, high] = rangeOf(imported, other);
    const double middle = (low + high) / 2;
    const bool isFirst = step->getOperandNumber() == 0;
    double factor = isa<ww::SubOp>(op) && !isFirst ? -1 : 1;
    if (isa<ww::MulOp>(op)) factor = middle;
    if (isa<ww::DivOp>(op) && isFirst) factor = 1 / middle;
    if (!std::isnormal(factor)) continue;
    use.slope *= factor;
    use.offset *= factor;
    spread *= std::fabs(factor);
    if (isa<ww::AddOp, ww::SubOp>(op)) {
      use.offset += isa<ww::SubOp>(op) && isFirst ? -middle : middle;
      spread += (high - low) / 2;
    }
  }
  if (spread > 0.5) use.kind = Kind::Flow;
  return use;
}

Use gridUse(const ImportedModel& imported, const Path& path, ww::GridSampleOp sampler) {
  if (!path.hasOnly(keepsScale)) return {};
  if (!path.hasOnly([](mlir::Operation* op) { return op->hasTrait<ww::View>() || isa<ww::CastOp>(op); }))
    return coordinateUse(imported, path);
  Use use{.kind = Kind::Grid, .sampler = sampler};
  for (mlir::OpOperand* step : path.steps) {
    if (!isa<ww::CastOp>(step->getOwner())) use.views.push_back(step->getOwner());
  }
  return use;
}

/// The use that `operand` makes of the end of `path`.
Use useAt(const ImportedModel& imported, const Path& path, mlir::OpOperand& operand) {
  mlir::Operation* op = operand.getOwner();
  const unsigned position = operand.getOperandNumber();
  const bool isDirect = path.hasOnly(onlyMoves);
  if (isa<ww::GatherOp>(op) && position > 0)
    return {
        .kind = Kind::Index, .extent = ww::shapeOf(op->getOperand(0))[position - 1], .isDirect = isDirect};
  if (auto sampler = mlir::dyn_cast<ww::GridSampleOp>(op); sampler && position == 1 && !sampler.getInPixels())
    return gridUse(imported, path, sampler);
  if (!isDirect) return {};
  if (isa<ww::CastOp>(op) && ww::dataType(op->getResult(0)) == DataType::Bool) return {.kind = Kind::Mask};
  if (isa<ww::SqrtOp, ww::LogOp>(op) ||
      (isa<ww::PowOp>(op) && position == 0 && !imported.isConstant(op->getOperand(1))) ||
      (isa<ww::DivOp, ww::RemOp>(op) && position == 1))
    return {.kind = Kind::Positive};
  return {.kind = isa<ww::EqualOp>(op) ? Kind::Compared : Kind::Plain};
}

/// Whether the magnitudes of an operand's elements carry over into the op's result.
bool carriesOn(mlir::OpOperand& operand) {
  mlir::Operation* op = operand.getOwner();
  if (isa<ww::GatherOp>(op)) return operand.getOperandNumber() == 0;
  return (op->hasTrait<ww::Pointwise>() || keepsScale(op)) &&
         ww::dataType(op->getResult(0)) != DataType::Bool;
}

}  // namespace

Use findUse(const ImportedModel& imported, mlir::Value input) {
  Use best;
  llvm::DenseSet<mlir::Value> seen;
  for (std::deque<Path> paths{{.value = input}}; !paths.empty(); paths.pop_front()) {
    const Path& path = paths.front();
    for (mlir::OpOperand& operand : path.value.getUses()) {
      const Use use = useAt(imported, path, operand);
      if (use.kind > best.kind) {
        best = use;
      } else if (use.kind == Kind::Index) {
        best.extent = std::min(best.extent, use.extent);
        best.isDirect = best.isDirect && use.isDirect;
      }
      if (!carriesOn(operand) || seen.size() >= longestSearch) continue;
      const mlir::Value next = operand.getOwner()->getResult(0);
      if (!seen.insert(next).second) continue;
      paths.push_back({.value = next, .steps = path.steps});
      paths.back().steps.push_back(&operand);
    }
  }
  return best;
}

}  // namespace warpweld::verifier
