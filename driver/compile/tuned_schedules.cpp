#include "driver/compile/tuned_schedules.hpp"

#include <fcntl.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <sys/file.h>

#include <format>

#include "codegen/cpu/machine.hpp"
#include "codegen/gpu/architecture.hpp"
#include "driver/compile/disk_cache.hpp"
#include "runtime/base/descriptor.hpp"
#include "runtime/base/files.hpp"
#include "runtime/base/thread_pool.hpp"

// The file has a line for each choice: its key, the default schedule and the chosen one, with tabs between.
namespace warpweld::pipeline {
namespace {

/// Skips damaged lines.
TunedSchedules readChoices(const std::filesystem::path& file) {
  TunedSchedules tuned;
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) return tuned;
  const std::string text = io::readFile(file);
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    llvm::SmallVector<llvm::StringRef> fields;
    line.split(fields, '\t');
    if (fields.size() == 3) tuned.choices[fields[0].str()] = {fields[1].str(), fields[2].str()};
  }
  return tuned;
}

std::string processorText(const std::string& arch) {
  const cpu::Machine machine = cpu::describeMachine(arch);
  return std::format("{} {} {}", machine.cpu, machine.features, machine.l2Bytes);
}

}  // namespace

size_t TunedSchedules::positionAmong(const std::string& key,
                                     std::span<const kernel::ScheduleSummary> candidates) const {
  const auto found = choices.find(key);
  if (found == choices.end() || found->second.defaultSchedule != candidates.front().text) return 0;
  const auto chosen = std::ranges::find(candidates, found->second.schedule, &kernel::ScheduleSummary::text);
  return chosen == candidates.end() ? 0 : chosen - candidates.begin();
}

std::string machineFor(const CompileOptions& options) {
  // An emulated GPU counts as the real one, so that the emulator checks the schedules that were tuned on it.
  if (options.target != Target::Cpu) return gpu::architectureFor(options).name;
  return std::format("{} on {} with {} threads", processorText(options.arch), processorText(""),
                     threadCount(options.threads));
}

std::string scheduleKey(const kernel::Kernel& kernel, std::string_view machine) {
  // What changes the candidates or their speed, and is not in the kernel's text.
  std::string traits =
      kernel.contraction ? std::to_string(static_cast<int>(kernel.contraction->precision)) : "";
  for (const kernel::Buffer& buffer : kernel.buffers)
    traits += buffer.data.defined() ? " constant" : " given";
  return kernel::CodeCache::Key{machine, traits, toString(kernel)}.hex();
}

bool usesTuning(const CompileOptions& options) {
  return options.cache && !llvm::is_contained(options.disabledPasses, tuningSwitch);
}

std::filesystem::path tuningFile() {
  const std::filesystem::path folder = userCacheFolder();
  return folder.empty() ? folder : folder / "tuning.tsv";
}

TunedSchedules loadTunedSchedules(const CompileOptions& options) {
  try {
    return usesTuning(options) ? readChoices(tuningFile()) : TunedSchedules();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidInput) throw;
    if (options.onWarning)
      options.onWarning(std::format("no schedule is tuned: {}: {}", tuningFile().string(), error.what()));
    return {};
  }
}

void updateTunedSchedules(const std::function<void(TunedSchedules&)>& change) {
  const std::filesystem::path path = tuningFile();
  if (path.empty()) io::refuse("there is no folder to keep tuned schedules in: set XDG_CACHE_HOME");
  try {
    if (const std::error_code error = llvm::sys::fs::create_directories(
            path.parent_path().string(), /*IgnoreExisting=*/true, llvm::sys::fs::owner_all))
      io::refuse("cannot be written: " + error.message());
    // The lock is on another file, since this one is replaced.
    const Descriptor lock(open((path.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!lock || flock(lock.get(), LOCK_EX) != 0) io::refuseForErrno("written");
    TunedSchedules tuned = readChoices(path);
    change(tuned);
    std::string text;
    for (const auto& [key, choice] : tuned.choices)
      text += std::format("{}\t{}\t{}\n", key, choice.defaultSchedule, choice.schedule);
    io::PendingFile file(path);
    file.write(text);
    file.finish();
    file.commit();
  } catch (const Error& error) {
    throw Error(error.kind(), std::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace warpweld::pipeline
