#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <warpweld/error.hpp>

#include "runtime/platform/system.hpp"

namespace warpweld::platform {

std::shared_ptr<std::byte> mapCode(std::span<const std::byte> code) {
  const auto refused = [] {
    return Error(ErrorKind::Device,
                 "the system refused memory for compiled code: " + std::generic_category().message(errno));
  };
  const size_t length = std::max<size_t>(code.size(), 1);
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw refused();
  std::shared_ptr<std::byte> mapped(static_cast<std::byte*>(pages),
                                    [length](std::byte* start) { munmap(start, length); });
  std::ranges::copy(code, mapped.get());
  if (mprotect(pages, length, PROT_READ | PROT_EXEC) != 0) throw refused();
  // AArch64's instruction cache does not see stores.
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + length);
  return mapped;
}

void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout) {
  const int64_t milliseconds = timeout ? timeout->count() : 0;
  const timespec time{.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, timeout ? &time : nullptr);
}

void wakeAll(const std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT32_MAX); }

}  // namespace warpweld::platform
