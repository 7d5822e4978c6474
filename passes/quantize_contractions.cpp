// With x and w as levels less their zero points,
//
//   sum of (x - xZero) (w - wZero)  =  sum of (x - xZero) w  -  wZero (sum of x - xZero)
//
// The first sum is the new op. The second is needed only where the weights' zero point is not 0.

#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

constexpr DataType sums = DataType::I32;

/// An operand that is dequantized from 8 bits. The scale and the zero point are compact.
struct Quantized {
  ww::DequantizeOp op;
  /// The views from `op` to the operand.
  llvm::SmallVector<mlir::Operation*> views;
  mlir::Value scale;
  mlir::Value zero;

  bool variesAlong(size_t axis) const {
    return ww::extentsOf(scale)[axis] != 1 || ww::extentsOf(zero)[axis] != 1;
  }
  bool variesOnlyAlong(llvm::ArrayRef<size_t> axes) const {
    return llvm::all_of(llvm::seq(ww::rankOf(scale)),
                        [&](size_t axis) { return !variesAlong(axis) || llvm::is_contained(axes, axis); });
  }
};

std::optional<Quantized> quantizedOf(mlir::Value operand, Rewriter& rewriter) {
  Quantized found{.views = viewsTo(operand)};
  mlir::Value source = sourceOf(operand);
  // A model in f16 dequantizes in f32, and then casts.
  if (auto cast = source.getDefiningOp<ww::CastOp>(); cast && isFloat(ww::dataType(cast)))
    source = cast.getInput();
  found.op = source.getDefiningOp<ww::DequantizeOp>();
  if (!found.op || sizeOf(ww::dataType(found.op.getInput())) != 1 || ww::isEmpty(operand) ||
      isFloat(ww::dataType(found.op)) != isFloat(ww::dataType(operand)))
    return std::nullopt;
  mlir::Operation* levels = sourceOf(found.op.getInput()).getDefiningOp();
  if (levels != nullptr && levels->hasAttr(ww::fourBitsAttribute)) return std::nullopt;
  found.scale = rewriter.compact(found.op.getScale());
  found.zero = rewriter.compact(found.op.getZero());
  for (mlir::Operation* view : found.views) {
    found.scale = rewriter.compactThrough(view, found.scale);
    found.zero = rewriter.compactThrough(view, found.zero);
  }
  return found.scale && found.zero ? std::optional(found) : std::nullopt;
}

bool isAll(mlir::Value value, double number) {
  const auto numbers = numbersOf(value);
  return numbers && llvm::all_of(*numbers, [&](double one) { return one == number; });
}

/// Whether the scales and zero points can be taken out of the sums.
bool holdsAlongSums(mlir::Operation* op, const Quantized& lhs, const Quantized& rhs) {
  const size_t rank = ww::rankOf(op->getResult(0));
  auto conv = mlir::dyn_cast<ww::ConvOp>(op);
  if (!conv) return !lhs.variesAlong(rank - 1) && !rhs.variesAlong(rank - 2);
  if (!lhs.variesOnlyAlong({})) return false;
  if (!conv.getTransposed()) return rhs.variesOnlyAlong({0});
  // No cheap sum takes out the zero point of a transposed conv's weights. In floats they at least stay 8
  // bits.
  if (!isAll(rhs.zero, ww::dataType(rhs.zero) == DataType::I8 ? 0 : 128)) return false;
  const bool isDepthwise = ww::extentsOf(conv.getFilter())[0] == static_cast<int64_t>(conv.getGroups());
  return isDepthwise ? rhs.variesOnlyAlong({0, 1}) : rhs.variesOnlyAlong({1});
}

/// Levels as the other 8-bit type: each is 128 more, or less.
mlir::Value withOtherSign(mlir::Value levels, Rewriter& rewriter) {
  const bool isSigned = ww::dataType(levels) == DataType::I8;
  const mlir::Value topBit = rewriter.number(ww::dataType(levels), ww::rankOf(levels), isSigned ? -128 : 128);
  return rewriter.pointwise<ww::BitcastOp>(isSigned ? DataType::U8 : DataType::I8,
                                           rewriter.binary<ww::LogicalXorOp>(levels, topBit));
}

/// For each 8-bit value, the same levels with the other sign.
using Twins = llvm::DenseMap<mlir::Value, mlir::Value>;

/// Rewrites one conv or matmul.
class Contraction {
 public:
  Contraction(mlir::Operation* op, Rewriter& rewriter)
      : op_(op),
        conv_(mlir::dyn_cast<ww::ConvOp>(op)),
        extents_(ww::extentsOf(op->getResult(0))),
        rewriter_(rewriter) {}

  /// Gives `operand` levels of that type, and returns them as the op reads them.
  mlir::Value levelsOf(Quantized& operand, DataType type, Twins& twins) {
    mlir::Value levels = operand.op.getInput();
    if (ww::dataType(levels) != type) {
      const mlir::Value source = sourceOf(levels);
      if (!twins.contains(source)) {
        Rewriter afterSource(source, source.getLoc());
        twins[source] = withOtherSign(source, afterSource);
      }
      levels = rewriter_.viewLike(levels, twins[source]);
      operand.zero = withOtherSign(operand.zero, rewriter_);
    }
    for (mlir::Operation* view : operand.views) levels = rewriter_.repeat(view, levels);
    return levels;
  }

  /// The sum of (x - xZero) (w - wZero).
  mlir::Value sum(mlir::Value x, mlir::Value xZero, mlir::Value w, mlir::Value wZero) {
    const bool isSymmetric = isAll(wZero, 0);
    if (!isSymmetric && conv_ && ww::extentsOf(w)[1] == 1)
      return multiply(x, xZero,
                      rewriter_.binary<ww::SubOp>(rewriter_.cast(w, DataType::I16),
                                                  rewriter_.cast(wZero, DataType::I16)));
    mlir::Value total;
    if (conv_ || isAll(xZero, 0) || (ww::countOf(xZero) == 1 && isConstant(w))) {
      total = multiply(x, xZero, w);
    } else {
      // A back end takes a zero point only beside weights whose sums it can compute.
      total =
          lessProduct(multiply(x, nullptr, w), xZero, sumAlong(rewriter_.cast(w, sums), extents_.size() - 2));
    }
    if (isSymmetric) return total;
    const mlir::Value centred =
        rewriter_.pointwise<ww::DequantizeOp>(sums, {x, rewriter_.number(sums, extents_.size(), 1), xZero});
    return lessProduct(total, alongResult(wZero),
                       conv_ ? windowSums(centred) : sumAlong(centred, extents_.size() - 1));
  }

  /// A compact scale or zero point of the right operand, in a shape that broadcasts to the result.
  mlir::Value alongResult(mlir::Value parameter) {
    if (!conv_ || ww::countOf(parameter) == 1) return parameter;
    Extents shape(extents_.size(), 1);
    if (conv_.getTransposed()) {
      shape[0] = groups();
      shape[1] = ww::extentsOf(conv_.getFilter())[1];
      parameter = rewriter_.broadcast(parameter, shape);
    }
    shape[0] = 1;
    shape[1] = extents_[1];
    return rewriter_.reshape(parameter, shape);
  }

 private:
  int64_t groups() { return static_cast<int64_t>(conv_.getGroups()); }

  mlir::Value multiply(mlir::Value x, mlir::Value xZero, mlir::Value w) {
    llvm::SmallVector<mlir::Value> operands{x, w};
    if (xZero && !isAll(xZero, 0)) operands.push_back(rewriter_.reshape(xZero, {}));
    mlir::Value product = rewriter_.repeat(op_, operands);
    product.setType(ww::tensorType(op_->getContext(), sums, extents_));
    return product;
  }

  /// `total - zero * factor`
  mlir::Value lessProduct(mlir::Value total, mlir::Value zero, mlir::Value factor) {
    // Each side is broadcast first, so that the product is left to the kernel that has `total`.
    return rewriter_.binary<ww::SubOp>(
        total,
        rewriter_.binary<ww::MulOp>(rewriter_.broadcast(rewriter_.cast(zero, sums), extents_), factor));
  }

  mlir::Value sumAlong(mlir::Value value, size_t axis) {
    Extents extents = ww::extentsOf(value);
    extents[axis] = 1;
    return rewriter_.create<ww::ReduceOp>(sums, extents, value, ww::Combiner::Sum,
                                          Shape{static_cast<int64_t>(axis)});
  }

  /// For each element of the conv's result, the sum of the elements of `input` that it reads.
  mlir::Value windowSums(mlir::Value input) {
    const auto inGroups = [&](Extents extents, const Extent& each) {
      extents[1] = each;
      extents.insert(extents.begin() + 1, groups());
      return extents;
    };
    const auto spatial = [](int64_t first, llvm::ArrayRef<int64_t> rest) {
      Shape list(3, first);
      llvm::append_range(list, rest);
      return list;
    };
    const auto filter = ww::shapeOf(conv_.getFilter());
    const mlir::Value channels =
        sumAlong(rewriter_.reshape(input, inGroups(ww::extentsOf(input), filter[1])), 2);
    const mlir::Value windows = rewriter_.create<ww::WindowReduceOp>(
        sums, inGroups(extents_, 1), channels, ww::Combiner::Sum, spatial(1, filter.drop_front(2)),
        spatial(1, conv_.getStrides()), spatial(1, conv_.getDilations()), spatial(0, conv_.getLow()));
    return rewriter_.reshape(rewriter_.broadcast(windows, inGroups(extents_, filter[0] / groups())),
                             extents_);
  }

  mlir::Operation* op_;
  ww::ConvOp conv_;
  Extents extents_;
  Rewriter& rewriter_;
};

/// Makes a dequantize read its levels' twin, so that only that is stored.
void readTwin(ww::DequantizeOp op, mlir::Value twin) {
  Rewriter rewriter(op);
  const mlir::Value zero = rewriter.compact(op.getZero());
  if (!zero) return;
  op.getInputMutable().assign(rewriter.viewLike(op.getInput(), twin));
  op.getZeroMutable().assign(rewriter.broadcast(withOtherSign(zero, rewriter), ww::extentsOf(op)));
}

}  // namespace

void quantizeContractions(mlir::func::FuncOp function, const Settings& settings) {
  Twins inputs;
  Twins weights;
  for (mlir::Operation& op : llvm::make_early_inc_range(function.front())) {
    const auto mayBeQuantized = [](mlir::Value operand) {
      return mlir::isa_and_present<ww::DequantizeOp, ww::CastOp>(sourceOf(operand).getDefiningOp());
    };
    if (!isContraction(&op) || !llvm::all_of(op.getOperands(), mayBeQuantized)) continue;
    Rewriter rewriter(&op);
    std::optional<Quantized> lhs = quantizedOf(op.getOperand(0), rewriter);
    std::optional<Quantized> rhs = quantizedOf(op.getOperand(1), rewriter);
    if (!lhs || !rhs || lhs->op.getType().getElementType() != rhs->op.getType().getElementType() ||
        !holdsAlongSums(&op, *lhs, *rhs))
      continue;
    const DataType real = ww::dataType(lhs->op);
    // A float model's sum must not wrap.
    constexpr int64_t mostTerms = INT32_MAX / (255 * 255);
    if (isFloat(real) && !proveOrGuard(mostTerms, termsOf(&op))) continue;

    Contraction contraction(&op, rewriter);
    const mlir::Value x = contraction.levelsOf(*lhs, settings.inputLevels, inputs);
    const mlir::Value w = contraction.levelsOf(*rhs, DataType::I8, weights);
    mlir::Value result = rewriter.cast(contraction.sum(x, lhs->zero, w, rhs->zero), real);
    if (!isAll(lhs->scale, 1) || !isAll(rhs->scale, 1))
      result = rewriter.binary<ww::MulOp>(
          result, rewriter.binary<ww::MulOp>(lhs->scale, contraction.alongResult(rhs->scale)));
    op.getResult(0).replaceAllUsesWith(rewriter.cast(result, ww::dataType(op.getResult(0))));
    op.erase();
  }
  for (ww::DequantizeOp op : function.front().getOps<ww::DequantizeOp>()) {
    if (const mlir::Value twin = inputs.lookup(sourceOf(op.getInput()))) readTwin(op, twin);
  }
}

}  // namespace warpweld::passes
