#include "codegen/gpu/schedule/main_loop.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

namespace warpweld::gpu {
namespace {

/// What the addition rounds away stays behind, and starts the next block. So any number of blocks is
/// accurate.
constexpr std::string_view moveIntoTotal = R"(const float total = totals{at} + sums{at};
const float lost = sums{at} - (total - totals{at});
sums{at} = lost - lost == 0.0f ? lost : 0.0f;
totals{at} = total;)";

}  // namespace

void writeMainLoop(Writer& writer, const Multiplier& multiplier, const BlockProduct& product) {
  kernel::Context& context = writer.context();
  const Extent sharedBefore = writer.sharedInUse();
  const Expr step = context.variable("step", product.steps);
  std::array loaders{TileLoader(writer, multiplier.type(), "lhs", product.lhs, product.firstStep, step,
                                product.depth, product.stages),
                     TileLoader(writer, multiplier.type(), "rhs", product.rhs, product.firstStep, step,
                                product.depth, product.stages)};
  const bool copies = llvm::any_of(loaders, std::mem_fn(&TileLoader::copies));
  const int64_t ahead = copies ? product.stages - 1 : 1;
  const Expr turn = context.variable("turn", product.steps + ahead);
  // Does `work` for the step `turn - behind`, if there is one, with the loaders that do or do not copy.
  const auto atStep = [&](int64_t behind, bool copying, const auto& work) {
    if (llvm::none_of(loaders, [&](const TileLoader& loader) { return loader.copies() == copying; })) return;
    writer.openIf(within(turn - behind, product.steps));
    writer.bind(step, turn - behind);
    for (TileLoader& loader : loaders) {
      if (loader.copies() == copying) work(loader);
    }
    writer.close();
  };

  multiplier.declareSums(writer);
  if (product.stepsPerBlock > 0) multiplier.declareArray(writer, "totals");
  if (copies) writer.line("ww_copies copies;");
  writer.openLoop(turn);
  writer.forbidUnrolling();
  atStep(ahead, false, [&](TileLoader& loader) { loader.stash(turn - ahead); });
  writer.openIf(turn >= ahead);
  if (copies) writer.line(std::format("copies.wait<{}>();", ahead - 1));
  writer.barrier();
  writer.close();
  atStep(0, true, [&](TileLoader& loader) { loader.copy(turn); });
  if (copies) writer.line("copies.commit();");
  atStep(ahead - 1, false, [](TileLoader& loader) { loader.fetch(); });

  writer.openIf(turn >= ahead);
  const std::string left = loaders[0].address(turn - ahead);
  multiplier.multiply(writer, left, loaders[1].address(turn - ahead));
  if (product.stepsPerBlock > 0) {
    writer.openIf(equal(floorMod(turn - ahead + 1, product.stepsPerBlock), context.index(0)));
    multiplier.forEachSum(writer, moveIntoTotal);
    writer.close();
  }
  writer.close(2);
  writer.barrier();
  if (product.stepsPerBlock > 0) multiplier.forEachSum(writer, "sums{at} += totals{at};");
  writer.reuseShared(sharedBefore);
}

}  // namespace warpweld::gpu
