// Warpweld inside a video loop: compile once, then warp each frame with no copy and no allocation.

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

#include <warpweld/warpweld.hpp>

namespace {

// An application would call Model::load("flow.onnx").
constexpr const char* warpText = R"(
  <ir_version: 10, opset_import: ["" : 20]>
  warp (uint8[1,3,height,width] frame, float[1,2,3] motion) => (float[1,3,height,width] steady) {
    size = Shape(frame)
    grid = AffineGrid(motion, size)
    pixels = Cast<to = 1>(frame)
    steady = GridSample<padding_mode = "border">(pixels, grid)
  })";

constexpr int64_t height = 360;
constexpr int64_t width = 636;
/// A decoder's rows are interleaved RGB, and padded.
constexpr int64_t rowBytes = 2048;

/// Stands for a decoder: a white square that has drifted `drift` pixels to the right.
void decodeFrame(std::vector<uint8_t>& bytes, int64_t drift) {
  bytes.assign(bytes.size(), 0);
  for (int64_t y = 100; y < 110; ++y) {
    for (int64_t x = 3 * (200 + drift); x < 3 * (210 + drift); ++x) bytes[y * rowBytes + x] = 255;
  }
}

bool stabilise() {
  using warpweld::Tensor;
  std::vector<uint8_t> frame(height * rowBytes);
  std::vector<float> motion{1, 0, 0, 0, 1, 0};
  std::vector<float> steady(3 * height * width);

  // Views own nothing. Their strides count elements, and the kernels are compiled for them.
  const warpweld::NamedTensors inputs{
      {"frame", Tensor::view(frame.data(), {1, 3, height, width}, {0, 1, rowBytes, 3})},
      {"motion", Tensor::view(motion.data(), {1, 2, 3})}};
  const warpweld::NamedTensors outputs{{"steady", Tensor::view(steady.data(), {1, 3, height, width})}};
  const auto program = warpweld::compile(warpweld::Model::fromText(warpText), {.threads = 2}, inputs);

  bool stayed = true;
  for (int64_t drift = 0; drift < 30; ++drift) {
    decodeFrame(frame, drift);
    motion[2] = 2.0F * static_cast<float>(drift) / width;
    program.run(inputs, outputs);
    stayed = stayed && std::abs(steady[100 * width + 200] - 255) < 0.5F && steady[100 * width + 199] < 0.5F;
  }
  std::cout << (stayed ? "the square stayed in place for 30 frames\n" : "the square moved\n");
  return stayed;
}

}  // namespace

int main() {
  try {
    return stabilise() ? 0 : 1;
  } catch (const warpweld::Error& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 2;
  }
}
