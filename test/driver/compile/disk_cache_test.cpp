#include "driver/compile/disk_cache.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "codegen/cpu/backend.hpp"
#include "test/codegen/cpu/elementwise.hpp"
#include "test/support/files.hpp"

namespace warpweld::pipeline {
namespace {

namespace fs = std::filesystem;
using kernel::Expr;
using kernel::Kernel;
using Bytes = std::vector<std::byte>;

Bytes filled(size_t size, int value) { return Bytes(size, static_cast<std::byte>(value)); }
DiskCache::Key keyOf(int number) { return {std::to_string(number)}; }

class Folder {
 public:
  fs::path path() const { return root_.path() / "not" / "yet"; }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_.path()))
      if (entry.is_regular_file()) found.push_back(entry.path());
    return found;
  }

 private:
  test::TemporaryFolder root_;
};

/// Stores 1 MB in a child process whose files stop at 4 kB, and returns its status.
int storeWithoutRoom(const DiskCache& cache, const DiskCache::Key& key, void (*whenFull)(int)) {
  const Bytes content = filled(1 << 20, 9);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{4096, 4096};
    if (setrlimit(RLIMIT_FSIZE, &limit) != 0 || std::signal(SIGXFSZ, whenFull) == SIG_ERR) _exit(1);
    cache.store(key, content);
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return status;
}

TEST_CASE("the disk cache gives back what was stored under a key", "[cache]") {
  const Folder folder;
  CHECK(!DiskCache(folder.path()).find({"a", "bc"}));
  DiskCache(folder.path()).store({"a", "bc"}, filled(1000, 1));
  DiskCache(folder.path()).store({"empty"}, {});
  CHECK(DiskCache(folder.path()).find({"a", "bc"}) == filled(1000, 1));
  CHECK(DiskCache(folder.path()).find({"empty"}) == Bytes());
  CHECK(!DiskCache(folder.path()).find({"ab", "c"}));
}

TEST_CASE("a cache that is turned off keeps nothing", "[cache]") {
  const DiskCache cache = DiskCache::ofUser(false);
  cache.store(keyOf(1), filled(10, 1));
  CHECK(!cache.find(keyOf(1)));
}

TEST_CASE("a damaged cache entry is missing, and can be stored again", "[cache]") {
  const Folder folder;
  const DiskCache cache(folder.path());
  cache.store(keyOf(1), filled(1000, 1));
  const fs::path file = folder.files().at(0);
  SECTION("a changed byte") { std::fstream(file).seekp(500).put('x'); }
  SECTION("cut short") { fs::resize_file(file, 600); }
  SECTION("emptied") { fs::resize_file(file, 0); }
  SECTION("grown huge") { fs::resize_file(file, uintmax_t{1} << 36); }
  SECTION("another key's entry") {
    fs::remove(file);
    cache.store(keyOf(2), filled(1000, 2));
    fs::rename(folder.files().at(0), file);
  }
  CHECK(!cache.find(keyOf(1)));
  cache.store(keyOf(1), filled(1000, 1));
  CHECK(cache.find(keyOf(1)) == filled(1000, 1));
}

TEST_CASE("the disk cache stays within its capacity, and keeps what is in use", "[cache]") {
  constexpr int64_t capacity = 256 << 10;
  const Folder folder;
  const DiskCache cache(folder.path(), capacity);
  cache.store(keyOf(-1), filled(1000, 1));
  const fs::path favourite = folder.files().at(0);
  for (int i = 0; i < 600; ++i) {
    // File times are coarse, so its neighbours are made plainly older than its next use.
    for (const fs::directory_entry& entry : fs::directory_iterator(favourite.parent_path()))
      fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
    REQUIRE(cache.find(keyOf(-1)));
    cache.store(keyOf(i), filled(1000, 2));
  }
  cache.store(keyOf(-2), filled(capacity, 3));
  CHECK(!cache.find(keyOf(-2)));
  uintmax_t total = 0;
  for (const fs::path& file : folder.files()) total += fs::file_size(file);
  CHECK(total <= capacity);
  CHECK(total > capacity / 2);
}

TEST_CASE("the disk cache is private to its user", "[cache]") {
  const Folder folder;
  const DiskCache cache(folder.path());
  cache.store(keyOf(1), filled(10, 1));
  const fs::path file = folder.files().at(0);
  for (const fs::path& path : {folder.path(), file.parent_path(), file}) {
    CAPTURE(path);
    CHECK((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) ==
          fs::perms::none);
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    CHECK(!cache.find(keyOf(1)));
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
    CHECK(cache.find(keyOf(1)));
  }
}

TEST_CASE("a cache folder that cannot be made is no error", "[cache]") {
  const Folder folder;
  std::ofstream(folder.path().parent_path()) << "a file";
  const DiskCache cache(folder.path());
  cache.store(keyOf(1), filled(10, 1));
  CHECK(!cache.find(keyOf(1)));
}

TEST_CASE("a store that is cut short leaves the old entry", "[cache]") {
  const Folder folder;
  const DiskCache cache(folder.path());
  cache.store(keyOf(1), filled(100, 1));
  SECTION("by a full disk") {
    CHECK(storeWithoutRoom(cache, keyOf(1), SIG_IGN) == 0);
    CHECK(folder.files().size() == 1);
  }
  SECTION("by the end of its process") {
    CHECK(WEXITSTATUS(storeWithoutRoom(cache, keyOf(1), [](int) { _exit(7); })) == 7);
  }
  CHECK(cache.find(keyOf(1)) == filled(100, 1));
}

TEST_CASE("racing stores never hide an entry or show half of one", "[cache]") {
  const Folder folder;
  const auto contentOf = [](int writer) { return filled(static_cast<size_t>(writer) * 30000, writer); };
  DiskCache(folder.path()).store(keyOf(1), contentOf(1));
  std::atomic<int> bad = 0;
  std::vector<std::jthread> threads;
  for (int writer = 1; writer <= 4; ++writer) {
    threads.emplace_back([&, writer] {
      const DiskCache cache(folder.path());
      for (int i = 0; i < 50; ++i) {
        cache.store(keyOf(1), contentOf(writer));
        const std::optional<Bytes> found = cache.find(keyOf(1));
        if (!found || *found != contentOf(static_cast<int>(found->at(0)))) ++bad;
      }
    });
  }
  threads.clear();
  CHECK(bad == 0);
  CHECK(folder.files().size() == 1);
}

TEST_CASE("the CPU back end compiles only what the user's cache lacks", "[cache]") {
  const Folder folder;
  const test::PrivateCache cacheFolder(folder.path());

  Bytes code;
  const auto compiles = [&](const std::string& arch, bool cache) {
    bool compiled = false;
    Kernel kernel = test::elementwiseKernel(DataType::F32, 64, [](Expr x, Expr y) { return x + y; });
    const auto backend =
        cpu::createBackend({.arch = arch, .onProgress = [&](const Progress&) { compiled = true; }},
                           std::make_shared<DiskCache>(DiskCache::ofUser(cache)));
    backend->add(kernel);
    Plan plan;
    backend->finish(plan);
    code = plan.modules.at(0).bytes;
    return compiled;
  };
  CHECK(compiles("x86-64-v3", false));
  CHECK(folder.files().empty());
  const Bytes fresh = code;
  CHECK(compiles("x86-64-v3", true));
  CHECK(!compiles("x86-64-v3", true));
  CHECK(code == fresh);

  fs::resize_file(folder.files().at(0), 40);
  CHECK(compiles("x86-64-v3", true));
  CHECK(!compiles("x86-64-v3", true));
  CHECK(compiles("x86-64-v3", false));
  CHECK(compiles("haswell", true));
}

}  // namespace
}  // namespace warpweld::pipeline
