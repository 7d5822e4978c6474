#include "codegen/gpu/extents.hpp"

#include <llvm/ADT/StringRef.h>

#include <format>

namespace warpweld::gpu {
namespace {

/// Stands before the number of one of the kernel's scalars.
constexpr char scalarMark = '@';
/// 4096 bytes of pointers and int64, which every CUDA and HIP device takes.
constexpr size_t mostParameters = 512;

std::string markFor(kernel::Context& context, const Extent& extent) {
  return std::format("{}{}", scalarMark, context.scalar(extent).integer());
}

/// Replaces each mark by an entry of the parameter `name`, and adds the mark's extent to `table`.
std::string readFromTable(llvm::StringRef text, const Extents& scalars, const std::string& name,
                          kernel::Context& table) {
  std::string result;
  while (true) {
    const size_t mark = text.find(scalarMark);
    result += text.take_front(mark);
    if (mark == llvm::StringRef::npos) return result;
    text = text.drop_front(mark + 1);
    size_t number = 0;
    text.consumeInteger(10, number);
    result += std::format("{}.at[{}]", name, table.scalar(scalars[number]).integer());
  }
}

}  // namespace

std::string spellExtent(kernel::Context& context, const Extent& extent) {
  return extent.isConstant() ? extent.text() : "(int)" + markFor(context, extent);
}

std::string spellQuotient(kernel::Context& context, std::string_view dividend, const Extent& divisor) {
  if (divisor.isConstant()) return std::format("{} / {}", dividend, divisor.text());
  // 2^62 / divisor, rounded up, as `ww_divide` takes it.
  const Extent reciprocal = floorDiv(Extent((int64_t{1} << 62) - 1), max(divisor, 1)) + 1;
  if (reciprocal.isConstant()) return std::format("ww_divide({}, {}ll)", dividend, reciprocal.text());
  return std::format("ww_divide({}, {})", dividend, markFor(context, reciprocal));
}

std::string spellRemainder(kernel::Context& context, std::string_view dividend, const Extent& divisor) {
  if (divisor.isConstant()) return std::format("{} % {}", dividend, divisor.text());
  const std::string quotient = spellQuotient(context, dividend, divisor);
  return std::format("{} - {} * {}", dividend, quotient, spellExtent(context, divisor));
}

void passExtents(kernel::Kernel& kernel, std::span<KernelSource> launches) {
  auto table = std::make_unique<kernel::Context>();
  std::vector<KernelSource*> readers;
  for (KernelSource& launch : launches) {
    if (launch.body.find(scalarMark) == std::string::npos) continue;
    launch.body =
        readFromTable(launch.body, kernel.context->scalars(), parameterName(launch.buffers.size()), *table);
    readers.push_back(&launch);
  }
  for (KernelSource* launch : readers) launch->scalars = table->scalars().size();
  for (const KernelSource& launch : launches) {
    if (launch.buffers.size() + launch.scalars <= mostParameters) continue;
    throw Error(ErrorKind::Unsupported,
                std::format("the kernel {} has {} buffers{}, but a GPU kernel takes at most {}", kernel.name,
                            launch.buffers.size(),
                            launch.scalars > 0 ? std::format(" and {} extents", launch.scalars) : "",
                            mostParameters));
  }
  if (readers.empty()) return;
  const int buffer =
      kernel.addBuffer(kernel::Buffer::Kind::Scalars, kernel::Type::I64, std::ssize(table->scalars()));
  for (KernelSource* launch : readers) launch->buffers.push_back(buffer);
  kernel.stages.clear();
  kernel.contraction.reset();
  kernel.context = std::move(table);
}

std::string describe(const Extent& number) {
  return std::format("{}{}", number.isConstant() ? "" : "about ", nominalSize(number));
}

}  // namespace warpweld::gpu
