#include "codegen/cpu/jit/assembler.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

#include <warpweld/error.hpp>

namespace warpweld::cpu {
namespace {

void registerTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

std::unique_ptr<llvm::TargetMachine> createTarget(const Machine& machine) {
  registerTargets();
  const llvm::Triple triple(machine.triple);
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) throw Error(ErrorKind::Internal, problem);

  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.FunctionSections = true;
  options.MCOptions.AsmVerbose = true;
  // Target the base processor: a named one would enable features that the runtime does not check for.
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, machine.isX86 ? "x86-64" : "generic", machine.features + (machine.hasMasks ? ",+evex512" : ""),
      options, llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

void setAttributes(llvm::Function& function, const Machine& machine) {
  function.setDSOLocal(true);
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("tune-cpu", machine.cpu);
  if (!machine.isX86) return;
  const std::string bits = std::to_string(machine.vectorBytes * 8);
  function.addFnAttr("prefer-vector-width", bits);
  function.addFnAttr("min-legal-vector-width", bits);
}

/// Replaces each FMA by a multiply and an add. Without the instruction, LLVM would call the C library's
/// `fma`.
void splitFmas(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.getIntrinsicID() != llvm::Intrinsic::fma) continue;
    for (llvm::User* user : llvm::make_early_inc_range(function.users())) {
      auto* call = llvm::cast<llvm::CallInst>(user);
      llvm::IRBuilder<> builder(call);
      llvm::Value* product = builder.CreateFMul(call->getArgOperand(0), call->getArgOperand(1));
      call->replaceAllUsesWith(builder.CreateFAdd(product, call->getArgOperand(2)));
      call->eraseFromParent();
    }
  }
}

bool carriesVectors(const llvm::BasicBlock& header) {
  return llvm::any_of(header.phis(),
                      [](const llvm::PHINode& value) { return value.getType()->isVectorTy(); });
}

/// Adds branch weights that tell the register allocator how often loops run, and that loops which carry
/// vectors matter most. The allocator would otherwise spill their accumulators to keep the constants of
/// colder loops.
void weighLoops(llvm::Function& function) {
  constexpr uint64_t leastForSums = 256;
  constexpr uint64_t most = 1024;
  for (llvm::BasicBlock& block : function) {
    auto* branch = llvm::dyn_cast<llvm::BranchInst>(block.getTerminator());
    auto* test = branch != nullptr && branch->isConditional()
                     ? llvm::dyn_cast<llvm::ICmpInst>(branch->getCondition())
                     : nullptr;
    // Only the emitter's loops that are tested last compare for inequality.
    if (test == nullptr || test->getPredicate() != llvm::CmpInst::ICMP_NE) continue;
    const llvm::BasicBlock& header = *branch->getSuccessor(0);
    if (header.phis().empty()) continue;
    const auto* count = llvm::dyn_cast<llvm::ConstantInt>(test->getOperand(1));
    uint64_t runs = count != nullptr ? count->getLimitedValue(most) : 8;
    if (carriesVectors(header)) runs = std::max(runs, leastForSums);
    branch->setMetadata(
        llvm::LLVMContext::MD_prof,
        llvm::MDBuilder(function.getContext()).createBranchWeights(static_cast<uint32_t>(runs), 1));
  }
}

/// Keeps LLVM's loop strength reduction to the innermost loops that carry sums, where it pays. On the other
/// loops it would take a quarter of the compile time, and the emitter has already hoisted their addresses. So
/// their counters are hidden behind `freeze`, which makes no code.
void hideLoopCounters(llvm::Function& function) {
  const llvm::DominatorTree dominators(function);
  const llvm::LoopInfo loops(dominators);
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    llvm::BasicBlock* header = loop->getHeader();
    if (loop->isInnermost() && carriesVectors(*header)) continue;
    llvm::IRBuilder<> builder(header, header->getFirstInsertionPt());
    for (llvm::PHINode& counter : header->phis()) {
      if (!counter.getType()->isIntegerTy()) continue;
      llvm::Value* hidden = builder.CreateFreeze(&counter);
      counter.replaceUsesWithIf(hidden, [&](const llvm::Use& use) {
        const bool isIncrement = llvm::is_contained(counter.incoming_values(), use.getUser());
        return use.getUser() != hidden && !isIncrement;
      });
    }
  }
}

/// Passes that only optimise, and that find nothing in our kernels or make them no faster. They would take a
/// fifth of the compile time.
constexpr auto skippedPasses = std::to_array<llvm::StringLiteral>({
    "Canonicalize Freeze Instructions in Loops",
    "Post RA top-down list latency scheduler",
    "Lower AMX intrinsics",
    "Lower AMX type for load/store",
    "Type-Based Alias Analysis",
    "Scoped NoAlias Alias Analysis",
    "Merge contiguous icmps into a memcmp",
    "Expand memcmp() to load/stores",
    "Constant Hoisting",
    "Replace intrinsics with calls to vector library",
    "Partially inline calls to library functions",
    "X86 Partial Reduction",
    "ObjC ARC contraction",
    "Safe Stack instrumentation pass",
    "Early If-Conversion",
    "Machine InstCombiner",
    "X86 Optimize Call Frame",
    "Shrink Wrapping analysis",
    "Merge disjoint stack slots",
    "Tile Register Pre-configure",
    "X86 Avoid Store Forwarding Blocks",
    "Live DEBUG_VALUE analysis",
    "X86 Load Value Injection (LVI) Load Hardening",
    "Register Allocation Pass Scoring",
    "X86 Domain Reassignment Pass",
    "PostRA Machine Sink",
});

}  // namespace

/// LLVM's passes from IR to machine code, without `skippedPasses`.
class Assembler::Pipeline : public llvm::legacy::PassManagerBase {
 public:
  Pipeline(llvm::TargetMachine& target, Output output) {
    llvm::TargetLibraryInfoImpl libraries(target.getTargetTriple());
    libraries.disableAllFunctions();
    passes_.add(new llvm::TargetLibraryInfoWrapperPass(libraries));
    const auto type =
        output == Output::Text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
    if (target.addPassesToEmitFile(*this, stream_, nullptr, type))
      throw Error(ErrorKind::Internal, "LLVM cannot generate code for " + target.getTargetTriple().str());
  }

  void add(llvm::Pass* pass) final {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (!llvm::is_contained(skippedPasses, pass->getPassName())) passes_.add(owned.release());
  }

  std::string compile(llvm::Module& module) {
    bytes_.clear();
    passes_.run(module);
    return std::string(bytes_);
  }

 private:
  llvm::SmallString<0> bytes_;
  llvm::raw_svector_ostream stream_{bytes_};
  llvm::legacy::PassManager passes_;
};

Assembler::Assembler(Machine machine) : machine_(std::move(machine)), target_(createTarget(machine_)) {}
Assembler::~Assembler() = default;

std::string Assembler::assemble(llvm::Module& module, Output output) {
  module.setTargetTriple(target_->getTargetTriple());
  module.setDataLayout(target_->createDataLayout());
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    setAttributes(function, machine_);
    weighLoops(function);
    hideLoopCounters(function);
  }
  if (!machine_.hasFma) splitFmas(module);

  std::unique_ptr<Pipeline>& pipeline = pipelines_.at(static_cast<size_t>(output));
  if (!pipeline) pipeline = std::make_unique<Pipeline>(*target_, output);
  return pipeline->compile(module);
}

}  // namespace warpweld::cpu
