#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {

const Registry& Registry::get() {
  static const Registry registry = [] {
    Registry all;
    for (auto* addFamily :
         {addActivations, addArithmetic,   addAttention,      addControlFlow,    addConvolutions,
          addEinsum,      addIndexing,     addMatrixProducts, addNormalizations, addOrdering,
          addPools,       addQuantization, addRecurrent,      addReductions,     addRegions,
          addSamplers,    addScatters,     addSequences,      addSignals,        addSources,
          addViews}) {
      addFamily(all);
    }
    return all;
  }();
  return registry;
}

const Operator* Registry::find(const std::string& name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

void Registry::add(const std::string& name, Value (*import)(const Node&), InputUses inputs) {
  operators_[name] = {[import](const Node& node) { return Items{import(node)}; }, std::move(inputs)};
}

void Registry::add(const std::string& name, Values (*import)(const Node&), InputUses inputs) {
  operators_[name] = {[import](const Node& node) {
                        const Values values = import(node);
                        return Items(values.begin(), values.end());
                      },
                      std::move(inputs)};
}

void Registry::add(const std::string& name, Items (*import)(const Node&), InputUses inputs) {
  operators_[name] = {import, std::move(inputs)};
}

void Registry::add(const std::string& name, Value (*import)(Value)) {
  operators_[name].import = [import](const Node& node) { return Items{import(node.input(0))}; };
}

void Registry::addFormula(const std::string& name, Value (*formula)(const Node&, Value)) {
  operators_[name].import = [formula](const Node& node) {
    return Items{cast(formula(node, widen(node.input(0))), node.input(0).type())};
  };
}

void Registry::addFormula(const std::string& name, Value (*formula)(Value)) {
  operators_[name].import = [formula](const Node& node) {
    return Items{cast(formula(widen(node.input(0))), node.input(0).type())};
  };
}

void Registry::addFunctionBody(const std::string& name, InputUses inputs) {
  operators_[name] = {nullptr, std::move(inputs)};
}

}  // namespace warpweld::importer
