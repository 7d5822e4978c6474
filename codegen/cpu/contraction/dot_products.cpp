#include "codegen/cpu/contraction/dot_products.hpp"

#include <llvm/ADT/STLExtras.h>

#include <array>

#include "codegen/cpu/contraction/sampled.hpp"
#include "codegen/kernel/zero_point.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::DotProduct;
using kernel::Op;
using kernel::Substitution;
using kernel::Type;

/// Whether no weight is over 64 in size, as a quantiser's reduced range gives.
bool hasSmallWeights(const kernel::Kernel& kernel) {
  const Expr weight = kernel.contraction->rhs.narrow;
  if (weight.op() != Op::Load) return false;
  const Tensor& data = kernel.buffers[weight.integer()].data;
  return data.defined() && data.isDense() &&
         std::ranges::all_of(std::span(data.data<int8_t>(), data.size()),
                             [](int8_t one) { return std::abs(one) <= 64; });
}

struct Instruction {
  DotProduct product;
  std::string_view name;
  Type input;
  int64_t channelsInWord;
  bool (*serves)(const Machine&, const kernel::Kernel&);
};

/// The fastest first. emit/dot_products.cpp has the code of each.
constexpr auto instructions = std::to_array<Instruction>({
    {DotProduct::Bytes, "dot products of 4 bytes", Type::U8, 4,
     [](const Machine& machine, const kernel::Kernel&) { return machine.hasVnni; }},
    {DotProduct::SignedBytes, "dot products of 4 signed bytes", Type::I8, 4,
     [](const Machine& machine, const kernel::Kernel&) { return machine.hasSdot; }},
    {DotProduct::SmallBytes, "dot products of 4 bytes through 16 bits", Type::U8, 4,
     [](const Machine& machine, const kernel::Kernel& kernel) {
       return machine.isX86 && !machine.hasVnni && hasSmallWeights(kernel);
     }},
    {DotProduct::Shorts, "dot products of 2 shorts", Type::U8, 2,
     [](const Machine& machine, const kernel::Kernel&) { return !machine.hasVnni; }},
    {DotProduct::BF16, "dot products of 2 bf16", Type::BF16, 2,
     [](const Machine& machine, const kernel::Kernel&) { return machine.hasBf16; }},
});

const Instruction& instructionFor(DotProduct product) {
  return *std::ranges::find(instructions, product, &Instruction::product);
}

Type unsignedType(int64_t bits) { return bits == 8 ? Type::U8 : bits == 16 ? Type::U16 : Type::U32; }

/// Builds words from the elements of one operand.
class WordBuilder {
 public:
  WordBuilder(Expr channel, int64_t count, kernel::Kernel* kernel)
      : channel_(channel),
        count_(count),
        word_(channel.context().variable("c", ceilDiv(channel.length(), count))),
        kernel_(kernel) {}

  /// The variable over the words.
  Expr variable() const { return word_; }

  /// The word of `element`, an expression over the channel. Past the last channel it holds zeros.
  Expr word(Expr element, Type type) const {
    if (const Expr whole = loadWhole(element, type)) return whole;
    const int bits = bitsOf(element.type());
    const Type own = unsignedType(bits * count_);
    Expr word;
    for (int64_t i = 0; i < count_; ++i) {
      const Expr channel = word_ * count_ + i;
      const Expr stored = Substitution(channel_, binary(Op::Min, channel, channel_.length() - 1))(element);
      Expr part = cast(own, bitcast(unsignedType(bits), stored));
      part = select(channel < channel_.length(), i == 0 ? part : binary(Op::ShiftLeft, part, i * bits),
                    like(part, 0));
      word = word ? word | part : part;
    }
    return bitcast(type, word);
  }

 private:
  /// Null unless each word's elements are neighbours in memory, at a multiple of its size.
  Expr loadWhole(Expr element, Type type) const {
    if (element.op() != Op::Load || !exactQuotient(channel_.length(), count_) ||
        kernel::strideOf(element.operand(0), channel_) != 1)
      return {};
    const Expr first = Substitution(channel_, word_ * count_)(element.operand(0));
    if (floorMod(first, count_) != first.context().index(0)) return {};
    auto buffer = static_cast<int>(element.integer());
    if (kernel_ != nullptr) {
      kernel::Buffer words = kernel_->buffers[buffer];
      if (words.data.defined() || words.bounds.low != 0) return {};
      words.type = type;
      words.bounds.high = floorDiv(words.bounds.high + 1, count_) - 1;
      buffer = static_cast<int>(kernel_->buffers.size());
      kernel_->buffers.push_back(std::move(words));
    }
    return load(type, buffer, floorDiv(first, count_));
  }

  Expr channel_;
  int64_t count_;
  Expr word_;
  kernel::Kernel* kernel_;
};

/// Two bytes in a U16, as two shorts in an I32.
Expr spreadBytes(Expr pair) {
  const Expr wide = cast(Type::I32, pair);
  return binary(Op::And, wide | binary(Op::ShiftLeft, wide, 8), 0x00ff00ff);
}

/// The greatest size of `value`, a narrow integer that is widened and may be centred, and the same in f32.
/// The size is 0 for any other expression.
std::pair<int64_t, Expr> inFloats(Expr value) {
  if (value.op() == Op::Sub) {
    const auto [size, level] = inFloats(value.operand(0));
    const Expr zero = value.operand(1);
    if (size > 0)
      return {255, level - (zero.isConstant() ? like(level, static_cast<double>(zero.integer()))
                                              : cast(Type::F32, zero))};
  }
  if (value.op() != Op::Cast || bitsOf(value.operand(0).type()) > 16) return {};
  // Weights of 16 bits are 8-bit ones less their zero point.
  return {value.operand(0).type() == Type::I8 ? 128 : 255, cast(Type::F32, value.operand(0))};
}

}  // namespace

std::vector<DotProduct> dotProductsFor(const kernel::Kernel& kernel, const Machine& machine) {
  const kernel::Contraction& contraction = *kernel.contraction;
  if ((contraction.precision != Precision::BF16 && !multipliesBytes(kernel)) || samplesOperand(contraction))
    return {};
  std::vector<DotProduct> products;
  for (const Instruction& instruction : instructions) {
    if (instruction.input == contraction.lhs.narrow.type() && instruction.serves(machine, kernel))
      products.push_back(instruction.product);
  }
  return products;
}

std::string_view describe(DotProduct product) { return instructionFor(product).name; }

void packWords(Problem& problem, DotProduct product, kernel::Kernel* kernel) {
  const int64_t count = instructionFor(product).channelsInWord;
  const bool spreads = product == DotProduct::Shorts;
  const WordBuilder builder(problem.channel, count, kernel);
  const Expr member = problem.context().variable("j", count);
  problem.words = {product, problem.channel.length(), member,
                   Substitution(problem.channel, builder.variable() * count + member)(problem.weight)};
  problem.input = spreads ? spreadBytes(builder.word(problem.input, Type::U16))
                          : builder.word(problem.input, problem.type());
  problem.weight = builder.word(problem.weight, spreads ? Type::U16 : Type::U32);
  problem.channel = builder.variable();
  if (bitsOf(problem.padding.type()) == 8) {
    const int64_t ones = spreads ? 0x00010001 : 0x01010101;
    const Expr zero = binary(Op::And, cast(Type::I32, problem.padding), 0xff);
    problem.padding = problem.padding.isConstant()
                          ? problem.context().integer(Type::I32, (problem.padding.integer() & 0xff) * ones)
                          : zero * ones;
  }
}

void sumInFloats(Problem& problem) {
  if (problem.type() != Type::I32) return;
  const auto [inputSize, input] = inFloats(problem.input);
  const auto [weightSize, weight] = inFloats(problem.weight);
  constexpr int64_t exactInFloat = 1 << 24;
  if (inputSize * weightSize == 0 ||
      !isAtLeast(exactInFloat / (inputSize * weightSize), tripsOf(problem.taps()) * problem.channel.length()))
    return;
  const Expr sum = problem.context().accumulator(Type::F32);
  Substitution substitution(problem.accumulator, cast(Type::I32, sum));
  substitution.set(cast(Type::F32, problem.accumulator), sum);
  problem.rewrite(substitution);
  problem.input = input;
  problem.weight = weight;
  problem.accumulator = sum;
  problem.padding = like(sum, 0);
}

}  // namespace warpweld::cpu::contraction
