#include "codegen/cpu/contraction/launches.hpp"

#include <llvm/ADT/STLExtras.h>

#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {

using kernel::Buffer;
using kernel::Stage;

void Launches::add(std::vector<Stage> stages, const StageSchedule& schedule) {
  for (Stage& stage : stages) {
    llvm::erase_if(stage.variables, [](Expr variable) { return variable.isConstant(); });
    const Expr index = stage.stores.front().index;
    const auto stride = [&](Expr variable) {
      return (kernel::Substitution(variable, variable.context().index(1))(index).bounds().low -
              index.bounds().low)
          .nominal();
    };
    llvm::stable_sort(stage.variables, [&](Expr a, Expr b) { return stride(a) > stride(b); });
  }
  kernel_->stages = std::move(stages);
  kernel::simplifyLoops(*kernel_);
  for (Nest& nest : scheduleStages(*kernel_, *machine_, schedule)) {
    nest.isAuxiliary = true;
    add(std::move(nest));
  }
}

int Launches::addLocal(kernel::Type type, int64_t elements) const {
  return kernel_->addBuffer(Buffer::Kind::Local, type, elements);
}

int Launches::addTemporary(kernel::Type type, const Extent& elements) const {
  return kernel_->addBuffer(Buffer::Kind::Temporary, type, elements);
}

Expr Launches::materialize(Expr value, const Exprs& variables) {
  const int buffer = addTemporary(value.type(), tripsOf(variables));
  const Expr index = positionOf(variables);
  add({Stage{variables, {{buffer, index, value}}}});
  return load(value.type(), buffer, index);
}

std::optional<Stage> Launches::storeAlong(Problem& problem, Expr innermost) const {
  if (storesAlong(problem, innermost, lanes(problem.type()))) return std::nullopt;
  Exprs variables{problem.group, problem.filter};
  llvm::append_range(variables, problem.outputs());
  llvm::erase(variables, innermost);
  variables.push_back(innermost);
  const int buffer = addTemporary(problem.type(), tripsOf(variables));
  const Expr index = positionOf(variables);
  Stage epilogue{variables, std::move(problem.stores)};
  kernel::Substitution substitution(problem.accumulator, load(problem.type(), buffer, index));
  rewrite(epilogue, substitution);
  problem.stores = {{buffer, index, problem.accumulator}};
  return epilogue;
}

bool storesAlong(const Problem& problem, Expr variable, int64_t lanes) {
  if (variable.isConstant()) return true;
  const Expr lane =
      problem.context().lane(variable.isSymbolic() ? lanes : std::min(lanes, variable.extent()));
  const Expr vector = problem.context().variable("v", ceilDiv(variable.length(), lanes));
  const Expr index = kernel::Substitution(variable, vector * lanes + lane)(problem.stores.front().index);
  return kernel::strideOf(index, lane) == 1;
}

}  // namespace warpweld::cpu::contraction
