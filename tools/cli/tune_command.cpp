#include <csignal>
#include <format>

#include <warpweld/stop.hpp>
#include <warpweld/tune.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

constexpr size_t mostKernelsShown = 8;

/// A scope in which Ctrl-C stops the library's work. A second Ctrl-C ends the process.
class StopOnInterrupt {
 public:
  StopOnInterrupt() {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { isInterrupted = 1; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, &previous_);
  }
  ~StopOnInterrupt() { sigaction(SIGINT, &previous_, nullptr); }
  StopOnInterrupt(const StopOnInterrupt&) = delete;
  StopOnInterrupt& operator=(const StopOnInterrupt&) = delete;

  static inline volatile std::sig_atomic_t isInterrupted = 0;

 private:
  struct sigaction previous_{};
  StopScope scope_{{}, [] { return isInterrupted != 0; }};
};

void printCode(const TunedCode& code) {
  const std::string gain =
      code.kernels.empty() ? std::format("{}; the default schedules stay", formatSeconds(code.seconds))
                           : std::format("{} -> {} ({:.2f}x), with {}", formatSeconds(code.defaultSeconds),
                                         formatSeconds(code.seconds), code.defaultSeconds / code.seconds,
                                         counted(code.kernels.size(), "tuned kernel"));
  print(std::format("code for {}: {}; timed {} of {}", code.anyShape ? "any shape" : "these shapes", gain,
                    code.timedCandidates, counted(code.candidates, "candidate")));
  std::vector<std::vector<std::string>> rows;
  for (const TunedKernel& kernel : code.kernels) {
    if (rows.size() == mostKernelsShown) break;
    rows.push_back({kernel.name, formatSeconds(kernel.defaultSeconds), "->", formatSeconds(kernel.seconds),
                    abridged(kernel.nodes, 2)});
  }
  printTable(rows, "lrlrl");
  if (code.kernels.size() > rows.size())
    print(std::format("  and {} more", code.kernels.size() - rows.size()));
}

void printReport(const TuneReport& report) {
  if (!report.inputs.empty()) print("inputs: " + report.inputs);
  for (const TunedCode& code : report.code) printCode(code);
  if (std::ranges::any_of(report.code, [](const TunedCode& code) { return !code.kernels.empty(); }))
    print("the choices are kept in " + report.file.string());
}

}  // namespace

ExitStatus tuneCommand(const Arguments& arguments) {
  const ModelFile file(loadModel(arguments));
  const Model& model = file.model().value();
  const NamedTensors inputs = loadInputs(file, withTestData(arguments));
  if (arguments.forget) {
    const size_t count = forgetTuning(model, arguments.compile, inputs);
    print(arguments.json ? std::format("{{\"forgotten\": {}}}", count)
                         : "forgot " + counted(count, "tuned schedule"));
    return ExitStatus::Done;
  }
  CompileOptions options = arguments.compile;
  options.onProgress = showStageBar;
  TuneReport report;
  {
    const StopOnInterrupt stop;
    report = tune(model, options, {.inputs = inputs, .seconds = arguments.tuningSeconds});
  }
  if (arguments.json) {
    print(report.json());
  } else {
    printReport(report);
  }
  if (report.ending == TuneReport::Ending::OutOfTime)
    tell("note", "the time ran out before every candidate was timed: --seconds gives more");
  // Dying of the signal lets a shell end the loop or the script around this command.
  if (StopOnInterrupt::isInterrupted != 0) std::raise(SIGINT);
  return ExitStatus::Done;
}

}  // namespace warpweld::cli
