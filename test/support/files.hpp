#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace warpweld::test {

std::string readFile(const std::filesystem::path& path);

/// A new folder, which is removed with all that is in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Makes the file `name`, and the folders on the way to it, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

/// While it lives, the user's cache folder is `folder`, or else a new and empty one.
class PrivateCache {
 public:
  explicit PrivateCache(const std::filesystem::path& folder = {});
  PrivateCache(const PrivateCache&) = delete;
  PrivateCache& operator=(const PrivateCache&) = delete;
  ~PrivateCache();

 private:
  TemporaryFolder own_;
  std::string usual_;
};

}  // namespace warpweld::test
