#include "runtime/gpu/emulator/grid.hpp"

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstring>

#include "runtime/base/float_mode.hpp"
#include "runtime/gpu/emulator/fiber.hpp"

namespace warpweld::gpu::emulator {
namespace {

/// Why an emulated thread yielded to the scheduler.
enum class Stop : uint8_t { Barrier, Exchange, Exit };

constexpr size_t widestWarp = 64;
constexpr std::array<int, 4> faultSignals{SIGSEGV, SIGBUS, SIGILL, SIGFPE};

struct Scheduler {
  const ww_entry* entry = nullptr;
  void* const* arguments = nullptr;
  AccessCounter* counter = nullptr;
  std::array<Fiber, 1024> threads;
  Fiber main;
  Stop stop = Stop::Exit;
  /// The warp's exchange data, double-buffered: a lane may start an exchange while another reads the last.
  alignas(ww_lane_bytes) std::array<std::array<char, widestWarp * ww_lane_bytes>, 2> exchanges{};
  size_t turn = 0;
  sigjmp_buf escape{};
  std::array<struct sigaction, faultSignals.size()> hostActions{};
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;
  return *instance;
}

thread_local bool runsKernel = false;

void yield(Stop stop) {
  Scheduler& state = scheduler();
  state.stop = stop;
  state.threads[state.entry->machine->thread.x].switchTo(state.main);
}

const char* exchange(const void* mine, unsigned bytes) {
  Scheduler& state = scheduler();
  char* lanes = state.exchanges[state.turn].data();
  std::memcpy(lanes + size_t{state.entry->machine->thread.x & (state.entry->warpSize - 1)} * ww_lane_bytes,
              mine, bytes);
  yield(Stop::Exchange);
  return lanes;
}

void runThread() {
  scheduler().entry->run(scheduler().arguments);
  yield(Stop::Exit);
}

[[noreturn]] void escape(Fault fault) {
  siglongjmp(scheduler().escape, static_cast<int>(fault));  // NOLINT(modernize-avoid-setjmp-longjmp)
}

void onSignal(int signal) {
  if (runsKernel)
    escape(signal == SIGSEGV || signal == SIGBUS ? Fault::IllegalAddress : Fault::IllegalInstruction);
  // Another thread's fault: it happens again on return, and goes to the handler that the process had.
  const auto index = static_cast<size_t>(std::ranges::find(faultSignals, signal) - faultSignals.begin());
  sigaction(signal, &scheduler().hostActions[index], nullptr);
}

/// A scope of signal handlers that turn a kernel's fault into an error, as a GPU does.
class FaultTrap {
 public:
  FaultTrap() {
    struct sigaction action{};
    action.sa_handler = onSignal;
    action.sa_flags = SA_NODEFER;
    for (size_t i = 0; i < faultSignals.size(); ++i)
      sigaction(faultSignals[i], &action, &scheduler().hostActions[i]);
    runsKernel = true;
  }
  ~FaultTrap() {
    runsKernel = false;
    for (size_t i = 0; i < faultSignals.size(); ++i)
      sigaction(faultSignals[i], &scheduler().hostActions[i], nullptr);
  }
  FaultTrap(const FaultTrap&) = delete;
  FaultTrap& operator=(const FaultTrap&) = delete;
};

/// Advances `count` lanes or warps in order. It is a divergence fault unless all yield for the same reason.
template <typename Advance>
Stop together(uint32_t count, bool reverse, const Advance& advance) {
  const Stop first = advance(reverse ? count - 1 : 0);
  for (uint32_t i = 1; i < count; ++i)
    if (advance(reverse ? count - 1 - i : i) != first) escape(Fault::Divergence);
  return first;
}

void runBlockOnFibers(uint32_t threads, bool reverse) {
  Scheduler& state = scheduler();
  const uint32_t warpSize = state.entry->warpSize;
  if (threads % warpSize != 0) escape(Fault::Divergence);
  auto advanceWarp = [&](uint32_t warp) {
    Stop stop = Stop::Exchange;
    while (stop == Stop::Exchange) {
      state.turn ^= 1;
      stop = together(warpSize, reverse, [&](uint32_t lane) {
        const uint32_t thread = state.entry->machine->thread.x = warp * warpSize + lane;
        state.main.switchTo(state.threads[thread]);
        return state.stop;
      });
      if (state.counter != nullptr) state.counter->endRequests();
    }
    return stop;
  };
  for (uint32_t thread = 0; thread < threads; ++thread) state.threads[thread].reset(runThread);
  while (together(threads / warpSize, reverse, advanceWarp) != Stop::Exit) {
    if (state.counter != nullptr) state.counter->addBarrier();
  }
}

void runBlocks(const ww_entry& entry, const std::array<uint32_t, 3>& grid, uint32_t threads,
               void* const* arguments, bool reverse) {
  ww_place& block = entry.machine->block;
  AccessCounter* const counter = scheduler().counter;
  for (block.z = 0; block.z < grid[2]; ++block.z) {
    for (block.y = 0; block.y < grid[1]; ++block.y) {
      for (block.x = 0; block.x < grid[0]; ++block.x, reverse = !reverse) {
        std::fill(entry.sharedBegin, entry.sharedEnd, static_cast<char>(0xff));
        if (entry.warpSize != 0) {
          runBlockOnFibers(threads, reverse);
          continue;
        }
        for (uint32_t i = 0; i < threads; ++i) {
          entry.machine->thread.x = reverse ? threads - 1 - i : i;
          entry.run(arguments);
          if (counter != nullptr && (i + 1) % counter->warpSize() == 0) counter->endRequests();
        }
      }
    }
  }
}

}  // namespace

void countAccess(unsigned site, const void* address, unsigned bytes) {
  scheduler().counter->add(site, address, bytes);
}

Fault runGrid(const ww_entry& entry, const std::array<uint32_t, 3>& grid, uint32_t threads,
              void* const* arguments, bool reverse, AccessCounter* counter) {
  Scheduler& state = scheduler();
  state.counter = counter;
  state.entry = &entry;
  state.arguments = arguments;
  *entry.machine = {.barrier = [] { yield(Stop::Barrier); },
                    .exchange = exchange,
                    .misaligned = [] { escape(Fault::MisalignedAddress); }};
  const DefaultFloatMode floatMode;
  const FaultTrap trap;
  // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): no exception can leave a signal handler.
  if (const int fault = sigsetjmp(state.escape, 0)) return static_cast<Fault>(fault);
  runBlocks(entry, grid, threads, arguments, reverse != (entry.warpSize == widestWarp));
  return Fault::None;
}

}  // namespace warpweld::gpu::emulator
