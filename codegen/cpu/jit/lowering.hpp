#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <memory>

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace warpweld::cpu {

/// Turns the emitter's dialects into LLVM IR. It serves one thread, for any number of modules.
class Lowering {
 public:
  Lowering();
  ~Lowering();
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;

  mlir::OwningOpRef<mlir::ModuleOp> createModule();

  /// `module` is one of `createModule`'s. Throws if it is not valid.
  std::unique_ptr<llvm::Module> lower(mlir::OwningOpRef<mlir::ModuleOp> module, llvm::LLVMContext& context);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace warpweld::cpu
