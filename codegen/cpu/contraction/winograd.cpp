#include "codegen/cpu/contraction/winograd.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <format>
#include <numeric>

#include "codegen/cpu/contraction/packing.hpp"
#include "codegen/cpu/contraction/tiling.hpp"
#include "codegen/cpu/contraction/winograd_outliers.hpp"
#include "codegen/cpu/contraction/winograd_planes.hpp"
#include "codegen/cpu/contraction/winograd_transforms.hpp"
#include "codegen/cpu/threads.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/plan/winograd_filters.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;
using kernel::Type;

constexpr int64_t floatBytes = 4;

/// A schedule with the sizes that follow from it: the output's patches, and their register tiles and blocks.
struct Cut : WinogradSchedule {
  Cut(const Problem& problem, const WinogradSchedule& schedule)
      : WinogradSchedule(schedule),
        area((side + 2) * (side + 2)),
        grid{problem.axes[0].output.length(), ceilDiv(problem.axes[1].output.length(), side),
             ceilDiv(problem.axes[2].output.length(), side)},
        patches(grid.product()),
        tiles(ceilDiv(patches, tile.rows)),
        blockCount(mostTiles == 0   ? blocks
                   : mostTiles == 1 ? tiles
                                    : min(roundUp(ceilDiv(tiles, mostTiles), blocks), tiles)) {}

  int64_t blockTiles() const { return mostTiles > 0 ? mostTiles : ceilDiv(tiles.fixed(), blocks); }
  int64_t blockPatches() const { return blockTiles() * tile.rows; }
  /// Blocks differ by at most one tile, and the longer ones are spread evenly. But the blocks of a shared
  /// input are full, up to the last.
  Expr firstTile(Expr block) const {
    return sharesInput ? block * blockTiles() : floorDiv(block * tiles, max(blockCount, 1));
  }
  Expr tilesIn(Expr block) const {
    if (sharesInput) return binary(Op::Min, tiles - firstTile(block), blockTiles());
    const Expr count = firstTile(block + 1) - firstTile(block);
    return mostTiles > 0 ? clamp(count, 1, mostTiles) : count;
  }

  /// The points of a transformed patch.
  int64_t area;
  /// The patches along the batch, the height and the width.
  Extents grid;
  Extent patches;
  Extent tiles;
  Extent blockCount;
};

Tensor transformed(const Tensor& filters, const Cut& cut) {
  Tensor table = Tensor::allocate(DataType::F32, winogradShape(filters.shape(), cut.side, cut.tile.width));
  transformFilters(filters, table);
  return table;
}

/// Where the blocks or the panels are too few for the threads, makes a task of each panel in each block. That
/// keeps the order of each sum.
void spreadOver(int64_t threads, const Area& area, int64_t lanes, WinogradSchedule& schedule) {
  const auto tiles = [&] { return ceilDiv(area.rows, schedule.tile.rows); };
  const auto panels = [&] { return ceilDiv(area.width, schedule.tile.width); };
  if (!areTooFewTasks(schedule.sharesInput ? panels() : tiles(), threads)) return;
  if (areTooFewTasks(tiles() * panels(), threads))
    schedule.tile = shrinkTile(schedule.tile, lanes, area, 1, threads);
  schedule.sharesInput = panels() > 1;
  schedule.blocks = 1;
  schedule.mostTiles = std::max<int64_t>(tiles() * panels() / (leastTasksPerThread * threads), 1);
}

/// A tile has at most `widest` vectors.
WinogradSchedule withPatchesOf(int64_t side, const Machine& machine, int64_t threads, const Problem& problem,
                               int64_t widest = Area().mostVectors) {
  WinogradSchedule schedule{.side = side};
  const Cut cut(problem, schedule);
  const bool isSymbolic = !cut.patches.isConstant();
  const int64_t patches = nominalSize(cut.patches);
  const int64_t channels = problem.channel.extent();
  const int64_t filters = problem.filter.extent();
  const int64_t lanes = vectorLanes(machine, Type::F32);
  const int64_t weightBytes = cut.area * channels * filters * floatBytes;
  const int64_t groups = problem.group.extent();
  schedule.streams = groups * weightBytes > machine.l2Bytes / 2;
  schedule.sharesInput = groups == 1 && schedule.streams && patches * 2 <= filters && filters >= 4 * lanes;
  schedule.separatesInterior =
      std::min(problem.axes[1].input.nominal(), problem.axes[2].input.nominal()) >= tuning::sideWithInterior;
  // Narrow panels make more tasks.
  int64_t mostVectors = schedule.sharesInput ? std::min<int64_t>(2, widest) : widest;
  // The panels of all groups are one table, so each must be full.
  if (groups > 1) mostVectors = std::gcd(std::min<int64_t>(mostVectors, 2), filters / lanes);
  const Area area{.rows = isSymbolic ? std::max(patches, tuning::shortestSymbolicLoop) : patches,
                  .width = filters,
                  .mostVectors = mostVectors,
                  .rowsVary = isSymbolic};
  schedule.tile = chooseTile(machine, Type::F32, area);
  const int64_t tiles = ceilDiv(patches, schedule.tile.rows);
  const int64_t tileBytes = cut.area * (channels + schedule.tile.width) * floatBytes * schedule.tile.rows;
  const int64_t fitting = schedule.streams ? std::max<int64_t>(machine.l2Bytes * 2 / 5 / tileBytes, 1) : 1;
  schedule.blocks =
      schedule.sharesInput ? 1 : std::min(roundUp(ceilDiv(tiles, fitting), ceilDiv(threads, groups)), tiles);
  if (isSymbolic) {
    const int64_t shared = std::max(tuning::blockHeadroom * patches, tuning::leastSharedPatches);
    schedule.blocks = schedule.sharesInput ? 1 : threads;
    schedule.mostTiles = schedule.sharesInput ? ceilDiv(shared, schedule.tile.rows) : fitting;
  }

  const double products = schedule.tile.cost * static_cast<double>(cut.area * channels);
  const double memory = tuning::memoryCost * static_cast<double>(weightBytes) / machine.vectorBytes;
  const int64_t transformed = patches * cut.area * (ceilDiv(channels, lanes) + ceilDiv(filters, lanes));
  // A group's short products hide little of the wait for its weights.
  schedule.cost = std::max(products, memory) + std::min(products, memory) / (groups > 1 ? 1 : 4) +
                  tuning::transformCost * static_cast<double>(transformed);
  schedule.cost *= static_cast<double>(groups);
  if (groups > 1) return schedule;
  // The cost chooses the algorithm, and so must not depend on the threads.
  spreadOver(std::min(threads, patches * cut.area * channels * filters / tuning::leastProducts), area, lanes,
             schedule);
  return schedule;
}

/// The layout of a buffer of transformed patches: [block][point][patch][channel or filter].
struct Points {
  Points(const Cut& cut, int64_t width, int64_t lanes)
      : patchPitch(roundUp(width, lanes) + (width * floatBytes % 512 == 0 ? lanes : 0)),
        pointPitch((cut.blockTiles() * cut.tile.rows * patchPitch / lanes | 1) * lanes),
        size(cut.area * pointPitch),
        blockPatches(cut.blockPatches()),
        hasBlocks(cut.sharesInput && cut.mostTiles > 0) {}

  Expr index(Expr point, Expr patch, Expr offset) const {
    const Expr place = hasBlocks
                           ? floorDiv(patch, blockPatches) * size + floorMod(patch, blockPatches) * patchPitch
                           : patch * patchPitch;
    return point * pointPitch + place + offset;
  }

  /// The pitches keep patches, and points, from falling into the same cache sets.
  int64_t patchPitch;
  int64_t pointPitch;
  /// The elements of one block. Only a shared input with `mostTiles` has more than one.
  int64_t size;
  int64_t blockPatches;
  bool hasBlocks;
  int buffer = 0;
};

/// Builds the loop nests of a WinogradSchedule.
class Winograd {
 public:
  Winograd(Launches& launches, Problem problem, const Cut& cut, const Tensor& filters)
      : launches_(&launches),
        problem_(std::move(problem)),
        cut_(cut),
        transforms_(cut.side, launches.machine().hasFma),
        lanes_(launches.lanes(Type::F32)),
        inputs_(cut, problem_.channel.extent(), lanes_),
        products_(cut, cut.tile.width, lanes_),
        weights_(launches.kernel().addTable(transformed(filters, cut))),
        outliers_(launches, problem_, cut.side, filters, addInputBuffer(cut.blockPatches())) {
    inputs_.buffer = addInputBuffer(inputs_.size);
    products_.buffer = launches.addLocal(Type::F32, products_.size);
  }

  void addLaunches() {
    const int64_t filters = problem_.filter.extent();
    const int64_t rows = cut_.tile.rows;
    const Extents grid{cut_.blockCount, cut_.sharesInput ? ceilDiv(filters, cut_.tile.width) : 1,
                       problem_.group.length()};
    const Expr task = context().variable("task", grid.product());
    const auto place = kernel::delinearize(task, grid);
    const Expr block = place[0];
    const Expr ownPanel = cut_.sharesInput ? place[1] : Expr();
    const Expr first = cut_.firstTile(block) * rows;
    const Expr tiles = cut_.tilesIn(block);
    // Where the block's first patch lies among the transformed inputs.
    const Expr firstSlot = cut_.sharesInput ? first : context().index(0);
    // The patches that fill up the last tile repeat the last real one.
    const auto real = [&](Expr number) { return binary(Op::Min, number, cut_.patches - 1); };
    Block body;
    if (cut_.sharesInput) {
      const Expr patch = context().variable("i", cut_.tiles * rows);
      launches_->add(
          {.task = patch, .body = transformInput(real(patch), patch, {patch}), .isAuxiliary = true});
    } else {
      const Expr patch = countTo(tiles * rows, cut_.blockPatches());
      body = loops(patch, transformInput(real(first + patch), patch, {task, patch}));
    }

    const auto realPatches = [&] {
      return countTo(min(tiles * rows, cut_.patches - first), cut_.blockPatches());
    };
    const auto computePanel = [&](Expr panel, int64_t width, Expr loop) {
      Block part = multiply(panel, width, countTo(tiles, cut_.blockTiles()), firstSlot, task);
      const Expr patch = realPatches();
      append(part, loops(patch, transformOutput(first + patch, patch, panel, width, {task, loop})));
      return part;
    };
    append(body, forPanels(context(), filters, cut_.tile.width, ownPanel, computePanel));
    const Expr patch = realPatches();
    const int64_t width = cut_.sharesInput ? cut_.tile.width : filters;
    const Expr firstFilter = cut_.sharesInput ? ownPanel * width : context().index(0);
    append(body, loops(patch, outliers_.recompute({cornerOf(first + patch), firstSlot + patch, {task, patch}},
                                                  firstFilter, binary(Op::Min, filters - firstFilter, width),
                                                  width)));
    kernel::Substitution group(problem_.group, place[2]);
    rewrite(body, group);
    launches_->add({task, std::move(body)});
  }

 private:
  kernel::Context& context() const { return problem_.context(); }

  /// Memory that the input's transform writes and the later steps read, with `elements` for each block.
  int addInputBuffer(int64_t elements) const {
    return cut_.sharesInput ? launches_->addTemporary(Type::F32, cut_.blockCount * elements)
                            : launches_->addLocal(Type::F32, elements);
  }

  /// The first output pixel of a patch.
  Exprs cornerOf(Expr number) const {
    const auto place = kernel::delinearize(number, cut_.grid);
    return {place[0], place[1] * cut_.side, place[2] * cut_.side};
  }

  /// `element` at each point of one axis.
  Exprs line(llvm::function_ref<Expr(int64_t)> element) const {
    Exprs values;
    for (int64_t i = 0; i < transforms_.points(); ++i) values.push_back(element(i));
    return values;
  }

  /// The first half of a 2-D transform. The input and output transforms both go down the columns into a small
  /// buffer, and then along the rows of that buffer.
  struct Half {
    Block code;
    /// The loads of one row of the buffer, for the second half.
    Exprs values;
  };

  Half throughColumns(const Exprs& results, Expr column, Expr row, Expr lane, const Exprs& around,
                      std::vector<kernel::Store> list = {}) const {
    const int64_t points = transforms_.points();
    const int buffer = launches_->addLocal(Type::F32, cut_.area * lanes_);
    for (int64_t i = 0; i < std::ssize(results); ++i)
      list.push_back({buffer, (column + i * points) * lanes_ + lane, results[i]});
    return {loops(column, stores(list)), line([&](int64_t i) {
              return load(Type::F32, buffer, (row * points + i) * lanes_ + lane, around);
            })};
  }

  /// Transforms the inputs of patch `number` into position `slot` of `inputs_`, and checks them for outliers.
  Block transformInput(Expr number, Expr slot, const Exprs& around) const {
    const Outliers::Patch patch{cornerOf(number), slot, around};
    const Exprs first{patch.corner[1] - problem_.axes[1].low, patch.corner[2] - problem_.axes[2].low};
    Expr isInterior = context().boolean(cut_.separatesInterior);
    Block block;
    if (cut_.separatesInterior) {
      for (const auto [axis, coordinate] : llvm::zip_equal(llvm::drop_begin(problem_.axes), first))
        isInterior = isInterior & within(coordinate, axis.input.length() - transforms_.points() + 1);
      block = when(isInterior, transformFrom(first, patch, /*readsPadding=*/false));
    }
    append(block, when(~isInterior, transformFrom(first, patch, /*readsPadding=*/true)));
    append(block, outliers_.judge(patch));
    return block;
  }

  /// `first` is the row and the column of the patch's first input.
  Block transformFrom(const Exprs& first, const Outliers::Patch& patch, bool readsPadding) const {
    const int64_t points = transforms_.points();
    const int64_t channels = problem_.channel.extent();
    const int64_t lanes = std::min(lanes_, channels);
    const Expr vector = context().variable("v", ceilDiv(channels, lanes));
    const Expr lane = context().lane(lanes);
    const Expr channel = pieceStart(vector, lanes, channels) + lane;
    const Expr column = context().variable("x", points);
    const Expr row = context().variable("y", points);
    const Exprs pixels = line([&](int64_t i) {
      const Exprs at{patch.corner[0], first[0] + i, first[1] + column};
      return readsPadding ? problem_.paddedInputAt(problem_.group, channel, at)
                          : problem_.inputAt(problem_.group, channel, at);
    });
    Exprs around = patch.loops;
    around.push_back(vector);
    Half half = throughColumns(transforms_.input(pixels), column, row, lane, around,
                               {outliers_.measureColumn(pixels, column, vector, lane)});
    const Exprs results = transforms_.input(half.values);
    std::vector<kernel::Store> list;
    for (int64_t i = 0; i < points; ++i)
      list.push_back({inputs_.buffer, inputs_.index(row * points + i, patch.slot, channel), results[i]});
    append(half.code, loops(row, stores(list)));
    return loops(vector, std::move(half.code));
  }

  /// One matrix product for each point.
  Block multiply(Expr panel, int64_t width, Expr tile, Expr firstSlot, Expr task) const {
    const Expr point = context().variable("point", cut_.area);
    const Expr channel = problem_.channel;
    const int64_t size = channel.extent() * cut_.tile.width;
    const int64_t panels = ceilDiv(problem_.filter.extent(), cut_.tile.width);
    const Expr start = ((problem_.group * panels + panel) * cut_.area + point) * size;
    const Exprs columns = registersOver(context(), width, lanes_);
    Exprs weights;
    for (const Expr column : columns)
      weights.push_back(load(Type::F32, weights_, start + channel * cut_.tile.width + column));
    if (cut_.streams) {
      const int64_t passes = std::min(tile.extent(), nominalSize(cut_.tiles));
      PanelPrefetch{weights_,         start + size,   binary(Op::Min, tile, passes - 1), passes, channel,
                    channel.extent(), cut_.tile.width}
          .attach(*launches_, weights);
    }
    const Expr turn =
        context().variable("k", channel.extent() / channelsPerTurn(launches_->machine(), channel.extent()));
    std::vector<kernel::Store> list;
    for (int64_t row = 0; row < cut_.tile.rows; ++row) {
      const Expr patch = tile * cut_.tile.rows + row;
      const Expr input =
          load(Type::F32, inputs_.buffer, inputs_.index(point, firstSlot + patch, channel), task);
      for (const auto [column, weight] : llvm::zip_equal(columns, weights)) {
        list.push_back({products_.buffer, products_.index(point, patch, column),
                        kernel::reduce({Op::Add,
                                        like(input, 0),
                                        {turn},
                                        unrolledProducts(problem_, input, weight, channel, turn)})});
      }
    }
    return loops({point, tile}, stores(list));
  }

  Block transformOutput(Expr number, Expr patch, Expr panel, int64_t width, const Exprs& written) const {
    const int64_t lanes = std::min(lanes_, width);
    const Expr vector = context().variable("v", ceilDiv(width, lanes));
    const Expr lane = context().lane(lanes);
    const Expr offset = pieceStart(vector, lanes, width) + lane;
    const Exprs corner = cornerOf(number);
    const Expr column = context().variable("x", transforms_.points());
    const Extent height = problem_.axes[1].output.length();
    const Expr row = loopOverPiece(floorDiv(corner[1], cut_.side), cut_.side, height);
    const Exprs products = line([&](int64_t i) {
      return load(Type::F32, products_.buffer,
                  products_.index(column + i * transforms_.points(), patch, offset), written);
    });
    Exprs around = written;
    around.insert(around.end(), {patch, vector});
    Half half = throughColumns(transforms_.output(products), column, row, lane, around);
    const Exprs sums = transforms_.output(half.values);
    Block pixels;
    for (int64_t i = 0; i < cut_.side; ++i) {
      const Expr x = corner[2] + i;
      append(pixels, when(x < problem_.axes[2].output.length(),
                          problem_.storesAt(problem_.group, panel * cut_.tile.width + offset,
                                            {corner[0], corner[1] + row, x}, sums[i])));
    }
    append(half.code, loops(row, std::move(pixels)));
    return loops(vector, std::move(half.code));
  }

  Launches* launches_;
  Problem problem_;
  Cut cut_;
  WinogradTransforms transforms_;
  int64_t lanes_;
  Points inputs_;
  Points products_;
  /// [group][panel][point][channel][filter]
  int weights_;
  Outliers outliers_;
};

}  // namespace

std::vector<WinogradSchedule> winogradCandidates(const Machine& machine, int64_t threads,
                                                 const Problem& conv) {
  if (!suitsWinograd(machine, conv)) return {};
  const Problem problem = inPlanes(conv);
  const WinogradSchedule small = withPatchesOf(2, machine, threads, problem);
  const WinogradSchedule large = withPatchesOf(4, machine, threads, problem);
  auto candidates = small.cost < large.cost ? std::vector{small, large} : std::vector{large, small};
  WinogradSchedule best = candidates.front();
  if (const int64_t narrower = ceilDiv(best.tile.width, vectorLanes(machine, Type::F32)) - 1; narrower > 0)
    candidates.push_back(withPatchesOf(best.side, machine, threads, problem, narrower));
  if (!best.sharesInput && (best.mostTiles > 0 || best.blocks > threads)) {
    // Larger blocks read the weights less often.
    best.mostTiles *= 2;
    best.blocks = roundUp(ceilDiv(best.blocks, 2), threads);
    candidates.push_back(best);
  }
  return candidates;
}

std::string describe(const WinogradSchedule& schedule) {
  return std::format("Winograd F({0}x{0}, 3x3): tiles of {1} patches by {2} filters; {3}", schedule.side,
                     schedule.tile.rows, schedule.tile.width,
                     schedule.sharesInput     ? "input transformed beforehand, a panel of filters to a task"
                     : schedule.mostTiles > 0 ? std::format("blocks of at most {} tiles", schedule.mostTiles)
                                              : std::format("{} blocks of patches", schedule.blocks));
}

void apply(Launches& launches, Problem problem, const WinogradSchedule& schedule) {
  const Tensor filters = filtersInPlanes(launches.kernel(), problem);
  if (loadStride(problem.input, problem.channel) != 1) {
    Exprs channelsLast;
    for (const Axis& axis : problem.axes) channelsLast.push_back(axis.input);
    channelsLast.insert(channelsLast.end(), {problem.group, problem.channel});
    problem.input = launches.materialize(problem.input, channelsLast);
  }
  std::optional<kernel::Stage> epilogue = launches.storeAlong(problem, problem.filter);
  problem = inPlanes(std::move(problem));
  const Cut cut(problem, schedule);
  Winograd(launches, std::move(problem), cut, filters).addLaunches();
  if (epilogue) launches.add({std::move(*epilogue)});
}

}  // namespace warpweld::cpu::contraction
