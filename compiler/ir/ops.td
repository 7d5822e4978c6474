// The graph IR. A model is `func.func @main` over ranked tensors, and a function for the body of each loop.
// Main's arguments and results carry `ww.name`, and an argument that is not dense carries `ww.strides`. Signless
// integers are signed.
//
// A symbolic extent is `?` in a type, whose encoding then lists all its extents, such as
// `tensor<3x?xf32, [3, "width + 1"]>`. It is at least 1 in every run, unless it depends on the data. Where an op's
// `starts` or `low` has a symbolic entry, the attribute `ww.offsets` holds the true list. graph.hpp reads and writes
// both. data_sizes.hpp has the attributes of the ops that define sizes from the data.

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def WW_Dialect : Dialect {
  let name = "ww";
  let cppNamespace = "::warpweld::ww";
  let extraClassDeclaration = [{
    /// The symbolic extents that types and attributes name by their text.
    llvm::DenseMap<mlir::StringAttr, Extent> extents;
    /// The symbols of the graphs whose inputs have none, and how many data symbols have been named.
    std::vector<std::shared_ptr<Symbols>> symbols;
    size_t dataSymbolCount = 0;
  }];
}

class WW_Enum<string name, list<list<string>> cases> : I32EnumAttr<name, name,
    !foreach(i, !range(cases), I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::warpweld::ww";
}

def WW_Combiner : WW_Enum<"Combiner", [["Sum", "sum"], ["Product", "product"], ["Min", "min"], ["Max", "max"]]>;
def WW_Update : WW_Enum<"Update",
    [["Replace", "replace"], ["Add", "add"], ["Multiply", "multiply"], ["Min", "min"], ["Max", "max"]]>;
def WW_PadMode : WW_Enum<"PadMode",
    [["Constant", "constant"], ["Edge", "edge"], ["Reflect", "reflect"], ["Wrap", "wrap"]]>;
def WW_Interpolation : WW_Enum<"Interpolation", [["Nearest", "nearest"], ["Linear", "linear"], ["Cubic", "cubic"]]>;
def WW_SamplePadding : WW_Enum<"SamplePadding",
    [["Zeros", "zeros"], ["Border", "border"], ["Reflection", "reflection"]]>;
def WW_Coordinates : WW_Enum<"Coordinates", [
    ["HalfPixel", "half_pixel"], ["HalfPixelSymmetric", "half_pixel_symmetric"],
    ["PytorchHalfPixel", "pytorch_half_pixel"], ["AlignCorners", "align_corners"], ["Asymmetric", "asymmetric"],
    ["TfHalfPixelForNn", "tf_half_pixel_for_nn"], ["TfCropAndResize", "tf_crop_and_resize"]]>;
// `outward` floors on an axis that grows and takes the ceiling on one that shrinks.
def WW_Rounding : WW_Enum<"Rounding", [
    ["HalfDown", "half_down"], ["HalfUp", "half_up"], ["Floor", "floor"], ["Ceil", "ceil"], ["Outward", "outward"]]>;

defvar Floats = [F16, BF16, F32, F64];
defvar Integers = [I8, I16, I32, I64, UI8, UI16, UI32, UI64];
def WW_Tensor : RankedTensorOf<!listconcat(Floats, Integers, [I1])>;
def WW_Numbers : RankedTensorOf<!listconcat(Floats, Integers)>;
def WW_Floats : RankedTensorOf<Floats>;
def WW_Integers : RankedTensorOf<Integers>;
def WW_Bits : RankedTensorOf<!listconcat(Integers, [I1])>;
def WW_Bools : RankedTensorOf<[I1]>;

class WW_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::warpweld::ww"; }
def Pointwise : WW_Trait<"Pointwise">;
def View : WW_Trait<"View">;
def Opaque : WW_Trait<"Opaque">;

// Prints the op's enums as words before its operands.
class WW_Words<string words> {
  string format = words # " operands attr-dict `:` functional-type(operands, results)";
}

class WW_Op<string mnemonic, string text, dag operands, list<Trait> traits = [], Type type = WW_Tensor>
    : Op<WW_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let summary = text;
  let arguments = operands;
  let results = (outs type:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

//===- Pointwise ops. Operands have the result's shape: broadcasting is an op of its own. -===//

class WW_Pointwise<string mnemonic, string text, dag operands, list<Trait> traits, Type type>
    : WW_Op<mnemonic, text, operands, !listconcat(traits, [Pointwise]), type> {
  let hasVerifier = 0;
}
class WW_Uniform<string mnemonic, string text, dag operands, Type type>
    : WW_Pointwise<mnemonic, text, operands, [SameOperandsAndResultType], type> {
  let assemblyFormat = "operands attr-dict `:` type($result)";
}
class WW_Unary<string mnemonic, Type type, string text = ""> : WW_Uniform<mnemonic, text, (ins type:$input), type>;
class WW_Binary<string mnemonic, Type type, string text = "">
    : WW_Uniform<mnemonic, text, (ins type:$lhs, type:$rhs), type>;
class WW_Comparison<string mnemonic> : WW_Pointwise<mnemonic, "false if either side is NaN",
    (ins WW_Tensor:$lhs, WW_Tensor:$rhs), [SameTypeOperands, SameOperandsAndResultShape], WW_Bools>;

def WW_AbsOp : WW_Unary<"abs", WW_Numbers>;
def WW_NegOp : WW_Unary<"neg", WW_Numbers>;
def WW_FloorOp : WW_Unary<"floor", WW_Floats>;
def WW_CeilOp : WW_Unary<"ceil", WW_Floats>;
def WW_RoundOp : WW_Unary<"round", WW_Floats, "ties go to even">;
def WW_SqrtOp : WW_Unary<"sqrt", WW_Floats>;
def WW_ExpOp : WW_Unary<"exp", WW_Floats>;
def WW_LogOp : WW_Unary<"log", WW_Floats>;
def WW_TanhOp : WW_Unary<"tanh", WW_Floats>;
def WW_SigmoidOp : WW_Unary<"sigmoid", WW_Floats>;
def WW_ErfOp : WW_Unary<"erf", WW_Floats>;
def WW_SinOp : WW_Unary<"sin", WW_Floats>;
def WW_CosOp : WW_Unary<"cos", WW_Floats>;
def WW_LogicalNotOp : WW_Unary<"logical_not", WW_Bits, "bit by bit on integers">;

def WW_AddOp : WW_Binary<"add", WW_Numbers, "integers wrap, here as in all arithmetic">;
def WW_SubOp : WW_Binary<"sub", WW_Numbers>;
def WW_MulOp : WW_Binary<"mul", WW_Numbers>;
def WW_DivOp : WW_Binary<"div", WW_Numbers, "integers truncate; x / 0 is 0, and MIN / -1 is MIN">;
def WW_RemOp : WW_Binary<"rem", WW_Numbers, "has the sign of `lhs`, as C's fmod; the integer x % 0 is 0">;
def WW_PowOp : WW_Binary<"pow", WW_Floats, "as C's pow">;
def WW_MinOp : WW_Binary<"min", WW_Numbers, "NaN if either side is">;
def WW_MaxOp : WW_Binary<"max", WW_Numbers, "NaN if either side is">;
def WW_LogicalAndOp : WW_Binary<"logical_and", WW_Bits, "bit by bit on integers">;
def WW_LogicalOrOp : WW_Binary<"logical_or", WW_Bits, "bit by bit on integers">;
def WW_LogicalXorOp : WW_Binary<"logical_xor", WW_Bits, "bit by bit on integers">;
def WW_ShiftLeftOp : WW_Binary<"shift_left", WW_Integers, "0 unless the count is within [0, bits)">;
def WW_ShiftRightOp : WW_Binary<"shift_right", WW_Integers, "fills with zeros; 0 unless the count is within [0, bits)">;

def WW_EqualOp : WW_Comparison<"equal">;
def WW_LessOp : WW_Comparison<"less">;
def WW_LessEqualOp : WW_Comparison<"less_equal">;

def WW_WhereOp : WW_Pointwise<"where", "selects", (ins WW_Bools:$condition, WW_Tensor:$ifTrue, WW_Tensor:$ifFalse),
    [AllTypesMatch<["ifTrue", "ifFalse", "result"]>, SameOperandsAndResultShape], WW_Tensor>;

def WW_CastOp : WW_Pointwise<"cast",
    "floats round to even; a float truncates and saturates to an integer, NaN to 0; integers wrap; bool is `!= 0`",
    (ins WW_Tensor:$input), [SameOperandsAndResultShape], WW_Tensor>;

def WW_BitcastOp : WW_Pointwise<"bitcast", "the same bits, in a type of the same width",
    (ins WW_Numbers:$input), [SameOperandsAndResultShape], WW_Numbers> {
  let hasVerifier = 1;
}

def WW_QuantizeOp : WW_Pointwise<"quantize",
    "input / scale, rounded to even, plus `zero`. It saturates, and NaN gives the lowest level",
    (ins RankedTensorOf<[F32, F64]>:$input, WW_Floats:$scale, WW_Integers:$zero),
    [AllTypesMatch<["input", "scale"]>, AllTypesMatch<["zero", "result"]>, SameOperandsAndResultShape],
    RankedTensorOf<[I8, UI8, I16, UI16]>>;

def WW_DequantizeOp : WW_Pointwise<"dequantize", "(input - zero) * scale, all in the type of `scale`",
    (ins WW_Integers:$input, WW_Numbers:$scale, WW_Integers:$zero),
    [AllTypesMatch<["input", "zero"]>, AllTypesMatch<["scale", "result"]>, SameOperandsAndResultShape],
    RankedTensorOf<[F32, F64, I32]>>;

//===- Sources -===//

def WW_ConstantOp : WW_Op<"constant", "a splat, a few numbers, or a blob borrowed from the weight store",
    (ins ElementsAttr:$value), [AllTypesMatch<["value", "result"]>]> {
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 0;
}

def WW_IotaOp : WW_Op<"iota", "each element's index along `axis`", (ins I64Attr:$axis), [], WW_Numbers> {
  let assemblyFormat = "attr-dict `:` type($result)";
}

def WW_ExtentsOp : WW_Op<"extents", "the values of symbolic extents, in row-major order", (ins ArrayAttr:$values), [],
    RankedTensorOf<[I64]>> {
  let assemblyFormat = "attr-dict $values `:` type($result)";
}

//===- Views. Where no attribute gives the result's extents, its type does. -===//

def WW_ReshapeOp : WW_Op<"reshape", "the same elements in row-major order", (ins WW_Tensor:$input),
    [View, SameOperandsAndResultElementType]>;

def WW_TransposeOp : WW_Op<"transpose", "axis i of the result is axis permutation[i] of the input",
    (ins WW_Tensor:$input, DenseI64ArrayAttr:$permutation), [View, SameOperandsAndResultElementType]>;

def WW_BroadcastOp : WW_Op<"broadcast", "repeats axes of extent 1; the rank stays", (ins WW_Tensor:$input),
    [View, SameOperandsAndResultElementType]>;

def WW_SliceOp : WW_Op<"slice", "result[i] = input[starts + i * steps]; a step may be negative",
    (ins WW_Tensor:$input, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps),
    [View, SameOperandsAndResultElementType]>;

def WW_PadOp : WW_Op<"pad", "result[i] = input[i - low], and outside it `value` (of rank 0) or what `mode` says",
    (ins WW_Tensor:$input, WW_Tensor:$value, DenseI64ArrayAttr:$low, WW_PadMode:$mode),
    [SameOperandsAndResultElementType]> {
  let assemblyFormat = WW_Words<"$mode">.format;
}

def WW_ConcatOp : WW_Op<"concat", "joins its operands along `axis`", (ins Variadic<WW_Tensor>:$inputs, I64Attr:$axis),
    [SameOperandsAndResultElementType]>;

def WW_GatherOp : WW_Op<"gather", "result[i] = input[indices[0][i], indices[1][i], ...]",
    (ins WW_Tensor:$input, Variadic<WW_Integers>:$indices, OptionalAttr<StrAttr>:$failure),
    [AllElementTypesMatch<["input", "result"]>]> {
  let description = [{
    There is one index operand for each axis of the input, with the result's shape: an `iota` passes an axis
    through. A negative index counts from the end. One that is out of range makes the run fail, with the
    words of `failure` if there are any.
  }];
}

//===- Reductions. An empty one gives 0, 1, or the type's highest or lowest value (infinite for floats). -===//

def WW_ReduceOp : WW_Op<"reduce", "combines along the ascending `axes`, which keep an extent of 1",
    (ins WW_Numbers:$input, WW_Combiner:$combiner, DenseI64ArrayAttr:$axes), [SameOperandsAndResultElementType]> {
  let assemblyFormat = WW_Words<"$combiner">.format;
}

def WW_WindowReduceOp : WW_Op<"window_reduce",
    "combines input[i * strides + k * dilations - low] for k in `window`, skipping what is outside; on every axis",
    (ins WW_Numbers:$input, WW_Combiner:$combiner, DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low), [SameOperandsAndResultElementType]> {
  let assemblyFormat = WW_Words<"$combiner">.format;
}

// A matmul's or conv's operands have the result's type, or narrower ones: f16 or bf16 for a sum in f32, and 8 or 16
// bits for one in i32. An 8-bit left operand may have a `zero` of rank 0, which is subtracted from each element.
def WW_MatmulOp : WW_Op<"matmul", "[..., M, K] by [..., K, N], with equal leading extents",
    (ins WW_Numbers:$lhs, WW_Numbers:$rhs, Optional<WW_Integers>:$zero), [], WW_Numbers>;

def WW_ConvOp : WW_Op<"conv", "convolves [N, C, ...] into [N, M, ...]",
    (ins WW_Numbers:$input, WW_Numbers:$filter, Optional<WW_Integers>:$zero, DenseI64ArrayAttr:$strides,
         DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low, I64Attr:$groups, UnitAttr:$transposed), [], WW_Numbers> {
  let description = [{
    The attributes have one entry for each spatial axis, and `low` may be negative. The filter is
    [M, C / groups, ...], and tap k joins output o with input o * stride + k * dilation - low. If `transposed`,
    the filter is [C, M / groups, ...], and tap k joins input i with output i * stride + k * dilation - low.
    Taps outside the input add nothing. Filters are taken to be finite, so such a tap may be skipped or
    multiplied by zero.
  }];
}

//===- Samplers -===//

def WW_GridSampleOp : WW_Op<"grid_sample", "samples [N, C, ...] at the points [N, ..., rank - 2], x first",
    (ins WW_Floats:$input, WW_Floats:$grid, WW_Interpolation:$mode, WW_SamplePadding:$padding, UnitAttr:$alignCorners,
         UnitAttr:$inPixels),
    [AllElementTypesMatch<["input", "result"]>]> {
  let assemblyFormat = WW_Words<"$mode $padding">.format;
  let description = [{
    With n pixels on an axis, the point g lies at x = (g + 1) * ((n - 1) / 2) if `alignCorners`, and else at
    x = (g + 1) * (n / 2) - 0.5; each operation rounds to f32, or to f64 for an f64 grid. With `inPixels`, x is g
    itself. Nearest rounds x to even and pads the index. Cubic pads each of its four taps. Linear moves x by the
    padding, into [0, n - 1] for border and reflection, and takes the taps floor(x) and floor(x) + 1, of which one
    outside the image is 0. A tap inside the image counts even where its weight is 0.
  }];
}

def WW_ResizeOp : WW_Op<"resize", "resamples every axis by the scale numerators[i] / denominators[i]",
    (ins WW_Tensor:$input, WW_Interpolation:$mode, WW_Coordinates:$coordinates, WW_Rounding:$rounding,
         DenseF64ArrayAttr:$numerators, DenseF64ArrayAttr:$denominators, DenseF64ArrayAttr:$roi,
         F64Attr:$cubicCoefficient, F64Attr:$extrapolation, UnitAttr:$antialias, UnitAttr:$excludeOutside),
    [SameOperandsAndResultElementType]> {
  let assemblyFormat = WW_Words<"$mode $coordinates $rounding">.format;
  let description = [{
    A scale that comes from sizes is a ratio of whole numbers, and a given scale has the denominator 1.
    0 / 0 stands for the ratio of the extents, where one of them is symbolic.
    Coordinates are computed in f64 with one final division, so that ties and whole numbers are exact. `roi`
    holds every axis's start and then every end for `tf_crop_and_resize`, and is otherwise empty. A tap whose
    weight is exactly 0 is skipped, so NaN does not spread along an axis that keeps its size. Integer
    results round to even and saturate.
  }];
}

def WW_RoiAlignOp : WW_Op<"roi_align", "pools each box of [N, C, H, W] into bins, which gives [boxes, C, rows, columns]",
    (ins WW_Floats:$input, WW_Floats:$boxes, RankedTensorOf<[I32]>:$images, F64Attr:$spatialScale,
         I64Attr:$samplingRatio, UnitAttr:$halfPixel, UnitAttr:$maximum),
    [AllElementTypesMatch<["input", "result"]>]> {
  let description = [{
    Box i is (x1, y1, x2, y2) in the image `images[i]`, which is clamped to the batch. On each axis its ends are
    multiplied by `spatialScale`. Then 0.5 is subtracted if `halfPixel`, and else the length is raised to 1.
    A bin has n = `samplingRatio` samples on an axis, or for a ratio of 0 its size rounded up, at most 2^22.
    Sample k of bin b lies at (start + b * size) + (k + 0.5) * size / n. Each of these operations rounds to
    f32, or to f64 for f64 boxes.

    A sample outside [-1, H] by [-1, W] is 0 and reads nothing. Any other is clamped to the image and has the
    four pixels around it, which count even where a weight is 0. The result is the mean of the bilinear
    samples, or if `maximum` the largest weighted pixel. It is 0 for a bin without samples.
  }];
}

//===- Opaque ops. Each is a kernel of its own, on dense operands. -===//

def WW_SortOp : WW_Op<"sort", "for each row of [rows, n], the positions of its first k elements in sorted order",
    (ins WW_Tensor:$keys, UnitAttr:$descending), [Opaque], RankedTensorOf<[I32]>> {
  let description = [{ Equal elements keep their order, -0 equals 0, and NaN is above everything else. }];
}

def WW_ScatterOp : WW_Op<"scatter", "[n, width] with row positions[i] updated by updates[i], for each i in order",
    (ins WW_Tensor:$input, RankedTensorOf<[I32]>:$positions, WW_Tensor:$updates, WW_Update:$update),
    [Opaque, AllTypesMatch<["input", "result"]>, AllElementTypesMatch<["input", "updates"]>]> {
  let assemblyFormat = WW_Words<"$update">.format;
  let description = [{ A position outside [0, n) is skipped. Only `replace` takes bools, f16 and bf16. }];
}

def WW_NmsOp : WW_Op<"nms", "greedy non-maximum suppression",
    (ins RankedTensorOf<[F32]>:$boxes, RankedTensorOf<[F32]>:$scores, RankedTensorOf<[F32]>:$overlap),
    [Opaque], RankedTensorOf<[I32]>> {
  let description = [{
    `boxes` is [images, 4, n]: two low and then two high coordinates. For each row of `scores`, which is
    [images, classes, n], the result lists up to k boxes by falling score and then by position, and -1 after
    them. A box is left out if its score is NaN, or if its intersection with a listed one, over their union,
    is above `overlap`. The union is (area + area) - intersection, and each operation rounds to f32.
  }];
}

def WW_ReadOp : Op<WW_Dialect, "read", [Opaque]> {
  let summary = "defines a data symbol as each element, in row-major order";
  let arguments = (ins RankedTensorOf<[I1, I64]>:$input);
  let assemblyFormat = "$input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def WW_LoopOp : Op<WW_Dialect, "loop", [Opaque]> {
  let summary = "calls `body` for some turns";
  let description = [{
    `counts` holds three extents: the most turns; the data symbol that numbers the turns, or a constant if the
    body does not use one; and a value of the body that ends the loop after a turn in which it is 0.

    `body` takes `inputs`. It returns new values for the first `carried` of them, and then a piece of each
    further result. The results are the last carried values, and the pieces joined along their first axis.

    Where a carried value changes its extent from turn to turn, the body's argument and the loop's result each
    have a data symbol of their own. So has a joined result, where the extent is not known before the loop. Pieces
    must agree on all axes but the first, and such a symbol is 0 if there is no turn.
  }];
  let arguments = (ins Variadic<WW_Tensor>:$inputs, FlatSymbolRefAttr:$body, I64Attr:$carried, AnyAttr:$counts);
  let results = (outs Variadic<WW_Tensor>:$outputs);
  let assemblyFormat = "$body `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

//===- Kernels -===//

def WW_FusionOp : Op<WW_Dialect, "fusion", [IsolatedFromAbove, SingleBlock]> {
  let summary = "the ops of one kernel, whose operands and results are in memory";
  let description = [{
    `order` lists the results' axes as they lie in memory, outermost first: one array for each result. Without
    it they are row-major. It changes no value.
  }];
  let arguments = (ins Variadic<WW_Tensor>:$inputs, OptionalAttr<ArrayAttr>:$order);
  let results = (outs Variadic<WW_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $region";
  let hasRegionVerifier = 1;
}

def WW_YieldOp : Op<WW_Dialect, "yield", [Terminator, Pure, HasParent<"FusionOp">]> {
  let arguments = (ins Variadic<WW_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
