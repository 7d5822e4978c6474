#pragma once

#include <span>

#include "driver/tune/trial.hpp"

/// Compares the speed of trials on a machine whose speed drifts. The trials take turns, and only times from
/// the same turn are compared. Kernels are timed in whole runs, so they find the caches as they would in use.
namespace warpweld::tuner {

/// One trial's times on one set of inputs: for each turn, each kernel's best time in that turn.
using Turns = std::vector<KernelTimes>;

/// One trial's times on each set of inputs. A set that the first trial does not serve is left out.
using Timings = std::vector<Turns>;

/// Gives the Timings of each of `trials`. Throws if one does not serve all the sets that the first does.
std::vector<Timings> timeInTurns(std::span<Trial* const> trials);

/// The median time of a kernel, or of all kernels, on the first set of inputs.
double secondsOf(const Timings& timings, const std::string& key);
double secondsOf(const Timings& timings);

/// The median time that a kernel saves over `other` on the first set of inputs.
double savingOf(const Timings& timings, const Timings& other, const std::string& key);

/// Whether a kernel is faster by more than noise explains on the first set of inputs, and faster on the
/// others too.
bool isClearlyFaster(const Timings& timings, const Timings& other, const std::string& key);

/// Whether the whole model is faster on every set of inputs.
bool isFaster(const Timings& timings, const Timings& other);

/// Whether the turns differ so much that small gains are lost in the noise.
bool isNoisy(const Timings& timings);

}  // namespace warpweld::tuner
