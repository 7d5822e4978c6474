// How loops on several threads share a pool of 64. Tasks wait for each other, so nothing depends on timing.

#include <catch2/catch_test_macros.hpp>
#include <condition_variable>
#include <thread>

#include "runtime/base/thread_pool.hpp"

namespace warpweld {
namespace {

constexpr int cores = 64;

/// A loop on a thread of its own, whose tasks block until it is let go.
class HeldLoop {
 public:
  explicit HeldLoop(int threads = 0)
      : caller_([this, threads] {
          parallelFor(1 << 20, [this](int64_t, int64_t, int slot) { hold(slot); }, {threads});
        }) {}
  HeldLoop(const HeldLoop&) = delete;
  HeldLoop& operator=(const HeldLoop&) = delete;
  ~HeldLoop() {
    change([&] { isHeld_ = false; });
  }

  /// Waits until `threads` threads are in the loop, and returns how many are. The limit on the wait only
  /// turns a hang into a failure.
  size_t waitFor(size_t threads) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::minutes(1), [&] { return slots_.size() >= threads; });
    return slots_.size();
  }

  /// Lets the caller finish one range of tasks and start the next.
  void step() {
    change([&] { ++steps_; });
  }

 private:
  void change(const std::function<void()>& how) {
    const std::scoped_lock lock(mutex_);
    how();
    changed_.notify_all();
  }

  void hold(int slot) {
    std::unique_lock lock(mutex_);
    if (slots_.insert(slot).second) changed_.notify_all();
    changed_.wait(lock, [&] { return !isHeld_ || (slot == 0 && steps_ > 0); });
    if (slot == 0) --steps_;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<int> slots_;
  int steps_ = 0;
  bool isHeld_ = true;
  std::jthread caller_;
};

}  // namespace

TEST_CASE("a loop alone gets all 64 threads", "[many-cores]") {
  REQUIRE(threadCount() == cores);
  CHECK(HeldLoop().waitFor(cores) == cores);
}

TEST_CASE("a run of many kernels leaves the runs that came later their part of the pool", "[many-cores]") {
  for (const size_t runs : {2, 4}) {
    std::optional<HeldLoop> first(std::in_place);
    REQUIRE(first->waitFor(cores) == cores);
    std::vector<HeldLoop> later(runs - 1);
    for (HeldLoop& loop : later) REQUIRE(loop.waitFor(1) == 1);

    // The first run goes on to its next kernel, while the others are still in theirs.
    first.emplace();
    REQUIRE(first->waitFor(cores / runs) >= cores / runs);
    for (HeldLoop& loop : later) {
      loop.step();
      REQUIRE(loop.waitFor(cores / runs) >= cores / runs);
    }
    CHECK(first->waitFor(0) == cores / runs);
  }
}

TEST_CASE("a loop gets the threads that another has no use for, and the rest when that ends",
          "[many-cores]") {
  std::optional<HeldLoop> small(std::in_place, 4);
  REQUIRE(small->waitFor(4) == 4);
  HeldLoop large;
  REQUIRE(large.waitFor(cores - 4) == cores - 4);
  small.reset();
  large.step();
  CHECK(large.waitFor(cores) == cores);
}

}  // namespace warpweld
