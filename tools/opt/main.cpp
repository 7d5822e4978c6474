/// warpweld-opt: runs graph passes on the IR's text form, as in `warpweld-opt --fuse_pointwise graph.mlir`.

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include <warpweld/error.hpp>

#include "passes/passes.hpp"

namespace {

/// One of the pipeline's passes as MLIR's. Its notes become remarks. It runs as for the CPU in bf16.
class Adapter : public mlir::PassWrapper<Adapter, mlir::OperationPass<mlir::func::FuncOp>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Adapter)

  explicit Adapter(warpweld::passes::Pass pass) : pass_(pass) {}
  llvm::StringRef getArgument() const override { return pass_.name; }
  llvm::StringRef getDescription() const override { return "A graph pass of Warpweld"; }

 protected:
  void runOnOperation() override {
    warpweld::passes::Notes notes;
    try {
      pass_.run(getOperation(), {.precision = warpweld::Precision::BF16}, notes);
    } catch (const warpweld::Error& error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
    for (const std::string& note : notes) mlir::emitRemark(getOperation().getLoc(), note);
  }

 private:
  warpweld::passes::Pass pass_;
};

}  // namespace

int main(int argc, char** argv) {
  for (const warpweld::passes::Pass& pass : warpweld::passes::pipeline()) {
    mlir::registerPass([pass] { return std::make_unique<Adapter>(pass); });
  }
  mlir::DialectRegistry registry;
  registry.insert<warpweld::ww::WWDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Warpweld's graph passes\n", registry));
}
