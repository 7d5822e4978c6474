#pragma once

#include <cstdint>
#include <filesystem>

#include "codegen/kernel/code_cache.hpp"

namespace warpweld::pipeline {

/// Warpweld's folder in the user's cache folder. Empty if the user has none.
std::filesystem::path userCacheFolder();

/// An on-disk cache of compiled kernels, for later processes of the same build of Warpweld. Any number of
/// threads and processes may share a folder.
///
/// The cache reports no errors. An entry that is damaged or cannot be read is a miss; a folder that is full
/// or read-only keeps nothing new; a folder that another user owns or could write to is not used at all.
class DiskCache final : public kernel::CodeCache {
 public:
  /// A disabled cache, which stores nothing.
  DiskCache() = default;
  /// Stays within `capacity` bytes by evicting the least recently used entries.
  explicit DiskCache(std::filesystem::path folder, int64_t capacity = int64_t{1} << 30);

  /// The cache at `warpweld/kernels` in the user's cache folder if `enabled`, and otherwise a disabled one.
  static DiskCache ofUser(bool enabled);

  std::optional<std::vector<std::byte>> find(const Key& key) const override;
  void store(const Key& key, std::span<const std::byte> content) const override;

 private:
  std::filesystem::path folder_;
  int64_t capacity_ = 0;
};

}  // namespace warpweld::pipeline
