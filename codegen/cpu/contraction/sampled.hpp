#pragma once

#include "codegen/cpu/contraction/staging.hpp"

/// A deformable conv: a matmul whose right operand is sampled from an image. As a Problem it is transposed,
/// so that the samples are the input. Each task samples its block of pixels into the window that its tiles
/// read.
namespace warpweld::cpu::contraction {

bool samplesOperand(const kernel::Contraction& contraction);

/// Reorders the sum so that the channels that share a sample's coordinates are neighbours, and sets
/// `Problem::sampledChannels`.
void groupSampledChannels(Problem& problem);

/// Adds a launch that interleaves the image's planes, if that pays, and makes the problem read that copy.
void interleaveImage(Launches& launches, Problem& problem);

/// As `stageWindow` with its channels last, for a sampled input.
Reader sampleWindow(const Launches& launches, const Problem& problem, const Window& window, Block& body);

}  // namespace warpweld::cpu::contraction
