#include "runtime/tensor/mapped_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/descriptor.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

struct Snapshot {
  int64_t bytes = 0;
  SnapshotPlace place = SnapshotPlace::Memory;
  /// Moving from memory to disk is tried once.
  bool mayMove = false;
};

/// The live snapshots by address. `releasePages` looks here first, since it would erase any other memory.
struct Snapshots {
  std::mutex mutex;
  std::map<std::byte*, Snapshot, std::greater<>> byStart;
};

Snapshots& snapshots() {
  // Never destroyed, since a static Model may outlive it.
  static auto* const all = new Snapshots;
  return *all;
}

/// Takes ownership of mapped `pages`, and registers them as a snapshot.
Tensor adopt(void* pages, const Snapshot& snapshot) {
  const auto unmap = [bytes = snapshot.bytes](std::byte* start) {
    const std::scoped_lock lock(snapshots().mutex);
    snapshots().byStart.erase(start);
    munmap(start, bytes);
  };
  const std::shared_ptr<const void> owner(static_cast<std::byte*>(pages), unmap);
  Tensor tensor = Tensor::view(DataType::U8, owner.get(), {snapshot.bytes}, {}, owner);
  const std::scoped_lock lock(snapshots().mutex);
  snapshots().byStart[static_cast<std::byte*>(pages)] = snapshot;
  return tensor;
}

/// Calls `transfer(offset, count)`, which works as `pread` does, until all bytes are done. Returns false if
/// it fails, or else meets the end of a file, which leaves `errno` zero.
template <typename Transfer>
bool transferAll(int64_t bytes, const Transfer& transfer) {
  constexpr int64_t bytesBetweenStopChecks = 32 << 20;
  for (int64_t done = 0; done < bytes;) {
    throwIfStopped();
    errno = 0;
    const ssize_t count = transfer(done, std::min(bytes - done, bytesBetweenStopChecks));
    if (count <= 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

[[noreturn]] void refuseChanged() { io::refuse("changed while it was being read"); }

Tensor copyToMemory(const Descriptor& file, int64_t bytes) {
  void* pages = bytes > memoryLimit()
                    ? MAP_FAILED
                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) io::refuse("does not fit in memory");
  Tensor copy = adopt(pages, {.bytes = bytes, .mayMove = bytes >= leastBytesForDisk});
  madvise(pages, bytes, MADV_HUGEPAGE);
  const auto read = [&](int64_t offset, int64_t count) {
    return pread(file.get(), static_cast<std::byte*>(pages) + offset, count, offset);
  };
  if (!transferAll(bytes, read)) errno == 0 ? refuseChanged() : io::refuseForErrno("read");
  mprotect(pages, bytes, PROT_READ);
  return copy;
}

struct Extent {
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// The ranges of a file that hold data, without the holes of a sparse file.
std::vector<Extent> dataExtents(const Descriptor& file, int64_t bytes) {
  std::vector<Extent> extents;
  for (int64_t end = 0; end < bytes;) {
    const int64_t start = lseek(file.get(), end, SEEK_DATA);
    if (start >= bytes || (start < 0 && errno == ENXIO)) break;
    end = start < 0 ? -1 : std::min(lseek(file.get(), start, SEEK_HOLE), bytes);
    // The file system cannot tell.
    if (end <= start) return {{0, bytes}};
    extents.push_back({start, end - start});
  }
  return extents;
}

/// An empty temporary file that no other process can open, on a disk with room for `bytes`, of which
/// `holeBytes` will never be written. Not open if there is no such disk.
Descriptor createNamelessFile(int64_t bytes, int64_t holeBytes = 0) {
  // A disk that is nearly full is left alone.
  const auto room = static_cast<uint64_t>(2 * (bytes - holeBytes));
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || std::cmp_less(limit.rlim_cur, 2 * bytes)) return Descriptor();
  std::error_code ignored;
  for (const std::filesystem::path& folder : {std::filesystem::temp_directory_path(ignored), {"/var/tmp"}}) {
    struct statfs disk{};
    // A file on tmpfs would save no memory.
    if (statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC) continue;
    if (disk.f_bavail * static_cast<uint64_t>(disk.f_bsize) < room) continue;
    Descriptor file(open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (file) return file;
  }
  return Descriptor();
}

/// Maps the first `bytes` of such a file as a snapshot. Undefined if that fails.
Tensor mapNamelessFile(const Descriptor& file, int64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
  return pages == MAP_FAILED ? Tensor() : adopt(pages, {.bytes = bytes, .place = SnapshotPlace::Disk});
}

bool writeAt(const Descriptor& file, Extent place, const void* data) {
  return transferAll(place.bytes, [&](int64_t done, int64_t count) {
    return pwrite(file.get(), static_cast<const std::byte*>(data) + done, count, place.offset + done);
  });
}

int64_t bytesOf(const Tensor& dense) { return dense.size() * static_cast<int64_t>(sizeOf(dense.type())); }

/// The snapshot that a tensor lies in, with its start, or null. The caller holds the snapshots' lock.
std::pair<std::byte* const, Snapshot>* snapshotAround(const Tensor& tensor) {
  auto* data = static_cast<std::byte*>(const_cast<void*>(tensor.rawData()));
  const auto below = snapshots().byStart.lower_bound(data);
  const bool isInside =
      below != snapshots().byStart.end() && std::less()(data, below->first + below->second.bytes);
  return isInside ? &*below : nullptr;
}

bool isInSnapshot(const Tensor& tensor) {
  const std::scoped_lock lock(snapshots().mutex);
  return snapshotAround(tensor) != nullptr;
}

/// Snapshots `file` into a temporary file, which stays sparse. Returns an undefined tensor on failure.
Tensor copyToDisk(const Descriptor& file, int64_t bytes) {
  const std::vector<Extent> extents = dataExtents(file, bytes);
  int64_t holeBytes = bytes;
  for (const Extent& extent : extents) holeBytes -= extent.bytes;
  const Descriptor copy = createNamelessFile(bytes, holeBytes);
  if (!copy || ftruncate(copy.get(), bytes) != 0) return {};
  for (const Extent& extent : extents) {
    const auto send = [&](int64_t done, int64_t count) {
      off_t offset = extent.offset + done;
      return sendfile(copy.get(), file.get(), &offset, count);
    };
    if (lseek(copy.get(), extent.offset, SEEK_SET) < 0 || !transferAll(extent.bytes, send)) return {};
  }
  return mapNamelessFile(copy, bytes);
}

/// Maps a file with the same bytes in place of the memory, which other threads may go on reading meanwhile.
bool remapToDisk(std::byte* start, int64_t bytes) {
  const Descriptor copy = createNamelessFile(bytes);
  return copy && writeAt(copy, {0, bytes}, start) &&
         mmap(start, bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED, copy.get(), 0) != MAP_FAILED;
}

}  // namespace

Tensor snapshotOf(const std::filesystem::path& path, SnapshotPlace place) {
  // Without O_NONBLOCK, a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat before{};
  if (!file || fstat(file.get(), &before) != 0) io::refuseForErrno("read");
  if (S_ISDIR(before.st_mode)) io::refuse("is a folder, not a file");
  if (!S_ISREG(before.st_mode)) io::refuse("is a pipe or a device, not a file");
  if (before.st_size == 0) return Tensor::allocate(DataType::U8, {0});

  Tensor copy = place == SnapshotPlace::Disk ? copyToDisk(file, before.st_size) : Tensor();
  if (!copy.defined()) copy = copyToMemory(file, before.st_size);
  struct stat after{};
  if (fstat(file.get(), &after) != 0) io::refuseForErrno("read");
  if (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
    refuseChanged();
  return copy;
}

void moveToDisk(std::span<Tensor* const> tensors) {
  constexpr int64_t smallestMoved = 16 << 10;
  std::vector<std::pair<Tensor*, Extent>> moved;
  int64_t total = 0;
  for (Tensor* tensor : tensors) {
    if (!tensor->defined() || bytesOf(*tensor) < smallestMoved || isInSnapshot(*tensor)) continue;
    moved.emplace_back(tensor, Extent{roundUp(total, cacheLineBytes), bytesOf(*tensor)});
    total = moved.back().second.offset + moved.back().second.bytes;
  }
  const Descriptor file = total < leastBytesForDisk ? Descriptor() : createNamelessFile(total);
  const auto write = [&](const auto& entry) { return writeAt(file, entry.second, entry.first->rawData()); };
  if (!file || !std::ranges::all_of(moved, write)) return;
  const auto snapshot = std::make_shared<const Tensor>(mapNamelessFile(file, total));
  if (!snapshot->defined()) return;
  for (const auto& [tensor, place] : moved) {
    const void* data = snapshot->data<uint8_t>() + place.offset;
    *tensor = Tensor::view(tensor->type(), data, tensor->shape(), {}, snapshot);
  }
}

void releasePages(const Tensor& tensor) {
  if (!tensor.defined()) return;
  std::unique_lock lock(snapshots().mutex);
  auto* around = snapshotAround(tensor);
  if (around == nullptr) return;
  auto& [start, snapshot] = *around;
  const int64_t offset = static_cast<const std::byte*>(tensor.rawData()) - start;
  if (std::exchange(snapshot.mayMove, false)) {
    // `tensor` keeps the snapshot alive.
    lock.unlock();
    if (!remapToDisk(start, snapshot.bytes)) return;
    lock.lock();
    snapshot.place = SnapshotPlace::Disk;
  }
  if (snapshot.place != SnapshotPlace::Disk) return;
  // The system maps a file's pages in groups of up to a huge page, so reading brought in neighbours too.
  constexpr int64_t group = 2 << 20;
  const int64_t first = offset / group * group;
  const int64_t end = offset + bytesOf(tensor);
  madvise(start + first, std::min(roundUp(end, group), snapshot.bytes) - first, MADV_DONTNEED);
}

}  // namespace warpweld
