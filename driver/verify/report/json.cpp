#include <cmath>
#include <nlohmann/json.hpp>

#include "driver/verify/report/wording.hpp"

namespace warpweld {
namespace {

using Json = nlohmann::ordered_json;
using verifier::nameOf;

/// JSON has no numbers for these three.
Json number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json toJson(const std::vector<Comparison>& comparisons) {
  Json list = Json::array();
  for (const Comparison& value : comparisons) {
    list.push_back({{"name", value.name},
                    {"verdict", nameOf(value.verdict)},
                    {"type", nameOf(value.type)},
                    {"shape", value.shape},
                    {"bad_elements", value.badElements},
                    {"unchecked_elements", value.uncheckedElements},
                    {"non_finite_elements", value.nonFiniteElements},
                    {"known_elements", value.knownElements},
                    {"max_error", number(value.maxError)},
                    {"relative_error", number(value.relativeError)},
                    {"worst",
                     {{"index", value.worst.index},
                      {"actual", number(value.worst.actual)},
                      {"expected", number(value.worst.expected)},
                      {"tolerance", number(value.worst.tolerance)}}},
                    {"pattern", value.pattern}});
  }
  return list;
}

Json toJson(const std::vector<KernelCheck>& kernels) {
  Json list = Json::array();
  for (const KernelCheck& kernel : kernels) {
    list.push_back({{"name", kernel.name},
                    {"verdict", nameOf(kernel.verdict)},
                    {"nodes", kernel.nodes},
                    {"producers", kernel.producers},
                    {"results", toJson(kernel.results)},
                    {"failure", kernel.failure},
                    {"source", kernel.source}});
  }
  return list;
}

Json toJson(const NamedTensors& inputs) {
  Json list = Json::array();
  for (const auto& [name, tensor] : inputs) {
    list.push_back({{"name", name},
                    {"type", nameOf(tensor.type())},
                    {"shape", tensor.shape()},
                    {"strides", tensor.strides()}});
  }
  return list;
}

Json toJson(const std::optional<ExternalCheck>& external) {
  if (!external) return nullptr;
  return {{"passed", external->passed()},
          {"values", toJson(external->values)},
          {"first_difference", external->firstDifference},
          {"node", external->node},
          {"hints", external->hints}};
}

Json toJson(const std::optional<Culprit>& culprit) {
  if (!culprit) return nullptr;
  return {{"stage", culprit->stage},
          {"kernel", culprit->kernel ? Json(*culprit->kernel) : Json()},
          {"nodes", culprit->nodes}};
}

Json toJson(const std::optional<PrecisionLoss>& loss) {
  if (!loss) return nullptr;
  Json layers = Json::array();
  for (const auto& [node, error] : loss->layers)
    layers.push_back({{"node", node}, {"relative_error", number(error)}});
  const auto& remedy = loss->withinBudget;
  return {{"relative_error", number(loss->relativeError)},
          {"layers", layers},
          {"within_budget",
           remedy ? Json{{"keep_f32", remedy->keepF32}, {"relative_error", number(remedy->relativeError)}}
                  : Json()},
          {"first_overflow", loss->firstOverflow ? Json(*loss->firstOverflow) : Json()}};
}

Json toJson(const std::optional<Reduced>& reduced) {
  if (!reduced) return nullptr;
  return {{"folder", reduced->folder.string()}, {"nodes", reduced->nodes}, {"command", reduced->command}};
}

Json toJson(const verifier::Totals& totals) {
  return {{"max_error", number(totals.maxError)},
          {"relative_error", number(totals.relativeError)},
          {"elements", totals.elements},
          {"bad_elements", totals.badElements},
          {"non_finite_elements", totals.nonFiniteElements}};
}

}  // namespace

std::string VerifyReport::json() const {
  const bool hasTarget = verifier::hasTarget(*this);
  const Json report{{"passed", passed()},
                    {"end_to_end", outputs.empty() ? Json() : toJson(verifier::totalsOf(outputs))},
                    {"outputs_close", hasTarget ? Json(outputsAreClose()) : Json()},
                    {"kernels_right", hasTarget ? Json(kernelsAreRight()) : Json()},
                    {"independent_checks", independentChecks()},
                    {"target", target},
                    {"any_shape", anyShape},
                    {"pinned", pinned},
                    {"culprit", toJson(culprit)},
                    {"inputs", toJson(inputs)},
                    {"outputs", toJson(outputs)},
                    {"expected", toJson(expected)},
                    {"onnxruntime", toJson(onnxRuntime)},
                    {"check_status", checkStatus ? Json(*checkStatus) : Json()},
                    {"reduced", toJson(reduced)},
                    {"not_reduced", notReduced.empty() ? Json() : Json(notReduced)},
                    {"precision_loss", toJson(precisionLoss)},
                    {"flipped_ties", flippedTies},
                    {"warnings", warnings},
                    {"kernels", toJson(kernels)}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace warpweld
