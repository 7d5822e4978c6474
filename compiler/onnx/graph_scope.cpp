#include "compiler/onnx/graph_scope.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include <bit>
#include <format>
#include <set>

#include "compiler/onnx/analysis.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/proto.hpp"
#include "compiler/onnx/random_bits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/signatures.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/seed.hpp"

namespace warpweld::importer {
namespace {

std::optional<ValueInfo> infoOf(const Item& item) {
  if (!item) return std::nullopt;
  ValueInfo info{.type = item.tensor().type()};
  for (const Extent& extent : item.tensor().extents())
    info.shape.push_back({.extent = extent.isConstant() ? extent.fixed() : -1});
  return info;
}

/// ONNX's function for the node. Some need extents as numbers, most often those of their weights, which come
/// last.
FunctionDef functionFor(const NodeDef& node, const Items& inputs, int64_t opset) try {
  return standardFunction(node, llvm::map_to_vector(inputs, infoOf), opset);
} catch (const Error&) {
  for (const Item& input : llvm::reverse(inputs)) {
    if (input) input.tensor().extents().fixed();
  }
  throw;
}

/// f16 or bf16, if all the floats among `items` have that type.
std::optional<DataType> sharedHalfType(const Items& items) {
  std::set<DataType> types;
  for (const Item& item : items) {
    if (item && isFloat(item.tensor().type())) types.insert(item.tensor().type());
  }
  return types.size() == 1 && isHalf(*types.begin()) ? std::optional(*types.begin()) : std::nullopt;
}

void castAll(Items& items, DataType from, DataType to) {
  for (Item& item : items) {
    if (item && item.tensor().type() == from) item = cast(item.tensor(), to);
  }
}

/// Whether the operator only moves the elements of its first input, and so can work on a narrow type's codes.
bool movesElements(const NodeDef& node) {
  return llvm::is_contained({"Compress", "Concat", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Slice",
                             "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"},
                            operatorName(node));
}

/// A number for a node that no other node of its graph has, and that is the same in every import.
int64_t identityOf(const NodeDef& node) {
  return static_cast<int64_t>(llvm::xxh3_64bits(llvm::join(node.outputs, ",")));
}

}  // namespace

const ValueInfo* GraphScope::declared(const std::string& name) const {
  const auto found = body_.declared.find(name);
  return found == body_.declared.end() ? nullptr : &found->second;
}

Items GraphScope::inlineGraph(const GraphDef& body, const Items& inputs, Value turn) {
  if (inputs.size() > body.inputs.size()) invalid("its subgraph takes too few inputs");
  GraphScope inner(session_, body, opset_);
  inner.nestIn(*this);
  for (const auto [name, input] : llvm::zip(body.inputs, inputs)) inner.define(name, input);
  inner.outer_ = this;
  inner.arguments_ = arguments_;
  inner.turn_ = turn;
  return inner.importBody();
}

Items GraphScope::inlineOperator(const NodeDef& node, const Items& inputs) {
  const GraphDef none;
  GraphScope inner(session_, none, newestOpset);
  inner.parent_ = this;
  inner.depth_ = depth_;
  return inner.applyOperator(node, inputs);
}

Value GraphScope::randomKey(const NodeDef& node) {
  std::vector<GraphScope*> path;
  for (GraphScope* scope = this; scope != nullptr; scope = scope->parent_) path.push_back(scope);
  Value key = path.back()->find(std::string(seedInputName)).tensor();
  if (node.attributes.contains("seed")) {
    // Such a node gives the same series of runs in every program, so it takes only the run's number.
    const double seed = Node(node, {}, *this).attr<double>("seed");
    key = randomBits(graph().integer(std::bit_cast<int64_t>(seed)), key & UINT32_MAX);
  } else {
    key = randomBits(graph().integer(0), key);
  }
  for (const GraphScope* scope : path) {
    if (scope->current_ != nullptr) key = randomBits(key, graph().integer(identityOf(*scope->current_)));
    if (scope->turn_) key = randomBits(key, scope->turn_);
  }
  return key;
}

Item GraphScope::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto found = body_.initializers.find(name);
  if (found == body_.initializers.end()) return outer_ == nullptr ? Item() : outer_->find(name);
  if (!found->second.defined()) return values_[name] = Item();
  if (const auto narrow = body_.narrow.find(name); narrow != body_.narrow.end())
    return values_[name] =
               narrowConstant(graph(), {narrow->second.type, narrow->second.shape, found->second});
  return values_[name] = graph().constant(found->second);
}

void GraphScope::import(const NodeDef& node) {
  current_ = &node;
  try {
    const Items results = apply(arguments_ == nullptr ? node : withArguments(node));
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index].empty()) continue;
      if (index >= results.size() || !results[index])
        unsupported(std::format("output {} is not supported", index));
      define(node.outputs[index], results[index]);
    }
  } catch (const Error& error) {
    throw Error(error.kind(), describe(node) + ": " + error.what());
  } catch (PinSymbols& pinned) {
    pinned.cause = describe(node);
    throw;
  }
}

Items GraphScope::apply(const NodeDef& node) {
  throwIfStopped();
  if (++session_.nodeCount > maxOps) invalid(std::format("the model is over the limit of {} nodes", maxOps));
  if (const std::string problem = problemWith(node, model()); !problem.empty()) unsupported(problem);
  Items inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(find(name));
    // A name that is defined but empty is an optional input that the function's caller omitted.
    if (!inputs.back() && !name.empty() && !isDefined(name))
      invalid(std::format("\"{}\" has no value", name));
  }
  if (const auto local = model().functions.find(functionName(node)); local != model().functions.end())
    return call(local->second, node, inputs);
  return applyOperator(node, std::move(inputs));
}

Items GraphScope::applyOperator(const NodeDef& node, Items inputs) {
  const Operator& known = *Registry::get().find(node);
  if (!known.import) return callStandardFunction(node, std::move(inputs));
  const NarrowType* narrow = inputs.empty() ? nullptr : inputs.front().narrowType();
  if (narrow == nullptr || !movesElements(node)) return known.import(Node(node, std::move(inputs), *this));
  for (Item& input : inputs) {
    if (input.narrowType() == narrow) input = input.codes();
  }
  Items outputs = known.import(Node(node, std::move(inputs), *this));
  for (Item& output : outputs) output = Item::narrow(output.tensor(), narrow);
  return outputs;
}

/// Inlines the function that ONNX defines the operator by. In f16 or bf16 the body would round after each
/// step and its sums could overflow, so it runs in f32.
Items GraphScope::callStandardFunction(const NodeDef& node, Items inputs) {
  const std::optional<DataType> half = sharedHalfType(inputs);
  if (half) castAll(inputs, *half, DataType::F32);
  Items outputs = call(functionFor(node, inputs, opset_), node, inputs);
  if (half) castAll(outputs, DataType::F32, *half);
  return outputs;
}

bool GraphScope::isDefined(const std::string& name) const {
  return values_.contains(name) || (outer_ != nullptr && outer_->isDefined(name));
}

Items GraphScope::call(const FunctionDef& function, const NodeDef& caller, Items inputs) {
  Attributes arguments = caller.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  GraphScope inner(session_, function.body, function.opset);
  inner.nestIn(*this);
  inner.arguments_ = &arguments;
  if (inputs.size() > function.body.inputs.size()) invalid("it has more inputs than its function takes");
  inputs.resize(function.body.inputs.size());
  for (auto [name, value] : llvm::zip(function.body.inputs, inputs)) inner.define(name, value);
  return inner.importBody();
}

void GraphScope::nestIn(GraphScope& parent) {
  parent_ = &parent;
  depth_ = parent.depth_ + 1;
  if (depth_ > maxNesting) invalid(std::format("functions and subgraphs nest more than {} deep", maxNesting));
}

Items GraphScope::importBody() {
  for (const NodeDef& node : body_.nodes) import(node);
  Items outputs;
  for (const std::string& name : body_.outputs) {
    outputs.push_back(find(name));
    if (!outputs.back() && outer_ != nullptr) invalid(std::format("\"{}\" has no value", name));
  }
  return outputs;
}

/// `node` with its attribute references replaced by the attributes of the function's caller.
NodeDef GraphScope::withArguments(const NodeDef& node) const {
  NodeDef resolved = node;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&attribute);
    if (reference == nullptr) continue;
    resolved.attributes.erase(name);
    if (const auto given = arguments_->find(reference->name); given != arguments_->end()) {
      resolved.attributes[name] = given->second;
    }
  }
  return resolved;
}

}  // namespace warpweld::importer
