// An application of ONNX Runtime that loads the provider, with no Python and none of Warpweld's headers.
// usage: provider_host LIBRARY MODEL

#include <onnxruntime_cxx_api.h>

#include <cstdio>

int main(int /*count*/, char** words) {
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  environment.RegisterExecutionProviderLibrary("WarpweldExecutionProvider", words[1]);
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices,
                [](auto device) { return device.EpName() != std::string("WarpweldExecutionProvider"); });
  Ort::SessionOptions options;
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  options.AppendExecutionProvider_V2(environment, devices, {{"threads", "2"}});
  Ort::Session session(environment, words[2], options);

  std::array pixels{1.0F, -2.0F, 3.0F};
  const int64_t length = 3;
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::Value x = Ort::Value::CreateTensor(host, pixels.data(), pixels.size(), &length, 1);
  const char* input = "x";
  const char* output = "y";
  const std::vector<Ort::Value> results = session.Run({}, &input, &x, 1, &output, 1);
  const auto* y = results[0].GetTensorData<float>();
  std::printf("%g %g %g\n", y[0], y[1], y[2]);
}
