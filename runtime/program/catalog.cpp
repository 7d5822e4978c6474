#include "runtime/program/catalog.hpp"

#include <algorithm>
#include <format>

#include "runtime/plan/compilation.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::saved {
namespace {

/// One indented line from `describe` for each variant, without duplicates.
template <typename Describe>
std::string linesOf(const std::vector<const SavedVariant*>& variants, const Describe& describe) {
  std::vector<std::string> lines;
  std::string text;
  for (const SavedVariant* variant : variants) {
    std::string line = describe(*variant);
    if (std::ranges::find(lines, line) == lines.end()) text += "\n  " + lines.emplace_back(std::move(line));
  }
  return text;
}

/// Whether inputs like `wanted` can be copied into the strides of `saved`.
bool canTake(const Signature& saved, Signature wanted) {
  for (size_t position = 0; position < saved.size(); ++position) {
    const InputForm& form = saved[position];
    if (form.strides == wanted[position].strides) continue;
    const auto* anywhere = reinterpret_cast<const uint8_t*>(&form);
    if (overlapsItself(Tensor::view(anywhere, form.shape, form.strides))) return false;
    wanted[position].strides = form.strides;
  }
  return sameSignature(saved, wanted);
}

Signature withoutStrides(Signature signature) {
  for (InputForm& form : signature) form.strides.clear();
  return signature;
}

/// Names the first axis of `wanted` that lies outside the ranges, or gives nothing.
std::string whyOutside(std::span<const ValueInfo> inputs, const Ranges& ranges, const Signature& wanted) {
  for (size_t position = 0; position < inputs.size(); ++position) {
    const Shape& shape = wanted[position].shape;
    const Shape& low = ranges.smallest[position].shape;
    const Shape& high = ranges.largest[position].shape;
    for (size_t axis = 0; axis < std::min({shape.size(), low.size(), inputs[position].shape.size()});
         ++axis) {
      if (shape[axis] >= low[axis] && shape[axis] <= high[axis]) continue;
      return std::format(R"(dimension "{}" of input "{}" is {}, which is outside {}..{})",
                         inputs[position].shape[axis].name, inputs[position].name, shape[axis], low[axis],
                         high[axis]);
    }
  }
  return {};
}

}  // namespace

Catalog::Catalog(Contents contents, LoadOptions options)
    : contents_(std::move(contents)), options_(std::move(options)) {
  if (options_.threads < 0)
    throw Error(ErrorKind::InvalidInput, std::format("the number of threads cannot be {}", options_.threads));
  if (options_.device != 0 && contents_.variants.front().plan->target == Target::Cpu)
    throw Error(ErrorKind::InvalidInput, "only the cuda and hip targets have devices to choose from");
  Candidates all;
  for (const SavedVariant& variant : contents_.variants) {
    all.push_back(&variant);
    if (options_.arch.empty() || variant.plan->arch == options_.arch) allowed_.push_back(&variant);
  }
  if (!allowed_.empty()) return;
  throw Error(ErrorKind::InvalidInput,
              std::format("the saved program has no code for {}; it was compiled for:{}", options_.arch,
                          linesOf(all, [](const SavedVariant& variant) { return variant.plan->arch; })));
}

void Catalog::checkMachine() const { requireRunnable(allowed_); }

bool Catalog::hasRanges() const {
  return std::ranges::any_of(allowed_,
                             [](const SavedVariant* variant) { return variant->ranges.has_value(); });
}

Signature Catalog::nearest(const Signature& wanted) const {
  const SavedVariant& variant = best(wanted);
  return variant.ranges ? withoutStrides(wanted) : variant.signature;
}

CompiledPlan Catalog::load(const Signature& signature, const PinnedSizes& pinned) const {
  const SavedVariant& variant = best(signature, pinned);
  if (!variant.serves(signature))
    throw Error(ErrorKind::Internal, "a saved program was asked for strides that it lacks");
  variant.fillConstants();
  CompiledPlan compiled{.plan = variant.plan};
  if (variant.ranges) {
    compiled.plan = instantiate(*variant.ranges->plan, signature);
    checkVariant(contents_, {signature, compiled.plan});
  }
  std::vector<std::string> warnings = variant.notes.warnings;
  const std::shared_ptr<const Plan> described = compiled.plan;
  if (fitness(variant).needsPtx) {
    compiled.plan = withPtx(*compiled.plan);
    warnings.push_back(std::format(
        "the saved program has no machine code for this GPU, so the driver compiles its PTX for {}",
        variant.plan->arch));
  }
  compiled.describe = [described, warnings] { return compilationOf(*described, warnings); };
  compiled.load = [plan = compiled.plan, options = options_] {
    return plan->target == Target::Cpu ? loadOnCpu(plan, options.threads, options.spin)
                                       : loadOnGpu(plan, options.device);
  };
  return compiled;
}

const SavedVariant& Catalog::best(const Signature& wanted, const PinnedSizes& pinned) const {
  Candidates candidates = allowed_;
  std::erase_if(candidates, [&](const SavedVariant* variant) {
    return variant->ranges ? !variant->serves(withoutStrides(wanted)) : !canTake(variant->signature, wanted);
  });
  if (candidates.empty()) refuse(wanted);
  std::erase_if(candidates, [&](const SavedVariant* variant) { return variant->pinnedSizes != pinned; });
  if (candidates.empty()) {
    throw Error(ErrorKind::InvalidInput,
                std::format("the model needs code for each value of a size from the data, and the saved "
                            "program has none for {}",
                            pinned.empty() ? "these inputs" : std::to_string(pinned.rbegin()->second)));
  }
  requireRunnable(candidates);
  return **std::ranges::max_element(candidates, {}, [&](const SavedVariant* variant) {
    return std::pair(fitness(*variant).rank, !variant->ranges && sameSignature(variant->signature, wanted));
  });
}

void Catalog::refuse(const Signature& wanted) const {
  std::string reason;
  const auto describeInputs = [&](const SavedVariant& variant) {
    if (!variant.ranges) return describe(contents_.inputs, variant.signature);
    const std::string outside = whyOutside(contents_.inputs, *variant.ranges, wanted);
    reason = ": " + (outside.empty() ? "the model does not take these sizes together" : outside);
    return std::format("{} up to {}", describe(contents_.inputs, variant.ranges->smallest),
                       describe(contents_.inputs, variant.ranges->largest));
  };
  const std::string lines = linesOf(allowed_, describeInputs);
  throw Error(ErrorKind::InvalidInput,
              std::format("the saved program has no code for {}{}; it was compiled for:{}",
                          describe(contents_.inputs, wanted), reason, lines));
}

const Fitness& Catalog::fitness(const SavedVariant& variant) const {
  const std::scoped_lock lock(mutex_);
  if (fitnesses_.empty()) {
    const Machine machine = machineFor(*variant.plan, options_.device);
    for (const SavedVariant& each : contents_.variants) fitnesses_.push_back(fitnessOf(*each.plan, machine));
  }
  return fitnesses_[&variant - contents_.variants.data()];
}

void Catalog::requireRunnable(const Candidates& candidates) const {
  if (std::ranges::any_of(candidates,
                          [&](const SavedVariant* variant) { return fitness(*variant).rank > 0; }))
    return;
  const auto obstacle = [&](const SavedVariant& variant) {
    return std::format("code for {}: {}", variant.plan->arch, fitness(variant).obstacle);
  };
  throw Error(
      ErrorKind::Device,
      std::format("the saved program cannot run here:{}\n  compile the model with this machine's --arch",
                  linesOf(candidates, obstacle)));
}

}  // namespace warpweld::saved
