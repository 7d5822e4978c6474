#pragma once

#include <cstdint>
#include <vector>

#include <warpweld/program.hpp>

#include "runtime/gpu/emulator/abi.hpp"

namespace warpweld::gpu::emulator {

/// Turns the accesses of a warp's lanes, which run one after another, into the requests that a GPU would
/// make. A request is made of each lane's n-th access at one site since the warp last waited.
class AccessCounter {
 public:
  AccessCounter(const ww_entry& entry, unsigned warpSize) : entry_(&entry), warpSize_(warpSize) {}

  unsigned warpSize() const { return warpSize_; }
  /// An access by the thread that is running.
  void add(unsigned site, const void* address, unsigned bytes);
  /// Called when all lanes of the warp wait or have ended.
  void endRequests();
  void addBarrier() { ++counts_.barriers; }

  const GpuCounts& counts() const { return counts_; }

 private:
  struct Access {
    uintptr_t address = 0;
    unsigned bytes = 0;
    unsigned lane = 0;
  };
  using Request = std::vector<Access>;
  struct Site {
    /// The lane that came last, and how many accesses it has made here.
    unsigned lane = 0;
    size_t turns = 0;
    /// Those beyond the ones in use are empty.
    std::vector<Request> requests;
  };

  void countGlobal(const Request& request);
  void countShared(const Request& request);

  const ww_entry* entry_;
  unsigned warpSize_;
  /// By their numbers, and those with requests.
  std::vector<Site> sites_;
  std::vector<unsigned> active_;
  std::vector<uintptr_t> sectors_;
  GpuCounts counts_;
};

}  // namespace warpweld::gpu::emulator
