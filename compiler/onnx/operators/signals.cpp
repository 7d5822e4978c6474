// Fourier transforms and their windows.

#include <cmath>
#include <format>
#include <numbers>

#include "compiler/onnx/operators/fourier.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

Value dft(const Node& node) {
  const Value x = node.input(0);
  int64_t axis = node.opset() < 20 ? node.attr("axis", 1) : -2;
  axis = x.axis(node.has(2) ? node.integer(2) : axis);
  if (axis == x.rank() - 1) invalid("its axis is the one that holds the real and imaginary parts");
  Transform transform{
      .length = x.dim(axis), .inverse = node.flag("inverse"), .onesided = node.flag("onesided")};
  if (transform.inverse && transform.onesided) transform.length = 2 * (transform.length - 1);
  if (node.has(1)) transform.length = node.integer(1);
  Shape swap = axisRange(0, x.rank());
  std::swap(swap[axis], swap[x.rank() - 2]);
  return cast(transpose(fourier(transpose(x, swap), transform), swap), node.input(0).type());
}

Value stft(const Node& node) {
  // PyTorch exports a real signal without its last axis.
  const Value signal = widen(node.input(0).rank() == 2 ? unsqueeze(node.input(0), 2) : node.input(0, 3));
  const int64_t step = node.integer(1);
  const int64_t length = node.has(3) ? node.integer(3) : node.input(2, 1).size();
  if (step <= 0 || length <= 0 || !requireAtLeast(signal.extent(1), length)) {
    invalid(std::format("frames of {} in steps of {} do not fit {}", length, step, signal.describe()));
  }
  auto along = [&](const Extent& extent, int64_t axis) {
    return cast(indicesAlong(node.graph(), extent, axis, 4), DataType::I64);
  };
  const Value time = along(floorDiv(signal.extent(1) - length, step) + 1, 1) * step + along(length, 2);
  Value frames = gather(signal, {along(signal.extent(0), 0), time, along(signal.dim(2), 3)});
  if (node.has(2)) frames = frames * reshape(widen(node.input(2)), {length, 1});
  return cast(fourier(frames, {.length = length, .onesided = node.flag("onesided", true)}),
              node.input(0).type());
}

Value hammingWindow(const Node& node) {
  const Extent size = node.extent(0);
  const double alpha = node.attr("alpha", node.opset() < 29 ? 25.0 / 46 : 0.54);
  const double beta = node.attr("beta", node.opset() < 29 ? 21.0 / 46 : 0.46);
  const Value turns =
      node.graph().iota(DataType::F64, {size}, 0) / (node.flag("periodic", true) ? size : size - 1);
  return cast(alpha - beta * cos(turns * (2 * std::numbers::pi)),
              dataTypeFromOnnx(node.attr("output_datatype", 1)));
}

/// Triangles whose corners are evenly spaced on the mel scale, and then rounded down to bins.
Value melWeightMatrix(const Node& node) {
  constexpr int64_t mostBins = 1 << 13;
  const int64_t bands = node.integer(0);
  const int64_t length = node.integer(1);
  const int64_t bins = length / 2 + 1;
  if (bands < 1 || length < 1 || bands > mostBins || bins > mostBins || node.integer(2) < 1)
    invalid(std::format("it cannot make {} bands from a transform of length {}", bands, length));
  const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double low = mel(node.number(3));
  const double step = (mel(node.number(4)) - low) / static_cast<double>(bands + 2);
  const auto corner = [&](int64_t index) {
    const double hertz = 700 * (std::pow(10, (low + static_cast<double>(index) * step) / 2595) - 1);
    return std::floor(static_cast<double>(length + 1) * hertz / node.number(2));
  };
  std::vector<double> weights(bins * bands);
  for (int64_t band = 0; band < bands; ++band) {
    const std::array corners{corner(band), corner(band + 1), corner(band + 2)};
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto at = static_cast<double>(bin);
      const double foot = corners[at < corners[1] ? 0 : 2];
      weights[bin * bands + band] = at == corners[1]     ? 1
                                    : foot == corners[1] ? 0
                                                         : std::max((at - foot) / (corners[1] - foot), 0.0);
    }
  }
  return node.graph().constant(dataTypeFromOnnx(node.attr("output_datatype", 1)), {bins, bands}, weights);
}

}  // namespace

void addSignals(Registry& registry) {
  registry.add("DFT", dft, {.constant = {1, 2}});
  registry.add("MelWeightMatrix", melWeightMatrix, {.constant = {0, 1, 2, 3, 4}});
  registry.add("HammingWindow", hammingWindow, {.constant = {0}});
  registry.add("STFT", stft, {.constant = {1, 3}});
  for (const char* name : {"BlackmanWindow", "HannWindow"}) {
    registry.addFunctionBody(name, {.constant = {0}});
  }
}

}  // namespace warpweld::importer
