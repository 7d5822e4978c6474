// A short transform is a matmul by a table. A longer one is split into short ones, as Cooley and Tukey
// showed, and one whose length has a large prime factor becomes a convolution, as Bluestein showed.

#include "compiler/onnx/operators/fourier.hpp"

#include <bit>
#include <cmath>
#include <complex>
#include <format>
#include <numbers>

namespace warpweld::importer {
namespace {

constexpr int64_t maxLength = int64_t{1} << 22U;
/// The longest transform that is one matmul.
constexpr int64_t longestDirect = 64;

/// The DFT matrix, [inputs * inParts, outputs * outParts]. A real number has 1 part, and a complex one has 2,
/// side by side.
std::vector<double> fourierTable(Transform transform, int64_t inputs, int64_t inParts, int64_t outputs,
                                 int64_t outParts) {
  const auto length = static_cast<double>(transform.length);
  std::vector<double> table;
  for (int64_t row = 0; row < inputs * inParts; ++row) {
    const int64_t input = row / inParts;
    const bool standsForTwo = transform.inverse && transform.onesided && 2 * input % transform.length != 0;
    const double weight = (standsForTwo ? 2 : 1) / (transform.inverse ? length : 1);
    for (int64_t column = 0; column < outputs * outParts; ++column) {
      const auto turns = static_cast<double>(input * (column / outParts) % transform.length) / length;
      const double angle = 2 * std::numbers::pi * (transform.inverse ? turns : -turns);
      const int64_t quarter = column % outParts - row % inParts;
      const double entry = quarter == 0 ? std::cos(angle) : static_cast<double>(quarter) * std::sin(angle);
      // An exact 0 keeps the last bin of a real signal real, so that its phase does not flip at random.
      table.push_back(std::abs(entry) < 1e-12 ? 0 : weight * entry);
    }
  }
  return table;
}

/// Transforms the middle axis of `x`, which is [rows, n, parts], by one matmul.
Value direct(Value x, Transform transform) {
  const int64_t outputs = transform.inverse ? transform.length : transform.bins();
  const int64_t parts = transform.inverse && transform.onesided ? 1 : 2;
  const Value table = x.graph().constant(x.type(), {x.dim(1) * x.dim(2), outputs * parts},
                                         fourierTable(transform, x.dim(1), x.dim(2), outputs, parts));
  return reshape(matmul(reshape(x, {x.extent(0), table.dim(0)}), table), {x.extent(0), outputs, parts});
}

/// A table of complex numbers of magnitude 1, with their parts along a further axis. `turns` gives the angle
/// of each in row-major order, as a share of a full turn.
Value rotations(Value like, Shape shape, const std::function<double(int64_t)>& turns) {
  std::vector<double> parts;
  for (int64_t i = 0; i < elementCount(shape); ++i) {
    const std::complex<double> number = std::polar(1.0, 2 * std::numbers::pi * turns(i));
    parts.insert(parts.end(), {number.real(), number.imag()});
  }
  shape.push_back(2);
  return like.graph().constant(like.type(), shape, parts);
}

Value conjugate(Value x) { return x * x.graph().constant(x.type(), {2}, std::array{1.0, -1.0}); }

/// The complex product. `a` may be real.
Value times(Value a, Value b) {
  if (a.dim(-1) == 1) return a * b;
  return slice(a, -1, 0, 1) * b - slice(a, -1, 1, 1) * conjugate(slice(b, -1, 1, 2, -1));
}

Value padTo(Value x, int64_t length) {
  return pad(x, {0, 0, 0}, {0, length - x.dim(1), 0}, ww::PadMode::Constant, 0);
}

/// A factor of `length` that is short enough for a matmul, and leaves factors of about its size. 1 if there
/// is none.
int64_t firstFactor(int64_t length) {
  const double steps = std::ceil(std::log(length) / std::log(longestDirect / 2));
  const double ideal = std::pow(length, 1 / steps);
  int64_t best = 1;
  for (int64_t factor = 2; factor <= longestDirect; ++factor) {
    const auto distance = [&](int64_t other) {
      return std::abs(std::log(static_cast<double>(other) / ideal));
    };
    if (length % factor == 0 && (best == 1 || distance(factor) < distance(best))) best = factor;
  }
  return best;
}

Value forward(Value x);

/// With j * k = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp, which transforms
/// whose length is a power of two compute.
Value byConvolution(Value x) {
  const int64_t n = x.dim(1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const auto halfSquare = [&](int64_t k) {
    return static_cast<double>(k * k % (2 * n)) / static_cast<double>(2 * n);
  };
  const Value chirp = rotations(x, {n}, [&](int64_t k) { return -halfSquare(k); });
  // The entries between the two ends reach no result that is kept.
  const Value filter =
      rotations(x, {1, padded}, [&](int64_t k) { return halfSquare(std::min(k, padded - k)); });
  const Value product = times(forward(padTo(times(x, chirp), padded)), forward(filter));
  return times(conjugate(slice(forward(conjugate(product)), 1, 0, n)), chirp) / padded;
}

/// The whole forward transform of [rows, n, parts]. With n = a * b, that is b transforms of length a, a
/// rotation of each result, and a transforms of length b.
Value forward(Value x) {
  const int64_t n = x.dim(1);
  if (n <= longestDirect) return direct(x, {.length = n});
  const int64_t a = firstFactor(n);
  if (a == 1) return byConvolution(x);
  const int64_t b = n / a;
  const Extent rows = x.extent(0);
  const auto swapped = [](Value y) { return transpose(y, {0, 2, 1, 3}); };
  const Value first = forward(reshape(swapped(reshape(x, {rows, a, b, x.dim(2)})), {rows * b, a, x.dim(2)}));
  const Value twiddles = rotations(x, {b, a}, [&](int64_t i) {
    const auto [row, column] = std::div(i, a);
    return -static_cast<double>(row * column) / static_cast<double>(n);
  });
  const Value second =
      forward(reshape(swapped(times(reshape(first, {rows, b, a, 2}), twiddles)), {rows * a, b, 2}));
  return reshape(swapped(reshape(second, {rows, a, b, 2})), {rows, n, 2});
}

Value fast(Value x, Transform transform) {
  if (!transform.inverse) return slice(forward(padTo(x, transform.length)), 1, 0, transform.bins());
  if (transform.onesided) {
    // A bin that stands for its mirror image too counts twice in the real part.
    const Value bin = indicesAlong(x.graph(), x.extent(1), 1, 3);
    x = where(equal(2 * bin % transform.length, 0), x, 2 * x);
  }
  const Value y =
      conjugate(forward(padTo(x.dim(2) == 2 ? conjugate(x) : x, transform.length))) / transform.length;
  return transform.onesided ? slice(y, 2, 0, 1) : y;
}

}  // namespace

Value fourier(Value x, Transform transform) {
  if (x.dim(-1) != 1 && x.dim(-1) != 2) invalid(x.describe() + " is neither real nor complex");
  if (transform.length < 1 || transform.length > maxLength) {
    unsupported(std::format("its length is {}, and from 1 to {} is supported", transform.length, maxLength));
  }
  const int64_t inputs = std::min(x.dim(-2), transform.inverse ? transform.bins() : transform.length);
  Extents shape = x.extents().slice(0, x.rank() - 2);
  const Value rows = reshape(slice(x, -2, 0, inputs), {shape.product(), inputs, x.dim(-1)});
  // A short transform is cheap enough for f64, in which a bin that should be 0 comes out as good as 0.
  const Value y = transform.length <= longestDirect ? direct(cast(rows, DataType::F64), transform)
                                                    : fast(widen(rows), transform);
  shape.insert(shape.end(), {y.extent(1), y.extent(2)});
  return reshape(y, shape);
}

}  // namespace warpweld::importer
