#include "test/support/aarch64.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "test/aarch64/messages.hpp"

namespace warpweld::test {
namespace {

/// A process of test/aarch64/runner.cpp. One serves many runs, since the emulator is slow to start.
class Runner {
 public:
  explicit Runner(std::string processor) {
    // If the runner dies, writing to it should fail one test rather than end all.
    std::signal(SIGPIPE, SIG_IGN);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "socketpair");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
      posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    std::string emulate = WARPWELD_SOURCE_DIR "/build-aarch64/emulate";
    std::string program = "runner";
    const std::array<char*, 4> words{emulate.data(), processor.data(), program.data(), nullptr};
    const int failure = posix_spawn(&process_, words[0], &actions, nullptr, words.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure != 0) {
      close(ends[0]);
      throw std::system_error(failure, std::generic_category(), emulate + ", which `./dev aarch64` builds");
    }
    stream_ = fdopen(ends[0], "r+");
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() {
    std::fclose(stream_);
    waitpid(process_, nullptr, 0);
  }

  NamedTensors run(const std::string& file, const NamedTensors& inputs) const {
    const Channel channel(stream_, stream_);
    channel.writeList(file);
    channel.write(inputs);
    channel.flush();
    const int64_t outcome = channel.readNumber();
    if (outcome == succeeded) return channel.readTensors();
    throw Error(static_cast<ErrorKind>(outcome), channel.readList<std::string>());
  }

 private:
  pid_t process_ = 0;
  std::FILE* stream_ = nullptr;
};

}  // namespace

NamedTensors runOnAarch64(const Program& program, const NamedTensors& inputs, const std::string& processor) {
  static std::map<std::string, Runner> runners;
  try {
    return runners.try_emplace(processor, processor).first->second.run(program.toBytes(), inputs);
  } catch (const Channel::Closed&) {
    runners.erase(processor);
    throw Error(ErrorKind::Internal, "the runner on the emulated " + processor + " died");
  }
}

}  // namespace warpweld::test
