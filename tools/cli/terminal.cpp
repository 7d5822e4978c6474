#include "tools/cli/terminal.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <format>
#include <mutex>

namespace warpweld::cli {
namespace {

using namespace std::chrono_literals;

/// Escapes control characters, so that a name from a file cannot send commands to the terminal.
std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if ((code < ' ' && letter != '\n' && letter != '\t') || code == 0x7f) {
      shown += std::format("\\u{:04x}", code);
    } else {
      shown += letter;
    }
  }
  return shown;
}

class ProgressLine {
 public:
  /// Updates within one `stage` are dropped if they come too fast, but never the last.
  void show(const std::string& stage, const std::string& detail, bool isLast = false) {
    const std::scoped_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (!isTerminal_ || (!isLast && now < nextUpdate_ && (!isShown_ || stage == stage_))) return;
    nextUpdate_ = now + 50ms;
    stage_ = stage;
    std::fputs(std::format("\r{:.60}{}\033[K", printable(stage_), detail).c_str(), stderr);
    isShown_ = true;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    if (isShown_) std::fputs("\r\033[K", stderr);
    isShown_ = false;
  }

 private:
  std::mutex mutex_;
  bool isTerminal_ = isatty(STDERR_FILENO) != 0;
  bool isShown_ = false;
  std::string stage_;
  std::chrono::steady_clock::time_point nextUpdate_ = std::chrono::steady_clock::now();
};

ProgressLine& progressLine() {
  static ProgressLine line;
  return line;
}

std::string barOf(size_t done, size_t total) {
  constexpr size_t width = 30;
  return std::format("[{:{}}] {}/{}", std::string(done * width / total, '#'), width, done, total);
}

std::string threeDigits(double value, std::string_view unit) {
  return std::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

}  // namespace

void showProgress(const Progress& progress) {
  progressLine().show(progress.stage,
                      progress.total > 0 ? std::format(" {}/{}", progress.done, progress.total) : "...");
}

void showBar(size_t done, size_t total, double seconds) {
  const double rate = static_cast<double>(done) / seconds;
  if (total == 0) return progressLine().show("", std::format("{} done, {:.1f} a second", done, rate));
  progressLine().show("",
                      std::format("{}, {:.1f} a second, {:.0f} s left", barOf(done, total), rate,
                                  static_cast<double>(total - done) / rate),
                      done == total);
}

void showStageBar(const Progress& progress) {
  if (progress.total == 0) return showProgress(progress);
  progressLine().show(barOf(progress.done, progress.total), " " + printable(progress.stage));
}

void tell(std::string_view kind, std::string_view text) {
  progressLine().clear();
  std::fputs(std::format("{}: {}\n", kind, printable(text)).c_str(), stderr);
}

void print(std::string_view text) {
  progressLine().clear();
  if (std::puts(printable(text).c_str()) == EOF || std::fflush(stdout) != 0)
    throw Error(ErrorKind::InvalidInput,
                "standard output cannot be written: " + std::generic_category().message(errno));
}

void printTable(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += "  " + (alignment[column] == 'r' ? padding + row[column] : row[column] + padding);
    }
    print(line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::string formatSeconds(double seconds) {
  if (seconds >= 1) return threeDigits(seconds, "s");
  return seconds >= 1e-3 ? threeDigits(seconds * 1e3, "ms") : threeDigits(seconds * 1e6, "us");
}

std::string formatBytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return threeDigits(size / 1e9, "GB");
  if (size >= 1e6) return threeDigits(size / 1e6, "MB");
  return size >= 1e3 ? threeDigits(size / 1e3, "kB") : std::format("{} B", bytes);
}

std::string counted(size_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string abridged(const std::vector<std::string>& names, size_t most) {
  std::string text;
  for (size_t at = 0; at < std::min(names.size(), most); ++at) text += (at > 0 ? ", " : "") + names[at];
  return names.size() > most ? std::format("{} and {} more", text, names.size() - most) : text;
}

}  // namespace warpweld::cli
