#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <shared_mutex>

namespace warpweld::python {

/// Lets a fork, or the end of the process, wait for the calls in flight. A child would otherwise inherit
/// their locks without the threads that release them, and an exit would destroy what they use.
class Gate {
 public:
  static Gate& instance() { return *current(); }

  std::shared_lock<std::shared_mutex> enter() {
    const std::scoped_lock turn(turnstile_);
    return std::shared_lock(calls_);
  }

  /// Holds new calls back, and waits for the others.
  void close() {
    turnstile_.lock();
    calls_.lock();
  }

  void open() {
    calls_.unlock();
    turnstile_.unlock();
  }

  /// For a forked child, whose copy of the locks belongs to its parent's threads.
  static void renew() { current() = new Gate; }

 private:
  static Gate*& current() {
    static Gate* gate = new Gate;
    return gate;
  }

  /// Without it, overlapping calls could keep `close` waiting for ever.
  std::mutex turnstile_;
  std::shared_mutex calls_;
};

/// Releases the GIL for its lifetime.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends this daemon thread by an unwinding that would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Every call that may take long or take a lock of the library goes through this.
template <typename Work>
auto withoutGil(const Work& work) {
  const ReleasedGil released;
  const auto entered = Gate::instance().enter();
  return work();
}

}  // namespace warpweld::python
