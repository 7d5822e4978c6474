#include "driver/verify/bounds/noise.hpp"

#include <random>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/verify/bounds/rules.hpp"

namespace warpweld::verifier {
namespace {

/// A difference may be this many times as large as the noise that was seen.
constexpr double margin = 4;
/// One trial moves an element across a nearby tie about one time in three. So trials go on while they explain
/// more elements, and end after a run that explains none.
constexpr int mostTrials = 96;
constexpr int mostFruitlessTrials = 24;
/// A large graph is slow to run, so a difference that far exceeds the noise of its first trials is given up
/// on.
constexpr int firstTrials = 3;
constexpr int64_t smallGraphElements = 1 << 20;

/// Moves each element by its error bound: up, down or not at all. An element with no bound may be anything,
/// so with `flipsUnbounded` it becomes NaN if it is finite, and else 0.
Tensor perturbed(const Bounded& result, bool flipsUnbounded, std::minstd_rand& random) {
  if (!result.error.defined()) return result.value;
  const auto move = [&](double value, double error) {
    const double direction = static_cast<double>(random() / 256 % 3) - 1;
    if (flipsUnbounded && std::isinf(error)) return std::isfinite(value) ? std::nan("") : 0.0;
    return error == 0 || direction == 0 ? value : value + direction * error;
  };
  const Tensor moved = mapElements(move, result.value, result.error);
  Tensor tensor = Tensor::allocate(result.value.type(), moved.shape());
  reference::write<double>(tensor, 0, {moved.data<double>(), static_cast<size_t>(moved.size())});
  return tensor;
}

double largestFiniteDistance(const Tensor& a, const Tensor& b) {
  const Tensor distances = mapElements([](double x, double y) { return finiteSize(x - y); }, a, b);
  const double* first = distances.data<double>();
  return distances.size() == 0 ? 0 : *std::max_element(first, first + distances.size());
}

/// Records how the noisy runs changed one value, and tests whether that explains the observed difference.
class NoiseRecord {
 public:
  NoiseRecord(const Recomputed& value, int64_t badElements)
      : value_(&value),
        badElements_(badElements),
        unexplained_(badElements),
        noise_(errorOf({.value = value.reference})) {}

  void add(const Tensor& noisy) {
    noise_ =
        mapElements([](double most, double a, double b) { return std::max(most, margin * distance(a, b)); },
                    noise_, noisy, value_->reference);
    const Tolerance narrower{.relative = value_->tolerance.relative / margin,
                             .absolute = value_->tolerance.absolute / margin};
    noisyElements_ = std::max(noisyElements_, compare("", noisy, value_->reference, narrower).badElements);
    largestNoise_ = std::max(largestNoise_, largestFiniteDistance(noisy, value_->reference));
    Tolerance tolerance = value_->tolerance;
    tolerance.each = noise_;
    const Comparison left = compare("", value_->other, value_->reference, tolerance);
    fruitlessTrials_ = left.badElements < unexplained_ ? 0 : fruitlessTrials_ + 1;
    unexplained_ = left.badElements;
    exceedsNoise_ = left.nonFiniteElements > 0 || left.maxError > margin * largestNoise_ ||
                    static_cast<double>(badElements_) > margin * static_cast<double>(noisyElements_);
  }

  /// Whether each element's difference is within that element's own noise.
  bool explainsDifference() const { return unexplained_ == 0; }
  bool isStalled() const { return fruitlessTrials_ >= mostFruitlessTrials; }
  /// Whether the difference has more or larger errors than the noise has anywhere.
  bool exceedsNoise() const { return exceedsNoise_; }

 private:
  const Recomputed* value_;
  int64_t badElements_;
  int64_t unexplained_;
  int fruitlessTrials_ = 0;
  bool exceedsNoise_ = false;
  /// For each element, its largest change in any run, times the margin.
  Tensor noise_;
  /// The largest change in any run, and the most elements that one run changed noticeably.
  double largestNoise_ = 0;
  int64_t noisyElements_ = 0;
};

bool isSmall(mlir::func::FuncOp function) {
  int64_t elements = 0;
  for (mlir::Operation& op : function.front()) {
    for (const mlir::Value result : op.getResults()) elements += ww::sizeOf(result);
  }
  return elements <= smallGraphElements;
}

/// A target need not round a computed f16 or bf16 dividend. Moving it to its neighbours does not show that if
/// they lie further apart than the divisor, since they may all leave the same remainder. Returns the error
/// of such dividends.
Tensor roundingBeyondDivisor(mlir::Value dividend, std::span<const Tensor> operands) {
  const double unit = formatOf(operands[0].type()).storeUnit;
  mlir::Operation* source = dividend.getDefiningOp();
  if (unit == 0 || source == nullptr || mlir::isa<ww::ConstantOp, ww::CastOp>(source)) return {};
  const auto error = [&](double a, double b) {
    const double rounding = unit * finiteSize(a);
    return 2 * rounding >= std::fabs(b) ? rounding : 0;
  };
  return mapElements(error, operands[0], operands[1]);
}

std::vector<Tensor> evaluateNoisily(mlir::Operation* op, std::span<const Tensor> operands,
                                    bool flipsUnbounded, std::minstd_rand& random) {
  if (auto loop = mlir::dyn_cast<ww::LoopOp>(op)) {
    return reference::iterate(loop, operands, [&](std::span<const Tensor> inputs) {
      return reference::runBlock(ww::bodyOf(loop).front(), inputs,
                                 [&](mlir::Operation* inner, std::span<const Tensor> values) {
                                   return evaluateNoisily(inner, values, flipsUnbounded, random);
                                 });
    });
  }
  if (mlir::isa<ww::ReadOp>(op)) return reference::evaluate(op, operands);
  std::vector<Bounded> exact;
  for (const Tensor& operand : operands) exact.push_back({.value = operand});
  if (mlir::isa<ww::RemOp>(op)) exact[0].error = roundingBeyondDivisor(op->getOperand(0), operands);
  return {perturbed(evaluateBounded(op, exact, {.typical = true})[0], flipsUnbounded, random)};
}

/// Computes `values` with random rounding errors. Empty if the noise pushed an index out of range.
std::vector<Tensor> computeNoisily(const ImportedModel& imported, std::span<const mlir::Value> values,
                                   const Adoptions& adoptions, int trial) {
  std::minstd_rand random(1 + 7919 * trial);
  const auto evaluate = [&](mlir::Operation* op, std::span<const Tensor> operands) {
    return evaluateNoisily(op, operands, /*flipsUnbounded=*/trial == 1, random);
  };
  try {
    return computeWith(imported, values, adopting(adoptions, evaluate));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput) throw;
    return {};
  } catch (const OtherSize&) {
    return {};
  }
}

}  // namespace

std::vector<bool> explainedByRounding(const ImportedModel& imported, std::span<const Recomputed> values,
                                      const Adoptions& adoptions) {
  std::vector<bool> explained(values.size(), true);
  std::map<size_t, NoiseRecord> undecided;
  for (const auto [position, value] : llvm::enumerate(values)) {
    const bool isResized = value.other.shape() != value.reference.shape();
    const int64_t badElements =
        isResized ? 1 : compare("", value.other, value.reference, value.tolerance).badElements;
    explained[position] = badElements == 0;
    if (badElements > 0) undecided.try_emplace(position, value, badElements);
  }
  const bool isLarge = !isSmall(imported.function());
  for (int trial = 0; trial < mostTrials && !undecided.empty(); ++trial) {
    imported.progress("measuring the effect of rounding", trial, mostTrials);
    std::vector<mlir::Value> wanted;
    for (const auto& [position, record] : undecided) wanted.push_back(values[position].value);
    auto entry = undecided.begin();
    for (const Tensor& noisy : computeNoisily(imported, wanted, adoptions, trial)) {
      auto& [position, record] = *entry;
      const Shape& shape = values[position].reference.shape();
      if (values[position].other.shape() != shape) {
        // Rounding explains another size from the data if it can change that size at all.
        explained[position] = noisy.shape() != shape;
      } else if (noisy.shape() == shape) {
        record.add(noisy);
        explained[position] = record.explainsDifference();
      }
      const bool isHopeless =
          record.isStalled() || (isLarge && trial + 1 >= firstTrials && record.exceedsNoise());
      entry = explained[position] || isHopeless ? undecided.erase(entry) : std::next(entry);
    }
  }
  return explained;
}

}  // namespace warpweld::verifier
