// Changes a model field by field. Most changes to its bytes would not get past protobuf's parser.

#include <onnx/onnx_pb.h>

#include <cstring>
#include <limits>
#include <random>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace warpweld::fuzz {
namespace {

using Infinite = std::numeric_limits<float>;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t count) { return random_() % count; }

  void change(onnx::ModelProto& model) {
    if (below(12) == 0) {
      if (onnx::OperatorSetIdProto* opset = anyOf(*model.mutable_opset_import()))
        opset->set_version(static_cast<int64_t>(below(28)));
    } else if (!model.functions().empty() && below(2) == 0) {
      changeNodes(*anyOf(*model.mutable_functions())->mutable_node());
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  template <typename List>
  typename List::value_type* anyOf(List& list) {
    return list.empty() ? nullptr : &*(list.begin() + static_cast<int>(below(list.size())));
  }

  /// Drops, repeats or moves an element, or else passes one to `changeOne`.
  template <typename List, typename Change>
  void changeList(List& list, const Change& changeOne) {
    const size_t way = below(12);
    if (list.empty()) {
      changeOne(*list.Add());
    } else if (way == 0) {
      list.erase(list.begin() + static_cast<int>(below(list.size())));
    } else if (way == 1) {
      auto copy = *anyOf(list);
      *list.Add() = std::move(copy);
    } else if (way == 2) {
      list.SwapElements(static_cast<int>(below(list.size())), static_cast<int>(below(list.size())));
    } else {
      changeOne(*anyOf(list));
    }
  }

  int64_t integer() {
    if (below(4) != 0) return static_cast<int64_t>(below(12)) - 3;
    constexpr std::array<int64_t, 9> edges{255,       65536,     1 << 22,   INT32_MAX, 1LL << 32,
                                           1LL << 39, 1LL << 62, INT64_MAX, INT64_MIN};
    const int64_t edge = edges.at(below(edges.size()));
    return below(4) == 0 ? ~edge : edge;
  }

  float real() {
    constexpr std::array<float, 9> edges{
        0, 0.5F, -1, 1e-30F, 1e9F, 1e30F, Infinite::infinity(), -Infinite::infinity(), Infinite::quiet_NaN()};
    return below(3) == 0 ? static_cast<float>(integer()) : edges.at(below(edges.size()));
  }

  /// Now and then one of `known`, to which it adds the text.
  void changeText(std::string& text, std::vector<std::string>& known) {
    if (std::ranges::count(known, text) == 0 && known.size() < 1000) known.push_back(text);
    if (below(8) != 0) {
      text = *anyOf(known);
      return;
    }
    const size_t size = text.size();
    text.resize(size + 8);
    text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
  }

  /// Keeps the data as long as the shape needs, most of the time.
  void change(onnx::TensorProto& tensor) {
    std::string& data = *tensor.mutable_raw_data();
    const auto count = [&] {
      double product = 1;
      for (const int64_t extent : tensor.dims()) product *= static_cast<double>(extent);
      return product >= 0 && product <= 1024 ? static_cast<size_t>(product) : 0;
    };
    const size_t width = count() == 0 ? 4 : std::clamp<size_t>(data.size() / count(), 1, 8);
    const size_t way = below(8);
    if (way == 0) {
      constexpr std::array<size_t, 17> widths{1, 4, 1, 1, 2, 2, 4, 8, 1, 1, 2, 8, 4, 8, 8, 16, 2};
      tensor.set_data_type(static_cast<int>(below(widths.size())));
      data.resize(count() * widths.at(tensor.data_type()));
    } else if (way < 3 || data.size() < width) {
      changeList(*tensor.mutable_dims(), [&](int64_t& extent) { extent = integer(); });
      data.resize(count() * width);
    } else {
      const int64_t bits = tensor.data_type() == onnx::TensorProto::FLOAT ? std::bit_cast<int32_t>(real())
                           : tensor.data_type() == onnx::TensorProto::DOUBLE
                               ? std::bit_cast<int64_t>(double{real()})
                               : integer();
      std::memcpy(data.data() + below(data.size() / width) * width, &bits, width);
    }
  }

  void change(onnx::ValueInfoProto& value) {
    auto& type = *value.mutable_type()->mutable_tensor_type();
    if (below(5) == 0) return type.set_elem_type(static_cast<int>(below(17)));
    changeList(*type.mutable_shape()->mutable_dim(), [&](auto& dim) { dim.set_dim_value(integer()); });
  }

  void change(onnx::AttributeProto& attribute) {
    static std::map<std::string, std::vector<std::string>> texts;
    const auto changeString = [&](std::string& text) { changeText(text, texts[attribute.name()]); };
    if (below(30) == 0) attribute.set_type(static_cast<onnx::AttributeProto::AttributeType>(below(11)));
    switch (attribute.type()) {
      case onnx::AttributeProto::INT: return attribute.set_i(integer());
      case onnx::AttributeProto::FLOAT: return attribute.set_f(real());
      case onnx::AttributeProto::STRING: return changeString(*attribute.mutable_s());
      case onnx::AttributeProto::TENSOR: return change(*attribute.mutable_t());
      case onnx::AttributeProto::GRAPH: return change(*attribute.mutable_g());
      case onnx::AttributeProto::STRINGS: return changeList(*attribute.mutable_strings(), changeString);
      case onnx::AttributeProto::FLOATS:
        return changeList(*attribute.mutable_floats(), [&](float& value) { value = real(); });
      default: return changeList(*attribute.mutable_ints(), [&](int64_t& value) { value = integer(); });
    }
  }

  void changeNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    // What other models had, so that attributes and operators meet in new ways.
    static std::map<std::string, std::map<std::string, onnx::AttributeProto>> attributes;
    static std::vector<std::string> operators;
    std::vector<std::string> names{""};
    for (const onnx::NodeProto& node : nodes)
      names.insert(names.end(), node.input().begin(), node.input().end());
    changeList(nodes, [&](onnx::NodeProto& node) {
      auto& known = attributes[node.op_type()];
      for (const onnx::AttributeProto& attribute : node.attribute())
        known.emplace(attribute.name(), attribute);
      const size_t way = below(12);
      if (way == 0) return changeText(*node.mutable_op_type(), operators);
      if (way <= 3 || known.empty()) {
        return changeList(way == 1 ? *node.mutable_output() : *node.mutable_input(),
                          [&](std::string& name) { changeText(name, names); });
      }
      const auto& [name, other] = *std::next(known.begin(), static_cast<int>(below(known.size())));
      if (std::ranges::count(node.attribute(), name, &onnx::AttributeProto::name) == 0) {
        *node.add_attribute() = other;
      } else {
        changeList(*node.mutable_attribute(), [&](onnx::AttributeProto& attribute) { change(attribute); });
      }
    });
  }

  void change(onnx::GraphProto& graph) {
    const size_t way = below(5);
    if (way < 2 && !graph.initializer().empty()) return change(*anyOf(*graph.mutable_initializer()));
    if (way < 3 && !graph.input().empty()) return change(*anyOf(*graph.mutable_input()));
    changeNodes(*graph.mutable_node());
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace warpweld::fuzz

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  warpweld::fuzz::Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(8) != 0 && model.ParseFromString({data, size})) {
    for (size_t changes = 1 + mutator.below(2); changes > 0; --changes) mutator.change(model);
    if (const std::string bytes = model.SerializeAsString(); bytes.size() <= room)
      return bytes.copy(data, room);
  }
  return LLVMFuzzerMutate(data, size, room);
}
