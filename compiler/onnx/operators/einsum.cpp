// Einsum, as matmuls of its operands, two at a time.

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// A label names an axis. It is the code of a letter, or negative for one of the axes that "..." stands for:
/// -1 is the last of those.
using Labels = Shape;

/// An operand or a partial product, with a label for each axis.
struct Term {
  Value value;
  Labels labels;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  Extent extentOf(int64_t label) const { return has(label) ? value.extent(axisOf(label)) : 1; }

  /// The value with its axes in `order`. A label that the term lacks becomes an axis of extent 1, and an axis
  /// that `order` leaves out must have the extent 1.
  Value arranged(const Labels& order) const {
    Shape permutation;
    Extents shape;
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

/// Labels the axes of `value` as `text` says. A repeated label, as in "ii", takes the diagonal.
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
        indicesAlong(value.graph(), value.extent(axis), term.axisOf(labels[axis]), std::ssize(term.labels)));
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
  const auto isLong = [&](int64_t axis) { return term.value.extent(axis) != 1; };
  // A later factor may bring a sum that would overflow f16 back into range.
  if (llvm::any_of(axes, isLong)) term.value = sum(widen(term.value), axes);
  return term;
}

/// The product of two terms, summed over the labels that are not `needed`.
Term contract(const Term& first, const Term& second, const std::set<int64_t>& needed) {
  Term a = sumOut(first, needed, second);
  Term b = sumOut(second, needed, first);
  if (a.value.type() != b.value.type()) {
    a.value = widen(a.value);
    b.value = widen(b.value);
  }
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
  auto join = []<typename List>(List x, const List& y, const List& z) {
    llvm::append_range(x, y);
    llvm::append_range(x, z);
    return x;
  };
  // An axis of extent 1 broadcasts, which `sumOut` takes from the extents' forms alone.
  for (const int64_t label : inner) {
    const Extents both{a.extentOf(label), b.extentOf(label)};
    if (!(both[0] - both[1]).dependsOnData()) {
      if (!decideEqual(both[0], both[1])) both.fixed();
      continue;
    }
    for (Term* term : {&a, &b}) {
      Extents shape = term->value.extents();
      shape[term->axisOf(label)] = broadcastShape({both[0]}, {both[1]}).front();
      term->value = broadcast(term->value, shape);
    }
  }
  const Labels labels = join(batch, rows, columns);
  if (inner.empty()) return {.value = a.arranged(labels) * b.arranged(labels), .labels = labels};
  auto extents = [](const Term& term, const Labels& group) {
    Extents shape;
    for (const int64_t label : group) shape.push_back(term.extentOf(label));
    return shape;
  };
  auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    return reshape(term.arranged(join(batch, down, across)),
                   join(extents(term, batch), Extents{extents(term, down).product()},
                        Extents{extents(term, across).product()}));
  };
  const Value product = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  const Extents shape =
      join(broadcastShape(extents(a, batch), extents(b, batch)), extents(a, rows), extents(b, columns));
  return {.value = reshape(product, shape), .labels = labels};
}

/// The labels of the result. With no "->", they are the axes of "...", and then the letters that appear once,
/// in alphabetical order.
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

/// The labels that the result or a term other than the two at `first` and `second` has.
std::set<int64_t> neededBeyond(const std::vector<Term>& terms, size_t first, size_t second,
                               const Labels& result) {
  std::set<int64_t> needed(result.begin(), result.end());
  for (const auto [index, term] : llvm::enumerate(terms)) {
    if (index != first && index != second) needed.insert(term.labels.begin(), term.labels.end());
  }
  return needed;
}

/// The two terms whose product has the fewest elements. From left to right, "ia,jb,ab->ij" would first make a
/// tensor of all four axes.
std::pair<size_t, size_t> cheapestPair(const std::vector<Term>& terms, const Labels& result) {
  // The search takes time in the cube of the number of terms that it looks at.
  constexpr size_t mostCandidates = 16;
  std::pair<size_t, size_t> best = {0, 1};
  double fewest = infinity;
  for (size_t second = 1; second < std::min(terms.size(), mostCandidates); ++second) {
    for (size_t first = 0; first < second; ++first) {
      double elements = 1;
      for (const int64_t label : neededBeyond(terms, first, second, result))
        elements *= static_cast<double>(
            std::max(nominalSize(terms[first].extentOf(label)), nominalSize(terms[second].extentOf(label))));
      if (elements >= fewest) continue;
      best = {first, second};
      fewest = elements;
    }
  }
  return best;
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
  const DataType type = inputs.front().type();
  for (auto [text, input] : llvm::zip(texts, inputs)) {
    if (input.type() != type)
      invalid(std::format("{} and {} must have the same type", inputs.front().describe(), input.describe()));
    // A product on the way to the result is held in f32, where f16 could overflow.
    terms.push_back(parseTerm(text, inputs.size() > 2 ? widen(input) : input));
  }
  const Labels result = resultLabels(equation, terms);
  while (terms.size() > 1) {
    const auto [first, second] = cheapestPair(terms, result);
    terms[first] = contract(terms[first], terms[second], neededBeyond(terms, first, second, result));
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
  }
  return cast(sumOut(terms.front(), {result.begin(), result.end()}).arranged(result), type);
}

}  // namespace

void addEinsum(Registry& registry) { registry.add("Einsum", einsum); }

}  // namespace warpweld::importer
