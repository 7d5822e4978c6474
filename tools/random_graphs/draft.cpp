#include "tools/random_graphs/draft.hpp"

#include <format>

#include "compiler/ir/graph.hpp"
#include "compiler/onnx/importer.hpp"
#include "compiler/onnx/proto.hpp"
#include "compiler/reference/elements.hpp"
#include "tools/random_graphs/portable.hpp"

namespace warpweld::random_graphs {
namespace {

constexpr int64_t opset = 22;
constexpr int64_t largestInput = 6'000;
constexpr int64_t largestResult = 40'000;

ValueInfo declaration(const Value& value) {
  ValueInfo info{.name = value.name, .type = value.type};
  for (const int64_t extent : value.shape) info.shape.push_back({.extent = extent});
  return info;
}

bool broadcasts(const Shape& a, const Shape& b) {
  return llvm::all_of(llvm::zip(llvm::reverse(a), llvm::reverse(b)), [](const auto& pair) {
    const auto [x, y] = pair;
    return x == y || x == 1 || y == 1;
  });
}

}  // namespace

Draft::Draft(uint64_t seed, Judge judge, Declared declared)
    : random_(seed),
      judge_(judge),
      declared_(declared),
      context_(ww::createContext()),
      model_{.source = "the graph", .opset = opset} {}

int64_t Draft::extent() {
  if (random_.oneIn(150) && !isPortable()) return 0;
  return random_.oneIn(2) ? random_.between(1, 6)
                          : random_.pick({7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65, 130});
}

Shape Draft::shape(int64_t rank) {
  Shape extents(rank);
  for (int64_t& each : extents) each = extent();
  while (elementCount(extents) > largestInput) extents[random_.between(0, rank - 1)] = random_.between(1, 3);
  return extents;
}

std::string Draft::newName(std::string_view prefix) { return std::format("{}{}", prefix, names_++); }

Value Draft::input(DataType type, const Shape& shape) {
  const Value value{.name = newName("x"), .type = type, .shape = shape};
  model_.graph.inputs.push_back(value.name);
  model_.inputs.push_back(declaration(value));
  return value;
}

Value Draft::constant(DataType type, const Shape& shape, const std::vector<double>& elements) {
  const Value value{.name = newName("c"), .type = type, .shape = shape};
  model_.graph.initializers[value.name] = reference::fromVector(type, shape, elements);
  return value;
}

Value Draft::integers(const Shape& numbers) {
  return constant(DataType::I64, {std::ssize(numbers)}, {numbers.begin(), numbers.end()});
}

Value Draft::shapeFrom(const Value& source, const Shape& shape, bool mayInfer) {
  if (!isSymbolic() || shape.empty() || llvm::is_contained(shape, 0)) return integers(shape);
  const Value all = node("Shape", {source});
  Shape unused = source.shape;
  std::vector<Value> entries;
  for (const int64_t extent : shape) {
    const auto same = std::ranges::find(unused, extent);
    if (same != unused.end()) {
      *same = 0;
      entries.push_back(node("Gather", {all, integers({same - unused.begin()})}));
    } else {
      entries.push_back(integers({std::exchange(mayInfer, false) ? -1 : extent}));
    }
  }
  return node("Concat", entries, {{"axis", int64_t{0}}});
}

Value Draft::weights(DataType type, const Shape& shape) {
  std::vector<double> elements(elementCount(shape));
  for (double& element : elements)
    element =
        isFloat(type)
            ? random_.normal()
            : static_cast<double>(random_.between(isSigned(type) ? -9 : 0, type == DataType::Bool ? 1 : 9));
  // The numbers that simplifications look for.
  if (random_.oneIn(elements.size() == 1 ? 2 : 10))
    std::ranges::fill(elements, random_.pick({0.0, 1.0, -1.0, 2.0, 0.5, 3.0}));
  return constant(type, shape, elements);
}

std::vector<Value> Draft::infer(const std::vector<std::string>& names) {
  importer::Specialization specialization{.extraOutputs = names};
  for (const ValueInfo& input : model_.inputs) {
    specialization.inputs.push_back({.name = input.name});
    for (const Dimension& dimension : input.shape)
      specialization.inputs.back().shape.push_back(dimension.extent);
  }
  const importer::ImportedGraph graph =
      importer::importModel(Model(std::make_shared<const Model::Impl>(model_)), specialization, *context_);
  std::vector<Value> values;
  for (const mlir::Value result :
       ww::mainFunction(graph.module.get()).front().getTerminator()->getOperands().take_front(names.size())) {
    Shape shape;
    for (const Extent& extent : ww::extentsOf(result)) shape.push_back(extent.nominal());
    if (elementCount(shape) > largestResult) throw Error(ErrorKind::InvalidInput, "the result is too large");
    values.push_back({.name = names[values.size()], .type = ww::dataType(result), .shape = shape});
  }
  return values;
}

std::vector<Value> Draft::nodeWithOutputs(size_t outputs, const std::string& type,
                                          const std::vector<Value>& inputs, importer::Attributes attributes) {
  importer::NodeDef node{.name = newName(type), .type = type, .attributes = std::move(attributes)};
  for (const Value& input : isPortable() ? guardInputs(*this, node, inputs) : inputs)
    node.inputs.push_back(input.name);
  while (node.outputs.size() < outputs) node.outputs.push_back(newName("v"));
  model_.graph.nodes.push_back(node);
  std::vector<Value> values = infer(node.outputs);
  llvm::append_range(results_, values);
  return values;
}

Value Draft::node(const std::string& type, const std::vector<Value>& inputs,
                  importer::Attributes attributes) {
  return nodeWithOutputs(1, type, inputs, std::move(attributes))[0];
}

void Draft::attempt(Value (*step)(Draft&)) {
  auto before = std::tuple(model_, pool_, results_);
  try {
    offer(step(*this));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    std::tie(model_, pool_, results_) = std::move(before);
  }
}

Value Draft::pick() { return random_.oneIn(4) ? random_.pick(pool_) : pool_.back(); }

Value Draft::partner(const Value& other) {
  std::vector<Value> fitting;
  for (const Value& value : pool_) {
    const bool isRepeat = value.name == other.name && !random_.oneIn(5);
    if (value.type == other.type && broadcasts(value.shape, other.shape) && !isRepeat)
      fitting.push_back(value);
  }
  if (!fitting.empty() && random_.oneIn(2)) return random_.pick(fitting);
  Shape shape = other.shape;
  if (random_.oneIn(2)) {
    for (int64_t& each : shape) {
      if (random_.oneIn(2)) each = each == 1 ? random_.between(1, 3) : 1;
    }
    if (random_.oneIn(2)) shape.erase(shape.begin(), shape.begin() + random_.between(0, other.rank()));
  }
  // A constant would fix the extents.
  return random_.oneIn(2) || (isSymbolic() && elementCount(shape) > 4) ? input(other.type, shape)
                                                                       : weights(other.type, shape);
}

Generated Draft::finish() {
  std::set<std::string> used;
  for (const importer::NodeDef& node : model_.graph.nodes)
    used.insert(node.inputs.begin(), node.inputs.end());
  for (const Value& value : results_.empty() ? pool_ : results_) {
    if (used.contains(value.name) && !random_.oneIn(10)) continue;
    model_.graph.outputs.push_back(value.name);
    model_.outputs.push_back(declaration(value));
  }
  std::map<std::string, Shape> shapes;
  // Equal extents have one name, or else every axis has its own.
  const bool sharesNames = isSymbolic() && !random_.oneIn(4);
  const int64_t keptFixed = isSymbolic() ? random_.between(1, 6) : 0;
  for (ValueInfo& input : model_.inputs) {
    for (Dimension& axis : input.shape) {
      shapes[input.name].push_back(axis.extent);
      if (!isSymbolic() || axis.extent == keptFixed || (axis.extent == 1 && !random_.oneIn(4))) continue;
      axis = {-1, sharesNames ? std::format("n{}", axis.extent) : newName("n")};
    }
  }
  for (ValueInfo& output : model_.outputs) {
    if (isSymbolic()) std::ranges::fill(output.shape, Dimension{-1});
  }
  return {Model::fromBytes(importer::serializeModel(model_)), shapes};
}

}  // namespace warpweld::random_graphs
