#include <llvm/ADT/StringRef.h>

#include <format>
#include <numeric>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "driver/compile/compile.hpp"
#include "driver/verify/inputs/input_use.hpp"
#include "driver/verify/inputs/random.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/plan/signature.hpp"

namespace warpweld {
namespace verifier {
namespace {

using Kind = Use::Kind;

/// One coordinate in this many is a tie, an edge or a far point.
constexpr int64_t specialCoordinates = 64;
/// The size of a flow, in grid units.
constexpr double flowSize = 0.1;

/// Waves in [-1, 1] that change slowly along the long axes. Short ones, such as x and y, get unrelated
/// values.
std::vector<double> smoothField(const Shape& shape, Random& random) {
  std::vector<double> field(elementCount(shape));
  for (int wave = 0; wave < 2; ++wave) {
    std::vector<double> phases{random.real(0, 7)};
    for (const int64_t extent : shape) {
      const double step = extent > 4 ? random.real(-9, 9) / static_cast<double>(extent) : random.real(1, 5);
      std::vector<double> longer;
      longer.reserve(phases.size() * extent);
      for (const double phase : phases) {
        for (int64_t i = 0; i < extent; ++i) longer.push_back(phase + step * static_cast<double>(i));
      }
      phases = std::move(longer);
    }
    for (size_t i = 0; i < field.size(); ++i) field[i] += std::sin(phases[i]) / 2;
  }
  return field;
}

/// Picks the coordinates that become ties, edges or far points. Small tensors get more, to have each kind.
bool isSpecial(int64_t size, Random& random) {
  return random.oneIn(size < 16 * specialCoordinates ? 3 : specialCoordinates);
}

double farPoint(Random& random) {
  return random.pick({-1.0, 1.0}) * random.pick({1.01, 1.5, 3.0, 7.3, 40.0});
}

double specialPoint(int64_t extent, bool alignCorners, Random& random) {
  if (random.oneIn(4)) return farPoint(random);
  if (random.oneIn(3) || extent < 2) return random.pick({-1.0, 1.0});
  const double pixel = static_cast<double>(random.between(-2, 2 * extent)) / 2;
  const auto pixels = static_cast<double>(extent);
  return alignCorners ? 2 * pixel / (pixels - 1) - 1 : (2 * pixel + 1) / pixels - 1;
}

/// The identity plus a smooth flow, in the shape of the sampler's grid.
std::vector<double> samplingGrid(ww::GridSampleOp sampler, Random& random) {
  const Shape shape = ww::shapeOf(sampler.getGrid()).vec();
  const Shape strides = denseStrides(shape);
  std::vector<double> grid = smoothField(shape, random);
  for (int64_t i = 0; i < std::ssize(grid); ++i) {
    const auto axis = static_cast<size_t>(shape.back() - i % shape.back());
    const auto index =
        static_cast<double>(i / strides[axis] % shape[axis]);  // NOLINT(bugprone-integer-division)
    const double identity = (2 * index + 1) / static_cast<double>(shape[axis]) - 1;
    grid[i] = isSpecial(std::ssize(grid), random)
                  ? specialPoint(ww::shapeOf(sampler.getInput())[axis + 1], sampler.getAlignCorners(), random)
                  : identity + (shape[axis] > 4 ? flowSize : 1) * grid[i];
  }
  return grid;
}

std::vector<double> coordinates(const Shape& shape, const Use& use, Random& random) {
  std::vector<double> values = smoothField(shape, random);
  const bool isFlow = use.kind == Kind::Flow;
  for (double& value : values) {
    const bool special = isSpecial(std::ssize(values), random);
    const double point = special && random.oneIn(3) ? farPoint(random) : value * (isFlow ? flowSize : 1.2);
    value = (point - (isFlow ? 0 : use.offset)) / use.slope;
    // Where the unit is a pixel, halves are ties.
    if (special) value = std::round(2 * value) / 2;
  }
  if (use.kind != Kind::Grid || values.empty()) return values;

  // The views say which element of the input each coordinate of the grid is.
  std::vector<int64_t> numbers(values.size());
  std::iota(numbers.begin(), numbers.end(), int64_t{0});
  Tensor places = reference::fromVector(DataType::I64, shape, numbers);
  if (ww::sizeOf(use.sampler->getOperand(1)) == 0) return values;
  for (mlir::Operation* view : use.views) places = reference::view(view, places);
  const std::vector<double> grid = samplingGrid(use.sampler, random);
  for (const auto [place, point] : llvm::zip_equal(reference::toVector<int64_t>(places), grid))
    values[place] = point;
  return values;
}

double element(DataType type, const Use& use, Random& random) {
  const auto whole = [&](int64_t low, int64_t high) {
    return static_cast<double>(random.between(low, high));
  };
  const auto [lowest, highest] = reference::limitsOf<double>(type);
  switch (use.kind) {
    case Kind::Index: {
      const int64_t extent = std::max<int64_t>(use.extent, 1);
      return whole(use.isDirect && isSigned(type) && random.oneIn(4) ? -extent : 0, extent - 1);
    }
    case Kind::Mask: return isFloat(type) ? std::clamp(random.real(-1, 2), 0.0, 1.0) : whole(0, 1);
    case Kind::Positive: return isFloat(type) ? random.real(0.25, 4) : whole(1, 9);
    case Kind::Compared:
      return isFloat(type) && random.oneIn(4) ? random.normal() : whole(isUnsigned(type) ? 0 : -1, 3);
    default: break;
  }
  if (isFloat(type)) return random.normal();
  return sizeOf(type) == 1 ? std::floor(random.real(lowest, highest + 1))
                           : whole(isSigned(type) ? -99 : 0, 99);
}

void addStress(std::vector<double>& values, DataType type, const Use& use, Random& random) {
  if (use.kind == Kind::Index || type == DataType::Bool || values.empty()) return;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // An integer type saturates to its limits.
  std::array extremes{std::numeric_limits<double>::quiet_NaN(),
                      infinity,
                      -infinity,
                      1e38,
                      -1e38,
                      67680944.0,
                      -67680944.0,
                      3e9,
                      65504.0,
                      1e-40,
                      -0.0};
  random.shuffle(extremes);
  // Few enough that most of a result stays finite.
  const int64_t size = std::ssize(values);
  const int64_t count = std::max(std::min<int64_t>((size + 7) / 8, 2 * extremes.size()), size / 4096);
  for (int64_t i = 0; i < count; ++i) values[random.between(0, size - 1)] = extremes[i % extremes.size()];
}

Tensor makeTensor(const ValueInfo& input, const Shape& shape, Use use, bool stress, Random& random) {
  const bool seemsMask = use.kind < Kind::Mask && llvm::StringRef(input.name).contains_insensitive("mask");
  if (input.type == DataType::Bool || seemsMask) use.kind = Kind::Mask;
  std::vector<double> values(elementCount(shape));
  if (use.kind >= Kind::Flow && use.kind <= Kind::Grid) {
    values = coordinates(shape, use, random);
  } else {
    for (double& value : values) value = element(input.type, use, random);
  }
  if (use.kind == Kind::Mask && values.size() > 1) values.back() = values.front() == 0 ? 1 : 0;
  if (stress) addStress(values, input.type, use, random);
  return reference::fromVector(input.type, shape, values);
}

/// A copy of `tensor` with random strides: channels-last, in another order, with gaps, or backwards.
Tensor asView(const Tensor& tensor, Random& random) {
  if (tensor.size() < 2) return tensor;
  const Shape& shape = tensor.shape();
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), int64_t{0});
  if (shape.size() >= 3 && !random.oneIn(3)) {
    const auto channels = order.begin() + (shape.size() == 3 ? 0 : 1);
    std::rotate(channels, channels + 1, order.end());
  } else {
    random.shuffle(order);
  }
  Shape room = shape;
  Shape steps(shape.size(), 1);
  if (tensor.strided(shape, orderedStrides(shape, order)).isDense() || random.oneIn(2)) {
    int64_t axis = 0;
    while (shape[axis = random.pick(order)] == 1) continue;
    steps[axis] = random.pick({-1, 2});
    room[axis] *= std::abs(steps[axis]);
    room[order.back()] += random.between(0, 1);
  }
  Shape strides = orderedStrides(room, order);
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (steps[axis] < 0) offset += (shape[axis] - 1) * strides[axis];
    strides[axis] *= steps[axis];
  }
  const Tensor memory = Tensor::allocate(tensor.type(), room);
  memory.copyFrom(reference::filled(tensor.type(), room, std::numeric_limits<double>::quiet_NaN()));
  Tensor view = memory.strided(shape, strides, offset);
  view.copyFrom(tensor);
  return view;
}

/// The given inputs, and zeros of the right shapes for the others that the model needs.
NamedTensors withPlaceholders(const Model& model, const CompileOptions& options, const NamedTensors& given) {
  std::vector<ValueInfo> declared = model.inputs();
  const Binder binder(declared, "input");
  Bound bound;
  binder.bind(given, bound);
  GivenExtents extents{.shapes = options.shapes, .dims = options.dims};
  for (const auto& [name, tensor] : given) {
    declared[binder.positionOf(name)].decidesShape = false;
    extents.shapes[name] = tensor.shape();
  }
  const DeclaredSignature signature = declaredSignature(Binder(declared, "input"), extents);
  if (!signature.signature) {
    pipeline::refuseIfUnsupported(model);
    throw Error(ErrorKind::InvalidInput, signature.whyOpen);
  }
  NamedTensors inputs;
  for (const auto [input, form, tensor] : llvm::zip_equal(declared, *signature.signature, bound)) {
    if (form.given)
      inputs.add(input.name, tensor != nullptr ? *tensor : reference::filled(input.type, form.shape, 0));
  }
  return inputs;
}

}  // namespace
}  // namespace verifier

NamedTensors makeInputs(const Model& model, const CompileOptions& options, const InputOptions& inputs) {
  const DefaultFloatMode floatMode;
  const ActualExtents actual;
  NamedTensors placeholders = verifier::withPlaceholders(model, options, inputs.given);
  if (placeholders.size() == inputs.given.size()) return placeholders;
  const verifier::ImportedModel imported(model, options, placeholders);
  NamedTensors made;
  for (const ValueInfo& input : model.inputs()) {
    const Tensor* placeholder = placeholders.find(input.name);
    if (placeholder == nullptr) continue;
    Tensor tensor = *placeholder;
    if (inputs.given.find(input.name) == nullptr) {
      verifier::Random random(inputs.seed * 1000003 + made.size());
      const verifier::Use use = verifier::findUse(imported, imported.find(input.name));
      const auto tooLarge = [&] {
        return Error(ErrorKind::InvalidInput, std::format("input \"{}\" is {}, which does not fit in memory",
                                                          input.name, tensor.describe()));
      };
      // The values are made as doubles first. Asking the allocator is not enough, since it may overcommit.
      if (tensor.size() > memoryLimit() / static_cast<int64_t>(sizeof(double) + sizeOf(input.type)))
        throw tooLarge();
      try {
        tensor = verifier::makeTensor(input, tensor.shape(), use, inputs.stress, random);
      } catch (const std::bad_alloc&) {
        throw tooLarge();
      }
      if (inputs.strided) tensor = verifier::asView(tensor, random);
    }
    made.add(input.name, tensor);
  }
  return made;
}

}  // namespace warpweld
