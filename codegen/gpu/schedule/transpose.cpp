#include "codegen/gpu/schedule/transpose.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

constexpr int64_t side = 32;
/// One more than a row, so that a column lies in different banks.
constexpr int64_t pitch = side + 1;

/// The loads that are contiguous along the schedule's axis, and far apart along the stage's last variable.
std::vector<Expr> transposedLoads(const Stage& stage, const TransposeSchedule& schedule) {
  const Expr across = stage.variables.at(schedule.across);
  std::vector<Expr> loads = nodesOf(rootsOf(stage), Op::Load);
  std::erase_if(loads, [&](Expr load) {
    const int64_t stride = kernel::nominalStrideOf(load.operand(0), stage.variables.back()).value_or(0);
    return !isContiguous(load, across) || std::abs(stride) < schedule.leastStride ||
           !dependsOnlyOn(load, stage.variables) || load.type() == Type::Index;
  });
  if (loads.size() > schedule.mostLoads) loads.resize(schedule.mostLoads);
  return loads;
}

}  // namespace

std::optional<TransposeSchedule> chooseTranspose(const Stage& stage, const Variation& variation) {
  constexpr int64_t shortest = tuning::shortestTransposedSide;
  if (variation.otherKind || stage.variables.size() < 2 || stage.variables.back().nominal() < shortest)
    return std::nullopt;
  for (size_t axis = 0; axis + 1 < stage.variables.size(); ++axis) {
    const TransposeSchedule schedule{axis, shortest, tuning::mostTransposedLoads};
    if (stage.variables[axis].nominal() >= shortest && !transposedLoads(stage, schedule).empty())
      return schedule;
  }
  return std::nullopt;
}

std::string describe(const TransposeSchedule& /*schedule*/) {
  return std::format("transposed in tiles of {} by {}", side, side);
}

void writeTranspose(Writer& writer, Stage stage, const TransposeSchedule& schedule) {
  const std::vector<Expr> loads = transposedLoads(stage, schedule);
  const Expr across = stage.variables[schedule.across];
  kernel::Context& context = writer.context();
  const Expr along = stage.variables.back();
  const Expr tileAcross = context.variable("tile", ceilDiv(across.length(), side));
  const Expr tileAlong = context.variable("tile", ceilDiv(along.length(), side));
  std::vector<Expr> outer = stage.variables;
  llvm::replace(outer, across, tileAcross);
  outer.back() = tileAlong;
  writer.bindAll(outer, writer.beginPart(tripsOf(outer), describe(schedule)));

  const Expr fast = floorMod(writer.thread(), side);
  const Expr turn = context.variable("turn", side * side / writer.threads());
  const Expr slow = turn * (writer.threads() / side) + floorDiv(writer.thread(), side);
  std::vector<kernel::Store> copies;
  kernel::Substitution fromTiles;
  for (const Expr original : loads) {
    const int tile = writer.addShared("transposed", original.type(), side * pitch);
    copies.push_back({tile, slow * pitch + fast, original});
    fromTiles.set(original, load(original.type(), tile, fast * pitch + slow));
  }
  auto sweep = [&](Expr acrossInTile, Expr alongInTile, llvm::ArrayRef<kernel::Store> stores) {
    const Expr y = tileAcross * side + acrossInTile;
    const Expr x = tileAlong * side + alongInTile;
    writer.openLoop(turn);
    writer.openIf((y < across.length()) & (x < along.length()));
    writer.openPinned();
    writer.bind(across, y);
    writer.bind(along, x);
    writer.store(stores);
    writer.close(3);
  };
  sweep(fast, slow, copies);
  writer.barrier();
  rewrite(stage, fromTiles);
  sweep(slow, fast, stage.stores);
}

}  // namespace warpweld::gpu
