#include "runtime/gpu/instance_tables.hpp"

#include <cstring>

#include "runtime/base/division.hpp"

namespace warpweld::gpu {
namespace {

int64_t bytesIn(const Tensor& dense) { return dense.size() * static_cast<int64_t>(sizeOf(dense.type())); }

}  // namespace

void InstanceTables::upload(const Plan& instance, Handle stream) {
  offsets_.clear();
  if (!instance.origin) return;
  int64_t bytes = 0;
  for (const Step& step : instance.steps) {
    for (const BufferRef& argument : step.arguments) {
      if (argument.space != Space::Constant || instance.origin->constants[argument.index].size() > 0)
        continue;
      const int64_t size = bytesIn(instance.constants[argument.index]);
      if (size > 0 && offsets_.try_emplace(argument.index, bytes).second)
        bytes += roundUp(size, argumentAlignment);
    }
  }
  if (bytes == 0) return;
  std::byte* host = pinned_.reserve(bytes);
  for (const auto [index, offset] : offsets_) {
    const Tensor& table = instance.constants[index];
    std::memcpy(host + offset, table.rawData(), static_cast<size_t>(bytesIn(table)));
  }
  context_.check(context_.driver().upload(device_.reserve(bytes), host, static_cast<size_t>(bytes), stream),
                 "upload a shape's tables");
}

std::byte* InstanceTables::find(uint32_t index) const {
  const auto found = offsets_.find(index);
  return found == offsets_.end() ? nullptr : device_.data() + found->second;
}

}  // namespace warpweld::gpu
