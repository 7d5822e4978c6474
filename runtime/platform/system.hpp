#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

/// What running compiled code needs of the operating system. linux.cpp defines it.
namespace warpweld::platform {

/// Pages that hold a copy of `code`, and that every core can execute but not write.
std::shared_ptr<std::byte> mapCode(std::span<const std::byte> code);

/// Sleeps if `word` holds `value`, until `wakeAll` or the timeout. It may also return for no reason.
void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value,
                std::optional<std::chrono::milliseconds> timeout);
void wakeAll(const std::atomic<uint32_t>& word);

}  // namespace warpweld::platform
