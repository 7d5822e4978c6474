#include "test/support/files.hpp"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <sstream>

namespace warpweld::test {

std::string readFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) FAIL("cannot read " << path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "warpweld-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name,
                                             std::string_view bytes) const {
  std::filesystem::path path = path_ / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
PrivateCache::PrivateCache(const std::filesystem::path& folder) {
  if (const char* usual = std::getenv("XDG_CACHE_HOME")) usual_ = usual;
  setenv("XDG_CACHE_HOME", (folder.empty() ? own_.path() : folder).c_str(), 1);
}

PrivateCache::~PrivateCache() { setenv("XDG_CACHE_HOME", usual_.c_str(), 1); }
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace warpweld::test
