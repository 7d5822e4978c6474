// Fourier transforms and their windows. A transform is a matmul by a table, so its cost is quadratic.
// It is done in f64, since long f32 sums would be less exact than an FFT.

#include <cmath>
#include <format>
#include <numbers>

#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

constexpr int64_t maxLength = 2048;

struct Transform {
  /// The signal is cut or padded with zeros to this length.
  int64_t length;
  bool inverse = false;
  /// The signal is real, and the spectrum leaves out the half that follows from the other.
  bool onesided = false;

  int64_t bins() const { return onesided ? length / 2 + 1 : length; }
};

/// The DFT matrix, [inputs * inParts, outputs * outParts]. A real number has 1 part, and a complex one has 2,
/// side by side.
std::vector<double> fourierTable(Transform transform, int64_t inputs, int64_t inParts, int64_t outputs,
                                 int64_t outParts) {
  const auto length = static_cast<double>(transform.length);
  std::vector<double> table;
  for (int64_t row = 0; row < inputs * inParts; ++row) {
    const int64_t input = row / inParts;
    const bool standsForTwo = transform.inverse && transform.onesided && 2 * input % transform.length != 0;
    const double weight = (standsForTwo ? 2 : 1) / (transform.inverse ? length : 1);
    for (int64_t column = 0; column < outputs * outParts; ++column) {
      const auto turns = static_cast<double>(input * (column / outParts) % transform.length) / length;
      const double angle = 2 * std::numbers::pi * (transform.inverse ? turns : -turns);
      const int64_t quarter = column % outParts - row % inParts;
      table.push_back(weight *
                      (quarter == 0 ? std::cos(angle) : static_cast<double>(quarter) * std::sin(angle)));
    }
  }
  return table;
}

/// Transforms `x` along its second-last axis. The last axis holds the real part, and any imaginary one.
Value fourier(Value x, Transform transform) {
  if (x.dim(-1) != 1 && x.dim(-1) != 2) invalid(x.describe() + " is neither real nor complex");
  if (transform.length < 1 || transform.length > maxLength) {
    unsupported(std::format("its length is {}, and from 1 to {} is supported", transform.length, maxLength));
  }
  const int64_t inputs = std::min(x.dim(-2), transform.inverse ? transform.bins() : transform.length);
  const int64_t outputs = transform.inverse ? transform.length : transform.bins();
  const int64_t parts = transform.inverse && transform.onesided ? 1 : 2;
  const Value table = x.graph().constant(DataType::F64, {inputs * x.dim(-1), outputs * parts},
                                         fourierTable(transform, inputs, x.dim(-1), outputs, parts));
  Extents shape = x.extents().slice(0, x.rank() - 2);
  const Value rows = reshape(slice(x, -2, 0, inputs), {shape.product(), table.dim(0)});
  shape.insert(shape.end(), {outputs, parts});
  return reshape(matmul(cast(rows, DataType::F64), table), shape);
}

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
  const Value signal = widen(node.input(0, 3));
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
  registry.add("STFT", stft, {.constant = {1, 3}});
  for (const char* name : {"BlackmanWindow", "HammingWindow", "HannWindow"}) {
    registry.addFunctionBody(name, {.constant = {0}});
  }
}

}  // namespace warpweld::importer
