#pragma once

#include <cstdint>

#include <warpweld/tensor.hpp>

namespace warpweld {

/// A sort, a scatter or a non-max suppression. These cannot be computed one element at a time, so they are
/// not fused: the runtime implements them on the CPU, and a GPU gets hand-written source. The arguments are
/// dense: the operands of the graph op with the same name, and then its result.
struct OpaqueKernel {
  enum class Kind : uint8_t { Sort, Scatter, Nms };
  /// How a scatter combines an update with the existing element.
  enum class Update : uint8_t { Replace, Add, Multiply, Min, Max };

  Kind kind = Kind::Sort;
  DataType type = DataType::F32;
  /// Sort: [rows, length] gives [rows, count].
  /// Scatter: [count, width] goes into [length, width].
  /// Nms: the scores [rows, length] give [rows, count], and `width` rows share one set of boxes.
  int64_t rows = 1;
  int64_t length = 0;
  int64_t count = 0;
  int64_t width = 1;
  bool descending = false;
  Update update = Update::Replace;
};

/// Sets the `rows`, `length`, `count` and `width` of `opaque`.
void setSizes(OpaqueKernel& opaque, const Shape& sizes);

/// The bit pattern of positive infinity in `type`, or 0 if `type` is not a float.
uint64_t infinityBits(DataType type);

/// The independent tasks of an opaque kernel on the CPU, and the scratch memory that a thread needs for them.
int64_t tasksOf(const OpaqueKernel& opaque);
int64_t scratchBytesOf(const OpaqueKernel& opaque);

/// Does the tasks [begin, end), as a CpuKernel does.
void runOpaqueKernel(const OpaqueKernel& opaque, void* const* arguments, int64_t begin, int64_t end,
                     void* scratch);

}  // namespace warpweld
