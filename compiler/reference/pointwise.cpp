#include <array>
#include <cmath>
#include <limits>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"

namespace warpweld::reference {
namespace {

using mlir::isa;

[[noreturn]] void throwUnknown(mlir::Operation* op) {
  throw Error(ErrorKind::Internal, "the reference cannot evaluate " + op->getName().getStringRef().str());
}

/// Applies a binary function to two spans, element by element.
template <typename T, typename Result = T>
struct Each {
  std::span<const T> lhs;
  std::span<const T> rhs;
  std::span<Result> result;

  template <typename Function>
  void operator()(Function function) const {
    for (size_t i = 0; i < result.size(); ++i) result[i] = static_cast<Result>(function(lhs[i], rhs[i]));
  }
};

template <typename T>
void compare(mlir::Operation* op, Each<T, uint64_t> each) {
  if (isa<ww::EqualOp>(op)) return each(std::equal_to<T>());
  if (isa<ww::LessOp>(op)) return each(std::less<T>());
  each(std::less_equal<T>());
}

/// Integer ops, computed in uint64_t so that they wrap. Storing the result truncates it to `type`.
template <typename T>
void integerArithmetic(mlir::Operation* op, DataType type, Each<T> each) {
  using U = uint64_t;
  const U bits = type == DataType::Bool ? 1 : 8 * sizeOf(type);
  const U mask = ~U{0} >> (64 - bits);
  if (isa<ww::AbsOp>(op)) return each([](T a, T) { return std::cmp_less(a, 0) ? 0 - static_cast<U>(a) : a; });
  if (isa<ww::NegOp>(op)) return each([](U a, U) { return 0 - a; });
  if (isa<ww::LogicalNotOp>(op)) return each([&](U a, U) { return ~a & mask; });
  if (isa<ww::AddOp>(op)) return each(std::plus<U>());
  if (isa<ww::SubOp>(op)) return each(std::minus<U>());
  if (isa<ww::MulOp>(op)) return each(std::multiplies<U>());
  if (isa<ww::DivOp>(op)) {
    return each([](T a, T b) -> U {
      if (std::cmp_equal(b, -1)) return 0 - static_cast<U>(a);
      return b == 0 ? 0 : a / b;
    });
  }
  if (isa<ww::RemOp>(op)) return each([](T a, T b) { return b == 0 || std::cmp_equal(b, -1) ? 0 : a % b; });
  if (isa<ww::MinOp>(op)) return each([](T a, T b) { return std::min(a, b); });
  if (isa<ww::MaxOp>(op)) return each([](T a, T b) { return std::max(a, b); });
  if (isa<ww::LogicalAndOp>(op)) return each(std::bit_and<U>());
  if (isa<ww::LogicalOrOp>(op)) return each(std::bit_or<U>());
  if (isa<ww::LogicalXorOp>(op)) return each(std::bit_xor<U>());
  if (isa<ww::ShiftLeftOp>(op)) return each([&](U a, U b) { return b < bits ? a << b : 0; });
  if (isa<ww::ShiftRightOp>(op)) return each([&](U a, U b) { return b < bits ? (a & mask) >> b : 0; });
  throwUnknown(op);
}

/// Evaluates a pointwise op into `result`, in chunks. `T` is the wide type of the operands, apart from the
/// condition of a `ww.where`.
template <typename T>
void compute(mlir::Operation* op, std::span<const Tensor> operands, const Tensor& result) {
  const auto capacity = static_cast<size_t>(std::min(chunkSize, result.size()));
  std::vector<T> values(3 * capacity);
  std::vector<uint64_t> flags(capacity);
  forEachChunk(result.size(), [&](int64_t first, size_t count) {
    const std::span<T> rhs(values.data(), count);
    const std::span<T> lhs(values.data() + (operands.size() > 1 ? capacity : 0), count);
    const std::span<T> out(values.data() + 2 * capacity, count);
    const std::span<uint64_t> truth(flags.data(), count);
    read(operands.back(), first, rhs);
    if (operands.size() > 1) read(operands[operands.size() - 2], first, lhs);
    if (isa<ww::CastOp>(op)) return write<T>(result, first, rhs);
    if (isa<ww::EqualOp, ww::LessOp, ww::LessEqualOp>(op)) {
      compare<T>(op, {.lhs = lhs, .rhs = rhs, .result = truth});
      return write<uint64_t>(result, first, truth);
    }
    if (isa<ww::WhereOp>(op)) {
      read(operands[0], first, truth);
      for (size_t i = 0; i < count; ++i) out[i] = truth[i] != 0 ? lhs[i] : rhs[i];
    } else if constexpr (std::is_floating_point_v<T>) {
      arithmetic(op, lhs, rhs, out);
    } else {
      integerArithmetic<T>(op, result.type(), {.lhs = lhs, .rhs = rhs, .result = out});
    }
    write<T>(result, first, out);
  });
}

/// `value` rounded to the float type `type`, which is f32 or f64.
double roundedTo(DataType type, double value) {
  return type == DataType::F32 ? static_cast<float>(value) : value;
}

/// Evaluates a quantize or a dequantize into `result`.
void convertLevels(mlir::Operation* op, std::span<const Tensor> operands, const Tensor& result) {
  const DataType real = operands[1].type();
  const auto [lowest, highest] = limitsOf<double>(result.type());
  std::array<std::vector<double>, 3> runs;
  forEachChunk(result.size(), [&](int64_t first, size_t count) {
    for (const auto [run, operand] : llvm::zip_equal(runs, operands)) {
      run.resize(count);
      read<double>(operand, first, run);
    }
    for (const auto [x, scale, zero] : llvm::zip_equal(runs[0], runs[1], runs[2])) {
      if (isa<ww::QuantizeOp>(op)) {
        x = std::fmin(std::fmax(std::nearbyint(roundedTo(real, x / scale)) + zero, lowest), highest);
      } else {
        x = roundedTo(real, roundedTo(real, x) - roundedTo(real, zero)) * scale;
      }
    }
    write<double>(result, first, runs[0]);
  });
}

}  // namespace

// f64 has more than twice the digits of f32, so a sum, product, quotient or root that is rounded from here
// is the one that IEEE f32 arithmetic gives.
void arithmetic(mlir::Operation* op, std::span<const double> lhs, std::span<const double> rhs,
                std::span<double> result) {
  const Each<double> each{.lhs = lhs, .rhs = op->getNumOperands() == 1 ? lhs : rhs, .result = result};
  if (isa<ww::AddOp>(op)) return each(std::plus<>());
  if (isa<ww::SubOp>(op)) return each(std::minus<>());
  if (isa<ww::MulOp>(op)) return each(std::multiplies<>());
  if (isa<ww::DivOp>(op)) return each(std::divides<>());
  if (isa<ww::MinOp>(op)) return each([](double a, double b) { return a <= b || std::isnan(a) ? a : b; });
  if (isa<ww::MaxOp>(op)) return each([](double a, double b) { return a >= b || std::isnan(a) ? a : b; });
  if (isa<ww::RemOp>(op)) return each([](double a, double b) { return std::fmod(a, b); });
  if (isa<ww::PowOp>(op)) return each([](double a, double b) { return std::pow(a, b); });
  if (isa<ww::AbsOp>(op)) return each([](double a, double) { return std::fabs(a); });
  if (isa<ww::NegOp>(op)) return each([](double a, double) { return -a; });
  if (isa<ww::FloorOp>(op)) return each([](double a, double) { return std::floor(a); });
  if (isa<ww::CeilOp>(op)) return each([](double a, double) { return std::ceil(a); });
  if (isa<ww::RoundOp>(op)) return each([](double a, double) { return std::nearbyint(a); });
  if (isa<ww::SqrtOp>(op)) return each([](double a, double) { return std::sqrt(a); });
  if (isa<ww::ExpOp>(op)) return each([](double a, double) { return std::exp(a); });
  if (isa<ww::LogOp>(op)) return each([](double a, double) { return std::log(a); });
  if (isa<ww::TanhOp>(op)) return each([](double a, double) { return std::tanh(a); });
  if (isa<ww::SigmoidOp>(op)) return each([](double a, double) { return 1 / (1 + std::exp(-a)); });
  if (isa<ww::ErfOp>(op)) return each([](double a, double) { return std::erf(a); });
  if (isa<ww::SinOp>(op)) return each([](double a, double) { return std::sin(a); });
  if (isa<ww::CosOp>(op)) return each([](double a, double) { return std::cos(a); });
  throwUnknown(op);
}

Tensor pointwise(mlir::Operation* op, std::span<const Tensor> operands) {
  // An axis along which every operand repeats is computed once.
  const Shape& shape = operands[0].shape();
  Shape distinct = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::all_of(operands, [&](const Tensor& t) { return t.strides()[axis] == 0; }))
      distinct[axis] = 1;
  }
  std::vector<Tensor> once;
  for (const Tensor& operand : operands) once.push_back(operand.strided(distinct, operand.strides()));

  const Tensor result = Tensor::allocate(ww::dataType(op->getResult(0)), distinct);
  if (isa<ww::QuantizeOp, ww::DequantizeOp>(op)) {
    convertLevels(op, once, result);
  } else {
    withWideType(operands.back().type(), [&]<typename T>(T) { compute<T>(op, once, result); });
  }
  Shape strides = result.strides();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (distinct[axis] != shape[axis]) strides[axis] = 0;
  }
  return result.strided(shape, strides);
}

}  // namespace warpweld::reference
