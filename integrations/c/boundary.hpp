#pragma once

// What the C API's handles hold, and the checks and conversions where a call comes in from C.

#include <algorithm>
#include <cstring>
#include <format>
#include <span>

#include <warpweld/warpweld.h>
#include <warpweld/program.hpp>

struct WarpweldModel {
  warpweld::Model model;
};

struct WarpweldProgram {
  warpweld::Program program;
};

namespace warpweld::c {

/// The exception that is being handled, as an error value.
WarpweldError* currentError() noexcept;

/// Calls `work`, and returns its failure as a value, since no exception may reach C.
template <typename Work>
WarpweldError* attempt(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return currentError();
  }
}

template <typename T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw Error(ErrorKind::InvalidInput, std::format("{} is NULL", name));
  return pointer;
}

/// Sets `*result` to a new handle that holds what `make` returns, or to null if that fails.
template <typename Handle, typename Make>
WarpweldError* create(Handle** result, const Make& make) noexcept {
  return attempt([&] {
    *required(result, "the pointer for the result") = nullptr;
    *result = new Handle{make()};
  });
}

template <typename T>
std::span<T> listOf(T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

inline std::string_view bytesOf(const void* bytes, size_t size) {
  return {listOf(static_cast<const char*>(bytes), size, "bytes").data(), size};
}

/// A copy of an option struct, which may come from an older or a newer header than the library's. Members
/// that the caller lacks are zero. Those that the library lacks must be zero, or they would be ignored.
template <typename Options>
Options optionsFrom(const Options* given) {
  static_assert(std::has_unique_object_representations_v<Options>, "padding could pass for a new member");
  constexpr size_t largest = 4096;
  Options options{};
  if (given == nullptr) return options;
  if (given->size < sizeof given->size || given->size > largest || given->size % sizeof(int32_t) != 0) {
    throw Error(ErrorKind::InvalidInput,
                std::format("the options' size is {}: set it to the size of the struct", given->size));
  }
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    throw Error(ErrorKind::Unsupported, "an option is set that needs a later version of Warpweld");
  std::memcpy(&options, given, known);
  return options;
}

/// A WarpweldValue is a ValueInfo under another name.
inline const WarpweldValue* valueAt(const std::vector<ValueInfo>& values, size_t position) {
  return position < values.size() ? reinterpret_cast<const WarpweldValue*>(&values[position]) : nullptr;
}

}  // namespace warpweld::c
