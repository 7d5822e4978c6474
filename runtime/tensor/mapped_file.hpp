#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include <warpweld/tensor.hpp>

// Snapshots of the files that weights come from. A snapshot is a private copy, in memory or in a nameless
// temporary file. The user's file is never mapped, since rewriting it would change the weights, and
// truncating it would crash the process. A snapshot is a read-only uint8 tensor.

namespace warpweld {

/// A smaller snapshot is not worth a temporary file.
inline constexpr int64_t leastBytesForDisk = 8 << 20;

/// Where a snapshot is kept. Memory is quicker to fill, but disk takes no memory while nothing reads it.
enum class SnapshotPlace : uint8_t { Memory, Disk };

/// Copies a whole file to `place`, or to memory if no disk has room. Throws if the file cannot be read, or
/// changes meanwhile. The caller puts the file's name in front of the error's message.
Tensor snapshotOf(const std::filesystem::path& path, SnapshotPlace place);

/// Replaces the large ones among the dense `tensors` by views of one new snapshot on disk. Does nothing if
/// they are too few bytes for that, or if no disk has room.
void moveToDisk(std::span<Tensor* const> tensors);

/// If a dense tensor lies in a snapshot, takes its pages out of the process until they are next read. A large
/// snapshot in memory first moves to disk.
void releasePages(const Tensor& tensor);

}  // namespace warpweld
