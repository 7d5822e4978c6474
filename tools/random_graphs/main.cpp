// Verifies seeded random graphs, and cuts down those that fail. The work is done in child processes, so that
// a crash or a hang in the compiler is a finding like any other.

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/CommandLine.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <format>
#include <iostream>

#include <warpweld/compile.hpp>

#include <cstring>
#include "compiler/reference/elements.hpp"
#include "driver/verify/inputs/other_sizes.hpp"
#include "driver/verify/minimize/minimize.hpp"
#include "test/support/data_extents.hpp"
#include "tools/random_graphs/draft.hpp"
#include "tools/random_graphs/portable.hpp"

namespace warpweld::random_graphs {
namespace {

constexpr unsigned secondsForOneGraph = 120;

/// A child's exit status. `NotJudged` is for a graph that ONNX Runtime cannot run. A signal's number is added
/// to `Signal`.
enum Outcome : uint8_t { Passed, Wrong, Refused, Failed, NotJudged, Signal = 128 };

struct Case {
  Model model;
  CompileOptions options;
  NamedTensors inputs;
  Judge judge;
  /// Whether the graph is checked with sizes from the data in place of its symbolic dimensions.
  bool sizesFromData = false;
};

/// What the command line asks for.
struct Settings {
  CompileOptions options;
  Judge judge;
  Declared declared;
  bool sizesFromData = false;
};

Case makeCase(uint64_t seed, Settings settings) {
  auto& [options, judge, declared, sizesFromData] = settings;
  verifier::Random random(~seed);
  const auto [model, shapes] = generate(seed, judge, declared);
  options.shapes = shapes;
  if (random.oneIn(12)) options.disabledPasses = {"fuse_pointwise"};
  const NamedTensors inputs =
      judge == Judge::OnnxRuntime
          ? withMarks(makeInputs(model, options, {.seed = seed}), random)
          : makeInputs(model, options, {.seed = seed, .stress = random.oneIn(5), .strided = random.oneIn(3)});
  options.shapes.clear();
  return {
      .model = model, .options = options, .inputs = inputs, .judge = judge, .sizesFromData = sizesFromData};
}

bool haveSameBits(const NamedTensors& a, const NamedTensors& b) {
  return std::ranges::equal(a, b, [](const NamedTensor& first, const NamedTensor& second) {
    const Tensor x = first.tensor.dense();
    const Tensor y = second.tensor.dense();
    return x.shape() == y.shape() &&
           (x.size() == 0 || std::memcmp(x.rawData(), y.rawData(), x.size() * sizeOf(x.type())) == 0);
  });
}

/// The outputs, or nothing if the model refuses the inputs.
std::optional<NamedTensors> outputsOf(const Program& program, const NamedTensors& inputs) try {
  return program.run(inputs);
} catch (const Error& error) {
  if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Unsupported) throw;
  return std::nullopt;
}

/// Inputs of the given shapes, and whether the model takes them.
std::pair<NamedTensors, bool> inputsAt(const Case& graph, const std::map<std::string, Shape>& shapes) try {
  CompileOptions sized = graph.options;
  sized.shapes = shapes;
  return {makeInputs(graph.model, sized), true};
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Internal) throw;
  NamedTensors zeros;
  for (const auto& [name, tensor] : graph.inputs)
    zeros.add(name,
              reference::filled(tensor.type(), shapes.contains(name) ? shapes.at(name) : tensor.shape(), 0));
  return {zeros, false};
}

/// Whether a program that has met other sizes first gives the bits that a new one does. It would not if code
/// depended on the size that it was compiled at, in a way that no guard records.
bool ignoresOrderOfSizes(const Case& graph) {
  const std::vector<std::map<std::string, Shape>> sizes =
      verifier::otherShapes(graph.model, graph.options, graph.inputs);
  if (sizes.empty()) return true;
  const Program used = compile(graph.model, graph.options);
  outputsOf(used, graph.inputs);
  return llvm::all_of(sizes, [&](const std::map<std::string, Shape>& shapes) {
    const auto [inputs, isTaken] = inputsAt(graph, shapes);
    const std::optional<NamedTensors> later = outputsOf(used, inputs);
    // What the model refuses, the code that was made for other sizes must refuse too.
    if (!isTaken) return !later;
    const std::optional<NamedTensors> first = outputsOf(compile(graph.model, graph.options), inputs);
    return later && first ? haveSameBits(*later, *first) : !later && !first;
  });
}

/// The drafted shapes, others, and the drafted ones with 0 for the first dynamic extent.
std::vector<std::map<std::string, Shape>> shapesForData(const Case& graph) {
  std::vector<std::map<std::string, Shape>> all =
      verifier::otherShapes(graph.model, graph.options, graph.inputs);
  all.resize(std::min<size_t>(all.size(), 2));
  std::map<std::string, Shape> drafted;
  for (const auto& [name, tensor] : graph.inputs) drafted[name] = tensor.shape();
  all.insert(all.begin(), drafted);
  std::string emptied;
  for (const ValueInfo& input : graph.model.inputs()) {
    for (const auto [axis, extent] : llvm::zip(input.shape, drafted[input.name])) {
      if (emptied.empty()) emptied = axis.name;
      if (axis.extent < 0 && axis.name == emptied) extent = 0;
    }
  }
  all.push_back(drafted);
  return all;
}

/// Whether sizes from the data make the graph round differently: CumSum then has other blocks, and a Resize
/// that crops is a gather.
bool roundsDifferently(const Model& model) {
  return llvm::any_of(model.impl().graph.nodes, [](const importer::NodeDef& node) {
    return node.type == "CumSum" ||
           (node.type == "Resize" && node.inputs.size() > 1 && !node.inputs[1].empty());
  });
}

/// With sizes from the data, the reference must give the bits that it gives for fixed shapes, or refuse what
/// it refuses there. The target's kernels must agree with it.
int checkWithDataExtents(const Case& graph) {
  const CompileOptions onReference{.target = Target::Reference};
  for (const std::map<std::string, Shape>& shapes : shapesForData(graph)) {
    const auto [plain, isTaken] = inputsAt(graph, shapes);
    const auto [model, inputs] = test::withDataExtents(graph.model, plain);
    std::string refusal;
    const auto resultOf = [&](const Model& source, const CompileOptions& options, const NamedTensors& given) {
      try {
        return std::optional(compile(source, options).run(given));
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Internal) throw;
        refusal = error.what();
        return std::optional<NamedTensors>();
      }
    };
    const std::optional<NamedTensors> expected = resultOf(graph.model, onReference, plain);
    const std::optional<NamedTensors> found = resultOf(model, expected ? onReference : graph.options, inputs);
    // In a Reshape's target, a count of 0 is an empty axis, where a constant 0 copies the input's.
    if (!expected && refusal.find("(Reshape)") != std::string::npos) continue;
    // An index is checked only where it is used, which may be known of a fixed shape alone.
    if (!expected && refusal.find("out of range") != std::string::npos) continue;
    // A part of a Concat that is known to be empty may have any other extents.
    if (!found && refusal.find("Concat") != std::string::npos) continue;
    if (expected && found ? !roundsDifferently(graph.model) && !haveSameBits(*expected, *found)
                          : expected || found) {
      for (const auto& [name, tensor] : plain)
        std::cout << std::format("{} is {}\n", name, tensor.describe());
      std::cout << std::format("sizes from the data give {}\n  {}\n",
                               !found      ? "an error"
                               : !expected ? "no error"
                                           : "other results",
                               refusal);
      return Wrong;
    }
    if (!expected) continue;
    if (const VerifyReport report = verify(model, graph.options, {.inputs = inputs});
        !report.kernelsAreRight()) {
      std::cout << report.text();
      return Wrong;
    }
  }
  return Passed;
}

/// Prints what went wrong.
int check(const Case& graph) try {
  if (graph.sizesFromData) return checkWithDataExtents(graph);
  const VerifyReport report =
      verify(graph.model, graph.options,
             {.inputs = graph.inputs, .againstOnnxRuntime = graph.judge == Judge::OnnxRuntime});
  // A random graph may amplify rounding without limit, so its outputs need not be close.
  const bool isRight = report.kernelsAreRight() && (!report.onnxRuntime || report.onnxRuntime->passed());
  if (!isRight) std::cout << report.text();
  if (!isRight) return Wrong;
  if (ignoresOrderOfSizes(graph)) return Passed;
  std::cout << "a result depends on the sizes that came before it\n";
  return Wrong;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported || !std::string_view(error.what()).starts_with("ONNX Runtime"))
    throw;
  return NotJudged;
}

int inChild(bool quiet, llvm::function_ref<int()> work) {
  std::cout.flush();
  const pid_t child = fork();
  if (child < 0) throw Error(ErrorKind::Internal, "cannot start a process");
  int status = 0;
  if (child > 0) {
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : Signal + WTERMSIG(status);
  }
  if (quiet) {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
      dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), stream);
  }
  alarm(secondsForOneGraph);
  try {
    status = work();
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    std::cout << "error: " << error.what() << '\n';
    status = ours != nullptr && ours->kind() != ErrorKind::Internal ? Refused : Failed;
  }
  std::cout.flush();
  _exit(status);
}

void shrinkAndWrite(const Case& failing, int outcome, const std::filesystem::path& folder) {
  const auto checkPiece = [&](const verifier::Submodel& submodel, bool quiet) {
    return inChild(quiet, [&] {
      return check({.model = Model::fromBytes(submodel.bytes),
                    .options = failing.options,
                    .inputs = submodel.inputs,
                    .judge = failing.judge,
                    .sizesFromData = failing.sizesFromData});
    });
  };
  const verifier::ImportedModel imported(failing.model, failing.options, failing.inputs);
  const verifier::Submodel submodel =
      verifier::shrink(imported, {}, [&](const verifier::Submodel& candidate) {
        return outcome != Signal + SIGALRM && checkPiece(candidate, true) == outcome;
      });
  const Reduced reduced = verifier::writeTestFolder(folder, submodel, failing.options, {});
  std::cout << std::format("reduced to {}\n  {}\n", llvm::join(reduced.nodes, ", "), reduced.command);
  if (outcome == Wrong) checkPiece(submodel, false);
}

/// What the children and their parent share.
struct Progress {
  uint64_t seed = 0;
  uint64_t failed = 0;
  uint64_t notJudged = 0;
};

Progress run(uint64_t first, uint64_t count, const Settings& settings, const std::filesystem::path& folder) {
  void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw Error(ErrorKind::Internal, "cannot share memory with a child");
  Progress& progress = *new (shared) Progress;
  uint64_t& seed = progress.seed;
  for (seed = first; seed < first + count; ++seed) {
    const int outcome = inChild(!folder.empty(), [&] {
      for (; seed < first + count; ++seed) {
        alarm(secondsForOneGraph);
        const int result = check(makeCase(seed, settings));
        if (result != Passed && result != NotJudged) return result;
        if (result == NotJudged) ++progress.notJudged;
      }
      return int{Passed};
    });
    if (outcome == Passed) break;
    ++progress.failed;
    std::cout << std::format(
        "seed {} {}\n", seed,
        outcome > Signal ? std::format("ended with signal {}", outcome - Signal) : "failed");
    if (folder.empty()) continue;
    inChild(false, [&] {
      alarm(0);
      const Case failing = makeCase(seed, settings);
      if (outcome == Refused || outcome == Failed) inChild(false, [&] { return check(failing); });
      shrinkAndWrite(failing, outcome, folder / std::to_string(seed));
      return 0;
    });
  }
  return progress;
}

}  // namespace
}  // namespace warpweld::random_graphs

int main(int argc, char** argv) try {
  using namespace warpweld;
  namespace cl = llvm::cl;
  cl::OptionCategory ours("Options");
  const cl::opt<uint64_t> first("seed", cl::desc("The first graph's seed"), cl::cat(ours));
  const cl::opt<uint64_t> count("count", cl::desc("How many graphs (100)"), cl::init(100), cl::cat(ours));
  const cl::opt<Target> target(
      "target", cl::desc("Where to run"), cl::init(Target::Cpu), cl::cat(ours),
      cl::values(clEnumValN(Target::Cpu, "cpu", "the default"), clEnumValN(Target::Cuda, "cuda", ""),
                 clEnumValN(Target::Hip, "hip", "")));
  const cl::opt<std::string> arch("arch", cl::desc("Such as x86-64-v2"), cl::cat(ours));
  const cl::opt<bool> emulate("emulate", cl::desc("Run GPU kernels on the host"), cl::cat(ours));
  const cl::opt<int> threads("threads", cl::desc("How many threads a run has"), cl::cat(ours));
  const cl::opt<std::string> folder("reduce", cl::desc("Write each failure, cut down, into this folder"),
                                    cl::cat(ours));
  using random_graphs::Judge;
  const cl::opt<Judge> judge(
      "against", cl::desc("Also compare with"), cl::init(Judge::Reference), cl::cat(ours),
      cl::values(clEnumValN(Judge::OnnxRuntime, "onnxruntime", "on inputs with NaN and no-data marks")));
  const cl::opt<bool> symbolic("symbolic", cl::desc("Make most extents symbolic, and run at several sizes"),
                               cl::cat(ours));
  const cl::opt<bool> fromData("from-data", cl::desc("The same, with sizes that the data give"),
                               cl::cat(ours));
  cl::HideUnrelatedOptions(ours);
  cl::ParseCommandLineOptions(argc, argv,
                              "Verifies seeded random graphs against the reference interpreter.\n");

  const random_graphs::Progress tally = random_graphs::run(
      first, count,
      {{.target = target,
        .arch = arch,
        .emulate = emulate,
        .threads = threads,
        .cache = false,
        .spin = false},
       judge,
       symbolic || fromData ? random_graphs::Declared::Symbolic : random_graphs::Declared::Fixed,
       fromData},
      folder.getValue());
  std::cout << std::format("{} of {} graphs failed\n", tally.failed, count.getValue());
  if (tally.notJudged > 0) std::cout << std::format("ONNX Runtime could not run {}\n", tally.notJudged);
  // It lacks kernels for a few types and attributes. If it turns down many graphs, nothing has been shown.
  const bool mostWereJudged = 4 * tally.notJudged <= count;
  return tally.failed == 0 && mostWereJudged ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 3;
}
