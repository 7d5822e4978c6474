#include "compiler/reference/elements.hpp"

#include <llvm/ADT/SmallVector.h>

#include <bit>
#include <cmath>
#include <limits>

#include "compiler/reference/bools.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::reference {
namespace {

/// A 16-bit float with `Fraction` bits after the point.
template <int Fraction>
struct ShortFloat {
  static constexpr int bias = (1 << (14 - Fraction)) - 1;
  static constexpr unsigned infinity = (2U * bias + 1) << Fraction;
  static constexpr unsigned signBit = 0x8000;

  static double powerOfTwo(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
  }

  static ShortFloat nearest(double value) {
    const unsigned sign = std::signbit(value) ? signBit : 0;
    const double size = std::fabs(value);
    if (std::isnan(value)) return {static_cast<uint16_t>(infinity | (1U << (Fraction - 1)))};
    if (size >= powerOfTwo(bias + 1)) return {static_cast<uint16_t>(sign | infinity)};
    const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> 52U) - 1023, 1 - bias);
    // The leading bit, and any carry from rounding, add themselves to the exponent.
    // Adding 2^52 rounds to a whole number, which is then the low bits.
    const auto units =
        static_cast<unsigned>(std::bit_cast<uint64_t>(size * powerOfTwo(Fraction - exponent) + 0x1p52));
    return {static_cast<uint16_t>(sign | ((static_cast<unsigned>(exponent + bias - 1) << Fraction) + units))};
  }

  explicit operator double() const {
    const unsigned size = bits & (signBit - 1);
    const int exponent = std::max(static_cast<int>(size >> Fraction), 1);
    double value =
        (size - (static_cast<unsigned>(exponent - 1) << Fraction)) * powerOfTwo(exponent - bias - Fraction);
    if (size == infinity) value = std::numeric_limits<double>::infinity();
    if (size > infinity) value = std::numeric_limits<double>::quiet_NaN();
    return (bits & signBit) != 0 ? -value : value;
  }

  uint16_t bits;
};

template <typename Body>
void withStoredType(DataType type, const Body& body) {
  switch (type) {
    case DataType::Bool: return body(bool{});
    case DataType::I8: return body(int8_t{});
    case DataType::I16: return body(int16_t{});
    case DataType::I32: return body(int32_t{});
    case DataType::I64: return body(int64_t{});
    case DataType::U8: return body(uint8_t{});
    case DataType::U16: return body(uint16_t{});
    case DataType::U32: return body(uint32_t{});
    case DataType::U64: return body(uint64_t{});
    case DataType::F16: return body(ShortFloat<10>{});
    case DataType::BF16: return body(ShortFloat<7>{});
    case DataType::F32: return body(float{});
    case DataType::F64: return body(double{});
  }
}

/// Converts an integer to double without double rounding: the low bits that a double cannot hold are ORed
/// into a sticky bit, so the result rounds to a narrower float as `value` itself would.
template <typename T>
double withStickyBit(T value) {
  const bool negative = std::cmp_less(value, 0);
  auto size = static_cast<uint64_t>(value);
  if (negative) size = 0 - size;
  constexpr uint64_t dropped = 0x7ff;
  if (size >> 53U != 0 && (size & dropped) != 0) size = (size & ~dropped) | (dropped + 1);
  return negative ? -static_cast<double>(size) : static_cast<double>(size);
}

template <typename Stored, typename T>
Stored narrow(T value) {
  if constexpr (std::is_class_v<Stored> && std::is_integral_v<T>) {
    return Stored::nearest(withStickyBit(value));
  } else if constexpr (std::is_class_v<Stored>) {
    return Stored::nearest(value);
  } else if constexpr (std::is_same_v<Stored, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<Stored> && std::is_floating_point_v<T>) {
    using Limits = std::numeric_limits<Stored>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Stored>(value);
  } else {
    return static_cast<Stored>(value);
  }
}

template <typename Stored, typename T>
void readRun(const void* data, int64_t offset, int64_t stride, std::span<T> values) {
  // A bool is read as its byte, which a faulty kernel may have left at any value.
  using Source = std::conditional_t<std::is_same_v<Stored, bool>, uint8_t, Stored>;
  if constexpr (std::is_integral_v<T> && !std::is_integral_v<Stored>) {
    throw Error(ErrorKind::Internal, "the reference read floats as integers");
  } else {
    const Source* source = static_cast<const Source*>(data) + offset;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 elements are numbers.
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<T>(source[i * stride]);
  }
}

struct Axis {
  int64_t extent;
  int64_t stride;
};

/// The axes, innermost first, with neighbours that continue each other in memory joined.
llvm::SmallVector<Axis, 8> joinedAxes(const Tensor& tensor) {
  llvm::SmallVector<Axis, 8> axes;
  for (size_t i = tensor.rank(); i-- > 0;) {
    const Axis axis{.extent = tensor.shape()[i], .stride = tensor.strides()[i]};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().extent * axes.back().stride == axis.stride) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({.extent = 1, .stride = 1});
  return axes;
}

}  // namespace

template <typename T>
void read(const Tensor& tensor, int64_t first, std::span<T> values) {
  throwIfStopped();
  const auto axes = joinedAxes(tensor);
  while (!values.empty()) {
    int64_t offset = 0;
    int64_t rest = first;
    for (const Axis& axis : axes) {
      offset += rest % axis.extent * axis.stride;
      rest /= axis.extent;
    }
    const int64_t count = std::min<int64_t>(std::ssize(values), axes[0].extent - first % axes[0].extent);
    withStoredType(tensor.type(), [&]<typename Stored>(Stored) {
      readRun<Stored>(tensor.rawData(), offset, axes[0].stride, values.first(count));
    });
    values = values.subspan(count);
    first += count;
  }
}

template <typename T>
void write(const Tensor& tensor, int64_t first, std::span<const T> values) {
  throwIfStopped();
  withStoredType(tensor.type(), [&]<typename Stored>(Stored) {
    std::ranges::transform(values, static_cast<Stored*>(tensor.mutableRawData()) + first,
                           [](T value) { return narrow<Stored>(value); });
  });
}

template <typename T>
std::pair<T, T> limitsOf(DataType type) {
  std::pair<T, T> limits(-std::numeric_limits<T>::infinity(), std::numeric_limits<T>::infinity());
  withStoredType(type, [&]<typename Stored>(Stored) {
    if constexpr (std::is_integral_v<Stored>) {
      limits = {static_cast<T>(std::numeric_limits<Stored>::min()),
                static_cast<T>(std::numeric_limits<Stored>::max())};
    }
  });
  return limits;
}

template void read(const Tensor&, int64_t, std::span<double>);
template void read(const Tensor&, int64_t, std::span<int64_t>);
template void read(const Tensor&, int64_t, std::span<uint64_t>);
template void write(const Tensor&, int64_t, std::span<const double>);
template void write(const Tensor&, int64_t, std::span<const int64_t>);
template void write(const Tensor&, int64_t, std::span<const uint64_t>);
template std::pair<double, double> limitsOf(DataType);
template std::pair<int64_t, int64_t> limitsOf(DataType);
template std::pair<uint64_t, uint64_t> limitsOf(DataType);

Tensor canonicalBools(const Tensor& tensor) {
  if (!tensor.defined() || tensor.type() != DataType::Bool) return tensor;
  const std::vector<uint64_t> bytes = toVector<uint64_t>(tensor);
  const bool isCanonical = std::ranges::all_of(bytes, [](uint64_t byte) { return byte <= 1; });
  return isCanonical ? tensor : fromVector(DataType::Bool, tensor.shape(), bytes);
}

Tensor filled(DataType type, const Shape& shape, double value) {
  return fromVector<double>(type, {}, {value}).strided(shape, Shape(shape.size()));
}

Shape unravel(int64_t position, std::span<const int64_t> shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

}  // namespace warpweld::reference
