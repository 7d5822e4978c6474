#include "runtime/gpu/emulator/device.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <format>

#include "runtime/base/memory.hpp"
#include "runtime/gpu/emulator/counts.hpp"
#include "runtime/gpu/emulator/grid.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu::emulator {
namespace {

constexpr uint64_t mostThreads = 1024;
constexpr ptrdiff_t mostSharedBytes = 48 << 10;
constexpr size_t mostParameterBytes = 4096;

/// Set while this thread is within `countLaunches`.
thread_local std::vector<CountedLaunch>* counted = nullptr;

}  // namespace

std::vector<CountedLaunch> countLaunches(const std::function<void()>& work) {
  std::vector<CountedLaunch> launches;
  counted = &launches;
  const std::unique_ptr<void, void (*)(void*)> end(counted, [](void*) { counted = nullptr; });
  work();
  return launches;
}

Module::Module(const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) throw Failure{status::invalidImage, "not a module"};
  const size_t bytes = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
  // dlopen identifies a library by its path, so the descriptor stays open until the module is unloaded.
  // Otherwise a later module could get the same number, and so the same path.
  file_ = memfd_create("warpweld-emulated", MFD_CLOEXEC);
  const bool written = file_ >= 0 && write(file_, image, bytes) == static_cast<ssize_t>(bytes);
  if (written) library_ = dlopen(std::format("/proc/self/fd/{}", file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ != nullptr) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  const std::string reason = written ? dlerror() : std::generic_category().message(errno);
  if (file_ >= 0) close(file_);
  throw Failure{status::invalidImage, reason};
}

Module::~Module() {
  dlclose(library_);
  close(file_);
}

Function* Module::find(const std::string& name) {
  const void* entry = dlsym(library_, (std::string(entryPrefix) + name).c_str());
  if (entry == nullptr) throw Failure{status::notFound, "no such kernel"};
  const auto* counter =
      static_cast<ww_counter* const*>(dlsym(library_, (std::string(counterPrefix) + name).c_str()));
  return &(functions_[name] = {name, static_cast<const ww_entry*>(entry),
                               counter != nullptr ? *counter : nullptr});
}

Launch::Launch(const KernelCall& call)
    : function_(static_cast<const Function*>(call.function)), grid_(call.grid), threads_(call.block[0]) {
  const ww_entry& entry = *function_->entry;
  auto require = [](bool holds, std::string_view limit) {
    if (!holds) throw Failure{status::invalidValue, std::format("the launch is past a limit: {}", limit)};
  };
  require(call.block[1] == 1 && call.block[2] == 1, "the emulator's blocks have one dimension");
  require(threads_ >= 1 && threads_ <= mostThreads, "a block has 1 to 1024 threads");
  require(threads_ <= entry.threads, "the kernel's launch bounds");
  require(grid_[0] >= 1 && grid_[0] <= INT32_MAX && uint64_t{grid_[0]} * threads_ <= UINT32_MAX,
          "a grid is 1 to 2^31 - 1 blocks wide, with fewer than 2^32 threads");
  require(std::min(grid_[1], grid_[2]) >= 1 && std::max(grid_[1], grid_[2]) <= 65535,
          "a grid is 1 to 65535 blocks high and deep");
  require(entry.sharedEnd - entry.sharedBegin <= mostSharedBytes, "48 KiB of shared memory");
  require(entry.pointers * sizeof(void*) + entry.scalars * sizeof(int64_t) <= mostParameterBytes,
          "4096 bytes of parameters");
  for (unsigned i = 0; i < entry.pointers; ++i) pointers_.push_back(*static_cast<void**>(call.arguments[i]));
  if (entry.scalars == 0) return;
  const auto* scalars = static_cast<const int64_t*>(call.arguments[entry.pointers]);
  scalars_.assign(scalars, scalars + entry.scalars);
}

void Launch::run(bool reverse) const {
  auto failure = [&](Status code, std::string_view what) {
    return Failure{code, std::format("{} in the kernel {}", what, function_->name)};
  };
  std::vector<void*> arguments = pointers_;
  arguments.push_back(const_cast<int64_t*>(scalars_.data()));
  std::optional<AccessCounter> counter;
  if (function_->counter != nullptr) {
    if (counted != nullptr) counter.emplace(*function_->entry, function_->counter->warpSize);
    function_->counter->access = counter ? countAccess : nullptr;
  }
  switch (
      runGrid(*function_->entry, grid_, threads_, arguments.data(), reverse, counter ? &*counter : nullptr)) {
    case Fault::None:
      if (counter) counted->push_back({function_->name, counter->counts()});
      return;
    case Fault::IllegalAddress: throw failure(status::illegalAddress, "an illegal memory access");
    case Fault::MisalignedAddress: throw failure(status::illegalAddress, "a misaligned memory access");
    case Fault::IllegalInstruction: throw failure(status::launchFailed, "an illegal instruction");
    case Fault::Divergence:
      throw failure(status::launchFailed, "a barrier or warp instruction that some threads skip");
  }
}

void Stream::advance(const std::function<bool()>& reached) {
  while (!work.empty() && !(reached && reached())) {
    const std::function<void()> next = std::move(work.front());
    work.pop_front();
    try {
      next();
    } catch (const Failure& fault) {
      if (!failure) failure = fault;
    }
  }
}

void* Devices::allocate(size_t bytes, int device) {
  if (bytes == 0) throw Failure{status::invalidValue, "an allocation of no bytes"};
  const auto counted = static_cast<int64_t>(device < 0 ? 0 : bytes);
  if (counted > settings.memoryBytes - counters.deviceBytes)
    throw Failure{status::outOfMemory, "out of memory"};
  const std::shared_ptr<std::byte> memory =
      allocateGuarded(bytes, settings.guardStarts ? GuardedEdge::Start : GuardedEdge::End, argumentAlignment);
  // Uninitialised memory reads as NaN.
  std::memset(memory.get(), 0xff,
              static_cast<size_t>(roundUp(static_cast<int64_t>(bytes), argumentAlignment)));
  allocations[memory.get()] = {memory, bytes, device};
  counters.deviceBytes += counted;
  ++counters.allocations;
  return memory.get();
}

void Devices::free(void* address, bool pinned) {
  const auto found = allocations.find(static_cast<std::byte*>(address));
  if (found == allocations.end() || (found->second.device < 0) != pinned)
    throw Failure{status::invalidValue, "not an allocation of that kind"};
  drain();
  if (!pinned) counters.deviceBytes -= static_cast<int64_t>(found->second.bytes);
  allocations.erase(found);
}

const Allocation* Devices::find(const void* address) const {
  const auto* place = static_cast<const std::byte*>(address);
  auto after = allocations.upper_bound(place);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *--after;
  return place < start + allocation.bytes ? &allocation : nullptr;
}

void Devices::requireOnDevice(const void* address, size_t bytes) const {
  const Allocation* allocation = find(address);
  if (allocation == nullptr || allocation->device < 0 ||
      static_cast<const std::byte*>(address) + bytes > allocation->memory.get() + allocation->bytes)
    throw Failure{status::invalidValue, "a range that is not within one device allocation"};
}

void Devices::drain() {
  defaultStream.advance();
  for (const auto& [handle, object] : objects)
    if (auto* found = dynamic_cast<Stream*>(object.get())) found->advance();
}

}  // namespace warpweld::gpu::emulator
