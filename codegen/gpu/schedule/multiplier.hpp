#pragma once

#include <memory>

#include "codegen/gpu/schedule/tuning.hpp"
#include "codegen/gpu/writer.hpp"

namespace warpweld::gpu {

/// A warp's instruction that adds a [16, depth] by [depth, columns] product to its sums. With no columns, it
/// is one thread's dot product of two words instead.
struct MatrixUnit {
  /// The name of the function in the prelude that issues the instruction.
  std::string_view helper;
  std::string_view name;
  /// The operands' type in shared memory: F16, BF16, I8, or F32 for tf32. The sums of I8 are I32, and others
  /// F32.
  Type type = Type::F16;
  int64_t columns = 0;
  int64_t depth = 0;
  /// Whether a subnormal operand counts as zero.
  bool flushesSubnormals = false;

  bool isDotProduct() const { return columns == 0; }
};

/// The GPU's matrix instruction for that precision, or null if it has none.
const MatrixUnit* matrixUnitOf(const Architecture& arch, Precision precision);

/// The GPU's fastest instruction for signed bytes. Every GPU has one, if only as plain multiplications.
const MatrixUnit* byteUnitOf(const Architecture& arch);

/// The depth of the operands' tiles in shared memory, for that unit or for FMAs if it is null.
int64_t tileDepthOf(const MatrixUnit* unit);

/// The layout of a tile in shared memory. A line is a row of the left operand or a column of the right one.
/// `line` is the stride between lines, `along` the stride within one, and `size` the number of elements.
struct TileLayout {
  int64_t line = 0;
  int64_t along = 0;
  int64_t size = 0;
};

/// Multiplies tiles that lie in shared memory into sums that lie in registers.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  /// The type and depth of the operands' tiles.
  virtual Type type() const = 0;
  virtual int64_t depth() const = 0;
  Type sumType() const { return type() == Type::I8 ? Type::I32 : Type::F32; }
  /// The layout of an operand's tile that has that many rows or columns.
  virtual TileLayout layoutOf(int64_t lines) const = 0;

  /// The extents of `sums`, a thread's array of accumulators.
  virtual Shape sumExtents() const = 0;
  /// Declares the thread's place in the tile, and `sums`.
  virtual void declareSums(Writer& writer) const = 0;
  /// `lhs` and `rhs` are the addresses of the tiles.
  virtual void multiply(Writer& writer, const std::string& lhs, const std::string& rhs) const = 0;
  /// Writes the thread's sums to the shared memory at `to`, where each line of `layout` is a row of the
  /// result.
  virtual void storeSums(Writer& writer, const std::string& to, TileLayout layout) const = 0;

  /// Declares an array of zeros with the extents of `sums`.
  void declareArray(Writer& writer, std::string_view name) const;
  /// Adds one such array to another, and sets the first to zero.
  void moveInto(Writer& writer, std::string_view from, std::string_view to) const;
};

/// With no unit, each thread multiplies a block of its own with FMAs.
std::unique_ptr<Multiplier> makeMultiplier(const Tile& tile, const MatrixUnit* unit,
                                           const Architecture& arch);

}  // namespace warpweld::gpu
