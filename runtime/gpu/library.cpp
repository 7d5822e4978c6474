#include "runtime/gpu/library.hpp"

#include <dlfcn.h>

#include <format>

#include <warpweld/error.hpp>

namespace warpweld::gpu {

std::optional<Library> Library::find(const std::vector<std::string>& names, const std::string& folder) {
  for (const std::string& name : names) {
    for (const std::string& path : {name, std::format("{}/{}", folder, name)})
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(name, handle);
  }
  return std::nullopt;
}

void* Library::address(const char* symbol) const {
  if (void* found = dlsym(handle_, symbol)) return found;
  throw Error(ErrorKind::Device,
              std::format("{} is too old: it has no {}. Warpweld needs CUDA 12 or ROCm 6, or a later one",
                          name_, symbol));
}

}  // namespace warpweld::gpu
