#include "codegen/gpu/schedule/multiplier.hpp"

#include <format>

#include "codegen/gpu/fields.hpp"

namespace warpweld::gpu {
namespace {

using Family = MatrixUnit::Family;
using Loops = std::initializer_list<std::pair<std::string_view, int64_t>>;

/// Loops that index registers, which the compiler has to unroll. Returns their number.
int openUnrolled(Writer& writer, Loops loops) {
  for (const auto& [name, count] : loops)
    writer.open(
        fillIn("#pragma unroll\nfor (int {i} = 0; {i} < {count}; ++{i})", {{"i", name}, {"count", count}}));
  return static_cast<int>(loops.size());
}

void unrolled(Writer& writer, Loops loops, const std::string& statement) {
  const int scopes = openUnrolled(writer, loops);
  writer.line(statement);
  writer.close(scopes);
}

/// Each thread multiplies a few rows by a few columns, a word at a time. Neighbouring threads take
/// neighbouring columns.
class ThreadMultiplier final : public Multiplier {
 public:
  ThreadMultiplier(const Tile& tile, const MatrixUnit* unit)
      : Multiplier(tile, unit), across_(tile.columns / columns), down_(tile.threads / across_) {}

  void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const override {
    const std::string word(spell(sumType()));
    // Given the whole loop, AMD's compiler does every load first, and takes twice the registers.
    writer.open(std::format("#pragma unroll {}\nfor (int d = 0; d < {}; ++d)", writer.arch().isCuda() ? 2 : 1,
                            chunksEachLine));
    writer.line(std::format("ww_vector<{}, 4> b[{}];", word, columns));
    unrolled(writer, {{"n", columns}},
             std::format("b[n] = ww_load<4>(ww_chunk<{}>({}, firstColumn, n * {}, d));", word, rhs, across_));
    openUnrolled(writer, {{"m", tile().rows / down_}});
    writer.line(
        std::format("const auto a = ww_load<4>(ww_chunk<{}>({}, firstRow, m * {}, d));", word, lhs, down_));
    unrolled(writer, {{"k", 4}, {"n", columns}},
             std::format("sums[m][0][n] = {}(a.at[k], b[n].at[k], sums[m][0][n]);",
                         unit() != nullptr ? unit()->helper : "fmaf"));
    writer.close(2);
  }

 private:
  static constexpr int64_t columns = 4;

  std::array<int64_t, 3> sumExtents() const override { return {tile().rows / down_, 1, columns}; }

  void declarePlace(Writer& writer) const override {
    writer.line(std::format("const int firstRow = thread / {0}, firstColumn = thread % {0};", across_));
  }

  std::pair<std::string, std::string> placeOfSum() const override {
    return {std::format("firstRow + m * {}", down_), std::format("firstColumn + r * {}", across_)};
  }

  int64_t across_;
  int64_t down_;
};

/// How a warp's lanes share a fragment of 16 lines, as source.
struct FragmentLayout {
  /// The columns of one instruction.
  int64_t columns = 16;
  /// The chunks of a line that one turn multiplies, and the words that a lane then holds of 16 lines.
  int64_t chunks = 2;
  int64_t words = 4;
  /// Where the lane's sum number `r` lies.
  std::string_view sumRow;
  std::string_view sumColumn = "lane % 16";
};

FragmentLayout layoutOf(Family family) {
  if (family == Family::Nvidia) return {8, 2, 4, "lane / 4 + r / 2 * 8", "lane % 4 * 2 + r % 2"};
  if (family == Family::Cdna) return {16, 4, 4, "lane / 16 * 4 + r"};
  // Both halves of the warp hold the same operands.
  if (family == Family::Rdna3) return {16, 2, 8, "r * 2 + lane / 16"};
  return {16, 2, 4, "lane / 16 * 8 + r"};
}

/// Each warp multiplies a part of the tile, in fragments of the matrix unit's size.
class WarpMultiplier final : public Multiplier {
 public:
  WarpMultiplier(const Tile& tile, const MatrixUnit& unit, const Architecture& arch)
      : Multiplier(tile, &unit), layout_(layoutOf(unit.family)), lanes_(arch.warpSize) {
    const int64_t sumsEachWarp = tile.rows * tile.columns * lanes_ / tile.threads;
    warpColumns_ = std::min<int64_t>(tile.columns, sumsEachWarp >= 4096   ? 64
                                                   : sumsEachWarp >= 1024 ? 32
                                                                          : 16);
    warpRows_ = sumsEachWarp / warpColumns_;
  }

  void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const override {
    const int64_t turns = chunksEachLine / layout_.chunks;
    const int64_t instructions = depth() / turns / unit()->depth;
    const auto [down, across, each] = sumExtents();
    openUnrolled(writer, {{"d", turns}});
    writer.line(
        std::format("ww_vector<unsigned, {}> a[{}], b[{}];", layout_.words, down, warpColumns_ / side));
    unrolled(writer, {{"m", down}}, std::format("a[m] = {};", fragment(lhs, true)));
    unrolled(writer, {{"n", warpColumns_ / side}}, std::format("b[n] = {};", fragment(rhs, false)));
    // One load gives the right operands of `parts` neighbouring instructions.
    const int64_t parts = side / layout_.columns;
    const std::string statement =
        fillIn("{helper}(sums[m][n], a[m].at + i * {a}, b[n / {parts}].at + n % {parts} * {part} + i * {b});",
               {{"helper", unit()->helper},
                {"a", layout_.words / instructions},
                {"parts", parts},
                {"part", layout_.words / parts},
                {"b", layout_.words / parts / instructions}});
    unrolled(writer, {{"i", instructions}, {"m", down}, {"n", across}}, statement);
    writer.close();
  }

 private:
  static constexpr int64_t side = 16;

  /// Loads turn `d` of 16 lines. On AMD a lane takes whole chunks, which reorders the depth alike in both
  /// operands.
  std::string fragment(const std::string& tile, bool isLeft) const {
    const auto chunk = [&](std::string_view line, std::string_view number) {
      return std::format("ww_chunk<unsigned>({}, {} + {}, {} * {}, d * {} + {})", tile,
                         isLeft ? "firstRow" : "firstColumn", line, isLeft ? "m" : "n", side, layout_.chunks,
                         number);
    };
    if (unit()->family == Family::Rdna3)
      return std::format("ww_join(ww_load<4>({}), ww_load<4>({}))", chunk("lane % 16", "0"),
                         chunk("lane % 16", "1"));
    if (unit()->family != Family::Nvidia)
      return std::format("ww_load<4>({})", chunk("lane % 16", "lane / 16"));
    const std::string words =
        std::format("ww_load_matrices({})", isLeft ? chunk("lane % 16", "lane / 16")
                                                   : chunk("lane % 8 + lane / 16 * 8", "lane / 8 % 2"));
    return type() == Type::F32 ? std::format("ww_round_to_tf32({})", words) : words;
  }

  std::array<int64_t, 3> sumExtents() const override {
    return {warpRows_ / side, warpColumns_ / layout_.columns, side * layout_.columns / lanes_};
  }

  void declarePlace(Writer& writer) const override {
    writer.line(fillIn("const int lane = thread % {lanes}, warp = thread / {lanes};", {{"lanes", lanes_}}));
    writer.line(
        fillIn("const int firstRow = warp / {across} * {rows}, firstColumn = warp % {across} * {columns};",
               {{"across", tile().columns / warpColumns_}, {"rows", warpRows_}, {"columns", warpColumns_}}));
  }

  std::pair<std::string, std::string> placeOfSum() const override {
    return {std::format("firstRow + m * {} + {}", side, layout_.sumRow),
            std::format("firstColumn + n * {} + {}", layout_.columns, layout_.sumColumn)};
  }

  FragmentLayout layout_;
  int64_t lanes_;
  int64_t warpRows_ = 0;
  int64_t warpColumns_ = 0;
};

}  // namespace

void Multiplier::declareSums(Writer& writer) const {
  declarePlace(writer);
  declareArray(writer, "sums");
}

void Multiplier::declareArray(Writer& writer, std::string_view name) const {
  const auto [down, across, each] = sumExtents();
  writer.line(std::format("{} {}[{}][{}][{}] = {{}};", spell(sumType()), name, down, across, each));
}

void Multiplier::forEachSum(Writer& writer, std::string_view statement, int64_t step) const {
  const auto [down, across, each] = sumExtents();
  const auto [row, column] = placeOfSum();
  openUnrolled(writer, {{"m", down}, {"n", across}});
  writer.open(std::format("#pragma unroll\nfor (int r = 0; r < {}; r += {})", each, step));
  writer.line(fillIn(statement, {{"at", "[m][n][r]"},
                                 {"number", std::format("((m * {} + n) * {} + r)", across, each)},
                                 {"row", "(" + row + ")"},
                                 {"column", "(" + column + ")"}}));
  writer.close(3);
}

int64_t tileDepthOf(const MatrixUnit* unit) {
  return lineBytes * 8 / kernel::bitsOf(unit != nullptr ? unit->type : Type::F32);
}

std::unique_ptr<Multiplier> makeMultiplier(const Tile& tile, const MatrixUnit* unit,
                                           const Architecture& arch) {
  if (unit == nullptr || unit->family == Family::Dot) return std::make_unique<ThreadMultiplier>(tile, unit);
  return std::make_unique<WarpMultiplier>(tile, *unit, arch);
}

}  // namespace warpweld::gpu
