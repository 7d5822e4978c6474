#include "codegen/gpu/wide_access.hpp"

#include <algorithm>
#include <map>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/linear.hpp"

namespace warpweld::gpu {
namespace {

/// Accesses whose indices differ by constants.
struct Family {
  /// The most elements in one access that the variable part of the index keeps aligned.
  int64_t widest = 1;
  std::multimap<int64_t, size_t> byOffset;
};

bool coversRun(const Family& family, int64_t first, int64_t width) {
  if (first % width != 0) return false;
  for (int64_t i = 1; i < width; ++i)
    if (!family.byOffset.contains(first + i)) return false;
  return true;
}

/// The extent that a term of an index is a multiple of.
Extent symbolicFactorOf(kernel::Expr term) {
  if (term.op() == kernel::Op::Scalar) return term.scalar();
  return kernel::isScaled(term) ? term.operand(1).scalar() : 1;
}

std::map<std::vector<int64_t>, Family> familiesOf(llvm::ArrayRef<Access> accesses, const Multiples& known) {
  std::map<std::vector<int64_t>, Family> families;
  for (size_t i = 0; i < accesses.size(); ++i) {
    const kernel::Sum index(accesses[i].index);
    std::vector<int64_t> key{accesses[i].buffer};
    int64_t widest = widestAccessBytes * 8 / std::max(kernel::bitsOf(accesses[i].type), 8);
    for (const auto [value, coefficient] : index.terms) {
      key.insert(key.end(), {value.id(), coefficient});
      widest = known.widthFor(symbolicFactorOf(value) * coefficient, widest);
    }
    Family& family = families[key];
    family.widest = widest;
    family.byOffset.emplace(index.constant, i);
  }
  return families;
}

}  // namespace

std::vector<ByteRun> findByteRuns(llvm::ArrayRef<Access> accesses) {
  std::vector<ByteRun> runs;
  for (const auto& [key, family] : familiesOf(accesses, {})) {
    for (auto next = family.byOffset.begin(); next != family.byOffset.end();) {
      ByteRun run;
      for (const int64_t first = next->first;
           next != family.byOffset.end() && next->first < first + widestAccessBytes; ++next) {
        run.members.push_back(next->second);
        run.offsets.push_back(next->first - first);
      }
      const int64_t words = (run.offsets.back() + 7) / 4;
      if (3 * words <= 2 * std::ssize(run.members)) runs.push_back(std::move(run));
    }
  }
  return runs;
}

std::vector<std::vector<size_t>> groupAccesses(llvm::ArrayRef<Access> accesses, const Multiples& known) {
  auto families = familiesOf(accesses, known);
  std::vector<std::vector<size_t>> groups;
  for (auto& [key, family] : families) {
    while (!family.byOffset.empty()) {
      const int64_t first = family.byOffset.begin()->first;
      int64_t width = family.widest;
      while (!coversRun(family, first, width)) width /= 2;
      std::vector<size_t>& group = groups.emplace_back();
      for (int64_t i = 0; i < width; ++i) group.push_back(family.byOffset.extract(first + i).mapped());
    }
  }
  std::ranges::sort(groups);
  return groups;
}

}  // namespace warpweld::gpu
