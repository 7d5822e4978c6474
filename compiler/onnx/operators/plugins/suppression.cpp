// TensorRT's EfficientNMS_TRT, which ends many detectors.

#include <format>

#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::plugins {
namespace {

/// The plug-in suppresses among this many of an image's highest scores.
constexpr int64_t mostCandidates = 4096;

/// [images, n] of `x`, which is [images, m], at the `positions` within each image.
Value pick(Value x, Value positions) {
  return gather(x, {indicesAlong(x.graph(), x.extent(0), 0, 2), positions});
}

/// The four corner coordinates of the boxes `box` of the classes `label`, each [images, candidates]. With
/// anchors, the first input holds corrections to those.
Values cornersOf(const Node& node, Value box, Value label) {
  const Value given = cast(node.input(0), DataType::F32);
  const Value boxes = given.rank() == 3 ? unsqueeze(given, 2) : given;
  const Value image = indicesAlong(node.graph(), box.extent(0), 0, 2);
  const int64_t coding = node.attr("box_coding", 0);
  if (coding != 0 && coding != 1) invalid(std::format("box_coding is {}, but must be 0 or 1", coding));
  const auto own = [&](int64_t index) {
    return gather(select(boxes, 3, index), {image, box, min(label, boxes.extent(2) - 1)});
  };
  const auto anchor = [&](int64_t index) {
    const Value anchors = cast(node.input(2, 3), DataType::F32);
    return pick(select(broadcast(anchors, {boxes.extent(0), boxes.extent(1), 4}), 2, index), box);
  };
  Values corners(4);
  for (int64_t axis = 0; axis < 2; ++axis) {
    Value first = own(axis);
    Value second = own(axis + 2);
    if (node.has(2)) {
      first = (coding == 1 ? first * anchor(axis + 2) : first) + anchor(axis);
      second = coding == 1 ? exp(second) * anchor(axis + 2) : second + anchor(axis + 2);
    }
    corners[axis] = coding == 1 ? first - second / 2 : first;
    corners[axis + 2] = coding == 1 ? first + second / 2 : second;
  }
  return corners;
}

/// The positions of the first `count` candidates that survive, by falling score, and -1 after them.
Value suppress(const Node& node, const Values& corners, Value scores, Value label, const Extent& classes,
               const Extent& count) {
  Graph& graph = node.graph();
  Values planes;
  for (auto* bound : std::array<Value (*)(Operand, Operand), 2>{min, max}) {
    for (int64_t axis = 0; axis < 2; ++axis)
      planes.push_back(unsqueeze(bound(corners[axis], corners[axis + 2]), 1));
  }
  const bool isByClass = !node.flag("class_agnostic");
  const Extent rows = isByClass ? classes : 1;
  Value byClass = unsqueeze(scores, 1);
  if (isByClass)
    byClass = where(equal(unsqueeze(label, 1), indicesAlong(graph, rows, 1, 3)), byClass,
                    std::numeric_limits<double>::quiet_NaN());
  const Value overlap = graph.splat(DataType::F32, {}, node.attr<double>("iou_threshold"));
  const Value kept = graph.create<ww::NmsOp>(DataType::I32, {scores.extent(0), rows, count},
                                             concat(planes, 1).ir(), byClass.ir(), overlap.ir());
  // The candidates are in order of score, so the best of all classes have the lowest positions.
  const Value all = reshape(where(kept < 0, mostCandidates, kept), {scores.extent(0), rows * count});
  const Value best = node.call("TopK", {all, graph.integers({min(count, rows * count)})}, {{"largest", 0}});
  return where(equal(best, mostCandidates), -1, best);
}

/// For each image: the number of detections, and their corners, scores and classes, padded with zeros.
Values efficientNms(const Node& node) {
  Graph& graph = node.graph();
  const Value boxes = node.input(0);
  const Value given = cast(node.input(1, 3), DataType::F32);
  const Extent images = given.extent(0);
  const Extent classes = given.extent(2);
  const auto most = node.attr<int64_t>("max_output_boxes");
  if (most <= 0) invalid(std::format("max_output_boxes is {}", most));
  if ((boxes.rank() != 3 && boxes.rank() != 4) || !requireEqual(boxes.extent(-1), 4) ||
      !std::ranges::equal(boxes.extents().slice(0, 2), given.extents().slice(0, 2), requireEqual) ||
      (boxes.rank() == 4 && boxes.extent(2) != 1 && !requireEqual(boxes.extent(2), classes)))
    invalid(std::format("the boxes {} do not fit the scores {}", boxes.describe(), given.describe()));

  const Value activated = node.flag("score_activation") ? sigmoid(given) : given;
  const Value passes = (activated >= node.attr<double>("score_threshold")) &
                       ~equal(indicesAlong(graph, classes, 2, 3), node.attr("background_class", -1));
  const Extent pairs = given.extent(1) * classes;
  const Extent candidates = min(pairs, mostCandidates);
  const Values top = tensorsOf(node.callAll(
      "TopK", {reshape(where(passes, given, -infinity), {images, pairs}), graph.integers({candidates})}));
  const Value position = cast(top[1], DataType::I32);
  const Value label = position % max(classes, 1);
  const Values corners = cornersOf(node, position / max(classes, 1), label);
  const Value scores = where(top[0] > -infinity, top[0], std::numeric_limits<double>::quiet_NaN());
  const Value chosen = suppress(node, corners, scores, label, classes, min(candidates, most));

  const auto column = [&](Value x) {
    return pad(where(chosen >= 0, pick(x, max(chosen, 0)), 0), {0, 0}, {0, most - chosen.extent(1)},
               ww::PadMode::Constant, 0);
  };
  Values coordinates;
  for (const Value corner : corners) coordinates.push_back(unsqueeze(column(corner), 2));
  return {sum(cast(chosen >= 0, DataType::I32), {1}), cast(concat(coordinates, 2), boxes.type()),
          cast(column(node.flag("score_activation") ? sigmoid(scores) : scores), node.input(1).type()),
          column(label)};
}

}  // namespace

void addSuppression(Registry& registry) {
  registry.add("EfficientNMS_TRT", efficientNms)
      .takes(3,
             "background_class box_coding class_agnostic iou_threshold max_output_boxes score_activation "
             "score_threshold");
}

}  // namespace warpweld::importer::plugins
