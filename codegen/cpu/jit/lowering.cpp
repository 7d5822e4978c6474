#include "codegen/cpu/jit/lowering.hpp"

#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/UB/IR/UBOps.h>
#include <mlir/Dialect/Vector/Transforms/LoweringPatterns.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include <warpweld/error.hpp>

namespace warpweld::cpu {
namespace {

mlir::FrozenRewritePatternSet conversionPatterns(const mlir::LLVMTypeConverter& types) {
  mlir::RewritePatternSet patterns(&types.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::vector::populateVectorBroadcastLoweringPatterns(patterns);
  mlir::vector::populateVectorStepLoweringPatterns(patterns);
  mlir::vector::populateVectorMaskOpLoweringPatterns(patterns);
  mlir::vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  mlir::arith::populateCeilFloorDivExpandOpsPatterns(patterns);

  mlir::populateVectorToLLVMConversionPatterns(types, patterns, /*reassociateFPReductions=*/true);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(types, patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::populateFuncToLLVMConversionPatterns(types, patterns);
  return patterns;
}

/// A pattern that is made before its op's dialect is loaded is left with a dangling name.
mlir::MLIRContext* withDialects(mlir::MLIRContext& context) {
  context.loadDialect<mlir::LLVM::LLVMDialect, mlir::cf::ControlFlowDialect, mlir::vector::VectorDialect,
                      mlir::func::FuncDialect, mlir::arith::ArithDialect, mlir::math::MathDialect,
                      mlir::scf::SCFDialect, mlir::ub::UBDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  return &context;
}

}  // namespace

struct Lowering::State {
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::LLVMTypeConverter types{withDialects(context)};
  mlir::FrozenRewritePatternSet patterns = conversionPatterns(types);
};

Lowering::Lowering() : state_(std::make_unique<State>()) {}
Lowering::~Lowering() = default;

mlir::OwningOpRef<mlir::ModuleOp> Lowering::createModule() {
  return mlir::ModuleOp::create(mlir::UnknownLoc::get(&state_->context));
}

std::unique_ptr<llvm::Module> Lowering::lower(mlir::OwningOpRef<mlir::ModuleOp> module,
                                              llvm::LLVMContext& context) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(&state_->context, [&](mlir::Diagnostic& diagnostic) {
    if (problem.empty()) problem = diagnostic.str();
    return mlir::success();
  });
  mlir::LLVMConversionTarget target(state_->context);
  target.addLegalOp<mlir::ModuleOp>();

  std::unique_ptr<llvm::Module> result;
  if (succeeded(mlir::verify(*module)) && succeeded(applyFullConversion(*module, target, state_->patterns)))
    result = mlir::translateModuleToLLVMIR(*module, context, "warpweld");
  if (!result) throw Error(ErrorKind::Internal, "a CPU kernel could not be lowered: " + problem);
  return result;
}

}  // namespace warpweld::cpu
