// Softmax and the normalisations. Statistics are taken in f32 at least, whatever `stash_type` allows.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

/// The axes of Softmax and LogSoftmax. Before opset 13, they are all the axes from `axis` on.
Shape softmaxAxes(const Node& node, Value x) {
  if (node.opset() >= 13) return {node.attr("axis", -1)};
  return axisRange(x.axis(node.attr("axis", x.rank() > 1 ? 1 : 0)), x.rank());
}

Value softmax(const Node& node, Value x) {
  const Shape axes = softmaxAxes(node, x);
  const Value e = exp(x - reduce(x, ww::Combiner::Max, axes));
  return e * (1 / sum(e, axes));
}

Value logSoftmax(const Node& node, Value x) {
  const Shape axes = softmaxAxes(node, x);
  const Value shifted = x - reduce(x, ww::Combiner::Max, axes);
  return shifted - log(sum(exp(shifted), axes));
}

DataType stashType(const Node& node) {
  return dataTypeFromOnnx(node.attr("stash_type", onnxCodeOf(DataType::F32)));
}

/// The first input, in the type that its statistics are taken in.
Value working(const Node& node) {
  return stashType(node) == DataType::F64 ? cast(node.input(0), DataType::F64) : widen(node.input(0));
}

Value inverseRoot(const Node& node, Value variance) {
  return 1 / sqrt(variance + node.attr("epsilon", 1e-5));
}

struct Standardized {
  Value values;
  Value mean;
  Value variance;
  Value inverseDeviation;
};

Standardized standardize(const Node& node, Value x, const Shape& axes) {
  const Value centre = mean(x, axes);
  const Value deviation = x - centre;
  const Value variance = mean(deviation * deviation, axes);
  const Value inverse = inverseRoot(node, variance);
  return {.values = deviation * inverse, .mean = centre, .variance = variance, .inverseDeviation = inverse};
}

/// The input `index`, which has an entry for each channel, shaped to broadcast along the channels of `x`.
Value perChannel(const Node& node, size_t index, Value x) {
  const Value parameter = node.input(index);
  if (!requireEqual(parameter.extent(0), x.extent(1))) {
    invalid(std::format("{} does not fit the channels of {}", parameter.describe(), x.describe()));
  }
  return placeAt(cast(parameter, x.type()), 1, x.rank());
}

Value scaleAndShift(const Node& node, Value x) { return x * perChannel(node, 1, x) + perChannel(node, 2, x); }

/// The input `index`, cast and broadcast to match `x`.
Value alignedWith(const Node& node, size_t index, Value x) {
  return broadcast(cast(node.input(index), x.type()), x.extents());
}

Values layerNormalization(const Node& node) {
  const Value x = working(node);
  const Standardized standard = standardize(node, x, axisRange(x.axis(node.attr("axis", -1)), x.rank()));
  Value y = standard.values * alignedWith(node, 1, x);
  if (node.has(2)) y = y + alignedWith(node, 2, x);
  return {cast(y, node.input(0).type()), cast(standard.mean, stashType(node)),
          cast(standard.inverseDeviation, stashType(node))};
}

/// The second result, which only SimplifiedLayerNormalization has, is the inverse of the root mean square.
Values rmsNormalization(const Node& node) {
  const Value x = working(node);
  const Value inverse = inverseRoot(node, mean(x * x, axisRange(x.axis(node.attr("axis", -1)), x.rank())));
  return {cast(x * inverse * alignedWith(node, 1, x), node.input(1).type()), cast(inverse, stashType(node))};
}

Value instanceNormalization(const Node& node, Value x) {
  return scaleAndShift(node, standardize(node, x, axisRange(2, x.rank())).values);
}

Value groupNormalization(const Node& node) {
  const Value x = working(node);
  const auto groups = node.attr<int64_t>("num_groups");
  if (groups <= 0 || x.dim(1) % groups != 0)
    invalid(std::format("{} has no {} groups", x.describe(), groups));
  Extents shape = x.extents();
  shape[1] = x.dim(1) / groups;
  shape.insert(shape.begin() + 1, groups);
  const Value y = standardize(node, reshape(x, shape), axisRange(2, x.rank() + 1)).values;
  // Opset 18 has a scale for each group, and opset 21 one for each channel.
  const bool perGroup = node.opset() < 21 && node.input(1).size() == groups;
  return cast(reshape(scaleAndShift(node, perGroup ? y : reshape(y, x.extents())), x.extents()),
              node.input(0).type());
}

Values trainingBatchNormalization(const Node& node, Value x) {
  node.warn(
      "it is in training mode, and so uses each batch's own statistics: export the model in evaluation mode");
  Shape axes = axisRange(2, x.rank());
  axes.push_back(0);
  const Standardized batch = standardize(node, x, axes);
  const double momentum = node.attr("momentum", 0.9);
  auto running = [&](size_t index, Value current) {
    const Value updated = perChannel(node, index, x) * momentum + current * (1 - momentum);
    return cast(reshape(updated, node.input(index).extents()), node.input(index).type());
  };
  return {cast(reshape(scaleAndShift(node, batch.values), node.input(0).extents()), node.input(0).type()),
          running(3, batch.mean), running(4, batch.variance)};
}

Values batchNormalization(const Node& node) {
  const Value given = node.input(0);
  const Value x = widen(given.rank() == 1 ? unsqueeze(given, 1) : given);
  if (node.flag("training_mode") || node.wants(1)) {
    if (!node.flag("spatial", true)) unsupported("spatial=0 is not supported in training mode");
    return trainingBatchNormalization(node, x);
  }
  // With constant parameters, this folds to one multiplication and one addition for each element.
  const Value scale = perChannel(node, 1, x) * inverseRoot(node, perChannel(node, 4, x));
  const Value y = x * scale + (perChannel(node, 2, x) - perChannel(node, 3, x) * scale);
  return {cast(reshape(y, given.extents()), given.type())};
}

Value meanVarianceNormalization(const Node& node, Value x) {
  Shape axes = node.attr("axes", node.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3});
  if (axes.empty()) axes = axisRange(0, x.rank());
  const Value deviation = x - mean(x, axes);
  if (!node.flag("normalize_variance", true)) return deviation;
  return deviation / (sqrt(mean(deviation * deviation, axes)) + node.attr("epsilon", 1e-9));
}

Value lpNormalization(const Node& node, Value x) {
  const Shape axes = {node.attr("axis", -1)};
  const int64_t p = node.attr("p", 2);
  if (p != 1 && p != 2) invalid(std::format("p is {}, but must be 1 or 2", p));
  const Value norm = p == 1 ? sum(abs(x), axes) : sqrt(sum(x * x, axes));
  return where(equal(norm, 0), 0, x / norm);
}

Value localResponseNormalization(const Node& node, Value x) {
  const auto size = node.attr<int64_t>("size");
  if (size <= 0 || size > maxWindowExtent) invalid(std::format("size is {}", size));
  const Shape ones(x.rank(), 1);
  Shape window = ones;
  Shape low(x.rank(), 0);
  window[x.axis(1)] = size;
  low[1] = (size - 1) / 2;
  const Value energy = x.graph().create<ww::WindowReduceOp>(x.type(), x.extents(), (x * x).ir(),
                                                            ww::Combiner::Sum, window, ones, ones, low);
  const double alpha = node.attr("alpha", 1e-4) / static_cast<double>(size);
  return x / pow(node.attr("bias", 1.0) + alpha * energy, node.attr("beta", 0.75));
}

}  // namespace

void addNormalizations(Registry& registry) {
  registry.addFormula("Softmax", softmax);
  registry.addFormula("LogSoftmax", logSoftmax);
  registry.add("LayerNormalization", layerNormalization);
  registry.add("RMSNormalization", rmsNormalization);
  registry.add("SimplifiedLayerNormalization", rmsNormalization).takes(2, "axis epsilon stash_type");
  registry.addFormula("InstanceNormalization", instanceNormalization);
  registry.add("GroupNormalization", groupNormalization);
  registry.add("BatchNormalization", batchNormalization);
  registry.addFormula("MeanVarianceNormalization", meanVarianceNormalization);
  registry.addFormula("LpNormalization", lpNormalization);
  registry.addFormula("LRN", localResponseNormalization);
}

}  // namespace warpweld::importer
