#include "compiler/onnx/registry.hpp"

#include <llvm/ADT/StringExtras.h>

namespace warpweld::importer {

void Operator::takes(size_t mostInputs, std::string_view attributes) {
  signature = {.mostInputs = mostInputs};
  for (const llvm::StringRef name : llvm::split(attributes, ' ')) {
    if (!name.empty()) signature->attributes.emplace_back(name);
  }
  // TensorRT's parser and the scripts around it identify a plug-in by these.
  if (isPlugin)
    llvm::append_values(signature->attributes, "name", "namespace", "version", "plugin_namespace",
                        "plugin_version");
}

const Registry& Registry::get() {
  static const Registry registry = [] {
    Registry all;
    for (auto* addFamily :
         {addActivations,    addArithmetic,     addAttention,  addCasts,    addControlFlow,
          addConvolutions,   addEarlyOperators, addEinsum,     addIndexing, addMatrixProducts,
          addNormalizations, addOrdering,       addPacking,    addPools,    addQuantization,
          addRandom,         addRecurrent,      addReductions, addRegions,  addSamplers,
          addScatters,       addSequences,      addSignals,    addSources,  addStateful,
          addViews}) {
      addFamily(all);
    }
    all.prefix_ = "com.microsoft.";
    for (auto* addFamily : {microsoft::addAttention, microsoft::addBlockQuantized, microsoft::addFused,
                            microsoft::addNormalizations, microsoft::addPositions, microsoft::addQuantized,
                            microsoft::addTensorOperators}) {
      addFamily(all);
    }
    all.prefix_.clear();
    all.addsPlugins_ = true;
    plugins::addSamplers(all);
    plugins::addSuppression(all);
    return all;
  }();
  return registry;
}

const Operator* Registry::find(const std::string& name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : &found->second;
}

const Operator* Registry::find(const NodeDef& node) const {
  if (const Operator* known = find(operatorName(node))) return known;
  const Operator* plugin = find(node.type);
  return plugin != nullptr && plugin->isPlugin ? plugin : nullptr;
}

Operator& Registry::define(const std::string& name, Operator known) {
  known.isPlugin = addsPlugins_;
  return operators_[prefix_ + name] = std::move(known);
}

Operator& Registry::add(const std::string& name, Value (*import)(const Node&), InputUses inputs) {
  return define(name, {[import](const Node& node) { return Items{import(node)}; }, std::move(inputs)});
}

Operator& Registry::add(const std::string& name, Values (*import)(const Node&), InputUses inputs) {
  return define(name, {[import](const Node& node) {
                         const Values values = import(node);
                         return Items(values.begin(), values.end());
                       },
                       std::move(inputs)});
}

Operator& Registry::add(const std::string& name, Items (*import)(const Node&), InputUses inputs) {
  return define(name, {import, std::move(inputs)});
}

Operator& Registry::add(const std::string& name, Value (*import)(Value)) {
  return define(name, {[import](const Node& node) { return Items{import(node.input(0))}; }});
}

Operator& Registry::addFormula(const std::string& name, Value (*formula)(const Node&, Value)) {
  return define(name, {[formula](const Node& node) {
                  return Items{cast(formula(node, widen(node.input(0))), node.input(0).type())};
                }});
}

Operator& Registry::addFormula(const std::string& name, Value (*formula)(Value)) {
  return define(name, {[formula](const Node& node) {
                  return Items{cast(formula(widen(node.input(0))), node.input(0).type())};
                }});
}

void Registry::addFunctionBody(const std::string& name, InputUses inputs) {
  define(name, {nullptr, std::move(inputs)});
}

}  // namespace warpweld::importer
