// RNN, GRU and LSTM, as loops over time.

#include "compiler/onnx/operators/recurrent.hpp"

#include <format>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// A pointwise ONNX operator, as the `activations` attribute names it.
struct Activation {
  NodeDef definition;

  Value operator()(const Node& node, Value x) const {
    if (node.hasAttr("clip")) x = clip(x, -node.attr<double>("clip"), node.attr<double>("clip"));
    return node.call(definition.type, {x}, definition.attributes);
  }
};

/// The activations of all directions, in order; `names` are one direction's defaults. Each activation
/// consumes an entry of `activation_alpha` and of `activation_beta` only if it has that parameter.
std::vector<Activation> readActivations(const Node& node, std::vector<std::string> names,
                                        int64_t directions) {
  static const std::map<std::string, int> parameterCounts = {
      {"Relu", 0},        {"Tanh", 0},      {"Sigmoid", 0},        {"Softsign", 0},
      {"Softplus", 0},    {"LeakyRelu", 1}, {"Affine", 2},         {"ScaledTanh", 2},
      {"HardSigmoid", 2}, {"Elu", 1},       {"ThresholdedRelu", 1}};
  const size_t count = names.size() * directions;
  if (directions == 2) llvm::append_range(names, std::vector(names));
  names = node.attr("activations", names);
  if (names.size() < count) invalid(std::format("it needs {} activations", count));
  auto alphas = node.attr("activation_alpha", std::vector<double>());
  auto betas = node.attr("activation_beta", std::vector<double>());
  std::vector<Activation> activations;
  for (const std::string& name : llvm::ArrayRef(names).take_front(count)) {
    const auto parameters = parameterCounts.find(name);
    if (parameters == parameterCounts.end()) unsupported(std::format("there is no activation \"{}\"", name));
    NodeDef definition{.type = name};
    auto take = [&](const char* attribute, std::vector<double>& list) {
      if (list.empty()) return;
      definition.attributes[attribute] = list.front();
      list.erase(list.begin());
    };
    if (parameters->second > 0) take("alpha", alphas);
    if (parameters->second > 1) take("beta", betas);
    activations.push_back({std::move(definition)});
  }
  return activations;
}

/// The recurrent weights, biases and activations of one direction.
struct Cell {
  const Node& node;
  int64_t hidden;
  /// Multiplies the state by the weights of `count` gates, from `first` on.
  std::function<Value(Value h, int64_t first, int64_t count)> recurrence;
  Value recurrenceBias;
  Value peepholes;
  std::span<const Activation> activations;

  Value gates(Value all, int64_t first, int64_t count = 1) const {
    return slice(all, -1, first * hidden, count * hidden);
  }
  Value recur(Value h, int64_t first, int64_t count) const {
    return recurrence(h, first, count) + gates(recurrenceBias, first, count);
  }
  Value activate(size_t index, Value x) const { return activations[index](node, x); }
};

/// One time step: computes the next states from the projected input and the states, each [batch, ...].
using Step = Values (*)(const Cell&, Value, const Values&);

Values rnnStep(const Cell& cell, Value x, const Values& states) {
  return {cell.activate(0, x + cell.recur(states[0], 0, 1))};
}

Values gruStep(const Cell& cell, Value x, const Values& states) {
  const Value h = states[0];
  const Value both = cell.activate(0, cell.gates(x, 0, 2) + cell.recur(h, 0, 2));
  const Value update = cell.gates(both, 0);
  const Value reset = cell.gates(both, 1);
  const Value memory =
      cell.node.flag("linear_before_reset") ? reset * cell.recur(h, 2, 1) : cell.recur(reset * h, 2, 1);
  return {(1 - update) * cell.activate(1, cell.gates(x, 2) + memory) + update * h};
}

Values lstmStep(const Cell& cell, Value x, const Values& states) {
  const Value all = x + cell.recur(states[0], 0, 4);
  auto gate = [&](int64_t index, Value c) {
    const Value sum = cell.gates(all, index);
    return cell.activate(0, cell.peepholes ? sum + cell.gates(cell.peepholes, index) * c : sum);
  };
  const Value input = gate(0, states[1]);
  const Value forget = cell.node.flag("input_forget") ? 1 - input : gate(2, states[1]);
  const Value c = forget * states[1] + input * cell.activate(1, cell.gates(all, 3));
  return {gate(1, c) * cell.activate(2, c), c};
}

struct CellKind {
  Step step;
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
};

class Recurrence {
 public:
  /// With a `product`, the caller states the number of `hidden` units.
  Recurrence(const Node& node, CellKind kind, int64_t hidden = 0, WeightProduct product = {})
      : node_(node),
        product_(std::move(product)),
        kind_(std::move(kind)),
        x_(timeMajor(widen(node.input(0, 3)))),
        hidden_(product_ ? hidden : node.input(2, 3).dim(2)),
        // Early opsets misspelt the default.
        backward_(node.choice<std::vector<bool>>("direction", {{"forward", {false}},
                                                               {"foward", {false}},
                                                               {"reverse", {true}},
                                                               {"bidirectional", {false, true}}})),
        activations_(readActivations(node, kind_.activations, std::ssize(backward_))) {}

  /// Y, and then each final state.
  Values import() const {
    if (node_.attr("hidden_size", hidden_) != hidden_)
      invalid("hidden_size does not fit " + node_.input(2).describe());
    std::vector<Values> parts(1 + kind_.states);
    for (int64_t direction = 0; direction < std::ssize(backward_); ++direction) {
      for (auto [list, value] : llvm::zip(parts, run(direction))) list.push_back(unsqueeze(value, -3));
    }
    Values results;
    for (const Values& list : parts) {
      Value all = concat(list, -3);
      if (node_.flag("layout")) all = results.empty() ? transpose(all, {2, 0, 1, 3}) : timeMajor(all);
      results.push_back(cast(all, node_.input(0).type()));
    }
    return results;
  }

 private:
  Value timeMajor(Value x) const { return node_.flag("layout") ? transpose(x, {1, 0, 2}) : x; }

  /// One direction's part of an input, which must have `shape`; zeros if there is no such input.
  Value parameter(size_t index, int64_t direction, Extents shape) const {
    if (!node_.has(index)) return node_.graph().splat(x_.type(), shape, 0);
    const bool isInitialState = index == 5 || index == 6;
    const Value all = isInitialState ? timeMajor(node_.input(index)) : node_.input(index);
    shape.insert(shape.begin(), std::ssize(backward_));
    if (!std::ranges::equal(all.extents(), shape, requireEqual)) {
      invalid(
          std::format("input {} is {}, but must have the shape {}", index, all.describe(), describe(shape)));
    }
    return widen(select(conform(all, shape), 0, direction));
  }

  Values run(int64_t direction) const {
    const int64_t width = kind_.gates * hidden_;
    const Extent steps = x_.extent(0);
    const Value bias = parameter(3, direction, {2 * width});
    const auto weights = [&](size_t index, const Extent& depth) {
      return product_ ? Value() : transpose(parameter(index, direction, {width, depth}), {1, 0});
    };
    const Value forInput = weights(1, node_.input(1, 3).extent(2));
    const Value projected =
        (product_ ? product_(x_, 1, direction) : matmul(x_, forInput)) + slice(bias, 0, 0, width);
    const Value forState = weights(2, hidden_);
    const auto recurrence = [&](Value h, int64_t first, int64_t count) {
      return product_ ? slice(product_(h, 2, direction), -1, first * hidden_, count * hidden_)
                      : matmul(h, slice(forState, -1, first * hidden_, count * hidden_));
    };
    const Cell cell{.node = node_,
                    .hidden = hidden_,
                    .recurrence = recurrence,
                    .recurrenceBias = slice(bias, 0, width, width),
                    .peepholes = node_.has(7) ? parameter(7, direction, {3 * hidden_}) : Value(),
                    .activations = std::span(activations_).subspan(direction * kind_.activations.size())};
    Items initial;
    for (size_t i = 0; i < kind_.states; ++i)
      initial.emplace_back(parameter(5 + i, direction, {x_.extent(1), hidden_}));
    const bool isBackward = backward_[direction];
    Values results =
        tensorsOf(iterate(node_.graph(), steps, initial, [&](const Extent& number, const Items& carried) {
          const Extent time = isBackward ? steps - 1 - number : number;
          const Values states = tensorsOf(carried);
          const Values next = kind_.step(cell, rowAt(projected, 0, time), states);
          // Past the end of its sequence, an entry of the batch keeps its state and gives zeros.
          const Value active = node_.has(4) ? time < reshape(node_.input(4), {x_.extent(1), 1}) : Value();
          Turn turn{.pieces = {unsqueeze(active ? where(active, next[0], 0) : next[0], 0)}};
          for (const auto [state, value] : llvm::zip_equal(states, next))
            turn.carried.emplace_back(active ? where(active, value, state) : value);
          return turn;
        }));
    if (isBackward) results.back() = slice(results.back(), 0, steps - 1, steps, -1);
    std::ranges::rotate(results, results.end() - 1);
    return results;
  }

  const Node& node_;
  WeightProduct product_;
  CellKind kind_;
  Value x_;
  int64_t hidden_;
  /// For each direction, whether it runs backward in time.
  std::vector<bool> backward_;
  std::vector<Activation> activations_;
};

}  // namespace

Values lstm(const Node& node, int64_t hidden, const WeightProduct& product) {
  const CellKind kind{.step = lstmStep, .gates = 4, .states = 2, .activations = {"Sigmoid", "Tanh", "Tanh"}};
  return Recurrence(node, kind, hidden, product).import();
}

void addRecurrent(Registry& registry) {
  registry.add("RNN", [](const Node& node) {
    return Recurrence(node, {.step = rnnStep, .gates = 1, .states = 1, .activations = {"Tanh"}}).import();
  });
  registry.add("GRU", [](const Node& node) {
    return Recurrence(node, {.step = gruStep, .gates = 3, .states = 1, .activations = {"Sigmoid", "Tanh"}})
        .import();
  });
  registry.add("LSTM", [](const Node& node) { return lstm(node, 0, {}); });
}

}  // namespace warpweld::importer
