#include "driver/tune/search.hpp"

#include <format>
#include <ranges>

#include "driver/tune/check_kernels.hpp"
#include "driver/tune/timing.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::tuner {
namespace {

using pipeline::TunedSchedules;

/// A kernel that takes less than this share of a run is not worth compiling again.
constexpr double leastShare = 0.001;
/// How often a round's changes are timed as a whole. The second time leaves out those that did not hold.
constexpr int mostProposals = 2;

constexpr std::string_view busyWarning =
    "the times vary widely, as on a busy machine, so gains may have been missed: tune again when it is idle";

/// The texts of schedules, by their kernels' keys.
using Schedules = std::map<std::string, std::string>;

class Search {
 public:
  Search(const Subject& subject, TuneReport& report, std::function<void(const Progress&)> onProgress)
      : subject_(subject), report_(report), onProgress_(std::move(onProgress)) {}

  void run() {
    show("compiling");
    best_ = default_ = compile({});
    if (subject_.symbolic && !default_->code().symbolic()) return;
    choices_ = pipeline::loadTunedSchedules(subject_.options);
    const auto isTuned = [&](const auto& kernel) { return choices_.choices.contains(kernel.first); };
    if (llvm::any_of(default_->kernels(), isTuned)) best_ = compile(choices_);
    show("timing");
    const std::vector<Timings> timings = timeInTurns(defaultAndBest());
    result_ = &report_.code.emplace_back(TunedCode{.anyShape = subject_.symbolic});
    describeBest(timings.front(), timings.back());
    listCandidates(timings.back());
    for (; round_ < rounds_; ++round_) {
      try {
        runRound();
      } catch (const Error& error) {
        throwIfStopped();
        if (isSaving_) throw;
        report_.warnings.push_back(std::format("a set of candidates was left out: {}", error.what()));
      }
    }
    show("done");
  }

 private:
  void show(std::string_view work) const {
    if (onProgress_)
      onProgress_({std::format("{}{}", subject_.symbolic ? "any shape: " : "", work), round_, rounds_});
  }

  std::shared_ptr<Trial> compile(const TunedSchedules& choices) const {
    return unlessStopped([&] { return std::make_shared<Trial>(subject_, choices); });
  }

  /// The best code so far with `changes`, from which it removes those that need a symbol to be a constant.
  std::shared_ptr<Trial> compileWith(Schedules& changes) const {
    while (true) {
      TunedSchedules choices = choices_;
      apply(changes, choices);
      std::shared_ptr<Trial> trial = compile(choices);
      if (std::ranges::equal(std::views::keys(trial->kernels()), std::views::keys(default_->kernels())))
        return trial;
      if (changes.erase(trial->pinnedBy()) == 0)
        throw Error(ErrorKind::Unsupported, "one of them changes the model's other kernels");
    }
  }

  void apply(const Schedules& changes, TunedSchedules& tuned) const {
    for (const auto& [key, schedule] : changes) {
      const std::string& usual = default_->kernels().at(key).schedule;
      if (schedule == usual) {
        tuned.choices.erase(key);
      } else {
        tuned.choices[key] = {usual, schedule};
      }
    }
  }

  std::vector<Trial*> defaultAndBest() const {
    if (best_ == default_) return {default_.get()};
    return {default_.get(), best_.get()};
  }

  /// Where an earlier choice stands, the default is a candidate again.
  void listCandidates(const Timings& timings) {
    for (const auto& [key, kernel] : best_->kernels()) {
      if (secondsOf(timings, key) <= leastShare * result_->seconds) continue;
      std::vector<std::string>& untried = untried_[key] = kernel.candidates;
      std::erase(untried, kernel.schedule);
      rounds_ = std::max(rounds_, untried.size());
      result_->candidates += untried.size();
    }
  }

  void runRound() {
    Schedules winners = findWinners();
    for (int proposal = 0; proposal < mostProposals && !winners.empty(); ++proposal) {
      show("confirming");
      const std::shared_ptr<Trial> trial = compileWith(winners);
      std::vector<Trial*> trials = defaultAndBest();
      trials.push_back(trial.get());
      const std::vector<Timings> timings = timeInTurns(trials);
      const Timings& proposed = timings.back();
      const Timings& best = timings.rbegin()[1];
      const auto failed = [&](const auto& winner) { return !isClearlyFaster(proposed, best, winner.first); };
      // A kernel may have won by chance, or only thanks to its neighbours' candidates.
      if (proposal + 1 < mostProposals && std::erase_if(winners, failed) > 0) continue;
      if (!isFaster(proposed, best)) return;
      save(winners);
      best_ = trial;
      describeBest(timings.front(), proposed);
      return;
    }
  }

  /// This round's candidates that are both faster and right.
  Schedules findWinners() {
    Schedules tried;
    for (const auto& [key, untried] : untried_) {
      if (round_ < untried.size()) tried[key] = untried[round_];
    }
    show("compiling");
    const size_t offered = tried.size();
    const std::shared_ptr<Trial> trial = compileWith(tried);
    result_->candidates -= offered - tried.size();
    show("timing");
    const std::vector<Timings> timings = timeInTurns(std::array{best_.get(), trial.get()});
    result_->timedCandidates += tried.size();
    if (isNoisy(timings.front()) && !llvm::is_contained(report_.warnings, busyWarning))
      report_.warnings.emplace_back(busyWarning);
    std::set<std::string> faster;
    for (const std::string& key : std::views::keys(tried)) {
      if (isClearlyFaster(timings[1], timings[0], key)) faster.insert(key);
    }
    if (faster.empty()) return {};

    show("checking");
    const std::set<std::string> right = unlessStopped([&] { return checkKernels(*trial, faster); });
    Schedules winners;
    for (const std::string& key : faster) {
      if (right.contains(key)) {
        winners[key] = tried[key];
      } else {
        report_.warnings.push_back(
            std::format("a schedule of kernel {} was not kept, since its result differs from the "
                        "reference's. That is a fault in Warpweld: {}",
                        trial->kernels().at(key).name, tried[key]));
      }
    }
    return winners;
  }

  void save(const Schedules& changes) {
    isSaving_ = true;
    pipeline::updateTunedSchedules([&](TunedSchedules& tuned) { apply(changes, tuned); });
    isSaving_ = false;
    apply(changes, choices_);
  }

  /// The gain leaves out the kernels that have not changed, whose noise could be larger than it.
  void describeBest(const Timings& usual, const Timings& best) {
    result_->seconds = result_->defaultSeconds = secondsOf(usual);
    result_->kernels.clear();
    for (const auto& [key, kernel] : best_->kernels()) {
      if (kernel.schedule == kernel.candidates.front()) continue;
      const double seconds = secondsOf(usual, key);
      const double saving = savingOf(best, usual, key);
      result_->kernels.push_back(
          {kernel.name, kernel.nodes, kernel.candidates.front(), kernel.schedule, seconds, seconds - saving});
      result_->seconds -= saving;
    }
    std::ranges::sort(result_->kernels, {},
                      [](const TunedKernel& kernel) { return kernel.seconds - kernel.defaultSeconds; });
  }

  const Subject& subject_;
  TuneReport& report_;
  std::function<void(const Progress&)> onProgress_;
  TunedCode* result_ = nullptr;
  std::shared_ptr<Trial> default_;
  /// The best code so far, and the choices that it was compiled with.
  std::shared_ptr<Trial> best_;
  TunedSchedules choices_;
  /// Each kernel's candidates, one for each round.
  std::map<std::string, std::vector<std::string>> untried_;
  size_t round_ = 0;
  size_t rounds_ = 0;
  /// A failure to save ends the search, where a candidate's failure does not.
  bool isSaving_ = false;
};

}  // namespace

void search(const Subject& subject, TuneReport& report,
            const std::function<void(const Progress&)>& onProgress) {
  Search(subject, report, onProgress).run();
}

}  // namespace warpweld::tuner
