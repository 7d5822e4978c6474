#pragma once

#include "runtime/extent/shape_program.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/plan/resize_table.hpp"

namespace warpweld {

/// The sizes of a Plan as the results of a shape program, whose symbols are the extents of all inputs, in
/// order. Plain data. `kernels`, `steps` and `outputShapes` have an entry for each of the plan's.
struct PlanSizes {
  using Slot = ShapeProgram::Slot;
  using Slots = std::vector<Slot>;

  struct Kernel {
    Slot tasks = 0;
    Slot scratchBytes = 0;
    /// For an opaque kernel, its sizes as `setSizes` takes them. The two above then follow from those.
    Slots opaqueSizes;
  };
  struct Argument {
    Slot offset = 0;
    Slot bytes = 0;
    /// How many bytes are set to 0 if the step is skipped.
    Slot zeroedBytes = 0;
  };
  /// A SizeCheck. `symbol` is the number of a pinned one.
  struct Check {
    SizeCheck::Kind kind = SizeCheck::Kind::AtLeast;
    Slot a = 0;
    Slot b = 0;
    uint32_t symbol = 0;
    std::string failure;
  };
  /// Defines `count` data symbols from `firstSymbol` on as the elements of the step's argument, clamped to
  /// `range`.
  struct Read {
    bool isBool = false;
    uint32_t firstSymbol = 0;
    uint32_t count = 0;
    Range range;
  };
  /// Copies the step's first argument into its second.
  struct Copy {
    DataType type = DataType::U8;
    Slots shape;
    Slots fromStrides;
    Slots toStrides;
  };
  /// A `ww.loop`, whose body is the steps that follow. The step's arguments are the first values of those
  /// that are carried, and then the results. The body reads other values where they lie.
  struct Loop {
    /// An extent of a carried value that changes: its symbols in the body and after the loop, and its values.
    struct Varying {
      uint32_t inside = 0;
      uint32_t after = 0;
      Slot first = 0;
      Slot next = 0;
    };
    /// A symbol for an extent of a joined result, which is the sum of `each` over the turns, or else its one
    /// value.
    struct Joined {
      uint32_t symbol = 0;
      Slot each = 0;
      bool isSum = false;
    };

    uint32_t bodySteps = 0;
    Slot turns = 0;
    Slot goesOn = 0;
    std::optional<uint32_t> turnSymbol;
    /// The allocations from which the body reads the carried values, and to which it writes its results.
    std::vector<uint32_t> carried;
    std::vector<uint32_t> returned;
    std::vector<Varying> varying;
    std::vector<Joined> joined;
    /// These are made before each turn.
    std::vector<Check> checks;
    /// The error message for pieces that differ in shape.
    std::string uneven;
  };
  struct Step {
    Slot flops = 0;
    std::vector<Argument> arguments;
    /// The step is skipped if this is 0, since one of its tensors is empty.
    Slot hasElements = 0;
    /// A kernel's are made before it runs, and those of a read or a loop after it.
    std::vector<Check> checks;
    /// The one of these that the step's kind names is set.
    std::optional<Read> read;
    std::optional<Copy> copy;
    std::optional<Loop> loop;
  };
  struct Allocation {
    Slot bytes = 0;
    uint32_t firstStep = 0;
    /// If that is a loop, the allocation lives until the loop has ended.
    uint32_t lastStep = 0;
  };
  /// A constant of the plan that holds the int64 scalars of a kernel. It is empty in the plan itself.
  struct Scalars {
    uint32_t constant = 0;
    Slots values;
  };
  /// The constants of the plan that hold a ResizeTable. They are empty in the plan itself.
  struct Resize {
    ResizeAxis axis;
    Slot inputs = 0;
    Slot outputs = 0;
    Slot taps = 0;
    /// The kernel takes it that `starts` rises by at most `promisedRise` for this slope. 0 if it does not.
    double slope = 0;
    std::optional<uint32_t> starts;
    std::optional<uint32_t> weights;
    DataType weightType = DataType::F32;
  };
  /// The data symbol at which a plan ends, since the rest has to be compiled for its value.
  struct Wanted {
    uint32_t symbol = 0;
    Range range;
  };

  ShapeProgram shapes;
  std::vector<Slots> outputShapes;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  std::vector<Allocation> allocations;
  std::vector<Scalars> scalars;
  std::vector<Resize> resizes;
  std::optional<Wanted> wanted;
  /// Whether a plan with these sizes has to be stepwise.
  bool isStepwise = false;
};

/// How far the starts of a Resize may rise from one output to another at most `steps` later, up to 15.
int64_t promisedRise(int64_t steps, double slope, int64_t taps);

/// The values of the shape program's symbols for the plan's inputs.
Shape symbolValuesOf(const Plan& plan);

// In the following, `values` are the results of the shape program.

/// The value at `slot`, which must be from `low` to `high`. Only a damaged file has one that is not.
int64_t sizeAt(const Shape& values, PlanSizes::Slot slot, int64_t low = 0, int64_t high = int64_t{1} << 40U);
Shape valuesAt(const Shape& values, const PlanSizes::Slots& slots);

/// What a kernel is launched with, apart from its arguments.
struct KernelSizes {
  int64_t tasks = 0;
  int64_t scratchBytes = 0;
  std::optional<OpaqueKernel> opaque;
};
KernelSizes sizesOf(const KernelEntry& kernel, const PlanSizes::Kernel& slots, const Shape& values);

/// The tensors for the constants `starts` and `weights` of a Resize. Those that it lacks are undefined.
std::pair<Tensor, Tensor> tablesOf(const PlanSizes::Resize& resize, const Shape& values);

/// Throws if a run on this machine cannot have that many bytes. `subject` begins the message.
void requireMemory(int64_t bytes, std::string_view subject);

}  // namespace warpweld
