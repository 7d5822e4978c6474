#include <algorithm>
#include <csignal>
#include <cstdio>
#include <span>

#include "tools/cli/commands.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

ExitStatus dispatch(Arguments arguments) {
  arguments.compile.onProgress = showProgress;
  arguments.compile.onWarning = [](const std::string& text) { tell("warning", text); };
  arguments.files.onNote = [](const std::string& text) { tell("note", text); };
  switch (arguments.command) {
    case Command::Read: return readCommand(arguments);
    case Command::Compile: return compileCommand(arguments);
    case Command::Run: return runCommand(arguments);
    case Command::Verify: return verifyCommand(arguments);
    case Command::Bench: return benchCommand(arguments);
    case Command::Tune: return tuneCommand(arguments);
  }
  return ExitStatus::Failed;
}

ExitStatus fail(ErrorKind kind, const std::string& message, bool json) {
  tell(kind == ErrorKind::Internal ? "internal error" : "error", message);
  if (json) std::puts(errorJson(kind, message).c_str());
  return kind == ErrorKind::InvalidInput || kind == ErrorKind::Unsupported ? ExitStatus::BadInput
                                                                           : ExitStatus::Failed;
}

ExitStatus runCommandLine(std::span<const char* const> words) {
  // `--json` is detected before parsing, so that bad usage is reported in JSON too.
  const bool json = std::ranges::find(words, std::string_view("--json")) != words.end();
  try {
    std::optional<Arguments> arguments = parseArguments(static_cast<int>(words.size()), words.data());
    return arguments ? dispatch(std::move(*arguments)) : ExitStatus::Done;
  } catch (const Error& error) {
    return fail(error.kind(), error.what(), json);
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::InvalidInput, "out of memory", json);
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(ErrorKind::InvalidInput, error.path1().string() + ": " + error.code().message(), json);
  } catch (const std::exception& error) {
    return fail(ErrorKind::Internal, error.what(), json);
  }
}

}  // namespace
}  // namespace warpweld::cli

int main(int count, char** words) {
  // Writing past `ulimit -f` then fails with an error, as on a full disk, instead of killing the process.
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(warpweld::cli::runCommandLine({words, static_cast<size_t>(count)}));
}
