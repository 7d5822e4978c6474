// The plug-in's entry points, and the objects that ONNX Runtime calls: a factory, and a provider for each
// session.

#include <format>
#include <memory>

#include <warpweld/compile.hpp>

#include "integrations/onnxruntime/context_node.hpp"
#include "integrations/onnxruntime/partition.hpp"
#include "integrations/onnxruntime/subgraph.hpp"
#include "integrations/onnxruntime/support.hpp"
#include "integrations/onnxruntime/to_onnx.hpp"

namespace warpweld::provider {
namespace {

void fuse(std::span<const Ort::ConstNode> nodes, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> pointers(nodes.begin(), nodes.end());
  const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                     .drop_constant_initializers = true};
  Ort::ThrowOnError(
      Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, pointers.data(), pointers.size(), &options));
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions& session, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = ORT_API_VERSION},
        logger_(logger),
        settings_(settingsOf(session, logger)) {
    GetName = [](const OrtEp* /*self*/) noexcept { return providerName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return attempt([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** subgraphs, OrtNode** contextNodes) noexcept {
      return attempt(
          [&] { static_cast<Provider*>(self)->compileAll({graphs, count}, fused, subgraphs, contextNodes); });
    };
    ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** subgraphs, size_t count) noexcept {
      for (OrtNodeComputeInfo* subgraph : std::span(subgraphs, count))
        delete static_cast<Subgraph*>(subgraph);
    };
  }

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    const bool isBody = graph.GetParentNode() != nullptr;
    const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
    if (!isBody && std::ranges::none_of(nodes, isContextNode))
      unknownName_ = unknownNameIn(settings_.compile, graph);
    std::vector<std::string> obstacles = support_.obstaclesIn(graph, nodes);
    // ONNX Runtime offers the body of an If or a Loop before the node itself, which is better taken whole.
    if (isBody && std::ranges::all_of(obstacles, &std::string::empty)) return;

    for (size_t index = 0; index < nodes.size(); ++index) {
      const Ort::ConstNode node = nodes[index];
      if (const std::string owner = node.GetEpName(); !owner.empty()) {
        obstacles[index] = owner + " has it";
      } else if (isContextNode(node)) {
        fuse({&node, 1}, claims);
      } else if (!obstacles[index].empty()) {
        log(logger_, ORT_LOGGING_LEVEL_INFO,
            std::format("{} is left to ONNX Runtime: {}", node.GetOperatorType(), obstacles[index]));
      }
    }
    for (const std::vector<Ort::ConstNode>& subgraph : partition(nodes, obstacles)) fuse(subgraph, claims);
  }

  std::unique_ptr<Subgraph> compileOne(Ort::ConstGraph graph, Ort::ConstNode fused) {
    const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
    const std::string bytes = isContextNode(nodes.front())
                                  ? readContext(nodes.front(), graph.GetModelPath(), settings_)
                                  : toOnnx(graph, nodes, fused.GetOutputs()).SerializeAsString();
    CompileOptions options = settings_.compile;
    if (!options.dumpFolder.empty()) options.dumpFolder /= std::format("subgraph_{}", compiled_++);
    return std::make_unique<Subgraph>(fused, bytes, options);
  }

  void compileAll(std::span<const OrtGraph*> graphs, const OrtNode** fused, OrtNodeComputeInfo** results,
                  OrtNode** contextResults) {
    if (!unknownName_.empty()) refuse(unknownName_);
    std::vector<std::unique_ptr<Subgraph>> subgraphs;
    std::vector<Ort::Node> contextNodes;
    for (size_t index = 0; index < graphs.size(); ++index) {
      const Ort::ConstGraph graph(graphs[index]);
      const Ort::ConstNode node(fused[index]);
      subgraphs.push_back(compileOne(graph, node));
      if (settings_.savesContext)
        contextNodes.push_back(writeContext(node, subgraphs.back()->save(), graph.GetModelPath(), settings_));
    }
    for (std::unique_ptr<Subgraph>& subgraph : subgraphs) *results++ = subgraph.release();
    for (Ort::Node& node : contextNodes) *contextResults++ = node.release();
  }

  const OrtLogger* logger_;
  Settings settings_;
  Support support_;
  /// This error waits for `compileAll`, since ONNX Runtime only logs one from `claim`.
  std::string unknownName_;
  size_t compiled_ = 0;
};

/// Offers the provider for the CPU device. Tensors lie in host memory, also where the option `target` is a
/// GPU.
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{.ort_version_supported = ORT_API_VERSION} {
    GetName = [](const OrtEpFactory* /*self*/) noexcept { return providerName; };
    GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "Warpweld"; };
    GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return uint32_t{0}; };
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
    GetVersion = [](const OrtEpFactory* /*self*/) noexcept { return version().data(); };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                             OrtEpDevice** offered, size_t room,
                             size_t* offeredCount) noexcept -> OrtStatus* {
      *offeredCount = 0;
      for (const OrtHardwareDevice* device : std::span(devices, count)) {
        if (room == 0 || Ort::GetApi().HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
        *offeredCount = 1;
        return Ort::GetEpApi().CreateEpDevice(self, device, nullptr, nullptr, offered);
      }
      return nullptr;
    };
    CreateEp = [](OrtEpFactory* /*self*/, const OrtHardwareDevice* const* /*devices*/,
                  const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                  const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
      return attempt([&] { *provider = new Provider(*session, logger); });
    };
    ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
    CreateAllocator = [](OrtEpFactory* /*self*/, const OrtMemoryInfo* /*memory*/,
                         const OrtKeyValuePairs* /*options*/,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* /*allocator*/) noexcept {};
    CreateDataTransfer = [](OrtEpFactory* /*self*/, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
  }
};

}  // namespace
}  // namespace warpweld::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" OrtStatus* CreateEpFactories(const char* /*registeredName*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  using namespace warpweld::provider;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = std::format("{} needs ONNX Runtime 1.{} or later, and this is {}",
                                            providerName, ORT_API_VERSION, base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return attempt([&] {
    *count = std::min<size_t>(room, 1);
    if (room > 0) factories[0] = new Factory();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<warpweld::provider::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
