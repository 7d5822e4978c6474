#include "runtime/program/variant_cache.hpp"

#include <algorithm>
#include <chrono>
#include <unordered_set>

#include "runtime/base/float_mode.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/compilation.hpp"

namespace warpweld {
namespace {

/// An estimate of the memory that a plan holds, without the constants in `counted`, to which it adds its own.
int64_t ownBytes(const Plan& plan, std::unordered_set<const void*>& counted) {
  // Counting even the smallest plan as this much also bounds the number of variants that a run searches.
  constexpr int64_t leastBytes = 128 << 10;
  constexpr int64_t bytesOfStep = 2 << 10;
  int64_t bytes = leastBytes + bytesOfStep * std::ssize(plan.steps);
  // Code is held twice: as data, and where it is mapped to run.
  for (const CodeModule& module : plan.modules) bytes += 2 * std::ssize(module.bytes);
  for (const Tensor& constant : plan.constants) {
    if (counted.insert(constant.rawData()).second)
      bytes += constant.size() * static_cast<int64_t>(sizeOf(constant.type()));
  }
  return bytes;
}

}  // namespace

void Variant::compile(const PlanCompiler& compiler, const Binder& inputs) {
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(stopPollMilliseconds))) throwIfStopped();
  if (isCompiled()) return;
  const DefaultFloatMode floatMode;
  const auto start = std::chrono::steady_clock::now();
  compiled_ = compiler(signature_, shapes_, pinned_);
  inputs_ = compiledInputs(inputs.values(), signature_);
  inputPositions_.clear();
  for (const Port& port : plan().inputs) inputPositions_.push_back(inputs.positionOf(port.name));
  if (compiled_.loadAtOnce) {
    executable_ = compiled_.load();
    isLoaded_ = true;
  }
  seconds_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  isCompiled_ = true;
}

Compilation Variant::compilation() const {
  Compilation compilation = compiled_.describe();
  compilation.inputs = inputs_;
  compilation.seconds = seconds_;
  return compilation;
}

Executable& Variant::executable() {
  if (!isLoaded_.load(std::memory_order_acquire)) {
    const std::scoped_lock lock(mutex_);
    if (!executable_) executable_ = compiled_.load();
    isLoaded_ = true;
  }
  return *executable_;
}

std::shared_ptr<Variant> VariantCache::find(const Bound& inputs) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.variant->isCompiled() && hasSignature(inputs_.values(), inputs, entry.variant->signature());
  });
  if (found == entries_.end()) return nullptr;
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front().variant;
}

std::shared_ptr<Variant> VariantCache::obtain(Signature signature, Shapes shapes, bool keep,
                                              PinnedSizes pinned) {
  std::shared_ptr<Variant> variant =
      insert(std::make_shared<Variant>(std::move(signature), shapes, std::move(pinned)), keep);
  try {
    variant->compile(compiler_, inputs_);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_,
                  [&](const Entry& entry) { return entry.variant == variant && !variant->isCompiled(); });
    throw;
  }
  // Another thread that wanted this variant may have been stopped meanwhile, and erased its entry.
  insert(variant, keep);
  // Evicting comes last, so that a shape which fails pushes out none that work.
  evict();
  return variant;
}

std::vector<std::shared_ptr<Variant>> VariantCache::compiled() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Entry> entries = entries_;
  std::ranges::sort(entries, {}, &Entry::number);
  std::vector<std::shared_ptr<Variant>> variants;
  for (const Entry& entry : entries) {
    if (entry.variant->isCompiled()) variants.push_back(entry.variant);
  }
  return variants;
}

std::shared_ptr<Variant> VariantCache::insert(const std::shared_ptr<Variant>& variant, bool keep) {
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.variant->pinned() == variant->pinned() &&
           sameSignature(entry.variant->signature(), variant->signature());
  });
  if (found == entries_.end()) found = entries_.insert(entries_.begin(), {variant, inserted_++});
  const bool isFurther = variant->isCompiled() && !found->variant->isCompiled();
  if (isFurther || (variant->shapes() == Shapes::Fixed && !found->variant->isSpecialised()))
    found->variant = variant;
  found->kept = found->kept || keep;
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front().variant;
}

std::vector<VariantCache::Entry> VariantCache::evict() {
  const std::scoped_lock lock(mutex_);
  std::vector<Entry> staying;
  std::vector<Entry> evicted;
  std::unordered_set<const void*> constants;
  size_t droppable = 0;
  size_t instances = 0;
  int64_t spare = spareBytes;
  for (const Entry& entry : entries_) {
    bool stays = true;
    if (entry.variant->isCompiled() && entry.variant->plan().origin) {
      stays = entry.kept || ++instances <= instanceCapacity;
    } else if (entry.variant->isCompiled()) {
      const int64_t bytes = ownBytes(entry.variant->plan(), constants);
      if (!entry.kept && ++droppable > capacity) {
        spare -= bytes;
        stays = entry.variant->plan().target == Target::Cpu && spare >= 0;
      }
    }
    (stays ? staying : evicted).push_back(entry);
  }
  entries_ = std::move(staying);
  return evicted;
}

}  // namespace warpweld
