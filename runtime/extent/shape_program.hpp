#pragma once

#include <map>
#include <tuple>

#include "runtime/extent/extent.hpp"

namespace warpweld {

/// A straight-line program that computes extents from the values of their symbols. It is plain data.
struct ShapeProgram {
  /// The position of an instruction, and of its result.
  using Slot = uint32_t;

  /// Results saturate, and a divisor below 1 counts as 1, so a program is safe to run on any input.
  enum class Op : uint8_t {
    Constant,
    Symbol,
    Add,
    Multiply,
    FloorDiv,
    Min,
    Max,
    ScaleInF32,
    Broadcast,
    DataSymbol
  };

  /// `a` and `b` are the slots of earlier instructions. But a Constant has its value in `a`, a symbol its
  /// number, and the second operand of ScaleInF32 holds the bits of a float.
  struct Instruction {
    Op op = Op::Constant;
    int64_t a = 0;
    int64_t b = 0;
  };

  std::vector<Instruction> instructions;
  /// The results that must not be negative.
  std::vector<Slot> guards;

  /// The result of every instruction, or nothing if a guard fails. Data symbols count as 0.
  std::optional<Shape> run(std::span<const int64_t> symbols) const;

  /// For each data symbol, the instructions whose highest one it is, in order. A run defines the symbols in
  /// the order of their numbers, so those results are known as soon as that symbol is.
  std::vector<std::vector<Slot>> dependentsOfDataSymbols() const;

  /// Brings `results` up to date for a new value of the data symbol that has these `dependents`.
  void define(std::span<const Slot> dependents, int64_t value, Shape& results) const;
};

/// Appends extents to a ShapeProgram, which computes each common part once. The extents may be those of
/// several `Symbols` that number their symbols alike.
class ShapeProgramBuilder {
 public:
  ShapeProgram::Slot add(const Extent& extent);
  std::vector<ShapeProgram::Slot> add(const Extents& extents);
  /// Admits only the runs in which `extent` is not negative.
  void guard(const Extent& extent);

  const ShapeProgram& program() const { return program_; }

 private:
  ShapeProgram::Slot instruction(ShapeProgram::Op op, int64_t a, int64_t b = 0);
  ShapeProgram::Slot add(const Polynomial& polynomial);

  ShapeProgram program_;
  std::map<std::tuple<ShapeProgram::Op, int64_t, int64_t>, ShapeProgram::Slot> known_;
  std::map<const Polynomial*, ShapeProgram::Slot> polynomials_;
};

}  // namespace warpweld
