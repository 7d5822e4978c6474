#include "runtime/base/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <warpweld/hosting.hpp>
#include <warpweld/stop.hpp>

#include "runtime/base/cgroup.hpp"
#include "runtime/base/clock.hpp"
#include "runtime/base/division.hpp"
#include "runtime/base/float_mode.hpp"
#include "runtime/base/held_signals.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/platform/cores.hpp"
#include "runtime/platform/processor.hpp"
#include "runtime/platform/system.hpp"

namespace warpweld {
namespace {

constexpr int mostThreads = 256;
constexpr auto spinTime = std::chrono::milliseconds(1);

/// A spin-then-futex wait for one thread. `wake` makes no system call unless that thread is asleep.
class Sleeper {
 public:
  /// Returns when the condition holds or the thread is woken, whichever is first. Under a StopScope, it
  /// also returns in time for the scope's next poll.
  template <typename Condition>
  void waitOnce(const Condition& holds, bool spin) {
    if (spinFor(holds, spin)) return;
    asleep_ = 1;
    constexpr std::chrono::milliseconds pollTime(stopPollMilliseconds);
    if (!holds())
      platform::sleepWhile(asleep_, 1,
                           currentStopScope() != nullptr ? std::optional(pollTime) : std::nullopt);
    asleep_ = 0;
  }

  /// To be called after the condition has been made true.
  void wake() {
    if (asleep_ != 0 && asleep_.exchange(0) != 0) platform::wakeAll(asleep_);
  }

 private:
  template <typename Condition>
  static bool spinFor(const Condition& holds, bool spin) {
    std::chrono::steady_clock::time_point deadline;
    for (int round = 0;; ++round) {
      for (int i = 0; i < 256; ++i, platform::pauseSpin()) {
        if (holds()) return true;
      }
      if (!spin) return false;
      const auto now = std::chrono::steady_clock::now();
      if (round == 0) deadline = now + spinTime;
      if (now > deadline) return false;
      // The thread that is waited for may be queued on this very core.
      if (round >= 4) std::this_thread::yield();
    }
  }

  std::atomic<uint32_t> asleep_ = 0;
};

/// One thread's share of a parallel loop: the range of units that are still to do, each of one or more tasks.
/// The owner takes work from the front, and other threads steal from the back.
class alignas(cacheLineBytes) Share {
 public:
  struct alignas(8) Range {
    uint32_t begin;
    uint32_t end;
  };

  void reset(Range range) { left().store(range, std::memory_order_relaxed); }

  /// Takes half of what is left, so that few calls do the work and the last ones are short.
  Range take(bool front) {
    Range all = left().load(std::memory_order_relaxed);
    while (all.begin < all.end) {
      const uint32_t count = (all.end - all.begin + 1) / 2;
      const uint32_t cut = front ? all.begin + count : all.end - count;
      const Range head{all.begin, cut};
      const Range tail{cut, all.end};
      if (left().compare_exchange_weak(all, front ? tail : head, std::memory_order_relaxed))
        return front ? head : tail;
    }
    return {0, 0};
  }

 private:
  std::atomic_ref<Range> left() { return std::atomic_ref(left_); }

  // Not initialised, so that a loop touches only the shares that it uses.
  Range left_;
};

/// One parallel loop. It lives on its caller's stack.
class Loop {
 public:
  Loop(int64_t tasks, int slots, RangeFunction function, const void* context)
      : function_(function),
        context_(context),
        tasks_(tasks),
        grain_(ceilDiv(tasks, INT32_MAX)),
        slots_(slots) {
    const int64_t units = ceilDiv(tasks, grain_);
    for (int slot = 0; slot < slots; ++slot) {
      shares_[slot].reset({static_cast<uint32_t>(ceilDiv(units * slot, slots)),
                           static_cast<uint32_t>(ceilDiv(units * (slot + 1), slots))});
    }
  }

  /// Does the tasks of `slot`, and then those that it can steal. Calls `between` before each range of them.
  template <typename Between>
  void work(int slot, const Between& between) noexcept {
    try {
      for (int turn = 0; turn < slots_; ++turn) {
        Share& share = shares_[(slot + turn) % slots_];
        for (auto range = share.take(turn == 0); range.begin < range.end; range = share.take(turn == 0)) {
          throwIfStopped();
          between();
          function_(context_, range.begin * grain_, std::min(range.end * grain_, tasks_), slot);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
      for (int other = 0; other < slots_; ++other) shares_[other].reset({0, 0});
    }
  }

  /// `work` for a helper thread, under the StopScope of the loop's caller.
  void help(int slot) noexcept {
    currentStopScope() = stopScope_;
    work(slot, [] {});
    currentStopScope() = nullptr;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  RangeFunction function_;
  const void* context_;
  int64_t tasks_;
  int64_t grain_;
  int slots_;
  const StopScope* stopScope_ = currentStopScope();
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::array<Share, mostThreads> shares_;
};

/// A worker thread and its mailbox. An offered loop can be withdrawn until the helper starts on it, so a
/// helper that is asleep or descheduled never holds up the caller.
class alignas(cacheLineBytes) Helper {
 public:
  /// Fails if the helper belongs to another loop.
  bool offer(Loop& loop, int slot, bool spin) {
    if (claimed_.load(std::memory_order_relaxed) || claimed_.exchange(true, std::memory_order_acquire))
      return false;
    loop_ = &loop;
    slot_ = slot;
    spin_.store(spin, std::memory_order_relaxed);
    state_ = State::Offered;
    helper_.wake();
    return true;
  }

  /// Withdraws the offer, or waits until the helper has left the loop.
  void release(bool spin) {
    State offered = State::Offered;
    state_.compare_exchange_strong(offered, State::Idle);
    while (state_ != State::Idle) {
      caller_.waitOnce([&] { return state_ == State::Idle; }, spin);
      // Only the caller's thread polls the scope, and the helper needs the answer.
      if (const StopScope* scope = currentStopScope()) scope->stopRequested();
    }
    claimed_.store(false, std::memory_order_release);
  }

  /// Ends `serve`. No loop may be on offer.
  void dismiss() {
    state_ = State::Dismissed;
    helper_.wake();
  }

  void serve() {
    // A new thread has the floating-point mode of the thread that started it.
    const DefaultFloatMode floatMode;
    while (state_ != State::Dismissed) {
      // An offer that was withdrawn still means that more are coming, so being woken starts a new spin.
      helper_.waitOnce([&] { return state_ != State::Idle; }, spin_.load(std::memory_order_relaxed));
      State offered = State::Offered;
      if (!state_.compare_exchange_strong(offered, State::Working)) continue;
      loop_->help(slot_);
      state_ = State::Idle;
      caller_.wake();
    }
  }

 private:
  enum class State : uint8_t { Idle, Offered, Working, Dismissed };

  std::atomic<State> state_ = State::Idle;
  Loop* loop_ = nullptr;
  int slot_ = 0;
  std::atomic<bool> spin_ = true;
  Sleeper helper_;
  Sleeper caller_;
  alignas(cacheLineBytes) std::atomic<bool> claimed_ = false;
};

/// The process's helper threads. It is never destroyed: they sleep until the process ends.
///
/// The pool's cores are the union of all affinity masks seen on the main thread and on callers. So a caller
/// that is pinned to one core neither limits the pool's size, nor passes its pinning on to the helpers.
class Pool {
 public:
  static Pool& instance() {
    Pool* pool = current.load(std::memory_order_acquire);
    if (pool != nullptr) return *pool;
    // A forked child has none of the threads, and makes a pool of its own.
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  /// Grows the pool towards `wanted` threads if there are new cores, and returns its size.
  int sizeFor(int wanted) {
    if (size() < std::min(wanted, capacity_)) {
      // Reading the affinity masks takes system calls, so it is done at most once in a tick of the clock.
      const std::chrono::nanoseconds now = coarseNow();
      if (lastLook_.load(std::memory_order_acquire) != now) lookForCores(now);
    }
    return size();
  }

  /// The number of threads: the helpers and one caller.
  int size() const { return size_.load(std::memory_order_acquire); }

  /// The helper at `position`, whose thread starts on first use. If that fails, others do the helper's share.
  Helper& helper(int position) {
    Entry& entry = helpers_[position];
    if (!entry.started.load(std::memory_order_relaxed)) start(entry);
    return entry.helper;
  }

  /// Counts a loop that could use `threads` among those that are running, or no longer.
  void enter(int threads) { demand_.fetch_add(oneLoop + threads, std::memory_order_relaxed); }
  void leave(int threads) { demand_.fetch_sub(oneLoop + threads, std::memory_order_relaxed); }

  /// How many of its `threads` such a loop may have now: an equal part of the pool, or all that the other
  /// loops have no use for.
  int allowance(int threads) const {
    const int64_t demand = demand_.load(std::memory_order_relaxed);
    const int64_t unwanted = size() - (demand % oneLoop - threads);
    if (unwanted >= threads) return threads;
    return static_cast<int>(
        std::min<int64_t>(threads, std::max(ceilDiv(size(), demand / oneLoop), unwanted)));
  }

 private:
  static constexpr int64_t oneLoop = int64_t{1} << 32;

  struct Entry {
    Helper helper;
    std::atomic<bool> started = false;
    pthread_t thread{};
  };

  void lookForCores(std::chrono::nanoseconds now) {
    const std::scoped_lock lock(mutex_);
    const int before = cores_.count();
    cores_.addAllowed();
    if (const int count = cores_.count(); count > before) {
      for (const Entry& entry : helpers_) {
        if (entry.started) cores_.assignTo(entry.thread);
      }
      size_ = std::min(count, capacity_);
    }
    lastLook_ = now;
  }

  void start(Entry& entry) {
    const std::scoped_lock lock(mutex_);
    if (entry.started) return;
    try {
      // The new thread inherits the signal mask, and so leaves these signals to the application's threads.
      const HeldSignals held;
      std::thread thread([&entry] {
        pthread_setname_np(pthread_self(), "warpweld");
        entry.helper.serve();
      });
      entry.thread = thread.native_handle();
      thread.detach();
    } catch (const std::system_error&) {
      return;
    }
    cores_.assignTo(entry.thread);
    entry.started = true;
  }

  static inline std::atomic<Pool*> current = nullptr;
  const int capacity_ =
      static_cast<int>(std::clamp<int64_t>(platform::coreLimit(cgroupCores()), 1, mostThreads));
  std::vector<Entry> helpers_ = std::vector<Entry>(capacity_ - 1);
  std::atomic<int> size_ = 1;
  std::atomic<std::chrono::nanoseconds> lastLook_{};
  std::mutex mutex_;
  platform::CoreSet cores_;
  /// The running loops: `oneLoop` for each, plus the threads that it could use.
  std::atomic<int64_t> demand_ = 0;
};

/// Within `withBorrowedThreads`: the mailboxes that take the pool's place. Some may never get a thread.
thread_local std::vector<Helper>* borrowedHelpers = nullptr;

/// The helpers that one loop has claimed.
class Team {
 public:
  Team(Loop& loop, int slots, bool spin) : loop_(&loop), slots_(slots), spin_(spin) {
    if (borrowed_ == nullptr) pool_->enter(slots_);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// Claims idle helpers, up to the loop's allowance. Borrowed threads are shared with no other caller.
  void recruit() {
    if (count_ + 1 == slots_) return;
    const int allowed = borrowed_ != nullptr ? slots_ : pool_->allowance(slots_);
    const int helpers = borrowed_ != nullptr ? static_cast<int>(borrowed_->size()) : pool_->size() - 1;
    for (int position = 0; position < helpers && count_ + 1 < allowed; ++position) {
      Helper& helper = borrowed_ != nullptr ? (*borrowed_)[position] : pool_->helper(position);
      if (helper.offer(*loop_, count_ + 1, spin_)) members_[count_++] = &helper;
    }
  }

  /// Waits until the helpers have left the loop.
  void disband() {
    for (int member = 0; member < count_; ++member) members_[member]->release(spin_);
    if (borrowed_ == nullptr) pool_->leave(slots_);
  }

 private:
  Pool* pool_ = &Pool::instance();
  std::vector<Helper>* borrowed_ = borrowedHelpers;
  Loop* loop_;
  int slots_;
  bool spin_;
  int count_ = 0;
  std::array<Helper*, mostThreads> members_;
};

}  // namespace

int threadCount(int threads) {
  const int wanted = threads > 0 ? threads : mostThreads;
  return std::min(wanted, Pool::instance().sizeFor(wanted));
}

void runParallel(int64_t tasks, Parallelism parallelism, RangeFunction function, const void* context) {
  if (tasks <= 0) return;
  const int slots =
      tasks == 1 ? 1 : static_cast<int>(std::min<int64_t>(tasks, threadCount(parallelism.threads)));
  if (slots == 1) {
    function(context, 0, tasks, 0);
    return;
  }
  Loop loop(tasks, slots, function, context);
  Team team(loop, slots, parallelism.spin);
  team.recruit();
  // Helpers that were busy may come free, so a loop that began short of them keeps looking.
  loop.work(0, [&] { team.recruit(); });
  team.disband();
  loop.rethrow();
}

void withBorrowedThreads(int threads, const LendThreads& lend, const std::function<void()>& work) {
  std::vector<Helper> helpers(threadCount(threads) - 1);
  std::atomic<size_t> arrivals = 0;
  std::exception_ptr failure;
  const auto task = [&] {
    std::vector<Helper>* outer = std::exchange(borrowedHelpers, &helpers);
    if (const size_t number = arrivals++; number > 0) {
      helpers[number - 1].serve();
    } else {
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      for (Helper& helper : helpers) helper.dismiss();
    }
    borrowedHelpers = outer;
  };
  lend(helpers.size() + 1, std::ref(task));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace warpweld
