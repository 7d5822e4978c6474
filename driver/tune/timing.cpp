#include "driver/tune/timing.hpp"

#include <chrono>

#include "runtime/base/stop.hpp"

namespace warpweld::tuner {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A turn has several runs, since the first finds another trial's data in the caches. A run of `longRun`
/// loses too little to that for a second to be worth its time, and gets fewer turns too.
constexpr auto shortestTurn = 8ms;
constexpr auto longRun = 100ms;
constexpr size_t usualTurns = 9;
constexpr size_t turnsOfLongRuns = 5;

/// A clear gain saves this share of a kernel's time, and shows in this share of the turns.
constexpr double leastGain = 0.03;
constexpr double leastAgreement = 0.8;
/// On an idle machine, the median turn takes less than this many times as long as the best.
constexpr double mostSpread = 1.5;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double timeOf(const KernelTimes& times, const std::string& key) {
  const auto found = times.find(key);
  return found == times.end() ? 0 : found->second;
}

/// Sets `isLong` if one run took `longRun`.
KernelTimes takeTurn(Trial& trial, size_t inputSet, bool& isLong) {
  const Clock::time_point start = Clock::now();
  KernelTimes best = trial.time(inputSet);
  isLong = Clock::now() - start >= longRun;
  for (bool isDone = isLong || trial.hasMadeUpTimes(); !isDone;
       isDone = Clock::now() - start >= shortestTurn) {
    throwIfStopped();
    for (const auto& [key, seconds] : trial.time(inputSet)) best[key] = std::min(best[key], seconds);
  }
  return best;
}

/// The seconds that a kernel saves over `other` in each turn.
std::vector<double> savings(const Turns& turns, const Turns& other, const std::string& key) {
  std::vector<double> saved;
  for (const auto& [own, others] : llvm::zip_equal(turns, other))
    saved.push_back(timeOf(others, key) - timeOf(own, key));
  return saved;
}

}  // namespace

std::vector<Timings> timeInTurns(std::span<Trial* const> trials) {
  std::vector<Timings> timings(trials.size());
  for (size_t set = 0; set < trials.front()->inputSets(); ++set) {
    if (!trials.front()->serves(set)) continue;
    if (!llvm::all_of(trials, [&](const Trial* trial) { return trial->serves(set); }))
      throw Error(ErrorKind::Unsupported, "its code serves fewer shapes than the default's");
    for (Timings& own : timings) own.emplace_back();
    bool isLong = false;
    for (size_t turn = 0; turn < (isLong ? turnsOfLongRuns : usualTurns); ++turn) {
      for (size_t place = 0; place < trials.size(); ++place) {
        throwIfStopped();
        // Each turn starts with another trial.
        const size_t number = (turn + place) % trials.size();
        timings[number].back().push_back(takeTurn(*trials[number], set, isLong));
      }
    }
  }
  return timings;
}

double secondsOf(const Timings& timings, const std::string& key) {
  std::vector<double> seconds;
  for (const KernelTimes& turn : timings.front()) seconds.push_back(timeOf(turn, key));
  return median(std::move(seconds));
}

double secondsOf(const Timings& timings) {
  double sum = 0;
  for (const std::string& key : llvm::make_first_range(timings.front().front()))
    sum += secondsOf(timings, key);
  return sum;
}

double savingOf(const Timings& timings, const Timings& other, const std::string& key) {
  return median(savings(timings.front(), other.front(), key));
}

bool isClearlyFaster(const Timings& timings, const Timings& other, const std::string& key) {
  const std::vector<double> saved = savings(timings.front(), other.front(), key);
  const auto wins = llvm::count_if(saved, [](double seconds) { return seconds > 0; });
  return median(saved) > leastGain * secondsOf(other, key) &&
         static_cast<double>(wins) >= leastAgreement * static_cast<double>(saved.size()) &&
         llvm::all_of(llvm::seq(timings.size()),
                      [&](size_t set) { return median(savings(timings[set], other[set], key)) > 0; });
}

bool isFaster(const Timings& timings, const Timings& other) {
  // A sum of medians is steadier than the median of sums, since a disturbance hits a few kernels of a turn.
  return llvm::all_of(llvm::seq(timings.size()), [&](size_t set) {
    double saved = 0;
    for (const std::string& key : llvm::make_first_range(timings[set].front()))
      saved += median(savings(timings[set], other[set], key));
    return saved > 0;
  });
}

bool isNoisy(const Timings& timings) {
  std::vector<double> totals;
  for (const KernelTimes& turn : timings.front()) {
    double& total = totals.emplace_back();
    for (const double seconds : llvm::make_second_range(turn)) total += seconds;
  }
  return median(totals) > mostSpread * std::ranges::min(totals);
}

}  // namespace warpweld::tuner
