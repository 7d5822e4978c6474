#include "test/support/quantized_graphs.hpp"

#include <format>
#include <random>

#include "runtime/tensor/shape.hpp"

namespace warpweld::test {
namespace {

class Generator {
 public:
  Generator(unsigned seed, int64_t least) : random_(seed), least_(least) {}

  Case conv() {
    const bool transposed = oneIn(4);
    const bool depthwise = least_ == 1 && oneIn(4);
    const int64_t groups = depthwise ? pick({3, 16, 24}) : pick({1, 1, 1, 2});
    const int64_t channels = depthwise ? 1 : size({1, 3, 4, 6, 16, 20, 33});
    const int64_t filters = depthwise ? pick({1, 1, 2}) : size({1, 5, 16, 35, 70});
    Shape input{pick({1, 1, 2}), groups * channels};
    Shape filter = transposed ? Shape{groups * channels, filters} : Shape{groups * filters, channels};
    Shape strides;
    Shape dilations;
    Shape pads;
    for (int64_t axis = pick({1, 2, 2}); axis > 0; --axis) {
      input.push_back(size({5, 7, 12, 19}));
      filter.push_back(pick({1, 2, 3, 3}));
      strides.push_back(pick({1, 1, 2}));
      dilations.push_back(pick({1, 1, 1, 2}));
      pads.push_back(pick({0, 1, 1}));
    }
    pads.insert(pads.end(), pads.rbegin(), pads.rend());
    addInput(input, 1);
    addWeights(filter, transposed ? 1 : 0);
    return finish(std::format("{}<group = {}, strides = [{}], dilations = [{}], pads = [{}]>(a, b)",
                              transposed ? "ConvTranspose" : "Conv", groups, listOf(strides),
                              listOf(dilations), listOf(pads)));
  }

  Case matmul() {
    const int64_t depth = size({1, 3, 16, 37, 130});
    Shape input{pick({1, 2}), size({1, 2, 13, 50}), depth};
    Shape weights{depth, size({1, 7, 16, 50, 77})};
    if (oneIn(3)) weights.insert(weights.begin(), input.front());
    addInput(input, 2);
    addWeights(weights, std::ssize(weights) - 1);
    return finish("MatMul(a, b)");
  }

  bool oneIn(unsigned count) { return random_() % count == 0; }

 private:
  int64_t pick(std::initializer_list<int64_t> choices) { return choices.begin()[random_() % choices.size()]; }
  int64_t size(std::initializer_list<int64_t> choices) { return pick(choices) + (least_ == 1 ? 0 : least_); }

  /// Levels within `reach` of the middle of their type.
  Tensor levels(DataType type, const Shape& shape, double reach) {
    const double middle = type == DataType::U8 ? 128 : 0;
    return randomTensor(type, shape, random_(), middle - reach, middle + reach);
  }

  void declare(const std::string& name, const Tensor& tensor, bool isInput) {
    if (isInput) inputs_.add(name, tensor);
    std::string& list = isInput ? signature_ : constants_;
    list += (list.empty() ? "" : ", ") +
            (isInput ? textOf(tensor.type(), tensor.shape()) + " " + name : initializerOf(name, tensor));
  }

  /// `minor` is the axis that is often innermost in memory.
  void addInput(const Shape& shape, size_t minor) {
    const DataType type = oneIn(3) ? DataType::I8 : DataType::U8;
    Shape order;
    for (size_t axis = 0; axis < shape.size(); ++axis) order.push_back(static_cast<int64_t>(axis));
    if (!oneIn(3)) std::rotate(order.begin() + order[minor], order.begin() + order[minor] + 1, order.end());
    const Tensor x = Tensor::allocate(type, shape).strided(shape, orderedStrides(shape, order));
    x.copyFrom(levels(type, shape, 128));
    declare("x", x, true);
    declare("xs", tensorOf(DataType::F32, {}, {0.25}), false);
    declare("xz", oneIn(3) ? tensorOf(type, {}, {0}) : levels(type, {}, 100), oneIn(5));
  }

  void addWeights(const Shape& shape, int64_t axis) {
    const DataType type = oneIn(4) ? DataType::U8 : DataType::I8;
    const Shape each = oneIn(3) ? Shape() : Shape{shape[axis]};
    Numbers scales;
    for (int64_t i = 0; i < elementCount(each); ++i)
      scales.push_back(1.0 / static_cast<double>(pick({2, 4, 8})));
    declare("w", levels(type, shape, oneIn(4) ? 64 : 128), oneIn(6));
    declare("ws", tensorOf(DataType::F32, each, scales), false);
    declare("wz", levels(type, each, oneIn(4) ? 60 : 0), false);
    axis_ = axis;
  }

  Case finish(const std::string& operation) const {
    const std::string body =
        std::format("a = DequantizeLinear(x, xs, xz)  b = DequantizeLinear<axis = {}>(w, ws, wz)  y = {}",
                    axis_, operation);
    Case result = referenceCase(
        signature_ + ": " + body,
        parse(std::format("g ({}) => (y) <{}> {{ {} }}", signature_, constants_, body)), inputs_);
    result.tolerance = Tolerance{};
    return result;
  }

  std::mt19937 random_;
  int64_t least_;
  NamedTensors inputs_;
  std::string signature_;
  std::string constants_;
  int64_t axis_ = 0;
};

}  // namespace

std::string initializerOf(const std::string& name, const Tensor& tensor) {
  std::string values;
  for (const double number : numbersOf(tensor))
    values += std::format("{}{}", values.empty() ? "" : ",", number);
  return std::format("{} {} = {{{}}}",
                     tensor.rank() == 0 ? textOf(tensor.type()) : textOf(tensor.type(), tensor.shape()), name,
                     values);
}

Case quantizedContraction(unsigned seed, int64_t least) {
  Generator generator(seed, least);
  return generator.oneIn(3) ? generator.matmul() : generator.conv();
}

}  // namespace warpweld::test
