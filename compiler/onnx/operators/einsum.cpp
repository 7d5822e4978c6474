// Einsum, as matmuls of its operands from left to right.

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// A letter's code, or for the axes that "..." stands for, -1 for the last of them, -2 for the one before,
/// ...
using Labels = Shape;

struct Term {
  Value value;
  Labels labels;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  int64_t extentOf(int64_t label) const { return has(label) ? value.dim(axisOf(label)) : 1; }

  /// With its axes in this order. One that it lacks gets the extent 1, and one that is left out must have it.
  Value arranged(const Labels& order) const {
    Shape permutation;
    Shape shape;
    for (const int64_t label : order) {
      if (has(label)) permutation.push_back(axisOf(label));
      shape.push_back(extentOf(label));
    }
    for (const int64_t label : labels) {
      if (!llvm::is_contained(order, label)) permutation.push_back(axisOf(label));
    }
    return reshape(transpose(value, permutation), shape);
  }
};

Labels parseLabels(llvm::StringRef text, int64_t ellipsisAxes) {
  Labels labels;
  while (!text.empty()) {
    if (text.consume_front("...")) {
      llvm::append_range(labels, axisRange(-ellipsisAxes, 0));
      continue;
    }
    if (!llvm::isAlpha(text.front())) invalid(std::format("its equation has a stray \"{}\"", text.front()));
    labels.push_back(text.front());
    text = text.drop_front();
  }
  return labels;
}

/// A label that repeats takes the diagonal.
Term parseTerm(llvm::StringRef text, Value value) {
  const Labels labels = parseLabels(text, value.rank() - llvm::count_if(text, llvm::isAlpha));
  if (std::ssize(labels) != value.rank())
    invalid(std::format("\"{}\" does not fit {}", text.str(), value.describe()));
  Term term{.value = value};
  for (const int64_t label : labels) {
    if (!term.has(label)) term.labels.push_back(label);
  }
  if (term.labels == labels) return term;
  Values indices;
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    indices.push_back(
        indicesAlong(value.graph(), value.dim(axis), term.axisOf(labels[axis]), std::ssize(term.labels)));
  }
  term.value = gather(value, indices);
  return term;
}

/// Sums over the labels that are not `needed` and that `other` does not vary along. They keep the extent 1.
Term sumOut(Term term, const std::set<int64_t>& needed, const Term& other = {}) {
  Shape axes;
  for (const int64_t label : term.labels) {
    if (!needed.contains(label) && other.extentOf(label) == 1) axes.push_back(term.axisOf(label));
  }
  term.value = sum(term.value, axes);
  return term;
}

Term contract(const Term& first, const Term& second, const std::set<int64_t>& needed) {
  const Term a = sumOut(first, needed, second);
  const Term b = sumOut(second, needed, first);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const int64_t label : a.labels) {
    if (needed.contains(label)) (b.has(label) ? batch : rows).push_back(label);
    if (!needed.contains(label) && a.extentOf(label) != 1) inner.push_back(label);
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](int64_t label) { return needed.contains(label) && !a.has(label); });
  auto join = [](const Labels& x, const Labels& y, const Labels& z) {
    const auto all = llvm::concat<const int64_t>(x, y, z);
    return Labels(all.begin(), all.end());
  };
  const Labels labels = join(batch, rows, columns);
  if (inner.empty()) return {.value = a.arranged(labels) * b.arranged(labels), .labels = labels};
  auto extents = [](const Term& term, const Labels& group) {
    Shape shape;
    for (const int64_t label : group) shape.push_back(term.extentOf(label));
    return shape;
  };
  auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    return reshape(term.arranged(join(batch, down, across)),
                   join(extents(term, batch), {elementCount(extents(term, down))},
                        {elementCount(extents(term, across))}));
  };
  const Value product = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  const Shape shape =
      join(broadcastShape(extents(a, batch), extents(b, batch)), extents(a, rows), extents(b, columns));
  return {.value = reshape(product, shape), .labels = labels};
}

/// With no arrow, the result has the axes of "...", and then the letters that appear once, in order.
Labels resultLabels(llvm::StringRef equation, const std::vector<Term>& terms) {
  std::set<int64_t> all;
  for (const Term& term : terms) all.insert(term.labels.begin(), term.labels.end());
  if (!equation.contains("->")) {
    std::erase_if(all,
                  [&](int64_t label) { return label > 0 && equation.count(static_cast<char>(label)) > 1; });
    return {all.begin(), all.end()};
  }
  Labels labels =
      parseLabels(equation.split("->").second, llvm::count_if(all, [](int64_t label) { return label < 0; }));
  for (const int64_t label : labels) {
    if (all.erase(label) == 0)
      invalid("the result of its equation has a label that is repeated, or that no input has");
  }
  return labels;
}

Value einsum(const Node& node) {
  auto equation = node.attr<std::string>("equation");
  std::erase(equation, ' ');
  llvm::SmallVector<llvm::StringRef> texts;
  llvm::StringRef(equation).split("->").first.split(texts, ',');
  const Values inputs = node.inputs();
  if (texts.size() != inputs.size())
    invalid(std::format("\"{}\" does not fit {} inputs", equation, inputs.size()));
  std::vector<Term> terms;
  for (auto [text, input] : llvm::zip(texts, inputs)) terms.push_back(parseTerm(text, input));
  const Labels result = resultLabels(equation, terms);
  Term total = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    std::set<int64_t> needed(result.begin(), result.end());
    for (const Term& later : llvm::drop_begin(terms, next + 1))
      needed.insert(later.labels.begin(), later.labels.end());
    total = contract(total, terms[next], needed);
  }
  return sumOut(total, {result.begin(), result.end()}).arranged(result);
}

}  // namespace

void addEinsum(Registry& registry) { registry.add("Einsum", einsum); }

}  // namespace warpweld::importer
