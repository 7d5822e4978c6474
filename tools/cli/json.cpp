#include "tools/cli/json.hpp"

#include <nlohmann/json.hpp>

#include "tools/cli/profile.hpp"

namespace warpweld::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Serializes `json`, replacing invalid UTF-8, which a model's names may contain.
std::string text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

Json jsonOf(const ValueInfo& value) {
  Json shape = value.hasShape ? Json::array() : Json();
  for (const Dimension& dimension : value.shape)
    shape.push_back(dimension.extent >= 0    ? Json(dimension.extent)
                    : dimension.name.empty() ? Json()
                                             : Json(dimension.name));
  return {{"name", value.name}, {"type", nameOf(value.type)}, {"shape", shape}};
}

Json jsonOf(const KernelParameter& parameter) {
  return {{"name", parameter.name},   {"value", parameter.value},     {"type", nameOf(parameter.type)},
          {"shape", parameter.shape}, {"strides", parameter.strides}, {"written", parameter.isWritten}};
}

Json jsonOf(const KernelInfo& kernel) {
  Json json{{"name", kernel.name}, {"nodes", kernel.nodes}, {"bytes", kernel.bytes}, {"flops", kernel.flops}};
  if (!kernel.schedule.empty()) json["schedule"] = kernel.schedule;
  if (!kernel.resources.empty()) json["resources"] = kernel.resources;
  if (const std::optional<GpuCounts>& counts = kernel.counts) {
    json["counts"] = {{"asked_bytes", counts->askedBytes},
                      {"sector_bytes", counts->sectorBytes},
                      {"requests", counts->requests},
                      {"worst_bank_conflict", counts->worstConflict},
                      {"barriers", counts->barriers}};
  }
  if (kernel.grid[0] > 0) {
    json["grid"] = kernel.grid;
    json["block"] = kernel.block;
  }
  for (const KernelParameter& parameter : kernel.parameters) json["parameters"].push_back(jsonOf(parameter));
  return json;
}

Json jsonOf(const Metadata& metadata) {
  return {{"producer", metadata.producer},
          {"producer_version", metadata.producerVersion},
          {"domain", metadata.domain},
          {"version", metadata.version},
          {"description", metadata.description},
          {"graph_name", metadata.graphName},
          {"graph_description", metadata.graphDescription},
          {"properties", metadata.properties}};
}

Json jsonOf(const Compiled& compiled) {
  const Compilation& compilation = compiled.compilation;
  const std::optional<size_t> nodes = compiled.file.nodeCount();
  Json shapes = Json::object();
  Json largest = Json::object();
  for (const CompiledInput& input : compilation.inputs) {
    shapes[input.name] = input.shape;
    largest[input.name] = input.largestShape.empty() ? input.shape : input.largestShape;
  }
  return {{"target", nameOf(compiled.program.target())},
          {"arch", compilation.arch},
          {"emulated", compiled.program.isEmulated()},
          {"shapes", shapes},
          {"largest_shapes", largest},
          {"nodes", nodes ? Json(*nodes) : Json()},
          {"kernels", compilation.kernels.size()},
          {"compile_ms", compilation.seconds * 1e3},
          {"workspace_bytes", compilation.workspaceBytes},
          {"weight_bytes", compilation.weightBytes},
          {"code_bytes", compilation.codeBytes},
          {"warnings", compilation.warnings}};
}

const char* kindName(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidInput: return "invalid_input";
    case ErrorKind::Unsupported: return "unsupported";
    case ErrorKind::Device: return "device";
    case ErrorKind::Stopped: return "stopped";
    case ErrorKind::Internal: break;
  }
  return "internal";
}

}  // namespace

std::string readJson(const ModelFile& file, const Obstacles& obstacles, const std::string& ir) {
  Json json{{"inputs", Json::array()}, {"outputs", Json::array()}, {"metadata", jsonOf(file.metadata())}};
  if (const std::optional<Model>& model = file.model()) {
    json["nodes"] = *file.nodeCount();
    json["operators"] = model->operators();
    json["unsupported"] = obstacles.found;
    json["not_checked"] = obstacles.unchecked;
    json["values"] = Json::array();
    for (const ComputedValue& value : computedValues(*model))
      json["values"].push_back({{"name", value.name}, {"node", value.node}, {"operator", value.op}});
  } else {
    for (const Compilation& compilation : file.saved()->compilations())
      json["compilations"].push_back(jsonOf(Compiled{file, *file.saved(), compilation}));
  }
  for (const ValueInfo& input : file.inputs()) {
    Json& entry = json["inputs"].emplace_back(jsonOf(input));
    entry["has_default"] = input.hasDefault;
    entry["decides_shape"] = input.decidesShape;
  }
  for (const ValueInfo& output : file.outputs()) json["outputs"].push_back(jsonOf(output));
  if (!ir.empty()) json["ir"] = ir;
  return text(json);
}

std::string compileJson(const std::vector<Compiled>& all, bool explain,
                        const std::optional<std::filesystem::path>& saved) {
  Json each = Json::array();
  for (const Compiled& compiled : all) {
    Json& json = each.emplace_back(jsonOf(compiled));
    json["launches"] = Json::array();
    for (const KernelInfo& kernel : compiled.compilation.kernels) json["launches"].push_back(jsonOf(kernel));
    if (!explain) continue;
    json["not_fused"] = compiled.compilation.explanation;
    json["pinned"] = compiled.compilation.pinned;
  }
  Json json = each.front();
  if (saved || all.size() > 1) json["compilations"] = each;
  if (saved) {
    json["file"] = saved->string();
    json["file_bytes"] = fileBytes(*saved);
  }
  return text(json);
}

std::string runJson(const Compiled& compiled, double seconds, const NamedTensors& outputs,
                    const std::vector<TensorFile>& files) {
  Json json = jsonOf(compiled);
  json["run_ms"] = seconds * 1e3;
  json["outputs"] = Json::array();
  for (const auto& [name, tensor] : outputs) {
    const auto file = std::ranges::find(files, name, &TensorFile::name);
    json["outputs"].push_back({{"name", name},
                               {"type", nameOf(tensor.type())},
                               {"shape", tensor.shape()},
                               {"file", file == files.end() ? Json() : Json(file->path.string())}});
  }
  return text(json);
}

std::string batchJson(size_t succeeded, const std::vector<BatchFailure>& failures, double seconds) {
  Json json{{"succeeded", succeeded}, {"failed", Json::array()}, {"total_ms", seconds * 1e3}};
  for (const auto& [file, message] : failures)
    json["failed"].push_back({{"file", file}, {"message", message}});
  return text(json);
}

std::string benchJson(const Compiled& compiled, const Timings& timings) {
  Json json = jsonOf(compiled);
  json["load_ms"] = timings.load * 1e3;
  json["first_run_ms"] = timings.firstRun * 1e3;
  json["min_ms"] = timings.least * 1e3;
  json["median_ms"] = timings.median * 1e3;
  json["p99_ms"] = timings.percentile99 * 1e3;
  json["runs"] = timings.runs;
  json["peak_memory_bytes"] = timings.peakMemoryBytes;
  for (const KernelKind& kind : kindsOf(timings.profile))
    json["kinds"].push_back({{"kind", kind.name}, {"launches", kind.launches}, {"ms", kind.seconds * 1e3}});
  for (const KernelInfo& kernel : timings.profile) {
    Json& entry = json["profile"].emplace_back(jsonOf(kernel));
    entry["median_ms"] = kernel.seconds * 1e3;
    entry["gb_per_s"] = static_cast<double>(kernel.bytes) / kernel.seconds / 1e9;
    entry["gflop_per_s"] = static_cast<double>(kernel.flops) / kernel.seconds / 1e9;
  }
  return text(json);
}

std::string traceJson(const Compiled& compiled, const std::vector<KernelInfo>& profile) {
  Json events = Json::array();
  events.push_back(
      {{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", compiled.describeTarget()}}}});
  // In nanoseconds. The gap keeps a viewer's rounding from making an event overlap the next.
  constexpr int64_t gap = 2;
  int64_t start = 0;
  for (const KernelInfo& kernel : profile) {
    const int64_t duration = std::llround(kernel.seconds * 1e9);
    events.push_back({{"name", kernel.name},
                      {"cat", kindOf(kernel)},
                      {"ph", "X"},
                      {"ts", static_cast<double>(start) / 1e3},
                      {"dur", static_cast<double>(duration) / 1e3},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", jsonOf(kernel)}});
    start += duration + gap;
  }
  return text({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

std::string errorJson(ErrorKind kind, const std::string& message) {
  return text({{"error", {{"kind", kindName(kind)}, {"message", message}}}});
}

}  // namespace warpweld::cli
