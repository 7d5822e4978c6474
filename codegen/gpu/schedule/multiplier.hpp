#pragma once

#include <memory>

#include "codegen/gpu/schedule/matrix_units.hpp"
#include "codegen/gpu/schedule/tuning.hpp"
#include "codegen/gpu/wide_access.hpp"
#include "codegen/gpu/writer.hpp"

namespace warpweld::gpu {

/// An operand's tile in shared memory is a list of lines: the rows of the left operand, or the columns of the
/// right one. A line is four chunks of 16 bytes along the depth. The chunks are rotated by half the line's
/// number, so that the same chunk of eight neighbouring lines lies in eight different groups of banks.
inline constexpr int64_t chunksEachLine = 4;
inline constexpr int64_t lineBytes = chunksEachLine * widestAccessBytes;

/// The place of a chunk in its tile, counted in chunks.
inline Expr placeOfChunk(Expr line, Expr chunk) {
  return line * chunksEachLine + floorMod(chunk + floorDiv(line, 2), chunksEachLine);
}

/// The elements in a line, for that unit or for FMAs if it is null.
int64_t tileDepthOf(const MatrixUnit* unit);

/// Multiplies tiles that lie in shared memory into sums that lie in registers.
class Multiplier {
 public:
  Multiplier(const Tile& tile, const MatrixUnit* unit) : tile_(tile), unit_(unit) {}
  virtual ~Multiplier() = default;

  const Tile& tile() const { return tile_; }
  /// The type and depth of the operands' tiles.
  Type type() const { return unit_ != nullptr ? unit_->type : Type::F32; }
  int64_t depth() const { return tileDepthOf(unit_); }
  Type sumType() const { return type() == Type::I8 ? Type::I32 : Type::F32; }

  /// Declares the thread's place in the tile, and `sums`, its array of accumulators.
  void declareSums(Writer& writer) const;
  /// Declares an array of zeros like `sums`.
  void declareArray(Writer& writer, std::string_view name) const;

  /// `lhs` and `rhs` are the addresses of the tiles.
  virtual void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const = 0;

  /// Writes `statement` for each of the thread's sums, or for the first of each `step` neighbours in `sums`.
  /// It may name the fields `{at}`, the subscripts; `{number}`, their flat position; and `{row}` and
  /// `{column}` in the tile.
  void forEachSum(Writer& writer, std::string_view statement, int64_t step = 1) const;

 protected:
  const MatrixUnit* unit() const { return unit_; }

 private:
  /// `sums[m][n][r]` has these extents, of which the last is a multiple of 4.
  virtual std::array<int64_t, 3> sumExtents() const = 0;
  virtual void declarePlace(Writer& writer) const = 0;
  /// The row and the column of `sums[m][n][r]`, as source.
  virtual std::pair<std::string, std::string> placeOfSum() const = 0;

  Tile tile_;
  const MatrixUnit* unit_;
};

/// With no unit, each thread multiplies a block of its own with FMAs.
std::unique_ptr<Multiplier> makeMultiplier(const Tile& tile, const MatrixUnit* unit,
                                           const Architecture& arch);

}  // namespace warpweld::gpu
