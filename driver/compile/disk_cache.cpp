#include "driver/compile/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/Path.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <format>
#include <memory>
#include <utility>

#include "driver/compile/build_hash.h"
#include "runtime/base/descriptor.hpp"

// An entry is the file SHARD/KEY, which holds a checksum and then the content. It is written under another
// name and renamed, so a reader sees all of it or nothing, and there are no locks for a killed process to
// leave behind. Each shard keeps to its own share of the capacity, so that a store lists few files.
namespace warpweld::pipeline {
namespace {

constexpr int shardCount = 64;
constexpr size_t filesPerShard = 256;

using Checksum = llvm::BLAKE3Result<16>;

/// Another build may generate other code from the same kernel, so builds share no entries.
DiskCache::Key inThisBuild(const DiskCache::Key& key) { return {WARPWELD_BUILD_HASH, key.hex()}; }

/// Entries are code that will be run, so nothing that another user could have written is opened.
Descriptor openPrivate(int parent, const char* name, int flags) {
  Descriptor file(openat(parent, name, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return Descriptor();
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return Descriptor();
  return file;
}

void makeFolders(const std::filesystem::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT || !folder.has_relative_path()) return;
  makeFolders(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

Descriptor openShard(const std::filesystem::path& folder, const DiskCache::Key& key, bool create) {
  if (folder.empty()) return Descriptor();
  if (create) makeFolders(folder);
  const Descriptor root = openPrivate(AT_FDCWD, folder.c_str(), O_DIRECTORY);
  if (!root) return Descriptor();
  const std::string name =
      std::format("{:02x}", llvm::hexFromNibbles(key.hex()[0], key.hex()[1]) % shardCount);
  if (create) mkdirat(root.get(), name.c_str(), S_IRWXU);
  return openPrivate(root.get(), name.c_str(), O_DIRECTORY | O_NOFOLLOW);
}

/// The checksum covers the key too, so that an entry under the wrong name counts as damaged.
Checksum checksumOf(const DiskCache::Key& key, std::span<const std::byte> content) {
  llvm::BLAKE3 hash;
  hash.update(key.hex());
  hash.update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(content.data()), content.size()));
  return hash.final<sizeof(Checksum)>();
}

template <typename Byte, typename Call>
bool transferAll(Call call, const Descriptor& file, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = call(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

struct ListedFile {
  std::pair<int64_t, int64_t> used;
  std::string name;
  int64_t bytes = 0;
};

std::vector<ListedFile> listFiles(const Descriptor& shard) {
  std::vector<ListedFile> files;
  const int number = openat(shard.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) return files;
  DIR* folder = fdopendir(number);
  if (folder == nullptr) {
    close(number);
    return files;
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> closer(folder, closedir);
  while (const dirent* entry = readdir(folder)) {  // NOLINT(concurrency-mt-unsafe): the stream is not shared.
    struct stat status{};
    if (fstatat(shard.get(), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, entry->d_name, status.st_size});
  }
  return files;
}

/// Drops the oldest files until one more fits and `room` bytes are in use at most. The half-written file of
/// a killed process ages and goes like any other.
void evict(const Descriptor& shard, int64_t room) {
  std::vector<ListedFile> files = listFiles(shard);
  std::ranges::sort(files, std::greater(), &ListedFile::used);
  for (size_t i = 0; i < files.size(); ++i) {
    room -= files[i].bytes;
    if (room < 0 || i + 1 >= filesPerShard) unlinkat(shard.get(), files[i].name.c_str(), 0);
  }
}

}  // namespace

DiskCache::DiskCache(std::filesystem::path folder, int64_t capacity)
    : folder_(std::move(folder)), capacity_(capacity) {}

std::filesystem::path userCacheFolder() {
  llvm::SmallString<128> base;
  if (!llvm::sys::path::cache_directory(base)) return {};
  // The XDG rule: a value that is empty or relative counts as unset.
  if (!llvm::sys::path::is_absolute(base)) {
    if (!llvm::sys::path::home_directory(base) || !llvm::sys::path::is_absolute(base)) return {};
    llvm::sys::path::append(base, ".cache");
  }
  return std::filesystem::path(base.c_str()) / "warpweld";
}

DiskCache DiskCache::ofUser(bool enabled) {
  const std::filesystem::path folder = userCacheFolder();
  return enabled && !folder.empty() ? DiskCache(folder / "kernels") : DiskCache();
}

std::optional<std::vector<std::byte>> DiskCache::find(const Key& codeKey) const {
  const Key key = inThisBuild(codeKey);
  const Descriptor shard = openShard(folder_, key, /*create=*/false);
  if (!shard) return std::nullopt;
  const Descriptor file = openPrivate(shard.get(), key.hex().c_str(), O_NOFOLLOW);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  if (std::cmp_less(status.st_size, sizeof(Checksum)) || status.st_size > capacity_ / shardCount)
    return std::nullopt;

  Checksum checksum{};
  std::vector<std::byte> content(status.st_size - sizeof(Checksum));
  if (!transferAll(read, file, std::span<uint8_t>(checksum)) ||
      !transferAll(read, file, std::span(content)) || checksum != checksumOf(key, content))
    return std::nullopt;
  futimens(file.get(), nullptr);
  return content;
}

void DiskCache::store(const Key& codeKey, std::span<const std::byte> content) const {
  const Key key = inThisBuild(codeKey);
  const int64_t room = (capacity_ / shardCount) - static_cast<int64_t>(sizeof(Checksum) + content.size());
  if (room < 0) return;
  const Descriptor shard = openShard(folder_, key, /*create=*/true);
  if (!shard) return;
  evict(shard, room);

  static std::atomic<uint64_t> drafts = 0;
  const std::string draft = std::format("{}.{}.{}", key.hex(), getpid(), drafts++);
  const Descriptor file(
      openat(shard.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) return;
  const Checksum checksum = checksumOf(key, content);
  if (!transferAll(write, file, std::span<const uint8_t>(checksum)) || !transferAll(write, file, content) ||
      renameat(shard.get(), draft.c_str(), shard.get(), key.hex().c_str()) != 0)
    unlinkat(shard.get(), draft.c_str(), 0);
}

}  // namespace warpweld::pipeline
