#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/options.hpp>

#include "codegen/kernel/expr.hpp"
#include "codegen/kernel/rewrite.hpp"
#include "runtime/plan/opaque_kernel.hpp"
#include "runtime/plan/resize_table.hpp"

namespace warpweld::kernel {

/// One axis of a Resize with symbolic extents. Its tables are computed for each set of shapes, with a number
/// of taps and a slope as in `SymbolicPlan::Resize`.
struct SymbolicResize {
  ResizeAxis axis;
  Extent inputs;
  Extent outputs;
  Extent taps;
  double slope = 0;

  friend bool operator==(const SymbolicResize&, const SymbolicResize&) = default;
};

/// A flat array that a kernel reads or writes. Loads and stores name it by its position in `Kernel::buffers`.
struct Buffer {
  enum class Kind : uint8_t {
    Operand,      ///< The fusion's operand number `position`.
    Result,       ///< The fusion's result number `position`.
    Table,        ///< `data`, made while compiling: sampling weights, or packed filters.
    Temporary,    ///< Arena memory that passes between the launches of one fusion.
    Local,        ///< Memory of one CPU task or GPU block; not an argument.
    Status,       ///< One int32, written by Check.
    Counters,     ///< int32 with which a GPU's blocks count each other. A launch finds and leaves them zero.
    Scalars,      ///< The values of `Context::scalars`, as int64.
    ResizeTable,  ///< The starts, as int32, or else the weights of `resize`.
  };
  Kind kind = Kind::Operand;
  Type type = Type::F32;
  int position = 0;
  /// The indices that may be read or written. `low` is negative under a negative stride.
  Bounds bounds;
  /// The dense elements of a Table, and of an Operand that is a constant.
  Tensor data;
  std::shared_ptr<const SymbolicResize> resize;
  /// How many elements at the end no index reaches. A vector load may run on into them.
  int64_t spare = 0;
  /// Whether `data`, of I8 or U8, is to be stored in four bits. See four_bits.hpp.
  bool hasFourBits = false;
};

struct Store {
  int buffer = 0;
  Expr index;
  Expr value;
};

/// A parallel loop nest: `stores` run for every value of `variables`, in any order. No two stores write the
/// same element.
struct Stage {
  /// In the memory order of the first result, outermost first. None is the constant 0.
  std::vector<Expr> variables;
  std::vector<Store> stores;
};

/// An operand of a contraction, as an expression for its element in terms of index variables.
struct Accessor {
  Extents extents;
  /// One for each axis; the constant 0 for an extent of 1.
  std::vector<Expr> variables;
  /// In the type of the sums, and less the zero point.
  Expr value;
  /// If the graph gives the operand a narrower type than the sums: the element in that type. Else null.
  Expr narrow;

  Shape shape() const { return extents.fixed(); }
  /// The element at `index`, which must be in bounds.
  Expr at(llvm::ArrayRef<Expr> index) const;
};

/// The first half of an attention kernel, which only GPUs get: the matmul of queries and keys, whose result
/// has the shape and the variables of the second matmul's `lhs`.
struct Scores {
  Accessor queries;
  Accessor keys;
  Precision precision = Precision::F32;
  /// Whether a row of the softmax that is -inf throughout gives zeros. Else it gives NaN.
  bool zerosIfMasked = false;
  /// Whether every row that would be NaN gives zeros.
  bool zerosIfNan = false;
};

/// A conv or matmul, which a back end schedules as a whole. The attributes are those of `ww.conv`.
struct Contraction {
  enum class Kind : uint8_t { Matmul, Conv, TransposedConv };
  Kind kind = Kind::Matmul;
  /// The two operands; for a conv, its input and its filter. Each is a view of a buffer. `lhs` may also
  /// be the product of two views, and `rhs` dequantized weights. Neither is empty.
  Accessor lhs;
  Accessor rhs;
  /// The result's shape, and its variables: the constant 0 for an extent of 1.
  Extents extents;
  std::vector<Expr> variables;
  Shape strides;
  Shape dilations;
  Shape low;
  int64_t groups = 1;
  /// The node that stands for the sum in the epilogue.
  Expr accumulator;
  /// The precision that the user chose, if it applies to these operands.
  Precision precision = Precision::F32;
  /// The zero point of an 8-bit `lhs`, in its narrow type. Null if it has none.
  Expr zero;
  /// What a tap on the padding reads, if that is not 0. See `takeZeroPoint`.
  Expr padding;
  /// If set, the left operand is the softmax along the last axis of `lhs.value`, rounded to the type of
  /// `rhs`. In that value, `accumulator` stands for the score.
  std::optional<Scores> scores;

  Shape shape() const { return extents.fixed(); }
};

/// One fusion in the kernel IR: what it computes, before any target has scheduled it.
struct Kernel {
  /// An identifier made of op names, such as "conv_add_max". Never a user's text, and not unique.
  std::string name;
  std::unique_ptr<Context> context = std::make_unique<Context>();
  /// The operands, then the results, then the rest.
  std::vector<Buffer> buffers;
  /// Independent of each other, and meant for one launch. A kernel whose results are empty has none.
  std::vector<Stage> stages;
  /// If set, there is one stage, over the contraction's variables: its epilogue.
  std::optional<Contraction> contraction;
  /// Set for a sort, scatter or non-max suppression. There are then no stages.
  std::optional<OpaqueKernel> opaque;
  /// Its `rows`, `length`, `count` and `width`, of which it holds the actual values.
  Extents opaqueSizes;
  /// The error message of each Check. A Check's site number is its position here plus one.
  std::vector<std::string> sites;
  Extent flops;

  /// These return the new buffer's number.
  int addTable(const Tensor& data);
  int addBuffer(Buffer::Kind kind, Type type, const Extent& elements);

  /// The number of the Status buffer, which a kernel with sites has.
  int statusBuffer() const;
  /// The number of the Scalars buffer, which a back end adds to a kernel that has scalars.
  int scalarsBuffer() const;

  /// If `accessor` is a strided view of a constant, returns that view as a tensor of the stored type. It may
  /// only repeat along a symbolic axis, which gets the extent 1.
  std::optional<Tensor> constantView(const Accessor& accessor) const;
};

/// Applies `substitution` to every store.
void rewrite(Stage& stage, Substitution& substitution);

/// The indices and values of the stores.
std::vector<Expr> rootsOf(const Stage& stage);

/// Replaces the kernel's contraction by a plain Reduce in its epilogue, which leaves an ordinary kernel.
void expandContraction(Kernel& kernel);

/// Restructures the loops of a kernel without a contraction, reductions included, so that indices become sums
/// of variables. Splits a loop whose variable is divided, merges adjacent loops whose variables only occur
/// together, and cuts a stage into pieces where a concat switches inputs.
void simplifyLoops(Kernel& kernel);

/// The kernel as text. Kernels with the same text can share their code.
std::string toString(const Kernel& kernel);

}  // namespace warpweld::kernel
