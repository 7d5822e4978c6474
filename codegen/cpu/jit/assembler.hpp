#pragma once

#include <array>
#include <memory>
#include <string>

#include "codegen/cpu/machine.hpp"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace warpweld::cpu {

/// LLVM's code generator for one machine and one thread. It selects instructions and allocates registers,
/// but runs no optimiser first: the emitter has placed every value and load where it wants them.
class Assembler {
 public:
  explicit Assembler(Machine machine);
  ~Assembler();
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;

  enum class Output : uint8_t { Object, Text };

  /// Compiles `module` to a position-independent ELF object with a section for each function, or to assembly
  /// text. Changes `module`.
  std::string assemble(llvm::Module& module, Output output);

 private:
  Machine machine_;
  std::unique_ptr<llvm::TargetMachine> target_;
  class Pipeline;
  /// For each kind of output. Setting one up takes as long as compiling a small kernel, so it is used again.
  std::array<std::unique_ptr<Pipeline>, 2> pipelines_;
};

}  // namespace warpweld::cpu
