#include "codegen/cpu/backend.hpp"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <atomic>
#include <format>
#include <thread>
#include <unordered_map>

#include "codegen/cpu/emitter.hpp"
#include "codegen/cpu/jit/assembler.hpp"
#include "codegen/cpu/jit/linker.hpp"
#include "codegen/cpu/math/expand.hpp"
#include "codegen/cpu/schedule.hpp"
#include "codegen/kernel/four_bits.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::CodeCache;
using kernel::Kernel;

/// One function to compile. Nests with the same text share a Function.
struct Function {
  const Kernel* kernel = nullptr;
  Nest nest;
  CodeCache::Key key;
  /// The length of the nest's text, as an estimate of its compile time.
  size_t weight = 0;
  Signature signature;
  std::vector<std::byte> image;
};

/// A kernel of the plan. With symbolic extents, several may share a function and differ in these sizes.
struct Entry {
  size_t function = 0;
  Extent tasks;
  Extent scratchBytes;

  friend bool operator==(const Entry&, const Entry&) = default;
};

/// Compiles nests to machine code. Each thread needs its own Compiler.
class Compiler {
 public:
  explicit Compiler(const Machine& machine) : machine_(machine), assembler_(machine) {}

  std::vector<std::byte> image(const Function& function) {
    const std::string name = "kernel";
    return linkImage(compile(function, name, Assembler::Output::Object), name);
  }

  std::string assembly(const Function& function) {
    return compile(function, function.kernel->name, Assembler::Output::Text);
  }

 private:
  std::string compile(const Function& function, const std::string& name, Assembler::Output output) {
    llvm::LLVMContext context;
    context.setDiscardValueNames(true);
    llvm::Module module("warpweld", context);
    emitFunction(module, name, *function.kernel, function.nest, function.signature, machine_);
    return assembler_.assemble(module, output);
  }

  Machine machine_;

  Assembler assembler_;
};

class CpuBackend final : public kernel::Backend {
 public:
  CpuBackend(const CompileOptions& options, std::shared_ptr<const kernel::CodeCache> cache)
      : options_(options), machine_(describeMachine(options.arch)), cache_(std::move(cache)) {}

  std::vector<kernel::ScheduleSummary> candidates(const Kernel& kernel) const override {
    if (kernel.opaque) return {{.text = "the runtime's own code"}};
    std::vector<kernel::ScheduleSummary> summaries;
    for (const Schedule& schedule : cpu::candidates(kernel, machine_, options_))
      summaries.push_back(summaryOf(schedule, kernel));
    return summaries;
  }

  kernel::ScheduledKernel add(Kernel& kernel, size_t candidate) override {
    if (kernel.opaque) return {candidates(kernel).at(candidate), {addOpaque(kernel, *kernel.opaque)}};
    if (kernel.stages.empty()) return {};
    const Schedule schedule = cpu::candidates(kernel, machine_, options_).at(candidate);
    kernel::ScheduledKernel scheduled{summaryOf(schedule, kernel)};
    std::vector<Nest> nests = cpu::apply(kernel, machine_, schedule);
    kernel::Substitution fourBits = readingFourBits(kernel);
    for (Nest& nest : nests) {
      if (llvm::any_of(kernel.buffers, std::mem_fn(&kernel::Buffer::hasFourBits)))
        rewrite(nest.body, fourBits);
      expandMath(kernel, nest, machine_);
      addScalarsFor(kernel, nest, machine_);
    }
    if (const int64_t scalars = std::ssize(kernel.context->scalars()); scalars > 0)
      kernel.addBuffer(kernel::Buffer::Kind::Scalars, kernel::Type::I64, scalars);
    for (Nest& nest : nests) scheduled.launches.push_back(addNest(kernel, std::move(nest)));
    return scheduled;
  }

  void finish(Plan& plan) override {
    std::vector<Function*> missing;
    for (Function& function : functions_) {
      if (function.kernel->opaque) continue;
      if (auto image = cache_->find(function.key)) {
        function.image = std::move(*image);
      } else {
        missing.push_back(&function);
      }
    }
    if (!missing.empty()) compile(std::move(missing));

    plan.arch = options_.arch.empty() || options_.arch == "native" ? machine_.cpu : options_.arch;
    plan.cpuFeatures = requiredFeatures(machine_);
    if (functions_.empty()) return;
    std::vector<std::byte>& code = plan.modules.emplace_back().bytes;
    Shape offsets;
    for (const Function& function : functions_) {
      if (!function.kernel->opaque) code.resize(roundUp(std::ssize(code), imageAlignment(machine_)));
      offsets.push_back(function.kernel->opaque ? 0 : std::ssize(code));
      llvm::append_range(code, function.image);
    }
    for (const Entry& entry : entries_) {
      const Kernel& kernel = *functions_[entry.function].kernel;
      plan.kernels.push_back({.name = kernel.name,
                              .entryOffset = offsets[entry.function],
                              .tasks = entry.tasks.actual(),
                              .scratchBytes = entry.scratchBytes.actual(),
                              .opaque = kernel.opaque});
    }
  }

  std::string source(uint32_t kernel) override {
    const Function& function = functions_[entries_.at(kernel).function];
    if (function.kernel->opaque)
      return "/* " + function.kernel->name + " is an opaque kernel, which the runtime implements. */\n";
    return "/*\n" + toString(*function.kernel, function.nest, function.signature) + "*/\n" +
           Compiler(machine_).assembly(function);
  }
  std::string sourceExtension() const override { return ".s"; }

 private:
  kernel::Launch launchOf(const Entry& entry, std::vector<int> buffers, bool isAuxiliary) {
    std::vector<uint32_t>& known = entriesOf_[entry.function];
    auto number = std::ranges::find_if(known, [&](uint32_t other) { return entries_[other] == entry; });
    if (number == known.end()) {
      number = known.insert(number, entries_.size());
      entries_.push_back(entry);
    }
    return {*number, std::move(buffers), isAuxiliary, entry.tasks, entry.scratchBytes};
  }

  kernel::Launch addOpaque(const Kernel& kernel, const OpaqueKernel& opaque) {
    functions_.push_back({.kernel = &kernel});
    const auto buffers = llvm::seq(static_cast<int>(kernel.buffers.size()));
    return launchOf({functions_.size() - 1, tasksOf(opaque), scratchBytesOf(opaque)},
                    {buffers.begin(), buffers.end()}, /*isAuxiliary=*/false);
  }

  kernel::Launch addNest(const Kernel& kernel, Nest nest) {
    const Signature signature = signatureOf(kernel, nest);
    const bool isAuxiliary = nest.isAuxiliary;
    const Extent tasks = nest.task.length();
    const std::string text = toString(kernel, nest, signature);
    CodeCache::Key key{machine_.triple, machine_.cpu, machine_.features, std::to_string(machine_.l2Bytes),
                       text};
    const auto [entry, isNew] = numbers_.try_emplace(key.hex(), functions_.size());
    if (isNew) functions_.push_back({&kernel, std::move(nest), std::move(key), text.size(), signature});
    return launchOf({entry->second, tasks, signature.scratchBytes}, signature.buffers, isAuxiliary);
  }

  /// Compiles in parallel, longest function first so that the threads finish together. Progress is reported
  /// on the caller's thread only.
  void compile(std::vector<Function*> functions) const {
    std::ranges::stable_sort(functions, std::greater(), &Function::weight);
    std::atomic<size_t> next = 0;
    std::atomic<size_t> done = 0;
    const auto report = [&, caller = std::this_thread::get_id()] {
      if (options_.onProgress && std::this_thread::get_id() == caller)
        options_.onProgress({"compiling kernels", done, functions.size()});
    };
    const auto work = [&](int64_t /*begin*/, int64_t /*end*/) {
      std::optional<Compiler> compiler;
      try {
        for (size_t i = next++; i < functions.size(); i = next++) {
          throwIfStopped();
          report();
          if (!compiler) compiler.emplace(machine_);
          functions[i]->image = compiler->image(*functions[i]);
          cache_->store(functions[i]->key, functions[i]->image);
          ++done;
        }
      } catch (...) {
        next = functions.size();
        throw;
      }
    };
    parallelFor(std::min<int64_t>(std::ssize(functions), threadCount(options_.threads)), work,
                {.threads = options_.threads});
    report();
  }

  CompileOptions options_;
  Machine machine_;
  std::shared_ptr<const kernel::CodeCache> cache_;
  std::vector<Function> functions_;
  /// Each key's place in `functions_`.
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<Entry> entries_;
  /// The places in `entries_` of those that call each function.
  std::unordered_map<size_t, std::vector<uint32_t>> entriesOf_;
};

}  // namespace

std::unique_ptr<kernel::Backend> createBackend(const CompileOptions& options,
                                               std::shared_ptr<const kernel::CodeCache> cache) {
  return std::make_unique<CpuBackend>(options, std::move(cache));
}

}  // namespace warpweld::cpu
