#pragma once

#include <optional>
#include <string>
#include <vector>

namespace warpweld::gpu {

/// A vendor's shared library. It stays loaded for good, as these libraries do not survive being unloaded.
class Library {
 public:
  /// The first of `names` that the dynamic loader finds, or else that lies in `folder`.
  static std::optional<Library> find(const std::vector<std::string>& names, const std::string& folder);

  /// Throws if the library lacks the symbol.
  template <typename Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address(symbol));
  }

 private:
  Library(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}
  void* address(const char* symbol) const;

  std::string name_;
  void* handle_;
};

}  // namespace warpweld::gpu
