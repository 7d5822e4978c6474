#pragma once

#include <mutex>

#include "runtime/program/variant_cache.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/fitness.hpp"

namespace warpweld::saved {

/// Takes the compiler's place in a program that was loaded from a file. The file has a variant, which is a
/// plan, for each architecture and each signature (the inputs' types, shapes and strides). Among those with
/// the right shapes, the catalog prefers the newest architecture that this machine runs, and then equal
/// strides.
class Catalog {
 public:
  /// Throws if `options` name an architecture that `contents` lack.
  Catalog(Contents contents, LoadOptions options);

  const Contents& contents() const { return contents_; }

  /// Whether a variant serves ranges of extents, so that there is no small number of signatures.
  bool hasRanges() const;

  /// Throws unless this machine can run one of the variants.
  void checkMachine() const;

  /// The signature of the variant to run for `wanted`. Its shapes are the same, but its strides may differ,
  /// and the caller then copies the inputs. Throws if no variant has those shapes, or if this machine can run
  /// none.
  Signature nearest(const Signature& wanted) const;

  /// Returns the plan for `signature`, which must be one that `nearest` returned.
  CompiledPlan load(const Signature& signature, const PinnedSizes& pinned) const;

 private:
  using Candidates = std::vector<const SavedVariant*>;

  const SavedVariant& best(const Signature& wanted, const PinnedSizes& pinned = {}) const;
  [[noreturn]] void refuse(const Signature& wanted) const;
  const Fitness& fitness(const SavedVariant& variant) const;
  void requireRunnable(const Candidates& candidates) const;

  Contents contents_;
  LoadOptions options_;
  /// The variants that the options allow.
  Candidates allowed_;
  mutable std::mutex mutex_;
  /// How well each variant of `contents_` suits this machine. Filled on first use, since that queries the
  /// machine.
  mutable std::vector<Fitness> fitnesses_;
};

}  // namespace warpweld::saved
