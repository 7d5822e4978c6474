#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "codegen/kernel/backend.hpp"

namespace warpweld::pipeline {

/// The name under which `CompileOptions::disabledPasses` turns tuned schedules off.
inline constexpr std::string_view tuningSwitch = "tuning";

/// The schedules that `tune` has chosen, by `scheduleKey`.
///
/// A choice names its schedule by the text of its summary. It can only select among the candidates that the
/// back end offers, so a stale or damaged choice costs speed at worst.
struct TunedSchedules {
  struct Choice {
    /// The schedule that the choice was found to beat.
    std::string defaultSchedule;
    std::string schedule;
  };
  std::map<std::string, Choice> choices;

  /// The position of the chosen schedule among `candidates`. It is 0 if there is no choice for `key`, if the
  /// chosen schedule is no candidate, or if the default is no longer the one that it beat.
  size_t positionAmong(const std::string& key, std::span<const kernel::ScheduleSummary> candidates) const;
};

/// Describes what a schedule's speed depends on besides its kernel: the processor or GPU, and the threads.
std::string machineFor(const CompileOptions& options);

/// Identifies a kernel, before it is scheduled, on the machine that `machineFor` describes.
std::string scheduleKey(const kernel::Kernel& kernel, std::string_view machine);

/// Whether `options` allow the user's tuned schedules.
bool usesTuning(const CompileOptions& options);

/// The file of the user's tuned schedules. Empty if the user has no cache folder.
std::filesystem::path tuningFile();

/// The user's tuned schedules, or none if `options` do not allow them or the file cannot be read.
TunedSchedules loadTunedSchedules(const CompileOptions& options);

/// Applies `change` to the user's file, whole or not at all. Processes that do so at once take turns. Throws
/// if the file cannot be written.
void updateTunedSchedules(const std::function<void(TunedSchedules&)>& change);

}  // namespace warpweld::pipeline
