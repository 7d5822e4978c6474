#include "tools/cli/profile.hpp"

#include <algorithm>
#include <format>

#include "tools/cli/terminal.hpp"

namespace warpweld::cli {

std::string kindOf(const KernelInfo& kernel) {
  // A kernel's name lists its ops, those that are not pointwise first.
  std::string name = "_" + kernel.name + "_";
  std::ranges::replace(name, ' ', '_');
  for (const char* kind : {"conv", "matmul", "grid_sample", "resize", "roi_align", "window_reduce", "reduce",
                           "sort", "scatter", "nms", "gather", "concat", "pad", "copy", "loop", "read"}) {
    if (name.find(std::format("_{}_", kind)) != std::string::npos) return kind;
  }
  return "pointwise";
}

std::vector<KernelKind> kindsOf(const std::vector<KernelInfo>& kernels) {
  std::vector<KernelKind> kinds;
  for (const KernelInfo& kernel : kernels) {
    auto kind = std::ranges::find(kinds, kindOf(kernel), &KernelKind::name);
    if (kind == kinds.end()) kind = kinds.insert(kind, {.name = kindOf(kernel)});
    ++kind->launches;
    kind->seconds += kernel.seconds;
  }
  std::ranges::stable_sort(kinds, std::greater(), &KernelKind::seconds);
  return kinds;
}

void printProfile(const std::vector<KernelInfo>& kernels) {
  double total = 0;
  for (const KernelInfo& kernel : kernels) total += kernel.seconds;
  const auto share = [&](double seconds) { return std::format("{:.1f}%", seconds / total * 100); };

  std::vector<std::vector<std::string>> rows{{"kind", "time", "share", "launches"}};
  for (const KernelKind& kind : kindsOf(kernels))
    rows.push_back(
        {kind.name, formatSeconds(kind.seconds), share(kind.seconds), std::to_string(kind.launches)});
  print("");
  printTable(rows, "lrrr");

  rows = {{"kernel", "time", "share", "GB/s", "GFLOP/s", "nodes"}};
  for (const KernelInfo& kernel : kernels) {
    const auto rate = [&](int64_t amount) {
      // The body of a loop may never have run.
      return kernel.seconds > 0 ? std::format("{:.1f}", static_cast<double>(amount) / kernel.seconds / 1e9)
                                : "-";
    };
    rows.push_back({kernel.name, formatSeconds(kernel.seconds), share(kernel.seconds), rate(kernel.bytes),
                    rate(kernel.flops), abridged(kernel.nodes, 4)});
  }
  print("");
  printTable(rows, "lrrrrl");
}

void printCounts(const std::vector<KernelInfo>& kernels) {
  const auto share = [](int64_t part, int64_t whole) {
    return whole > 0 ? std::format("{}%", 100 * part / whole) : "-";
  };
  std::vector<std::vector<std::string>> rows{{"kernel", "requests", "in sectors", "asked for", "once a block",
                                              "used", "bank conflict", "barriers", "resources"}};
  for (const KernelInfo& kernel : kernels) {
    if (!kernel.counts) {
      rows.push_back({kernel.name, "-", "-", "-", "-", "-", "-", "-", kernel.resources});
      continue;
    }
    const auto [asked, inSectors, requests, used, inDistinctSectors, ways, barriers] = *kernel.counts;
    rows.push_back({kernel.name, std::to_string(requests), formatBytes(inSectors), share(asked, inSectors),
                    formatBytes(inDistinctSectors), share(used, inDistinctSectors),
                    ways > 1 ? std::format("{} ways", ways) : "none", std::to_string(barriers),
                    kernel.resources});
  }
  print("\ncounts of one emulated run");
  printTable(rows, "lrrrrrrrl");
}

}  // namespace warpweld::cli
