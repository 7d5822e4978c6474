#include "codegen/cpu/math/expand.hpp"

#include <optional>

#include "codegen/cpu/math/functions.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Type;

class Expansion {
 public:
  Expansion(kernel::Kernel& kernel, const Machine& machine) : kernel_(&kernel), machine_(&machine) {}

  Expr operator()(Expr node) {
    if (!isFloat(node.type()) || node.operands().empty()) return node;
    const Expr x = node.operand(0);
    switch (node.op()) {
      case Op::Exp: return math::exp(x);
      case Op::Log: return math::log(x);
      case Op::Tanh: return math::tanh(x);
      case Op::Sigmoid: return math::sigmoid(x);
      case Op::Erf: return math::erf(x);
      case Op::Sin: return math::sin(x, trigonometry(x));
      case Op::Cos: return math::cos(x, trigonometry(x));
      case Op::Pow: return math::pow(x, node.operand(1), machine_->hasFma);
      case Op::Rem: return math::fmod(x, node.operand(1), machine_->hasFma);
      case Op::Cast:
        if (machine_->hasHalfConversion) return node;
        if (x.type() == Type::F16) return math::widenHalf(x);
        return node.type() == Type::F16 ? math::narrowToHalf(x) : node;
      default: return node;
    }
  }

 private:
  math::Trigonometry trigonometry(Expr x) {
    if (x.type() == Type::F64 && !table_) table_ = kernel_->addTable(math::twoOverPiDigits());
    return {.hasFma = machine_->hasFma, .table = table_.value_or(0)};
  }

  kernel::Kernel* kernel_;
  const Machine* machine_;
  std::optional<int> table_;
};

}  // namespace

void expandMath(kernel::Kernel& kernel, Nest& nest, const Machine& machine) {
  kernel::Substitution substitution{Expansion(kernel, machine)};
  rewrite(nest.body, substitution);
}

}  // namespace warpweld::cpu
