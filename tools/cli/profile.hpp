#pragma once

#include <string>
#include <vector>

#include <warpweld/program.hpp>

namespace warpweld::cli {

/// The launches that are built around one kind of op, such as "conv", and their time together.
struct KernelKind {
  std::string name;
  size_t launches = 0;
  double seconds = 0;
};

std::string kindOf(const KernelInfo& kernel);

/// The costliest first.
std::vector<KernelKind> kindsOf(const std::vector<KernelInfo>& kernels);

/// Prints a table of the kinds, and then one of the launches.
void printProfile(const std::vector<KernelInfo>& kernels);

}  // namespace warpweld::cli
