#include "compiler/onnx/main_function.hpp"

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/value_names.hpp"
#include "compiler/reference/bools.hpp"

namespace warpweld::importer {
namespace {

mlir::func::FuncOp startModule(const Specialization& specialization, mlir::MLIRContext& context,
                               ImportedGraph& imported) {
  const mlir::Location nowhere = mlir::UnknownLoc::get(&context);
  imported.module = mlir::ModuleOp::create(nowhere);
  imported.symbols = specialization.symbols;
  if (imported.symbols == nullptr)
    imported.symbols =
        context.getLoadedDialect<ww::WWDialect>()->symbols.emplace_back(std::make_shared<Symbols>()).get();
  auto function = mlir::func::FuncOp::create(nowhere, "main", mlir::FunctionType::get(&context, {}, {}));
  imported.module->push_back(function);
  return function;
}

}  // namespace

MainFunction::MainFunction(const Model::Impl& model, const Specialization& specialization,
                           mlir::MLIRContext& context, ImportedGraph& imported)
    : model_(model),
      function_(startModule(specialization, context, imported)),
      dataSymbols_(*imported.symbols, context, specialization.pinned, specialization.wanted),
      graph_(*function_.addEntryBlock(), function_.getLoc(), dataSymbols_),
      session_{.model = model, .graph = graph_, .warnings = imported.warnings},
      scope_(session_, model.graph, model.opset) {}

Value MainFunction::addArgument(DataType type, const Extents& shape) {
  checkExtents(type, shape);
  return {graph_, function_.front().addArgument(ww::tensorType(function_.getContext(), type, shape),
                                                function_.getLoc())};
}

void MainFunction::addArguments(const Specialization& specialization) {
  mlir::Builder builder(function_.getContext());
  llvm::StringMap<DataType> types;
  for (const ValueInfo& input : model_.inputs) types[input.name] = input.type;
  std::vector<mlir::DictionaryAttr> attributes;
  for (const Specialization::Input& input : specialization.inputs) {
    const auto type = types.find(input.name);
    if (type == types.end()) invalid(std::format("{} has no input \"{}\"", model_.source, input.name));
    Value value;
    try {
      value = addArgument(type->second, input.shape);
    } catch (const Error& error) {
      invalid(std::format("input \"{}\": {}", input.name, error.what()));
    }
    mlir::NamedAttrList list;
    list.set(ww::nameAttribute, builder.getStringAttr(input.name));
    if (!input.strides.empty())
      list.set(ww::stridesAttribute, ww::extentsAttribute(function_.getContext(), input.strides));
    attributes.push_back(list.getDictionary(function_.getContext()));
    if (input.value.defined()) {
      // The caller's memory may change once this call returns.
      const Tensor copy = Tensor::allocate(input.value.type(), input.value.shape());
      copy.copyFrom(input.value);
      value = graph_.constant(reference::canonicalBools(copy));
    }
    const auto narrow = model_.graph.narrow.find(input.name);
    scope_.define(input.name,
                  narrow == model_.graph.narrow.end() ? value : narrowInput(value, *narrow->second.type));
  }
  function_.setFunctionType(builder.getFunctionType(function_.front().getArgumentTypes(), {}));
  function_.setAllArgAttrs(attributes);
}

Value MainFunction::resultFor(const std::string& name) {
  const Item item = scope_.find(valueNameFor(model_.graph, name));
  if (!item) invalid(std::format("{} has no value or node \"{}\"", model_.source, name));
  if (item.isTensor()) return item.codes();
  const auto& nodes = model_.graph.nodes;
  const auto producer =
      llvm::find_if(nodes, [&](const NodeDef& node) { return llvm::is_contained(node.outputs, name); });
  unsupported(std::format("{}: output \"{}\"{}: it is a sequence: export its tensors as outputs of their own",
                          model_.source, name, producer == nodes.end() ? "" : " of " + describe(*producer)));
}

void MainFunction::addResults(const std::vector<std::string>& names) {
  std::vector<mlir::Value> results;
  std::vector<mlir::DictionaryAttr> attributes;
  mlir::Builder builder(function_.getContext());
  for (const std::string& name : names) {
    results.push_back(resultFor(name).ir());
    attributes.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(ww::nameAttribute, builder.getStringAttr(name))));
  }
  mlir::OpBuilder::atBlockEnd(&function_.front()).create<mlir::func::ReturnOp>(function_.getLoc(), results);
  function_.setFunctionType(
      builder.getFunctionType(function_.front().getArgumentTypes(), mlir::ValueRange(results).getTypes()));
  function_.setAllResultAttrs(attributes);
}

}  // namespace warpweld::importer
