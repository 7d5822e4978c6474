#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.hpp"

namespace warpweld::passes {

/// Builds the ops that will replace `op`, just before it and with its location.
class Rewriter {
 public:
  explicit Rewriter(mlir::Operation* op) : builder_(op), location_(op->getLoc()) {}
  /// The same, but the ops follow the definition of `value`, so that all its users can reach them.
  Rewriter(mlir::Value value, mlir::Location location);

  template <typename Op, typename... Arguments>
  Op create(DataType type, const Extents& extents, Arguments&&... arguments) {
    return builder_.create<Op>(location_, ww::tensorType(builder_.getContext(), type, extents),
                               std::forward<Arguments>(arguments)...);
  }

  /// A pointwise op on operands of one rank, which are broadcast together.
  template <typename Op>
  mlir::Value pointwise(DataType type, llvm::ArrayRef<mlir::Value> operands) {
    const Extents extents = commonExtents(operands);
    const auto spread =
        llvm::map_to_vector(operands, [&](mlir::Value one) { return broadcast(one, extents); });
    return create<Op>(type, extents, mlir::ValueRange(spread));
  }
  template <typename Op>
  mlir::Value binary(mlir::Value a, mlir::Value b) {
    return pointwise<Op>(ww::dataType(a), {a, b});
  }

  /// A constant of one element, with `rank` axes.
  mlir::Value number(DataType type, size_t rank, double value);
  mlir::Value cast(mlir::Value value, DataType type);
  mlir::Value reshape(mlir::Value value, const Extents& extents);
  mlir::Value broadcast(mlir::Value value, const Extents& extents);

  /// A copy of `op` with other operands, whose result has the type of the first.
  mlir::Value repeat(mlir::Operation* op, mlir::ValueRange operands);
  /// The same view of `source` as `view` is of `sourceOf(view)`.
  mlir::Value viewLike(mlir::Value view, mlir::Value source);

  /// `value` with an extent of 1 on each axis along which it only repeats, as a broadcast scale does. Null if
  /// a view on the way mixes such an axis with another.
  mlir::Value compact(mlir::Value value);
  /// What `view` makes of a value whose compact form is `small`, again compact or null.
  mlir::Value compactThrough(mlir::Operation* view, mlir::Value small);

 private:
  static Extents commonExtents(llvm::ArrayRef<mlir::Value> values);

  mlir::OpBuilder builder_;
  mlir::Location location_;
};

/// Whether `value` follows from constants alone, through views and pointwise ops.
bool isConstant(mlir::Value value);

/// The elements of a compact value for which `isConstant` holds. Else nothing.
std::optional<std::vector<double>> numbersOf(mlir::Value value);

/// The one number that fills `value`, if it is a splat or a broadcast of one.
std::optional<double> splatOf(mlir::Value value);

}  // namespace warpweld::passes
