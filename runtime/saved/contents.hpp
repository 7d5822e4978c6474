#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/plan/pinned_sizes.hpp"
#include "runtime/plan/symbolic_plan.hpp"

namespace warpweld::saved {

/// Code for ranges of extents: the inputs from `smallest` to `largest` that the plan serves.
struct Ranges {
  std::shared_ptr<const SymbolicPlan> plan;
  Signature smallest;
  Signature largest;
};

/// The code for one architecture and one signature. If it has `ranges`, that signature is only one of those
/// that it serves, and `plan` is the instance for it.
struct SavedVariant {
  Signature signature;
  std::shared_ptr<const Plan> plan;
  PinnedSizes pinnedSizes;
  /// What compiling had to say. A file stores only the warnings.
  Compilation notes;
  /// Functions that fill the constants which are repacked from other constants (see panels.hpp), each once.
  /// Call `fillConstants` before reading the plan's constants.
  std::vector<std::function<void()>> fillers;
  std::optional<Ranges> ranges;
  bool serves(const Signature& wanted) const {
    return ranges ? warpweld::serves(*ranges->plan, wanted) : sameSignature(signature, wanted);
  }

  void fillConstants() const {
    for (const auto& fill : fillers) fill();
  }
};

/// What a `.ww` file holds. There is at least one variant, and all are for one target.
struct Contents {
  Metadata metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<SavedVariant> variants;
};

/// Encodes a `.ww` file and passes it to `write`, in pieces. Equal tensors and equal code are stored once.
void encode(const Contents& contents, const std::function<void(std::span<const std::string_view>)>& write);

/// Decodes a `.ww` file. `file` is uint8 and aligned to 64 bytes, and the weights are views of it. The caller
/// puts the file's name in front of an error's message.
Contents decode(const Tensor& file);

/// Throws unless every index and offset of a variant stays within what it refers to. What the machine code
/// does cannot be checked.
void checkVariant(const Contents& contents, const SavedVariant& variant);

/// The part of that which checks the ports and the steps' arguments of a plan with constant sizes.
void checkMemoryOf(const Plan& plan);

/// Throws unless instances can be made of `ranges`, each of which `checkVariant` must then check.
void checkRanges(const Ranges& ranges);

}  // namespace warpweld::saved
