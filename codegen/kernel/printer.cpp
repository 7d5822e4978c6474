#include "codegen/kernel/printer.hpp"

#include <llvm/ADT/STLExtras.h>

#include <array>
#include <format>

namespace warpweld::kernel {
namespace {

constexpr auto typeNames = std::to_array<std::string_view>(
    {"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "index"});
constexpr auto kindNames = std::to_array<std::string_view>(
    {"operand", "result", "table", "temporary", "local", "status", "scalars", "resize_table"});
// clang-format off
constexpr auto opNames = std::to_array<std::string_view>({
    "constant", "variable", "scalar", "affine", "floor_div", "floor_mod", "load", "reduce", "lookup", "check", "likely",
    "prefetch", "accumulator", "cast", "bitcast", "select", "dot", "fma", "abs", "neg", "floor", "ceil", "round", "sqrt",
    "exp", "log", "tanh", "sigmoid", "erf", "sin", "cos", "not", "add", "sub", "mul", "div", "rem", "pow", "min",
    "max", "and", "or", "xor", "shift_left", "shift_right", "equal", "less", "less_equal"});
// clang-format on
static_assert(opNames.size() == static_cast<size_t>(Op::LessEqual) + 1);

std::string_view nameOf(Type type) { return typeNames[static_cast<size_t>(type)]; }
std::string_view nameOf(Op op) { return opNames[static_cast<size_t>(op)]; }

std::string constantText(Expr constant) {
  if (constant.type() == Type::Index) return std::to_string(constant.integer());
  if (isFloat(constant.type())) return std::format("{}:{}", constant.real(), nameOf(constant.type()));
  return std::format("{}:{}", constant.integer(), nameOf(constant.type()));
}

std::string listText(const Shape& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += std::format("{}{}", text.empty() ? "" : ", ", number);
  return "[" + text + "]";
}

void printContraction(Printer& printer, const Contraction& contraction) {
  auto indexText = [&](const std::vector<Expr>& variables) {
    std::string text;
    for (const Expr variable : variables) text += (text.empty() ? "" : ", ") + printer(variable);
    return text;
  };
  const auto print = [&](std::string_view name, const Accessor& side) {
    const std::string index = indexText(side.variables);
    printer.line(std::format("{}[{}] = {}", name, index, printer(side.value)));
  };
  if (const std::optional<Scores>& scores = contraction.scores) {
    print("queries", scores->queries);
    print("keys", scores->keys);
    printer.line(
        std::format("accumulator = matmul, and lhs its softmax{}", scores->zerosIfNan ? " or zeros for NaN"
                                                                   : scores->zerosIfMasked ? " or zeros"
                                                                                           : ""));
  }
  print("lhs", contraction.lhs);
  print("rhs", contraction.rhs);
  constexpr auto kinds = std::to_array<std::string_view>({"matmul", "conv", "transposed_conv"});
  printer.line(std::format("accumulator[{}] = {} strides {} dilations {} low {} groups {}",
                           indexText(contraction.variables), kinds[static_cast<size_t>(contraction.kind)],
                           listText(contraction.strides), listText(contraction.dilations),
                           listText(contraction.low), contraction.groups));
}

}  // namespace

std::string Printer::operator()(Expr expr) {
  if (expr.isConstant()) return constantText(expr);
  if (auto found = names_.find(expr.node()); found != names_.end()) return found->second;
  std::string name = expr.op() == Op::Affine ? sumText(expr) : define(expr);
  names_[expr.node()] = name;
  return name;
}

std::string Printer::sumText(Expr sum) {
  std::string text;
  for (const auto [operand, coefficient] : llvm::zip(sum.operands(), sum.coefficients())) {
    text += (text.empty() ? "" : " + ") + (*this)(operand);
    if (coefficient != 1) text += std::format("*{}", coefficient);
  }
  return sum.integer() == 0 ? text : std::format("{} + {}", text, sum.integer());
}

std::string Printer::define(Expr expr) {
  std::string operands;
  for (const Expr operand : expr.operands()) operands += (operands.empty() ? "" : ", ") + (*this)(operand);
  if (expr.op() == Op::Variable) {
    std::string name = std::format("{}{}", expr.name(), variables_++);
    line(std::format("{} < {}{}", name, expr.range().high + 1, operands.empty() ? "" : ", " + operands));
    return name;
  }
  std::string head(nameOf(expr.op()));
  switch (expr.op()) {
    case Op::Load:
    case Op::Prefetch: head += std::format(" b{}", expr.integer()); break;
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::Scalar:
    case Op::Dot:
    case Op::Check: head += std::format(" {}", expr.integer()); break;
    case Op::Reduce:
      head +=
          std::format(" {} over {}", nameOf(reductionOf(expr).combiner), reductionOf(expr).variables.size());
      break;
    default: break;
  }
  std::string name = std::format("%{}", values_++);
  const std::string range =
      expr.type() == Type::Index ? std::format(" {}..{}", expr.range().low, expr.range().high) : "";
  line(std::format("{} = {}({}) : {}{}", name, head, operands, nameOf(expr.type()), range));
  return name;
}

void Printer::print(const Store& store) {
  const std::string value = (*this)(store.value);
  line(std::format("b{}[{}] = {}", store.buffer, (*this)(store.index), value));
}

void Printer::print(int number, const Buffer& buffer) {
  // Code depends on the least size of a symbolic buffer, and not on its expression.
  line(std::format("b{}: {} {}[{}..{}{}]", number, kindNames[static_cast<size_t>(buffer.kind)],
                   nameOf(buffer.type), buffer.bounds.low.range().high, buffer.bounds.high.range().low,
                   buffer.bounds.isConstant() ? "" : " or more"));
}

void Printer::line(const std::string& text) {
  text_ += std::string(2 * static_cast<size_t>(depth_), ' ') + text + "\n";
}

std::string toString(const Kernel& kernel) {
  Printer printer;
  for (const auto [number, buffer] : llvm::enumerate(kernel.buffers))
    printer.print(static_cast<int>(number), buffer);
  if (kernel.contraction) printContraction(printer, *kernel.contraction);
  for (const Stage& stage : kernel.stages) {
    std::string variables;
    for (const Expr variable : stage.variables) variables += " " + printer(variable);
    printer.line("for" + variables + ":");
    printer.indent(1);
    for (const Store& store : stage.stores) printer.print(store);
    printer.indent(-1);
  }
  for (const auto [slot, extent] : llvm::enumerate(kernel.context->scalars()))
    printer.line(std::format("scalar {} is {}", slot, extent.text()));
  return printer.text();
}

}  // namespace warpweld::kernel
