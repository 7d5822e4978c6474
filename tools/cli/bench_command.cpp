#include <algorithm>
#include <format>
#include <fstream>

#include <warpweld/save_bytes.hpp>

#include "tools/cli/commands.hpp"
#include "tools/cli/input_files.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/profile.hpp"
#include "tools/cli/stopwatch.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

constexpr size_t fewestRuns = 3;
constexpr size_t mostRuns = 100'000;

/// The process's peak resident memory. `getrusage` would count the parent's peak too.
int64_t peakMemoryBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoll(line.substr(6)) * 1024;
  }
  return 0;
}

/// The seconds for one run as a caller sees it, including allocating and freeing the outputs.
double timeRun(const Program& program, const NamedTensors& inputs) {
  const Stopwatch stopwatch;
  program.run(inputs);
  return stopwatch.seconds();
}

Timings measure(const Program& program, const NamedTensors& inputs, const Arguments& arguments) {
  showProgress({.stage = "timing"});
  const Stopwatch warmUp;
  // The emulator is slow, and its profile is for the counts, so that one run is all.
  if (program.isEmulated() && arguments.profile) {
    Timings timings{.runs = 1, .profile = program.profile(inputs, 1)};
    timings.firstRun = timings.least = timings.median = timings.percentile99 = warmUp.seconds();
    timings.peakMemoryBytes = peakMemoryBytes();
    return timings;
  }
  Timings timings{.firstRun = timeRun(program, inputs)};
  while (warmUp.seconds() < std::min(arguments.seconds / 10, 0.1)) timeRun(program, inputs);

  std::vector<double> times;
  const Stopwatch total;
  const auto isDone = [&] {
    if (arguments.runs) return std::ssize(times) == *arguments.runs;
    return times.size() == mostRuns || (times.size() >= fewestRuns && total.seconds() >= arguments.seconds);
  };
  while (!isDone()) {
    times.push_back(timeRun(program, inputs));
    showProgress(
        {.stage = "timing", .done = times.size(), .total = static_cast<size_t>(arguments.runs.value_or(0))});
  }
  std::ranges::sort(times);
  timings.runs = times.size();
  timings.least = times.front();
  timings.median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  timings.percentile99 = times[(times.size() * 99 + 99) / 100 - 1];
  timings.peakMemoryBytes = peakMemoryBytes();
  if (arguments.profile || !arguments.trace.empty())
    timings.profile = program.profile(inputs, static_cast<int>(std::min<size_t>(times.size(), 100)));
  return timings;
}

void printTimings(const Compiled& compiled, const Timings& timings) {
  print(std::format("{} on {}", compiled.describeKernels(), compiled.describeTarget()));
  printTable({{"load", formatSeconds(timings.load)},
              {compiled.file.saved() ? "prepare" : "compile", formatSeconds(compiled.compilation.seconds)},
              {"first run", formatSeconds(timings.firstRun)},
              {"fastest", formatSeconds(timings.least)},
              {"median", formatSeconds(timings.median), "of " + counted(timings.runs, "run")},
              {"99th percentile", formatSeconds(timings.percentile99)},
              {"peak memory", formatBytes(timings.peakMemoryBytes)}},
             "lrl");
  if (!timings.profile.empty()) (compiled.program.isEmulated() ? printCounts : printProfile)(timings.profile);
}

}  // namespace

ExitStatus benchCommand(const Arguments& arguments) {
  const Stopwatch loading;
  const ModelFile model(arguments);
  const double loadSeconds = loading.seconds();
  if (!arguments.trace.empty()) {
    if (!hasExtension(arguments.trace, ".json")) refuse("the name of a trace file ends in .json");
    if (model.model()) checkNotSource(arguments.trace, *model.model());
  }
  const NamedTensors inputs = model.completeInputs(
      arguments.compile, {.given = loadInputs(model, withTestData(arguments)), .seed = arguments.seed});
  const Compiled compiled = prepare(model, arguments.compile, inputs);
  Timings timings = measure(compiled.program, inputs, arguments);
  timings.load = loadSeconds;
  if (compiled.program.isEmulated()) tell("note", "these times are the emulator's, and say nothing of a GPU");
  if (!arguments.trace.empty()) saveBytes(arguments.trace, traceJson(compiled, timings.profile));
  if (arguments.json) {
    print(benchJson(compiled, timings));
  } else {
    printTimings(compiled, timings);
  }
  return ExitStatus::Done;
}

}  // namespace warpweld::cli
