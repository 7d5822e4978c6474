#include "compiler/onnx/importer.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include <format>
#include <set>
#include <unordered_map>

#include "compiler/builder/data_symbols.hpp"
#include "compiler/ir/data_sizes.hpp"
#include "compiler/onnx/analysis.hpp"
#include "compiler/onnx/grid_precision.hpp"
#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/proto.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/value_names.hpp"
#include "compiler/reference/bools.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::importer {
namespace {

/// What all the graphs and function bodies of one import share.
struct Session {
  const Model::Impl& model;
  Graph& graph;
  std::vector<std::string>& warnings;
  size_t nodeCount = 0;
};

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

/// Imports the nodes of one graph, subgraph or function body, and maps its ONNX names to their values.
class GraphScope final : public Scope {
 public:
  GraphScope(Session& session, const GraphDef& body, int64_t opset)
      : session_(session), body_(body), opset_(opset) {}

  Graph& graph() override { return session_.graph; }
  int64_t opset() const override { return opset_; }
  const Model::Impl& model() const override { return session_.model; }
  void warn(const std::string& message) override { session_.warnings.push_back(message); }

  const ValueInfo* declared(const std::string& name) const override {
    const auto found = body_.declared.find(name);
    return found == body_.declared.end() ? nullptr : &found->second;
  }

  Items inlineGraph(const GraphDef& body, const Items& inputs) override {
    if (inputs.size() > body.inputs.size()) invalid("its subgraph takes too few inputs");
    GraphScope inner(session_, body, opset_);
    for (const auto [name, input] : llvm::zip(body.inputs, inputs)) inner.define(name, input);
    inner.outer_ = this;
    inner.arguments_ = arguments_;
    return inner.importBody(depth_ + 1);
  }

  void define(const std::string& name, Item item) { values_[name] = std::move(item); }

  /// Looks `name` up here and in the enclosing graphs. The Item is empty if the name is an omitted input, or
  /// if its node could not be imported.
  Item find(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = body_.initializers.find(name); found != body_.initializers.end()) {
      return values_[name] = found->second.defined() ? graph().constant(found->second) : Value();
    }
    return outer_ == nullptr ? Item() : outer_->find(name);
  }

  /// Imports `node` and defines its outputs. Any Error that this throws names the node.
  void import(const NodeDef& node) {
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

 private:
  Items apply(const NodeDef& node) {
    throwIfStopped();
    if (++session_.nodeCount > maxOps)
      invalid(std::format("the model is over the limit of {} nodes", maxOps));
    if (const std::string problem = problemWith(node, model()); !problem.empty()) unsupported(problem);
    Items inputs;
    for (const std::string& name : node.inputs) {
      inputs.push_back(find(name));
      // A name that is defined but empty is an optional input that the function's caller omitted.
      if (!inputs.back() && !name.empty() && !isDefined(name))
        invalid(std::format("\"{}\" has no value", name));
    }
    const std::string name = operatorName(node);
    if (const auto local = model().functions.find(name); local != model().functions.end()) {
      return call(local->second, node, inputs);
    }
    const Operator& known = *Registry::get().find(name);
    if (known.import) return known.import(Node(node, std::move(inputs), *this));
    return callStandardFunction(node, std::move(inputs));
  }

  /// Inlines the function that ONNX defines the operator by. In f16 or bf16 the body would round after each
  /// step and its sums could overflow, so it runs in f32.
  Items callStandardFunction(const NodeDef& node, Items inputs) {
    const std::optional<DataType> half = sharedHalfType(inputs);
    if (half) castAll(inputs, *half, DataType::F32);
    Items outputs = call(functionFor(node, inputs, opset_), node, inputs);
    if (half) castAll(outputs, DataType::F32, *half);
    return outputs;
  }

  bool isDefined(const std::string& name) const {
    return values_.contains(name) || (outer_ != nullptr && outer_->isDefined(name));
  }

  Items call(const FunctionDef& function, const NodeDef& caller, Items inputs) {
    Attributes arguments = caller.attributes;
    arguments.insert(function.defaults.begin(), function.defaults.end());
    GraphScope inner(session_, function.body, function.opset);
    inner.arguments_ = &arguments;
    if (inputs.size() > function.body.inputs.size()) invalid("it has more inputs than its function takes");
    inputs.resize(function.body.inputs.size());
    for (auto [name, value] : llvm::zip(function.body.inputs, inputs)) inner.define(name, value);
    return inner.importBody(depth_ + 1);
  }

  Items importBody(int depth) {
    if (depth > maxNesting)
      invalid(std::format("functions and subgraphs nest more than {} deep", maxNesting));
    depth_ = depth;
    for (const NodeDef& node : body_.nodes) import(node);
    Items outputs;
    for (const std::string& name : body_.outputs) {
      outputs.push_back(find(name));
      if (!outputs.back() && outer_ != nullptr) invalid(std::format("\"{}\" has no value", name));
    }
    return outputs;
  }

  /// `node` with its attribute references replaced by the attributes of the function's caller.
  NodeDef withArguments(const NodeDef& node) const {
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

  Session& session_;
  const GraphDef& body_;
  int64_t opset_;
  /// The enclosing scope, if this is a subgraph.
  GraphScope* outer_ = nullptr;
  /// The caller's attributes, if this is within a function.
  const Attributes* arguments_ = nullptr;
  int depth_ = 0;
  std::unordered_map<std::string, Item> values_;
};

[[noreturn]] void refuse(const Model::Impl& model, const std::vector<std::string>& lines) {
  unsupported(std::format("{} cannot be compiled:\n  {}", model.source, llvm::join(lines, "\n  ")));
}

void addArguments(const Model::Impl& model, const Specialization& specialization, mlir::func::FuncOp function,
                  GraphScope& scope) {
  mlir::Builder builder(function.getContext());
  llvm::StringMap<DataType> types;
  for (const ValueInfo& input : model.inputs) types[input.name] = input.type;
  std::vector<mlir::DictionaryAttr> attributes;
  for (const Specialization::Input& input : specialization.inputs) {
    const auto type = types.find(input.name);
    if (type == types.end()) invalid(std::format("{} has no input \"{}\"", model.source, input.name));
    try {
      checkExtents(type->second, input.shape);
    } catch (const Error& error) {
      invalid(std::format("input \"{}\": {}", input.name, error.what()));
    }
    const mlir::Value argument = function.front().addArgument(
        ww::tensorType(function.getContext(), type->second, input.shape), function.getLoc());
    mlir::NamedAttrList list;
    list.set(ww::nameAttribute, builder.getStringAttr(input.name));
    if (!input.strides.empty())
      list.set(ww::stridesAttribute, ww::extentsAttribute(function.getContext(), input.strides));
    attributes.push_back(list.getDictionary(function.getContext()));
    Value value(scope.graph(), argument);
    if (input.value.defined()) {
      // The caller's memory may change once this call returns.
      const Tensor copy = Tensor::allocate(input.value.type(), input.value.shape());
      copy.copyFrom(input.value);
      value = scope.graph().constant(reference::canonicalBools(copy));
    }
    scope.define(input.name, value);
  }
  function.setFunctionType(builder.getFunctionType(function.front().getArgumentTypes(), {}));
  function.setAllArgAttrs(attributes);
  for (const ValueInfo& input : model.inputs) {
    if (!input.hasDefault && !scope.find(input.name))
      invalid(std::format("input \"{}\" is missing", input.name));
  }
}

/// Imports the main graph. An unsupported node and its dependents are skipped, so that one error can list all
/// the unsupported nodes.
void importNodes(const Model::Impl& model, GraphScope& scope, mlir::MLIRContext& context) {
  std::vector<std::string> problems = findUnsupported(model);
  const bool refusedAlready = !problems.empty();
  if (!model.problems.empty()) refuse(model, problems);
  for (const NodeDef& node : model.graph.nodes) {
    scope.graph().setLocation(ww::nodeLocation(&context, node.name));
    auto isMissing = [&](const std::string& name) { return !scope.find(name); };
    if (!problems.empty() && llvm::any_of(valuesReadBy(node), isMissing)) continue;
    try {
      scope.import(node);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        if (problems.empty()) throw Error(error.kind(), model.source + ": " + error.what());
      } else if (!refusedAlready || problemWith(node, model).empty()) {
        problems.emplace_back(error.what());
      }
    }
  }
  if (!problems.empty()) refuse(model, problems);
}

void addResults(const std::vector<std::string>& names, mlir::func::FuncOp function, GraphScope& scope) {
  std::vector<mlir::Value> results;
  std::vector<mlir::DictionaryAttr> attributes;
  mlir::Builder builder(function.getContext());
  for (const std::string& name : names) {
    const Item item = scope.find(valueNameFor(scope.model().graph, name));
    if (!item) invalid(std::format("{} has no value or node \"{}\"", scope.model().source, name));
    if (item.isSequence()) {
      const auto& nodes = scope.model().graph.nodes;
      const auto producer =
          llvm::find_if(nodes, [&](const NodeDef& node) { return llvm::is_contained(node.outputs, name); });
      unsupported(std::format("{}: output \"{}\"{}: it is a sequence", scope.model().source, name,
                              producer == nodes.end() ? "" : " of " + describe(*producer)));
    }
    results.push_back(item.tensor().ir());
    attributes.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(ww::nameAttribute, builder.getStringAttr(name))));
  }
  mlir::OpBuilder::atBlockEnd(&function.front()).create<mlir::func::ReturnOp>(function.getLoc(), results);
  function.setFunctionType(
      builder.getFunctionType(function.front().getArgumentTypes(), mlir::ValueRange(results).getTypes()));
  function.setAllResultAttrs(attributes);
}

/// Erases unused ops, except those whose results have ONNX names, or that define symbols.
void eraseLeftovers(mlir::Block& block, const ImportedGraph& imported) {
  llvm::DenseSet<mlir::Value> named;
  for (const auto& [name, value] : imported.values) named.insert(value);

  const auto isNamed = [&](mlir::Value value) { return named.contains(value); };
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (&op == &block.back() || ww::definesSymbols(&op)) continue;
    if (op.use_empty() && llvm::none_of(op.getResults(), isNamed)) op.erase();
  }
}

/// Widens the sampling grids and erases the leftovers of each function that is called, and erases the loop
/// bodies that are not. One sweep is enough, since a body comes after its caller in the module.
void finishFunctions(ImportedGraph& imported) {
  const auto functions = llvm::to_vector(imported.module->getOps<mlir::func::FuncOp>());
  for (mlir::func::FuncOp function : functions) {
    // A body that was given up half way still uses the values around it.
    if (function.getNumResults() == 0 && function.getSymName() != "main")
      function.front().dropAllReferences();
  }
  llvm::StringSet<> called = {"main"};
  for (mlir::func::FuncOp function : functions) {
    if (!called.contains(function.getSymName())) {
      function.front().dropAllDefinedValueUses();
      function.erase();
      continue;
    }
    llvm::append_range(imported.warnings, widenSamplingGrids(function));
    eraseLeftovers(function.front(), imported);
    for (ww::LoopOp loop : function.front().getOps<ww::LoopOp>()) called.insert(loop.getBody());
  }
}

/// Pins every symbol if a tensor of constant size is over the limit for a graph with symbols.
void checkConstantSizes(mlir::ModuleOp module) {
  const Extents symbolic = ww::symbolicExtentsIn(module);
  if (symbolic.empty()) return;
  module.walk([&](mlir::Operation* op) {
    for (const mlir::Value value : op->getOperands()) {
      if (ww::countOf(value).range().low > maxSymbolicElements) symbolic.fixed();
    }
  });
}

ImportedGraph importOnce(const Model::Impl& source, const Specialization& specialization,
                         mlir::MLIRContext& context) {
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  ImportedGraph imported{.module = mlir::ModuleOp::create(nowhere), .symbols = specialization.symbols};
  if (imported.symbols == nullptr)
    imported.symbols =
        context.getLoadedDialect<ww::WWDialect>()->symbols.emplace_back(std::make_shared<Symbols>()).get();
  auto function = mlir::func::FuncOp::create(nowhere, "main", mlir::FunctionType::get(&context, {}, {}));
  imported.module->push_back(function);

  DataSymbols dataSymbols(*imported.symbols, context, specialization.pinned, specialization.wanted);
  Graph graph(*function.addEntryBlock(), nowhere, dataSymbols);
  Session session{.model = source, .graph = graph, .warnings = imported.warnings};
  GraphScope scope(session, source.graph, source.opset);
  if (source.problems.empty()) addArguments(source, specialization, function, scope);
  std::vector<std::string> outputs = source.graph.outputs;
  llvm::append_range(outputs, specialization.extraOutputs);
  try {
    importNodes(source, scope, context);
  } catch (const ReachedWantedSymbol&) {
    imported.wanted = specialization.wanted;
    outputs.clear();
  }

  graph.setLocation(nowhere);
  const auto note = [&](const std::string& name) {
    if (const Item item = scope.find(name); item.isTensor())
      imported.values.emplace_back(name, item.tensor().ir());
  };
  for (const auto& input : specialization.inputs) note(input.name);
  for (const NodeDef& node : source.graph.nodes) llvm::for_each(node.outputs, note);
  addResults(outputs, function, scope);
  finishFunctions(imported);
  checkConstantSizes(*imported.module);
  return imported;
}

}  // namespace

ImportedGraph importModel(const Model& model, Specialization specialization, mlir::MLIRContext& context) {
  const ActualExtents symbolic(/*inForce=*/false);
  std::string cause;
  while (true) {
    try {
      ImportedGraph imported = importOnce(model.impl(), specialization, context);
      imported.wantedBy = cause;
      return imported;
    } catch (const PinSymbols& pinned) {
      if (!pinned.dataSymbol) throw;
      specialization.wanted = pinned.dataSymbol;
      cause = pinned.cause;
    }
  }
}

}  // namespace warpweld::importer
