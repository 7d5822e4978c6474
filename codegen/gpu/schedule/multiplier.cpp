#include "codegen/gpu/schedule/multiplier.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/gpu/fields.hpp"

namespace warpweld::gpu {
namespace {

constexpr MatrixUnit turingF16{"ww_mma_16x8x8_f16", "f16 tensor cores", Type::F16, 8, 8};
constexpr MatrixUnit ampereF16{"ww_mma_16x8x16_f16", "f16 tensor cores", Type::F16, 8, 16};
constexpr MatrixUnit ampereTf32{"ww_mma_16x8x8_tf32", "tf32 tensor cores", Type::F32, 8, 8};
constexpr MatrixUnit cdnaF16{"ww_mma_16x16x16_f16", "f16 matrix cores", Type::F16, 16, 16};
constexpr MatrixUnit cdna2F16{"ww_mma_16x16x16_f16", "f16 matrix cores", Type::F16, 16, 16, true};

constexpr MatrixUnit ampereBf16{"ww_mma_16x8x16_bf16", "bf16 tensor cores", Type::BF16, 8, 16};
constexpr MatrixUnit cdna2Bf16{"ww_mma_16x16x16_bf16", "bf16 matrix cores", Type::BF16, 16, 16, true};
constexpr MatrixUnit cdna3Bf16{"ww_mma_16x16x16_bf16", "bf16 matrix cores", Type::BF16, 16, 16};
constexpr MatrixUnit ampereI8{"ww_mma_16x8x32_i8", "int8 tensor cores", Type::I8, 8, 32};
constexpr MatrixUnit cdnaI8{"ww_mma_16x16x16_i8_twice", "int8 matrix cores", Type::I8, 16, 32};
constexpr MatrixUnit cdna3I8{"ww_mma_16x16x32_i8", "int8 matrix cores", Type::I8, 16, 32};
constexpr MatrixUnit dotI8{"ww_dot4", "dot products of 4 bytes", Type::I8};
constexpr MatrixUnit rdna3DotI8{"ww_dot4_rdna3", "dot products of 4 bytes", Type::I8};
constexpr MatrixUnit plainI8{"ww_dot4_plain", "products of bytes", Type::I8};

bool isCdna(const Architecture& arch) {
  return llvm::is_contained({0x908, 0x90a, 0x940, 0x941, 0x942, 0x950}, arch.version);
}

/// An operand's tile is this many 32-bit words deep.
constexpr int64_t words = 16;
/// Where a tile's lines run along the depth, they are padded, so that neighbouring lanes read different
/// banks.
constexpr int64_t pitchInWords = words + 4;

TileLayout layoutAlongDepth(Type type, int64_t lines) {
  const int64_t pitch = pitchInWords * 32 / kernel::bitsOf(type);
  return {pitch, 1, lines * pitch};
}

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

/// Each thread multiplies a few rows by four columns.
class FmaMultiplier final : public Multiplier {
 public:
  explicit FmaMultiplier(const Tile& tile)
      : tile_(tile), rows_(tile.rows * tile.columns / tile.threads / columns) {}

  Type type() const override { return Type::F32; }
  int64_t depth() const override { return tileDepthOf(nullptr); }
  TileLayout layoutOf(int64_t lines) const override { return {1, lines + 4, depth() * (lines + 4)}; }

  Shape sumExtents() const override { return {rows_, columns}; }

  void declareSums(Writer& writer) const override {
    writer.line(fillIn(
        "const int firstRow = thread / {across} * {rows}, firstColumn = thread % {across} * {columns};",
        {{"across", tile_.columns / columns}, {"rows", rows_}, {"columns", columns}}));
    declareArray(writer, "sums");
  }

  void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const override {
    // Given the whole loop, AMD's compiler does every load first, and takes twice the registers.
    writer.open(std::format("#pragma unroll {}\nfor (int d = 0; d < {}; ++d)",
                            writer.arch().isCuda() ? depth() : 4, depth()));
    writer.line(std::format("const auto a = ww_load<{}>({} + d * {} + firstRow);", rows_, lhs,
                            layoutOf(tile_.rows).along));
    writer.line(std::format("const auto b = ww_load<{}>({} + d * {} + firstColumn);", columns, rhs,
                            layoutOf(tile_.columns).along));
    unrolled(writer, {{"m", rows_}, {"n", columns}}, "sums[m][n] = fmaf(a.at[m], b.at[n], sums[m][n]);");
    writer.close();
  }

  void storeSums(Writer& writer, const std::string& to, TileLayout layout) const override {
    unrolled(writer, {{"m", rows_}, {"n", columns}},
             std::format("{}[(firstRow + m) * {} + (firstColumn + n) * {}] = sums[m][n];", to, layout.line,
                         layout.along));
  }

 private:
  static constexpr int64_t columns = 4;
  Tile tile_;
  int64_t rows_;
};

/// Each thread multiplies a few rows by four columns, four bytes at a time. Neighbouring threads take
/// neighbouring columns.
class DotMultiplier final : public Multiplier {
 public:
  DotMultiplier(const Tile& tile, const MatrixUnit& unit)
      : unit_(unit),
        rows_(tile.rows * tile.columns / tile.threads / columns),
        across_(tile.columns / columns) {}

  Type type() const override { return unit_.type; }
  int64_t depth() const override { return tileDepthOf(&unit_); }
  TileLayout layoutOf(int64_t lines) const override { return layoutAlongDepth(unit_.type, lines); }

  Shape sumExtents() const override { return {rows_, columns}; }

  void declareSums(Writer& writer) const override {
    writer.line(fillIn("const int firstRow = thread / {across} * {rows}, firstColumn = thread % {across};",
                       {{"across", across_}, {"rows", rows_}}));
    declareArray(writer, "sums");
  }

  void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const override {
    const auto fourWords = [](const std::string& tile, const std::string& line) {
      return std::format("ww_load<4>((const int*)({}) + ({}) * {} + d * 4)", tile, line, pitchInWords);
    };
    writer.open(std::format("#pragma unroll 1\nfor (int d = 0; d < {}; ++d)", words / 4));
    writer.line(std::format("ww_vector<int, 4> b[{}];", columns));
    unrolled(writer, {{"n", columns}}, std::format("b[n] = {};", fourWords(rhs, column())));
    openUnrolled(writer, {{"m", rows_}});
    writer.line(std::format("const auto a = {};", fourWords(lhs, "firstRow + m")));
    unrolled(writer, {{"n", columns}, {"k", 4}},
             std::format("sums[m][n] = {}(a.at[k], b[n].at[k], sums[m][n]);", unit_.helper));
    writer.close(2);
  }

  void storeSums(Writer& writer, const std::string& to, TileLayout layout) const override {
    unrolled(writer, {{"m", rows_}, {"n", columns}},
             std::format("{}[(firstRow + m) * {} + ({}) * {}] = sums[m][n];", to, layout.line, column(),
                         layout.along));
  }

 private:
  static constexpr int64_t columns = 4;
  std::string column() const { return std::format("firstColumn + n * {}", across_); }

  MatrixUnit unit_;
  int64_t rows_;
  int64_t across_;
};

/// Where a lane's register `r` lies in each fragment, as source. A word is 32 bits along the depth.
struct FragmentLayout {
  std::string_view lhsRow, lhsWord, rhsColumn, rhsWord, sumRow, sumColumn;
};

constexpr FragmentLayout nvidiaFragments{
    "lane / 4 + r % 2 * 8", "lane % 4 + r / 2 * 4", "lane / 4",
    "lane % 4 + r * 4",     "lane / 4 + r / 2 * 8", "lane % 4 * 2 + r % 2"};
constexpr FragmentLayout amdFragments{"lane % 16",         "lane / 16 * 2 + r", "lane % 16",
                                      "lane / 16 * 2 + r", "lane / 16 * 4 + r", "lane % 16"};

/// Each warp multiplies a part of the tile, in fragments of the matrix unit's size.
class UnitMultiplier final : public Multiplier {
 public:
  UnitMultiplier(const Tile& tile, const MatrixUnit& unit, const Architecture& arch)
      : tile_(tile),
        unit_(unit),
        fragments_(arch.isCuda() ? nvidiaFragments : amdFragments),
        lanes_(arch.warpSize) {
    const int64_t sumsEachWarp = tile.rows * tile.columns * lanes_ / tile.threads;
    warpColumns_ = std::min<int64_t>(tile.columns, sumsEachWarp >= 1024 ? 32 : 16);
    warpRows_ = sumsEachWarp / warpColumns_;
  }

  Type type() const override { return unit_.type; }
  int64_t depth() const override { return tileDepthOf(&unit_); }
  TileLayout layoutOf(int64_t lines) const override { return layoutAlongDepth(unit_.type, lines); }

  Shape sumExtents() const override { return {down(), across(), 4}; }

  void declareSums(Writer& writer) const override {
    writer.line(fillIn("const int lane = thread % {lanes}, warp = thread / {lanes};", {{"lanes", lanes_}}));
    writer.line(
        fillIn("const int firstRow = warp / {across} * {rows}, firstColumn = warp % {across} * {columns};",
               {{"across", tile_.columns / warpColumns_}, {"rows", warpRows_}, {"columns", warpColumns_}}));
    declareArray(writer, "sums");
  }

  void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const override {
    const int64_t unitWords = unit_.depth / elementsEachWord();
    const int64_t lhsRegisters = unitRows * unitWords / lanes_;
    const int64_t rhsRegisters = unit_.columns * unitWords / lanes_;
    auto word = [&](const std::string& tile, const std::string& line, std::string_view along) {
      const std::string index = std::format("({}) * {} + d * {} + {}", line, pitchInWords, unitWords, along);
      if (unit_.type == Type::F32) return std::format("ww_f32_to_tf32(({})[{}])", tile, index);
      return std::format("((const unsigned*)({}))[{}]", tile, index);
    };
    openUnrolled(writer, {{"d", words / unitWords}});
    writer.line(std::format("unsigned a[{}][{}], b[{}][{}];", down(), lhsRegisters, across(), rhsRegisters));
    unrolled(writer, {{"m", down()}, {"r", lhsRegisters}},
             std::format("a[m][r] = {};", word(lhs, rowOf(fragments_.lhsRow), fragments_.lhsWord)));
    unrolled(writer, {{"n", across()}, {"r", rhsRegisters}},
             std::format("b[n][r] = {};", word(rhs, columnOf(fragments_.rhsColumn), fragments_.rhsWord)));
    unrolled(writer, {{"m", down()}, {"n", across()}},
             std::format("{}(sums[m][n], a[m], b[n]);", unit_.helper));
    writer.close();
  }

  void storeSums(Writer& writer, const std::string& to, TileLayout layout) const override {
    unrolled(writer, {{"m", down()}, {"n", across()}, {"r", 4}},
             std::format("{}[({}) * {} + ({}) * {}] = sums[m][n][r];", to, rowOf(fragments_.sumRow),
                         layout.line, columnOf(fragments_.sumColumn), layout.along));
  }

 private:
  static constexpr int64_t unitRows = 16;

  int64_t elementsEachWord() const { return 32 / kernel::bitsOf(unit_.type); }
  int64_t down() const { return warpRows_ / unitRows; }
  int64_t across() const { return warpColumns_ / unit_.columns; }
  static std::string rowOf(std::string_view inFragment) {
    return std::format("firstRow + m * {} + {}", unitRows, inFragment);
  }
  std::string columnOf(std::string_view inFragment) const {
    return std::format("firstColumn + n * {} + {}", unit_.columns, inFragment);
  }

  Tile tile_;
  MatrixUnit unit_;
  FragmentLayout fragments_;
  int64_t lanes_;
  int64_t warpRows_ = 0;
  int64_t warpColumns_ = 0;
};

}  // namespace

void Multiplier::declareArray(Writer& writer, std::string_view name) const {
  std::string extents;
  for (const int64_t extent : sumExtents()) extents += std::format("[{}]", extent);
  writer.line(std::format("{} {}{} = {{}};", spell(sumType()), name, extents));
}

void Multiplier::moveInto(Writer& writer, std::string_view from, std::string_view to) const {
  static constexpr std::array<std::string_view, 3> indices{"m", "n", "r"};
  const Shape extents = sumExtents();
  std::string at;
  for (const auto [index, extent] : llvm::zip(indices, extents)) {
    openUnrolled(writer, {{index, extent}});
    at += std::format("[{}]", index);
  }
  writer.line(fillIn("{to}{at} += {from}{at};\n{from}{at} = 0;", {{"from", from}, {"to", to}, {"at", at}}));
  writer.close(static_cast<int>(extents.size()));
}

const MatrixUnit* matrixUnitOf(const Architecture& arch, Precision precision) {
  if (precision == Precision::F32) return nullptr;
  if (!arch.isCuda()) {
    if (!isCdna(arch) || precision == Precision::Tf32) return nullptr;
    if (precision == Precision::F16) return arch.flushesHalvesInMatrices() ? &cdna2F16 : &cdnaF16;
    if (arch.version == 0x908) return nullptr;
    return arch.flushesHalvesInMatrices() ? &cdna2Bf16 : &cdna3Bf16;
  }
  if (arch.version < 80) return arch.version >= 75 && precision == Precision::F16 ? &turingF16 : nullptr;
  if (precision == Precision::Tf32) return &ampereTf32;
  return precision == Precision::F16 ? &ampereF16 : &ampereBf16;
}

const MatrixUnit* byteUnitOf(const Architecture& arch) {
  const int version = arch.version;
  if (arch.isCuda()) return version >= 80 ? &ampereI8 : version >= 61 ? &dotI8 : &plainI8;
  if (isCdna(arch)) return version >= 0x940 ? &cdna3I8 : &cdnaI8;
  if (version >= 0x1100) return version < 0x1250 ? &rdna3DotI8 : &plainI8;
  return version == 0x906 || version == 0x1011 || version == 0x1012 || version >= 0x1030 ? &dotI8 : &plainI8;
}

int64_t tileDepthOf(const MatrixUnit* unit) {
  return words * 32 / kernel::bitsOf(unit != nullptr ? unit->type : Type::F32);
}

std::unique_ptr<Multiplier> makeMultiplier(const Tile& tile, const MatrixUnit* unit,
                                           const Architecture& arch) {
  if (unit == nullptr) return std::make_unique<FmaMultiplier>(tile);
  if (unit->isDotProduct()) return std::make_unique<DotMultiplier>(tile, *unit);
  return std::make_unique<UnitMultiplier>(tile, *unit, arch);
}

}  // namespace warpweld::gpu
