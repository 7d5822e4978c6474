#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <warpweld/options.hpp>

#include "compiler/ir/dialect.hpp"

namespace warpweld::passes {

/// The passes' remarks for `compile --explain`, one sentence each.
using Notes = std::vector<std::string>;

/// What the passes that choose types need to know of the options.
struct Settings {
  Target target = Target::Cpu;
  /// F32 if the target has no instructions for the one that was asked for.
  Precision precision = Precision::F32;
  std::vector<std::string> keepF32;
  /// The 8-bit type that the target's instructions multiply by signed weights.
  DataType inputLevels = DataType::U8;
};

/// Replaces ops on constants by their results, which the reference interpreter computes.
///
///   %c = ww.constant dense<[1, 2]>
///   %y = ww.add %c, %c               =>   %y = ww.constant dense<[2, 4]>
///
/// An op stays if it works on over 1,024 elements and on more than its constants store. So a large iota or
/// broadcast is never expanded. A view of a weight stays a view, and narrow weights stay narrow.
void foldConstants(mlir::func::FuncOp function, Notes& notes);

/// Moves a quantize up through the ops that only pick elements: views, pads, concats, max pools and nearest
/// resizes. Those then work on levels. Where it meets its own inverse, both go.
///
///   %r = ww.dequantize %x, %s, %z
///   %p = ww.window_reduce max %r     =>   %y = ww.window_reduce max %x
///   %y = ww.quantize %p, %s, %z
void hoistQuantization(mlir::func::FuncOp function, Notes& notes);

/// Makes a conv or matmul of two operands that are dequantized from 8 bits multiply their levels.
///
///   %a = ww.dequantize %x, %s, %z        %i = ww.conv %x, %w, %z : i32
///   %b = ww.dequantize %w, %t, 0    =>   %y = ww.mul (ww.cast %i), (ww.mul %s, %t)
///   %y = ww.conv %a, %b
///
/// The weights become int8, and the input takes the sign that the target's instructions want.
void quantizeContractions(mlir::func::FuncOp function, const Settings& settings);

/// Takes a quantize's division into the constants of the integer sums and dequantizes before it. A value
/// that lies on a tie may then round to the other level.
///
///   ww.quantize (%i * %m + %b), %s, %z   =>   ww.quantize (%i * (%m / %s) + %b / %s), 1, %z
void foldScales(mlir::func::FuncOp function, Notes& notes);

/// Computes a network of f16 or bf16 in f32, since a CPU would convert at every step. Inputs, outputs and
/// weights keep their types, and a cast still rounds.
///
///   %h = ww.conv %x, %w : f16        %h = ww.conv (ww.cast %x), (ww.cast %w) : f32
///   %y = ww.exp %h : f16        =>   %y = ww.cast (ww.exp %h) : f16
void widenHalves(mlir::func::FuncOp function, Notes& notes);

/// Gives the operands of convs and matmuls the precision that the user chose. Left out are those that compute
/// a sampling grid, those in `keepF32`, depthwise convs, and those whose weights are quantised.
///
///   %y = ww.conv %x, %w : f32   =>   %y = ww.conv (ww.cast %x : bf16), (ww.cast %w : bf16) : f32
void roundOperands(mlir::func::FuncOp function, const Settings& settings);

/// Removes ops that change nothing, and joins neighbouring views. No rewrite changes a bit of any result.
///
///   %t = ww.transpose %x [1, 0]
///   %y = ww.transpose %t [1, 0]   =>   %x
void simplifyAlgebra(mlir::func::FuncOp function, Notes& notes);

/// Merges ops of the same kind that have the same operands and attributes.
///
///   %a = ww.exp %x
///   %b = ww.exp %x       =>   %a = ww.exp %x
///   %y = ww.add %a, %b        %y = ww.add %a, %a
void eliminateCommonSubexpressions(mlir::func::FuncOp function, Notes& notes);

/// Erases ops whose results are unused.
void eliminateDeadCode(mlir::func::FuncOp function, Notes& notes);

/// Splits a long reduction with few results into two, so that threads can share the first.
///
///                                        %r = ww.reshape %x : [256, 256]
///   %y = ww.reduce sum %x : [1]   =>     %p = ww.reduce sum %r {ww.stored} : [256, 1]
///                                        %y = ww.reduce sum (ww.reshape %p) : [1]
///
/// A reduction that is broadcast back over its input, as in a softmax or a norm, stays whole, except in
/// an instance norm after a conv.
void splitReductions(mlir::func::FuncOp function, Notes& notes);

/// Tiles a chain of memory-bound convs or matmuls whose intermediate values are too large for the cache: a
/// depthwise conv with its 1x1 neighbours, an MLP, or attention. The chain is repeated for each slab, a slice
/// of its result along one axis, so the intermediate values never exist whole.
///
///   %h = ww.matmul %x, %v        %y0 = ww.matmul (ww.matmul (ww.slice %x), %v), %w
///   %y = ww.matmul %h, %w   =>   %y1 = ww.matmul (ww.matmul (ww.slice %x), %v), %w
///                                %y = ww.concat %y0, %y1 {ww.stored}
void tileChains(mlir::func::FuncOp function, Notes& notes);

/// Marks an op that must not be fused into its users' kernel. The attribute's value is the reason.
inline constexpr llvm::StringLiteral storedAttribute = "ww.stored";

/// Adds a copy, written as a cast to the same type, wherever a value needs a buffer of its own: for a
/// function result that is a view, an input, a constant or a repeated result, and for a conv's or matmul's
/// operand that strides cannot describe.
///
///   %t = ww.transpose %x        %t = ww.transpose %x
///   return %t              =>   %c = ww.cast %t
///                               return %c
///
/// Also splits a concat with more operands than a kernel takes, and puts each opaque op (sort, scatter, nms,
/// loop) in a fusion of its own with dense operands.
void insertCopies(mlir::func::FuncOp function, Notes& notes);

/// Marks the ops that sample a deformable conv's input as part of its matmul's kernel, which then stores no
/// samples.
///
///   %s = pointwise (ww.grid_sample %x, ...)
///   %y = ww.matmul %w, %s         =>   %y = ww.matmul %w, %s {ww.samples}
void markSamplers(mlir::func::FuncOp function, Notes& notes);

/// Marks the ops that make one GPU kernel although the cost model would part them: an attention, which then
/// stores no scores, and small geometry, which costs a launch for each step.
///
///   %s = ww.matmul %q, %k
///   %p = softmax (pointwise %s)
///   %y = ww.matmul %p, %v         =>   %y = ww.matmul %p, %v {ww.attention}
void markKernels(mlir::func::FuncOp function, Notes& notes);

/// Merges pointwise ops, with the views, gathers, samplers and reductions between them and the conv or
/// matmul before them, into `ww.fusion` regions.
///
///   %m = ww.equal %a, %b            %y = ww.fusion(%a, %b, %x, %z) {
///   %y = ww.where %m, %x, %z   =>     ww.equal, ww.where
///                                   }
///
/// A producer with several users joins only if it can join them all, or becomes a further result.
void fusePointwise(mlir::func::FuncOp function, Notes& notes);

/// Wraps each op that still needs a kernel in a fusion of its own, with the views that it reads through.
///
///   %t = ww.transpose %x
///   %y = ww.exp %t         =>   %y = ww.fusion(%x) { ww.transpose, ww.exp }
void outlineKernels(mlir::func::FuncOp function, Notes& notes);

/// Chooses the order in memory of each fusion result's axes: channels last around convolutions, and elsewhere
/// the order of the inputs that it is computed from. The function's results stay row-major.
///
///   %y = ww.fusion(%x, %w) { ww.conv }   =>   %y = ww.fusion(%x, %w) {order = [[0, 2, 3, 1]]} { ww.conv }
void assignLayouts(mlir::func::FuncOp function, Notes& notes);

/// Removes a concat's kernel by making its operands' kernels write straight into the concat's buffer.
///
///   %a = ww.fusion(%x) { ... }                  %a = ww.fusion(%x) {ww.strides} { ... }
///   %b = ww.fusion(%z) { ... }             =>   %b = ww.fusion(%z) {ww.strides} { ... }
///   %y = ww.fusion(%a, %b) { ww.concat }        %y = ww.concat %a, %b {ww.strides}
///
/// A concat outside any fusion runs no code. `ww.strides` has an array for each result.
void placeConcats(mlir::func::FuncOp function, Notes& notes);

/// An entry of the pipeline. `name` is what `--disable-pass` and `warpweld-opt` call the pass.
struct Pass {
  std::string_view name;
  std::variant<void (*)(mlir::func::FuncOp, Notes&), void (*)(mlir::func::FuncOp, const Settings&)> function;
  /// Code generation relies on the pass, so it cannot be disabled.
  bool required = false;
  bool cpuOnly = false;
  bool gpuOnly = false;

  void run(mlir::func::FuncOp graph, const Settings& settings, Notes& notes) const;
};

/// Every pass, in the order in which they run. `fold_constants` comes twice.
std::span<const Pass> pipeline();

}  // namespace warpweld::passes
