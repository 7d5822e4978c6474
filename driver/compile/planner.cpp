#include "driver/compile/planner.hpp"

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "runtime/extent/symbols.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::pipeline {
namespace {

using Kind = kernel::Buffer::Kind;

int64_t knownSize(const Extent& size) { return size.dependsOnData() ? 0 : size.actual(); }

uint32_t numberOfSymbol(const Extent& symbol) { return symbol.dataSymbolsEnd() - 1; }

/// An extent that is 0 if a run has to skip the fusion's kernel. A scatter does its work with no updates too.
Extent hasElements(ww::FusionOp fusion) {
  if (ww::opaqueIn(fusion) != nullptr) return ww::hasElements(fusion.getResults());
  auto values = llvm::to_vector_of<mlir::Value>(fusion.getBody()->getArguments());
  for (mlir::Operation& op : *fusion.getBody()) llvm::append_range(values, op.getResults());
  return ww::hasElements(values);
}

bool mayBeZeros(ww::FusionOp fusion, const kernel::Buffer& buffer) {
  return buffer.kind == Kind::Result &&
         ww::mayFillWithZeros(fusion.getBody()->getTerminator()->getOperand(buffer.position).getDefiningOp());
}

Extent bytesOf(const kernel::Buffer& buffer) {
  return (buffer.bounds.high + 1) * (kernel::bitsOf(buffer.type) / 8);
}

}  // namespace

Shape knownShape(const Extents& extents) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(extent.dependsOnData() ? -1 : extent.actual());
  return shape;
}

Port portOf(mlir::StringAttr name, mlir::Value value) {
  const Shape shape = knownShape(ww::extentsOf(value));
  return {name.str(), ww::dataType(value), shape,
          llvm::is_contained(shape, -1) ? Shape() : ww::layoutOf(value).actual()};
}

Planner::Planner(mlir::ModuleOp module, Plan& plan, ShapeProgramBuilder& shapes)
    : plan_(&plan), shapes_(&shapes) {
  mlir::func::FuncOp function = ww::mainFunction(module);
  for (const mlir::BlockArgument argument : function.getArguments()) {
    values_[argument] = {Space::Input, argument.getArgNumber()};
    plan.inputs.push_back(portOf(
        function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ww::nameAttribute), argument));
  }
  module.walk([&](ww::ConcatOp concat) {
    if (mlir::isa<ww::FusionOp>(concat->getParentOp())) return;
    const Extent bytesEach =
        ww::layoutOf(concat)[concat.getAxis()] * static_cast<int64_t>(sizeOf(ww::dataType(concat)));
    Extent offset;
    for (const mlir::Value part : concat.getInputs()) {
      parts_[part] = {concat, offset};
      offset += ww::extentsOf(part)[concat.getAxis()] * bytesEach;
    }
  });
  for (mlir::OpOperand& use : function.front().getTerminator()->getOpOperands()) {
    values_[use.get()] = {Space::Output, use.getOperandNumber()};
    plan.outputs.push_back(
        portOf(function.getResultAttrOfType<mlir::StringAttr>(use.getOperandNumber(), ww::nameAttribute),
               use.get()));
    sizes_.outputShapes.push_back(shapes.add(ww::extentsOf(use.get())));
  }
  sizes_.isStepwise = ww::isStepwise(module);
}

Planner::Place Planner::constant(const Tensor& data) {
  const int64_t bytes = data.size() * static_cast<int64_t>(sizeOf(data.type()));
  const auto [entry, isNew] = constants_.try_emplace({data.rawData(), bytes}, plan_->constants.size());
  if (isNew) plan_->constants.push_back(data);
  return {Space::Constant, entry->second, 0, bytes};
}

uint32_t Planner::placeholder() {
  plan_->constants.push_back(Tensor::allocate(DataType::I64, {0}));
  return plan_->constants.size() - 1;
}

uint32_t Planner::resizeTable(const kernel::Buffer& buffer) {
  const kernel::SymbolicResize& wanted = *buffer.resize;
  const bool isStarts = buffer.type == kernel::Type::I32;
  const auto fits = [&](size_t i) {
    const PlanSizes::Resize& tables = sizes_.resizes[i];
    return resizes_[i] == wanted &&
           (isStarts || !tables.weights || kernel::typeOf(tables.weightType) == buffer.type);
  };
  size_t number = 0;
  while (number < resizes_.size() && !fits(number)) ++number;
  if (number == resizes_.size()) {
    resizes_.push_back(wanted);
    sizes_.resizes.push_back({wanted.axis, shapes_->add(wanted.inputs), shapes_->add(wanted.outputs),
                              shapes_->add(wanted.taps), wanted.slope});
  }
  PlanSizes::Resize& tables = sizes_.resizes[number];
  std::optional<uint32_t>& constant = isStarts ? tables.starts : tables.weights;
  if (!isStarts) tables.weightType = static_cast<DataType>(buffer.type);
  if (!constant) constant = placeholder();
  return *constant;
}

Planner::Place Planner::place(ww::FusionOp fusion, const kernel::Kernel& kernel,
                              const kernel::Buffer& buffer) {
  if (buffer.data.defined()) return constant(buffer.data);
  if (buffer.kind == Kind::Status) {
    return {Space::Status, 0, std::exchange(plan_->statusBytes, plan_->statusBytes + bytesOf(buffer).fixed()),
            bytesOf(buffer)};
  }
  if (buffer.kind == Kind::Counters) {
    // Launches follow each other and leave their counters zero, so all can have the same ones.
    const int64_t bytes = bytesOf(buffer).fixed();
    if (counters_.bytes.fixed() < bytes)
      counters_ = {Space::Status, 0, std::exchange(plan_->statusBytes, plan_->statusBytes + bytes), bytes};
    return counters_;
  }
  if (buffer.kind == Kind::ResizeTable) return {Space::Constant, resizeTable(buffer), 0, bytesOf(buffer)};
  if (buffer.kind == Kind::Scalars) {
    sizes_.scalars.push_back({placeholder(), shapes_->add(kernel.context->scalars())});
    return {Space::Scalars, sizes_.scalars.back().constant, 0, bytesOf(buffer)};
  }
  if (buffer.kind == Kind::Temporary) return allocate(bytesOf(buffer));
  Place reference = memoryOf(buffer.kind == Kind::Operand ? fusion->getOperand(buffer.position)
                                                          : fusion->getResult(buffer.position));
  reference.bytes = bytesOf(buffer);
  return reference;
}

Planner::Place Planner::allocate(const Extent& bytes) {
  sizes_.allocations.push_back({shapes_->add(bytes)});
  allocations_.push_back({knownSize(bytes), plan_->steps.size(), plan_->steps.size()});
  return {Space::Arena, static_cast<uint32_t>(allocations_.size() - 1), 0, bytes};
}

Planner::Place Planner::memoryOf(mlir::Value value) {
  if (const auto part = parts_.find(value); part != parts_.end()) {
    Place reference = memoryOf(part->second.whole);
    reference.offset += part->second.offset;
    return reference;
  }
  const auto [entry, isNew] = values_.try_emplace(value);
  if (isNew) entry->second = allocate(ww::countOf(value) * static_cast<int64_t>(sizeOf(ww::dataType(value))));
  return entry->second;
}

void Planner::use(const Place& place) {
  if (place.space != Space::Arena) return;
  Allocation& allocation = allocations_[place.index];
  // What a body reads from outside has to last for all turns.
  const auto loop = llvm::find_if(loops_, [&](size_t step) { return step >= allocation.firstStep; });
  allocation.lastStep = loop != loops_.end() ? *loop : plan_->steps.size();
}

PlanSizes::Step& Planner::addStep(ww::FusionOp fusion, Step::Kind kind, std::span<const Place> arguments) {
  const PlanSizes::Slot zero = shapes_->add(0);
  Step step{.nodes = ww::nodeNames(kind == Step::Kind::Kernel ? fusion : ww::opaqueIn(fusion)), .kind = kind};
  PlanSizes::Step sizes{.flops = zero, .hasElements = shapes_->add(1)};
  for (const Place& argument : arguments) {
    use(argument);
    step.arguments.push_back(
        {argument.space, argument.index, knownSize(argument.offset), knownSize(argument.bytes)});
    step.bytes += step.arguments.back().bytes;
    sizes.arguments.push_back({shapes_->add(argument.offset), shapes_->add(argument.bytes), zero});
  }
  plan_->steps.push_back(std::move(step));
  return sizes_.steps.emplace_back(std::move(sizes));
}

std::vector<PlanSizes::Check> Planner::slotsOf(std::span<const SizeCheck> checks) {
  std::vector<PlanSizes::Check> slots;
  for (const auto& [kind, a, b, failure] : checks) {
    const bool isPinned = kind == SizeCheck::Kind::Pinned;
    slots.push_back({kind, shapes_->add(a), shapes_->add(b), isPinned ? numberOfSymbol(a) : 0, failure});
    if (isPinned && b.fixed() < atomIn(a)->readRange.low)
      sizes_.wanted = {numberOfSymbol(a), atomIn(a)->readRange};
  }
  return slots;
}

void Planner::add(ww::FusionOp fusion, const kernel::Kernel& kernel, std::span<const kernel::Launch> launches,
                  std::span<const SizeCheck> checks) {
  std::map<int, Place> placed;
  const int64_t working = std::ranges::count(launches, false, &kernel::Launch::isAuxiliary);
  for (const kernel::Launch& launch : launches) {
    std::vector<Place> arguments;
    for (const int number : launch.buffers) {
      if (!placed.contains(number) || kernel.buffers[number].kind == Kind::Status)
        placed[number] = place(fusion, kernel, kernel.buffers[number]);
      arguments.push_back(placed[number]);
    }
    PlanSizes::Step& sizes = addStep(fusion, Step::Kind::Kernel, arguments);
    Step& step = plan_->steps.back();
    step.kernel = launch.kernel;
    if (working == 0 || !launch.isAuxiliary) {
      const Extent flops = floorDiv(kernel.flops, working > 0 ? working : std::ssize(launches));
      step.flops = knownSize(flops);
      sizes.flops = shapes_->add(flops);
    }
    for (const auto [number, argument] : llvm::zip_equal(launch.buffers, sizes.arguments)) {
      if (kernel.buffers[number].kind == Kind::Status) step.sites = kernel.sites;
      if (sizes_.isStepwise && mayBeZeros(fusion, kernel.buffers[number]))
        argument.zeroedBytes = argument.bytes;
    }
    if (sizes_.isStepwise) sizes.hasElements = shapes_->add(hasElements(fusion));
    sizes.checks = slotsOf(std::exchange(checks, {}));
    sizes_.kernels.resize(std::max<size_t>(sizes_.kernels.size(), launch.kernel + 1));
    sizes_.kernels[launch.kernel] = {shapes_->add(launch.tasks), shapes_->add(launch.scratchBytes),
                                     shapes_->add(kernel.opaqueSizes)};
  }
}

std::vector<kernel::Launch> Planner::addRead(ww::FusionOp fusion, const kernel::Kernel& kernel) {
  const Extents symbols = ww::symbolsDefinedBy(fusion);
  const std::array arguments = {place(fusion, kernel, kernel.buffers.front())};
  PlanSizes::Step& sizes = addStep(fusion, Step::Kind::Read, arguments);
  sizes.read = {ww::dataType(fusion.getOperand(0)) == DataType::Bool, numberOfSymbol(symbols.front()),
                static_cast<uint32_t>(symbols.size()), atomIn(symbols.front())->readRange};
  sizes.checks = slotsOf(ww::checksOf(ww::opaqueIn(fusion)));
  return {{.buffers = {0}}};
}

std::vector<kernel::Launch> Planner::addCopies(ww::FusionOp fusion, const kernel::Kernel& kernel) {
  const size_t axis = mlir::cast<ww::ConcatOp>(ww::opaqueIn(fusion)).getAxis();
  const mlir::Value whole = fusion.getResult(0);
  const auto result = static_cast<int>(fusion.getNumOperands());
  const Extents strides = ww::layoutOf(whole);
  Place rest = place(fusion, kernel, kernel.buffers[result]);
  std::vector<kernel::Launch> launches;
  for (const auto [number, part] : llvm::enumerate(fusion.getOperands())) {
    const std::array arguments = {place(fusion, kernel, kernel.buffers[number]), rest};
    PlanSizes::Step& sizes = addStep(fusion, Step::Kind::Copy, arguments);
    sizes.hasElements = shapes_->add(ww::isEmpty(part) ? 0 : ww::hasElements(part));
    sizes.copy = {ww::dataType(whole), shapes_->add(ww::extentsOf(part)), shapes_->add(ww::layoutOf(part)),
                  shapes_->add(strides)};
    launches.push_back({.buffers = {static_cast<int>(number), result}});
    const Extent bytes =
        ww::extentsOf(part)[axis] * strides[axis] * static_cast<int64_t>(sizeOf(ww::dataType(whole)));
    rest.offset += bytes;
    rest.bytes -= bytes;
  }
  return launches;
}

std::vector<kernel::Launch> Planner::beginLoop(ww::FusionOp fusion, const kernel::Kernel& kernel) {
  auto op = mlir::cast<ww::LoopOp>(ww::opaqueIn(fusion));
  PlanSizes::Loop loop;
  kernel::Launch launch;
  std::vector<Place> arguments;
  for (const auto [number, buffer] : llvm::enumerate(kernel.buffers)) {
    const Place outer = place(fusion, kernel, buffer);
    if (buffer.kind == Kind::Operand) {
      const mlir::Value inside = ww::bodyOf(op).getArgument(number);
      if (number >= op.getCarried()) {
        values_[inside] = outer;
        continue;
      }
      loop.carried.push_back(memoryOf(inside).index);
    }
    arguments.push_back(outer);
    launch.buffers.push_back(static_cast<int>(number));
  }
  addStep(fusion, Step::Kind::Loop, arguments).loop = std::move(loop);
  loops_.push_back(plan_->steps.size() - 1);
  return {launch};
}

void Planner::endLoop(ww::FusionOp fusion) {
  auto op = mlir::cast<ww::LoopOp>(ww::opaqueIn(fusion));
  mlir::func::FuncOp body = ww::bodyOf(op);
  const size_t step = loops_.back();
  loops_.pop_back();
  sizes_.steps[step].checks = slotsOf(ww::checksOf(op));
  PlanSizes::Loop& loop = sizes_.steps[step].loop.value();
  const ww::LoopCounts counts = ww::countsOf(op);
  loop.bodySteps = plan_->steps.size() - step - 1;
  loop.turns = shapes_->add(counts.turns);
  loop.goesOn = shapes_->add(counts.goesOn);
  if (!counts.turn.isConstant()) loop.turnSymbol = numberOfSymbol(counts.turn);
  loop.checks = slotsOf(ww::checksOf(body));
  loop.uneven = ww::unevenPiecesOf(op);

  const Extents symbols = ww::symbolsDefinedBy(op);
  for (const auto [position, value] : llvm::enumerate(body.front().getTerminator()->getOperands())) {
    loop.returned.push_back(memoryOf(value).index);
    allocations_[loop.returned.back()].lastStep = step;
    for (const auto [axis, extent] : llvm::enumerate(ww::extentsOf(op.getResult(position)))) {
      if (!llvm::is_contained(symbols, extent)) continue;
      const PlanSizes::Slot next = shapes_->add(ww::extentsOf(value)[axis]);
      if (position >= op.getCarried()) {
        loop.joined.push_back({numberOfSymbol(extent), next, /*isSum=*/axis == 0});
      } else {
        loop.varying.push_back({numberOfSymbol(ww::extentsOf(body.getArgument(position))[axis]),
                                numberOfSymbol(extent),
                                shapes_->add(ww::extentsOf(op.getOperand(position))[axis]), next});
      }
    }
  }
}

PlanSizes Planner::finish() {
  for (const auto [allocation, sizes] : llvm::zip_equal(allocations_, sizes_.allocations)) {
    sizes.firstStep = allocation.firstStep;
    sizes.lastStep = allocation.lastStep;
  }
  sizes_.shapes = shapes_->program();
  return std::move(sizes_);
}

void Planner::placeArena() {
  plan_->arenaBytes = planArena(allocations_);
  for (Step& step : plan_->steps) {
    for (BufferRef& argument : step.arguments) {
      if (argument.space == Space::Arena)
        argument.offset += allocations_[std::exchange(argument.index, 0)].offset;
    }
  }
}

}  // namespace warpweld::pipeline
