#pragma once

// For running inside a framework that has an allocator and threads of its own.

#include <cstddef>
#include <functional>

#include <warpweld/tensor.hpp>

namespace warpweld {

/// A scope in which this thread's calls of `Program::run(inputs)` ask the caller for their outputs' memory,
/// once the shapes are known. That may be during the run, if a size depends on the data.
/// `Program::enqueue` asks for the outputs that it is not given.
class OutputScope {
 public:
  /// Gives a dense tensor for the output at `position`. One run may ask twice for the same output.
  using Allocate = std::function<Tensor(size_t position, DataType type, const Shape& shape)>;

  explicit OutputScope(Allocate allocate);
  ~OutputScope();
  OutputScope(const OutputScope&) = delete;
  OutputScope& operator=(const OutputScope&) = delete;

  const Allocate& allocator() const { return allocate_; }

 private:
  Allocate allocate_;
  const OutputScope* outer_;
};

/// A framework's parallel loop: calls `task` `count` times, on the threads that it can spare, and waits.
using LendThreads = std::function<void(size_t count, const std::function<void()>& task)>;

/// Calls `work`, whose runs and compilations use the framework's threads in place of Warpweld's own. `lend`
/// is called once, for up to `threads` tasks, where 0 means one for each core. The first task to start does
/// `work`, and the others help until that is done.
void withBorrowedThreads(int threads, const LendThreads& lend, const std::function<void()>& work);

}  // namespace warpweld
