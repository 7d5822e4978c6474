#pragma once

#include <map>

#include "driver/compile/pipeline.hpp"
#include "runtime/plan/arena.hpp"

namespace warpweld::pipeline {

/// Turns a module's kernels into the steps of a plan, and assigns memory to each buffer. It notes every size
/// in a PlanSizes too. Where a size is symbolic, the plan itself gets its actual value, or 0 if that depends
/// on the data.
class Planner {
 public:
  /// The sizes are added to `shapes`.
  Planner(mlir::ModuleOp module, Plan& plan, ShapeProgramBuilder& shapes);

  // Fusions are added in the order in which they run.

  /// Adds a step for each of a fusion's launches. `checks` are what its code needs of sizes from the data.
  void add(ww::FusionOp fusion, const kernel::Kernel& kernel, std::span<const kernel::Launch> launches,
           std::span<const SizeCheck> checks);

  /// These add the steps for a fusion of a read, a concat or a loop, and return the buffers that each step
  /// takes. A loop's body follows it, up to `endLoop`.
  std::vector<kernel::Launch> addRead(ww::FusionOp fusion, const kernel::Kernel& kernel);
  std::vector<kernel::Launch> addCopies(ww::FusionOp fusion, const kernel::Kernel& kernel);
  std::vector<kernel::Launch> beginLoop(ww::FusionOp fusion, const kernel::Kernel& kernel);
  void endLoop(ww::FusionOp fusion);

  /// The sizes of all that was added.
  PlanSizes finish();

  /// Places the arena's buffers in a plan whose sizes are constants.
  void placeArena();

 private:
  /// A BufferRef with its sizes as extents. In the arena, `index` is the number of an allocation.
  struct Place {
    Space space = Space::Arena;
    uint32_t index = 0;
    Extent offset;
    Extent bytes;
  };

  Place place(ww::FusionOp fusion, const kernel::Kernel& kernel, const kernel::Buffer& buffer);
  Place constant(const Tensor& data);
  /// Adds a constant that each instance or each run fills.
  uint32_t placeholder();
  uint32_t resizeTable(const kernel::Buffer& buffer);

  Place allocate(const Extent& bytes);
  Place memoryOf(mlir::Value value);
  /// Keeps the memory alive for the step that is being added.
  void use(const Place& place);

  PlanSizes::Step& addStep(ww::FusionOp fusion, Step::Kind kind, std::span<const Place> arguments);
  std::vector<PlanSizes::Check> slotsOf(std::span<const SizeCheck> checks);

  /// Where an operand of a concat lies in the concat's result. Its kernel writes it there, with no copy.
  struct Part {
    mlir::Value whole;
    Extent offset;
  };

  Plan* plan_;
  ShapeProgramBuilder* shapes_;
  PlanSizes sizes_;
  Place counters_;
  llvm::DenseMap<mlir::Value, Part> parts_;
  llvm::DenseMap<mlir::Value, Place> values_;
  std::vector<Allocation> allocations_;
  std::map<std::pair<const void*, int64_t>, uint32_t> constants_;
  /// What each of `sizes_.resizes` is for.
  std::vector<kernel::SymbolicResize> resizes_;
  /// The steps of the loops whose bodies are being added, outermost first.
  std::vector<size_t> loops_;
};

/// The actual extents, with -1 for those that depend on the data.
Shape knownShape(const Extents& extents);

/// An input or output of a function as a port.
Port portOf(mlir::StringAttr name, mlir::Value value);

}  // namespace warpweld::pipeline
