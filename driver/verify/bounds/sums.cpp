// Bounds for reductions, matmul and conv, whose terms may be taken in any order.

#include "compiler/ir/attention.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/reference/operations.hpp"
#include "driver/verify/bounds/rules.hpp"

namespace warpweld::verifier {
namespace {

using ww::Combiner;

/// The error of Winograd's F(4x4, 3x3), at worst and usually, in roundings of the largest window in its
/// patch.
constexpr double winogradRoundings = 96;
constexpr double typicalWinogradRoundings = 4;
/// A patch is computed directly if its sum of squares is over this many times that of one of its windows,
/// where each square counts as `leastSquare` at least.
constexpr double winogradContrast = 2048;
constexpr double leastSquare = 1e-20;
/// Every target takes a long sum in blocks, so no term goes through more additions than this.
constexpr double mostAdditions = 2048;
constexpr double leastNormalHalf = 0x1p-14;

/// The rounding of a sum of `terms` terms.
class SumRounding {
 public:
  SumRounding(DataType type, int64_t terms, Arithmetic arithmetic, bool tiled = false)
      : format_(formatOf(type)), terms_(static_cast<double>(terms)) {
    // Independent roundings add up as the root of their number. Those of equal terms can all lean one way,
    // and then add up in proportion to the result.
    const double additions = type == DataType::F64 ? terms_ : std::min(terms_, mostAdditions);
    ofMagnitude_ = arithmetic.typical ? 1 : 8 + 2 * std::sqrt(additions);
    ofResult_ = arithmetic.typical ? 1 : additions / 2;
    if (tiled) ofMagnitude_ += arithmetic.typical ? typicalWinogradRoundings : winogradRoundings;
  }

  /// `magnitude` is at least the sum of the finite terms' sizes, and `carried` that of their errors.
  double operator()(double value, double magnitude, double carried) const {
    const double reach = magnitude + carried;
    if (reach == 0) return 0;
    if (std::isnan(reach) || reach > format_.largest) return anything;
    return carried + ofMagnitude_ * format_.unit * reach +
           terms_ * std::min(format_.tiny, formatOf(DataType::F32).tiny) +
           format_.rounding(ofResult_, finiteSize(value) + carried);
  }

 private:
  FloatFormat format_;
  double terms_;
  double ofMagnitude_;
  double ofResult_;
};

Tensor productError(const Bounded& input, const Tensor& result, const reference::Windows& windows) {
  const FloatFormat format = formatOf(result.type());
  const auto total = [&](const Tensor& terms) { return reference::reduce(terms, Combiner::Sum, windows); };
  const Tensor relative =
      total(mapElements([&](double x, double e) { return (e == 0 ? 0 : e / std::fabs(x)) + 2 * format.unit; },
                        input.value, errorOf(input)));
  // Some order of the factors overflows or underflows if the large ones or the small ones do on their own.
  const auto exponents = [&](double sign) {
    return total(mapElements(
        [&](double x) { return finiteSize(std::max(0.0, sign * std::log(std::fabs(x)))); }, input.value));
  };
  const double limit = -std::log(result.type() == DataType::F64 ? format.tiny : formatOf(DataType::F32).tiny);
  const auto bound = [&](double value, double share, double up, double down) {
    if (std::max(up, down) > limit || !std::isfinite(share) || (std::isinf(value) && format.storeUnit > 0))
      return anything;
    const double error = finiteSize(value) * std::expm1(share);
    return settled(error + format.rounding(2, finiteSize(value) + error), value, format);
  };
  return mapElements(bound, result, relative, exponents(1), exponents(-1));
}

/// For each element of a contraction's result, the Euclidean norm of what one operand gives to it. The
/// product of both norms bounds the sum of the terms' sizes, and costs far less than that sum.
class Norms {
 public:
  Norms(mlir::Operation* op, bool tiled)
      : conv_(mlir::dyn_cast<ww::ConvOp>(op)), shape_(ww::shapeOf(op->getResult(0)).vec()), tiled_(tiled) {
    if (!conv_) return;
    groups_ = static_cast<int64_t>(conv_.getGroups());
    const reference::AxisSplit split(shape_, 1);
    shape_ = {split.outer, groups_, split.extent / groups_, split.inner};
  }

  /// The result's shape, with a conv's channels split into groups and its pixels joined.
  const Shape& shape() const { return shape_; }

  Tensor ofLhs(const Tensor& squares) {
    if (!conv_) return spread(sumAlong(squares, {squares.rank() - 1}));
    Shape ones = ww::shapeOf(conv_.getFilter()).vec();
    if (conv_.getTransposed()) {
      ones[1] = 1;
    } else {
      ones[0] = groups_;
    }
    Tensor sums = reference::conv(conv_, squares, reference::filled(DataType::F64, ones, 1));
    if (tiled_) {
      // A pixel shares a 4x4 tile with others up to three steps away, along the last two axes.
      const Shape ofAll(sums.rank(), 1);
      reference::Windows tile{.shape = sums.shape(),
                              .extents = ofAll,
                              .strides = ofAll,
                              .dilations = ofAll,
                              .low = Shape(sums.rank())};
      for (const size_t axis : {sums.rank() - 2, sums.rank() - 1}) {
        tile.extents[axis] = 7;
        tile.dilations[axis] = conv_.getDilations()[axis - 2];
        tile.low[axis] = 3 * tile.dilations[axis];
      }
      const Tensor nearby = reference::reduce(sums, Combiner::Max, tile);
      const double floor = leastSquare * static_cast<double>(elementCount(ones));
      sums = mapElements(
          [&](double own, double near) { return std::min(near, winogradContrast * (own + floor)); }, sums,
          nearby);
    }
    return spread(reshaped(sums, {shape_[0], groups_, 1, shape_[3]}));
  }

  Tensor ofRhs(const Tensor& squares) {
    if (!conv_) return spread(sumAlong(squares, {squares.rank() - 2}));
    const reference::AxisSplit split(squares.shape(), 1);
    const Tensor grouped = reshaped(squares, {groups_, split.outer / groups_, split.extent, split.inner});
    const Tensor sums = sumAlong(grouped, {conv_.getTransposed() ? 1U : 2U, 3});
    return spread(reshaped(sums, {1, groups_, shape_[2], 1}));
  }

  static Tensor reshaped(const Tensor& tensor, const Shape& shape) {
    return tensor.dense().strided(shape, denseStrides(shape));
  }

 private:
  static Tensor sumAlong(const Tensor& tensor, std::initializer_list<size_t> axes) {
    const Shape ones(tensor.rank(), 1);
    reference::Windows windows{.shape = tensor.shape(),
                               .extents = ones,
                               .strides = ones,
                               .dilations = ones,
                               .low = Shape(tensor.rank())};
    for (const size_t axis : axes) std::swap(windows.shape[axis], windows.extents[axis]);
    return reference::reduce(tensor, Combiner::Sum, windows);
  }

  /// The roots of `sums`, repeated along its axes of extent 1.
  Tensor spread(const Tensor& sums) const {
    const Tensor roots = mapElements([](double sum) { return std::sqrt(sum); }, sums);
    Shape strides = roots.strides();
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (roots.shape()[axis] == 1) strides[axis] = 0;
    }
    return roots.strided(shape_, strides);
  }

  ww::ConvOp conv_;
  Shape shape_;
  bool tiled_;
  int64_t groups_ = 1;
};

bool suitsWinograd(mlir::Operation* op) {
  auto conv = mlir::dyn_cast<ww::ConvOp>(op);
  return conv && !conv.getTransposed() && conv.getStrides().take_back(2).equals({1, 1}) &&
         ww::shapeOf(conv.getFilter()).take_back(2).equals({3, 3});
}

/// The squares of the finite elements, and `otherwise` for the rest.
Tensor squaresOf(const Tensor& tensor, double otherwise) {
  return mapElements([&](double x) { return std::isfinite(x) ? x * x : otherwise; }, tensor);
}

/// Where the extreme of a window is 0 and it holds both signs of 0, the order decides which comes out. The
/// smallest error says so to a division that follows. Undefined if there is no -0.
Tensor doubtOfSigns(const Tensor& input, const Tensor& result, const reference::Windows& windows) {
  if (!isFloat(input.type())) return {};
  const auto zeros = [&](bool negative) {
    return mapElements([&](double x) { return x == 0 && std::signbit(x) == negative ? 1.0 : 0.0; }, input);
  };
  const Tensor negatives = zeros(true);
  if (!std::ranges::any_of(std::span(negatives.data<double>(), negatives.size()), std::identity())) return {};
  const auto doubt = [](double extreme, double negative, double positive) {
    return extreme == 0 && negative > 0 && positive > 0 ? std::numeric_limits<double>::min() : 0.0;
  };
  return mapElements(doubt, result, reference::reduce(negatives, Combiner::Max, windows),
                     reference::reduce(zeros(false), Combiner::Max, windows));
}

}  // namespace

Tensor reductionError(mlir::Operation* op, const Bounded& input, const Tensor& result,
                      Arithmetic arithmetic) {
  const reference::Windows windows = reference::windowsOf(op);
  const Combiner combiner = op->getAttrOfType<ww::CombinerAttr>("combiner").getValue();
  const auto total = [&](const Tensor& terms) { return reference::reduce(terms, Combiner::Sum, windows); };
  if (combiner == Combiner::Min || combiner == Combiner::Max) {
    Tensor doubt = doubtOfSigns(input.value, result, windows);
    if (!input.error.defined()) return doubt;
    return mapElements([](double e, double d) { return std::max(e, d); },
                       reference::reduce(input.error, Combiner::Max, windows), errorOf({result, doubt}));
  }
  if (!isFloat(result.type()))
    return input.error.defined() ? anythingWhereInexact(total(input.error)) : Tensor();
  if (combiner == Combiner::Product) return productError(input, result, windows);
  return mapElements(SumRounding(result.type(), elementCount(windows.extents), arithmetic), result,
                     total(mapElements(finiteSize, input.value)),
                     input.error.defined() ? total(input.error) : errorOf({.value = result}));
}

Tensor contractionError(mlir::Operation* op, const Bounded& lhs, const Bounded& rhs, const Tensor& result,
                        Arithmetic arithmetic) {
  if (lhs.value.size() == 0 || rhs.value.size() == 0) return {};
  if (!isFloat(result.type())) {
    const bool isExact = !lhs.error.defined() && !rhs.error.defined();
    return isExact ? Tensor() : reference::filled(DataType::F64, result.shape(), anything);
  }
  const bool isConv = mlir::isa<ww::ConvOp>(op);
  const bool tiled = arithmetic.winograd && suitsWinograd(op);
  const int64_t terms = isConv ? rhs.value.size() / result.shape()[1] : lhs.value.shape().back();
  const SumRounding rounding(result.type(), terms, arithmetic, tiled);

  const auto narrowing = [&](double a, double b) {
    // tf32 has f16's digits, and either operand may be cut off rather than rounded.
    if (arithmetic.operands == Precision::Tf32)
      return result.type() == DataType::F32 ? 4 * formatOf(DataType::F16).storeUnit * a * b : 0;
    if (arithmetic.operands == Precision::BF16)
      return formatOf(DataType::BF16).tiny * std::sqrt(terms) * (a + b);
    return arithmetic.flushesSubnormals ? leastNormalHalf * std::sqrt(terms) * (a + b) : 0;
  };

  // An attention kernel rounds each weight at the share that it has among the keys so far, and the reference
  // at its final one.
  const auto roundingOfWeights = [&](double a, double b) {
    const DataType type = lhs.value.type();
    if (!op->hasAttr(ww::attentionAttribute) || type == DataType::F32) return 0.0;
    return 2 * (formatOf(type).storeUnit * a + formatOf(type).tiny * std::sqrt(terms)) * b;
  };

  // NaN and infinity must come out as they do in the reference, unless a filter has them.
  Norms norms(op, tiled);
  const Tensor zeros = reference::filled(DataType::F64, norms.shape(), 0);
  const Tensor error = mapElements(
      [&](double value, double a, double aError, double b, double bError) {
        return rounding(value, a * b,
                        aError * (b + bError) + a * bError + narrowing(a, b) + roundingOfWeights(a, b));
      },
      Norms::reshaped(result, norms.shape()), norms.ofLhs(squaresOf(lhs.value, 0)),
      lhs.error.defined() ? norms.ofLhs(squaresOf(lhs.error, anything)) : zeros,
      norms.ofRhs(squaresOf(rhs.value, isConv ? anything : 0)),
      rhs.error.defined() ? norms.ofRhs(squaresOf(rhs.error, anything)) : zeros);
  return Norms::reshaped(error, result.shape());
}

}  // namespace warpweld::verifier
