#include "codegen/gpu/schedule/attention.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/gpu/fields.hpp"
#include "codegen/gpu/schedule/main_loop.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

/// Updates a query's `largest` and `total` by a tile's `{logits}`, which `{lanes}` neighbouring threads
/// share, and turns the logits into weights. `share` is what the earlier tiles keep. A NaN or an infinity
/// makes the total NaN for good.
constexpr std::string_view onlineSoftmax = R"(float highest = largest, sum = 0.0f;
#pragma unroll
for (int i = 0; i < {count}; ++i) highest = {logits}[i] > highest ? {logits}[i] : highest;
#pragma unroll
for (int mask = 1; mask < {lanes}; mask *= 2) {
  const float other = ww_shuffle_xor(highest, mask);
  highest = other > highest ? other : highest;
}
const float shift = highest == {lowest} ? 0.0f : highest;
#pragma unroll
for (int i = 0; i < {count}; ++i) sum += {logits}[i] = expf({logits}[i] - shift);
#pragma unroll
for (int mask = 1; mask < {lanes}; mask *= 2) sum += ww_shuffle_xor(sum, mask);
const float earlier = total * expf(largest - shift);
largest = highest;
total = earlier + sum;
const bool givesZeros = {givesZeros};
const float inverse = 1.0f / total, share = givesZeros ? 0.0f : earlier / total;
#pragma unroll
for (int i = 0; i < {count}; ++i) {logits}[i] = givesZeros ? 0.0f : {logits}[i] * inverse;)";

class AttentionWriter {
 public:
  AttentionWriter(kernel::Kernel& kernel, const AttentionSchedule& schedule, const Architecture& arch)
      : kernel_(kernel),
        contraction_(*kernel.contraction),
        schedule_(schedule),
        tile_(schedule.values.tile),
        gemm_(asGemm(kernel)),
        ofScores_(makeMultiplier(tile_, schedule.scores.unit, arch)),
        ofValues_(makeMultiplier(tile_, schedule.values.unit, arch)),
        writer_(kernel, arch, tile_.threads),
        block_{context().variable("batch", gemm_.batches),
               context().variable("rowTile", ceilDiv(gemm_.rows, tile_.rows)),
               context().variable("columnTile", ceilDiv(gemm_.columns, tile_.columns))},
        keyTile_(context().variable("keyTile", ceilDiv(gemm_.depth, tile_.columns))) {}

  KernelSource write() {
    const std::array<Expr, 3> digits{block_.batch, block_.rowTile, block_.columnTile};
    writer_.bindAll(digits, writer_.beginPart(tripsOf(digits), describe(schedule_)));
    weights_ = writer_.addShared("weights", Type::F32, tile_.rows * pitch());
    shares_ = writer_.addShared("shares", Type::F32, tile_.rows);
    ofValues_->declareArray(writer_, "totals");
    writer_.line(std::format("float largest = {}, total = 0.0f;", writer_.value(lowest())));
    writer_.openLoop(keyTile_);
    writeScores();
    writeSoftmax();
    writeValues();
    writer_.close();

    writer_.reuseShared(0);
    ofValues_->declareSums(writer_);
    ofValues_->forEachSum(writer_, "sums{at} = totals{at};");
    writeEpilogue(writer_, kernel_, gemm_, *ofValues_, block_, schedule_.values.width);
    return writer_.finish();
  }

 private:
  kernel::Context& context() const { return *kernel_.context; }
  Expr lowest() const { return context().real(Type::F32, -std::numeric_limits<double>::infinity()); }
  int64_t pitch() const { return tile_.columns + 4; }

  /// An index into one of the matmuls' operands.
  std::vector<Expr> indexOf(Expr row, Expr column) const {
    std::vector<Expr> index = gemm_.place(block_.batch, context().index(0), context().index(0)).index;
    index.end()[-2] = row;
    index.back() = column;
    return index;
  }

  void writeScores() {
    const kernel::Scores& scores = *contraction_.scores;
    const size_t last = scores.queries.extents.size() - 1;
    const Expr always = context().boolean(true);
    const Gemm::Operand queries{[&](Expr /*batch*/, Expr row, Expr k) {
                                  return Gemm::Element{always, scores.queries.at(indexOf(row, k))};
                                },
                                !isContiguousAlong(scores.queries, last - 1)};
    const Gemm::Operand keys{[&](Expr /*batch*/, Expr key, Expr k) {
                               return Gemm::Element{always, scores.keys.at(indexOf(k, key))};
                             },
                             !isContiguousAlong(scores.keys, last)};
    const Extent depth = scores.queries.extents.back();
    writer_.openPinned("/* Queries by keys. */");
    writeMainLoop(writer_, *ofScores_,
                  {.lhs = {queries, block_.batch, block_.rowTile, tile_.rows, gemm_.rows},
                   .rhs = {keys, block_.batch, keyTile_, tile_.columns, gemm_.depth},
                   .depth = depth,
                   .firstStep = context().index(0),
                   .steps = ceilDiv(depth, ofScores_->depth()),
                   .stages = schedule_.scores.stages});
    ofScores_->forEachSum(writer_, std::format("{}[{{row}} * {} + {{column}}] = sums{{at}};",
                                               writer_.nameOf(weights_), pitch()));
    writer_.barrier();
    writer_.close();
  }

  void writeSoftmax() {
    const kernel::Scores& scores = *contraction_.scores;
    const int64_t lanes = tile_.threads / tile_.rows;
    const int64_t count = tile_.columns / lanes;
    const Expr row = floorDiv(writer_.thread(), lanes);
    const Expr query = clamp(block_.rowTile * tile_.rows + row, 0, gemm_.rows - 1);
    writer_.openPinned("/* The softmax so far. */");
    const int logits = writer_.addRegisters("logits", Type::F32, count);
    std::vector<kernel::Store> read;
    std::vector<kernel::Store> written;
    for (int64_t i = 0; i < count; ++i) {
      const Expr column = floorMod(writer_.thread(), lanes) * count + i;
      const Expr key = keyTile_ * tile_.columns + column;
      const Expr logit =
          kernel::Substitution(contraction_.accumulator, load(Type::F32, weights_, row * pitch() + column))(
              contraction_.lhs.at(indexOf(query, clamp(key, 0, gemm_.depth - 1))));
      read.push_back({logits, context().index(i), select(key < gemm_.depth, logit, lowest())});
      written.push_back({weights_, row * pitch() + column, load(Type::F32, logits, context().index(i))});
    }
    writer_.store(read);
    // A query whose keys have all been masked so far may yet meet one that is not.
    const Expr mayGiveZeros =
        scores.zerosIfMasked ? context().boolean(true) : keyTile_ + 1 < keyTile_.length();
    const std::string givesZeros = scores.zerosIfNan
                                       ? "!(total > 0.0f)"
                                       : std::format("total == 0.0f && {}", writer_.value(mayGiveZeros));
    writer_.line(fillIn(onlineSoftmax, {{"logits", writer_.nameOf(logits)},
                                        {"count", count},
                                        {"lanes", lanes},
                                        {"lowest", writer_.value(lowest())},
                                        {"givesZeros", givesZeros}}));
    writer_.line(std::format("if (thread % {} == 0) {}[{}] = share;", lanes, writer_.nameOf(shares_),
                             writer_.value(row)));
    writer_.openPinned();
    writer_.store(written);
    writer_.close();
    writer_.barrier();
    writer_.close();
  }

  void writeValues() {
    const Expr firstKey = keyTile_ * tile_.columns;
    const Gemm::Operand weights{[&](Expr /*batch*/, Expr row, Expr key) {
      return Gemm::Element{context().boolean(true), load(Type::F32, weights_, row * pitch() + key)};
    }};
    const Gemm::Operand values{[&](Expr batch, Expr column, Expr key) {
                                 const Expr at = clamp(firstKey + key, 0, gemm_.depth - 1);
                                 return Gemm::Element{firstKey + key < gemm_.depth,
                                                      gemm_.rhs.at(batch, column, at).value};
                               },
                               gemm_.rhs.alongDepth};
    writer_.openPinned("/* Weights by values. */");
    writeMainLoop(writer_, *ofValues_,
                  {.lhs = {weights, block_.batch, context().index(0), tile_.rows, tile_.rows},
                   .rhs = {values, block_.batch, block_.columnTile, tile_.columns, gemm_.columns},
                   .depth = tile_.columns,
                   .firstStep = context().index(0),
                   .steps = tile_.columns / ofValues_->depth(),
                   .stages = schedule_.values.stages});
    ofValues_->forEachSum(writer_, std::format("totals{{at}} = fmaf(totals{{at}}, {}[{{row}}], sums{{at}});",
                                               writer_.nameOf(shares_)));
    writer_.barrier();
    writer_.close();
  }

  kernel::Kernel& kernel_;
  const kernel::Contraction& contraction_;
  const AttentionSchedule& schedule_;
  Tile tile_;
  Gemm gemm_;
  std::unique_ptr<Multiplier> ofScores_;
  std::unique_ptr<Multiplier> ofValues_;
  Writer writer_;
  BlockPlace block_;
  Expr keyTile_;
  /// In shared memory: a tile's scores and then its weights, and each query's `share`.
  int weights_ = 0;
  int shares_ = 0;
};

}  // namespace

AttentionSchedule chooseAttention(const kernel::Kernel& kernel, const Architecture& arch,
                                  const Variation& variation) {
  const kernel::Contraction& contraction = *kernel.contraction;
  const kernel::Scores& scores = *contraction.scores;
  const GemmShape shape = gemmShapeOf(kernel);
  // The weights are rounded to the type of the values.
  AttentionSchedule schedule{chooseUnit(scores.queries, scores.keys, scores.precision, arch),
                             chooseUnit(contraction.rhs, contraction.rhs, contraction.precision, arch)};
  std::array tiles = tuning::attentionTiles;
  // A tile wastes work if it is wider than a value, and leaves the GPU idle if there are few.
  std::ranges::stable_sort(tiles, {}, [&](const Tile& tile) {
    const bool isNarrow = nominalSize(shape.columns) <= 32;
    const bool areFew = nominalSize(shape.batches * ceilDiv(shape.rows, 64)) < tuning::multiprocessors;
    return std::pair((tile.columns <= 32) != isNarrow, (tile.rows <= 32) != areFew);
  });
  for (GemmSchedule* product : {&schedule.scores, &schedule.values}) {
    product->tile = tiles.at(variation.tileRank);
    product->stages = arch.copiesDirectly() ? 2 : 1;
  }
  schedule.values.width = epilogueWidth(kernel, shape, {});
  return schedule;
}

std::string describe(const AttentionSchedule& schedule) {
  const auto nameOf = [](const GemmSchedule& product) {
    return product.unit != nullptr ? product.unit->name : "FMAs";
  };
  std::string text =
      std::format("attention in tiles of {} queries by {} keys on {}", schedule.values.tile.rows,
                  schedule.values.tile.columns, nameOf(schedule.scores));
  if (schedule.scores.unit != schedule.values.unit) text += std::format(" and {}", nameOf(schedule.values));
  return text;
}

KernelSource writeAttention(kernel::Kernel& kernel, const AttentionSchedule& schedule,
                            const Architecture& arch) {
  return AttentionWriter(kernel, schedule, arch).write();
}

}  // namespace warpweld::gpu
