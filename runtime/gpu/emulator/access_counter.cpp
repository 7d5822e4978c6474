#include "runtime/gpu/emulator/access_counter.hpp"

#include <algorithm>
#include <array>

namespace warpweld::gpu::emulator {
namespace {

constexpr unsigned sectorBytes = 32;
constexpr unsigned banks = 32;
constexpr unsigned bankBytes = 4;

}  // namespace

void AccessCounter::add(unsigned site, const void* address, unsigned bytes) {
  if (site >= sites_.size()) sites_.resize(size_t{site} + 1);
  Site& at = sites_[site];
  const unsigned lane = entry_->machine->thread.x & (warpSize_ - 1);
  if (at.turns == 0) active_.push_back(site);
  if (at.lane != lane) at.turns = 0;
  at.lane = lane;
  if (at.turns == at.requests.size()) at.requests.emplace_back();
  at.requests[at.turns++].push_back({reinterpret_cast<uintptr_t>(address), bytes, lane});
}

void AccessCounter::endRequests() {
  for (const unsigned site : active_) {
    for (Request& request : sites_[site].requests) {
      if (request.empty()) break;
      const uintptr_t address = request.front().address;
      const bool isShared = address >= reinterpret_cast<uintptr_t>(entry_->sharedBegin) &&
                            address < reinterpret_cast<uintptr_t>(entry_->sharedEnd);
      if (isShared) {
        countShared(request);
      } else {
        countGlobal(request);
      }
      request.clear();
    }
    sites_[site].turns = 0;
  }
  active_.clear();
}

/// Lanes that ask for the same bytes count each, up to what the sectors hold.
void AccessCounter::countGlobal(const Request& request) {
  int64_t asked = 0;
  sectors_.clear();
  for (const Access& access : request) {
    asked += access.bytes;
    // An access is aligned to its size, so it lies in one sector.
    sectors_.push_back(access.address / sectorBytes);
  }
  std::ranges::sort(sectors_);
  const int64_t touched = (std::ranges::unique(sectors_).begin() - sectors_.begin()) * sectorBytes;
  counts_.askedBytes += std::min(asked, touched);
  counts_.sectorBytes += touched;
  ++counts_.requests;
}

/// The banks serve 128 bytes at once, so a wide request is done in phases of neighbouring lanes. Lanes that
/// want the same word share it.
void AccessCounter::countShared(const Request& request) {
  const unsigned width = std::max(request.front().bytes, bankBytes);
  const unsigned lanesEachPhase = banks * bankBytes / width;
  for (auto first = request.begin(); first != request.end();) {
    const auto last = std::find_if(first, request.end(), [&](const Access& access) {
      return access.lane / lanesEachPhase != first->lane / lanesEachPhase;
    });
    std::array<int64_t, banks> ways{};
    for (auto access = first; access != last; ++access) {
      const uintptr_t unit = access->address / width;
      const bool isNew =
          std::none_of(first, access, [&](const Access& other) { return other.address / width == unit; });
      if (isNew) counts_.worstConflict = std::max(counts_.worstConflict, ++ways[unit % lanesEachPhase]);
    }
    first = last;
  }
}

}  // namespace warpweld::gpu::emulator
