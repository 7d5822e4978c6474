// The text of a reproducer's "harness.h".

#include "driver/compile/dump/host_program.hpp"

namespace warpweld::pipeline::dump {
namespace {

constexpr std::string_view forCuda = R"(#include <cuda_runtime.h>

#define GPU(name) cuda##name

template <class... Parameters>
cudaError_t start(void (*kernel)(Parameters...), dim3 grid, dim3 block, Parameters... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = grid;
  config.blockDim = block;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}
)";

constexpr std::string_view forHip = R"(#include <hip/hip_runtime.h>

#define GPU(name) hip##name

template <class... Parameters>
hipError_t start(void (*kernel)(Parameters...), dim3 grid, dim3 block, Parameters... arguments) {
  hipLaunchKernelGGL(kernel, grid, block, 0, 0, arguments...);
  return hipGetLastError();
}
)";

constexpr std::string_view forBoth = R"(
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <type_traits>
#include <vector>

// Addresses in the GPU's memory.
using Addresses = std::vector<char*>;

enum ExitStatus { kernelFailed = 1, cannotRun = 2 };

[[noreturn]] inline void fail(ExitStatus status, const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::exit(status);
}

inline void check(GPU(Error_t) result, const std::string& action, ExitStatus status = cannotRun) {
  if (result != GPU(Success)) fail(status, action + ": " + GPU(GetErrorString)(result));
}

inline double parseTolerance(const char* text) {
  char* end = nullptr;
  const double tolerance = std::strtod(text, &end);
  if (end == text || *end != 0 || !(tolerance >= 0)) fail(cannotRun, "the tolerance is a number from 0 up");
  return tolerance;
}

// By default a float that no kernel writes is NaN.
inline char* allocate(size_t bytes, int fill = 0xff) {
  void* memory = nullptr;
  check(GPU(Malloc)(&memory, std::max<size_t>(bytes, 1)), "allocating");
  check(GPU(Memset)(memory, fill, bytes), "filling memory");
  return static_cast<char*>(memory);
}

template <class T>
std::vector<T> readFile(const std::string& path, size_t count) {
  std::vector<T> elements(count);
  std::ifstream file(path, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(elements.data()), count * sizeof(T)) || file.peek() != EOF)
    fail(cannotRun, path + " is not in this folder, or has the wrong size");
  return elements;
}

// Copies a file to the GPU, and returns the address of its byte `origin`, aligned to 16 as the kernels assume.
inline char* load(const std::string& path, size_t bytes, size_t origin = 0) {
  const size_t padding = -origin % 16;
  char* memory = allocate(padding + bytes) + padding;
  check(GPU(Memcpy)(memory, readFile<char>(path, bytes).data(), bytes, GPU(MemcpyHostToDevice)), "uploading");
  return memory + origin;
}

template <class T>
std::vector<T> download(const char* memory, size_t count) {
  std::vector<T> elements(count);
  check(GPU(Memcpy)(elements.data(), memory, count * sizeof(T), GPU(MemcpyDeviceToHost)), "downloading");
  return elements;
}

// An argument is an address, or a kernel's table of extents.
template <class Parameter, class Argument>
Parameter asParameter(Argument argument) {
  if constexpr (std::is_pointer_v<Parameter>) return reinterpret_cast<Parameter>(argument); else return argument;
}

// Waits for the kernel, so that a fault is reported under its name.
template <class... Parameters, class... Arguments>
void launch(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block, Arguments... arguments) {
  check(start(kernel, grid, block, asParameter<Parameters>(arguments)...), name, kernelFailed);
  check(GPU(DeviceSynchronize)(), name, kernelFailed);
}
#define LAUNCH(kernel, ...) launch(#kernel, kernel, __VA_ARGS__)

// A kernel that meets an index out of range writes the number of a message, from 1, to its status word.
inline void checkStatus(const char* word, const std::vector<std::string>& messages) {
  const uint32_t number = download<uint32_t>(word, 1)[0];
  if (number != 0) fail(kernelFailed, number <= messages.size() ? messages[number - 1] : "a status word is damaged");
}

// The launches are for the sizes that the interpreter found, so a kernel that computes a size must find the same.
inline void expectSizes(const char* address, const std::vector<unsigned char>& bytes) {
  if (download<unsigned char>(address, bytes.size()) != bytes) fail(kernelFailed, "a size from the data differs");
}

// Copies a strided array, one contiguous run at a time. Strides are in elements.
using Numbers = std::vector<long long>;
inline void copy(size_t elementBytes, const Numbers& shape, char* to, const Numbers& toStrides, const char* from,
                 const Numbers& fromStrides, size_t axis = 0) {
  long long run = 1;
  size_t first = shape.size();
  while (first > axis && toStrides[first - 1] == run && fromStrides[first - 1] == run) run *= shape[--first];
  if (first == axis) return check(GPU(Memcpy)(to, from, run * elementBytes, GPU(MemcpyDeviceToDevice)), "copying");
  for (long long i = 0; i < shape[axis]; ++i)
    copy(elementBytes, shape, to + i * toStrides[axis] * elementBytes, toStrides,
         from + i * fromStrides[axis] * elementBytes, fromStrides, axis + 1);
}

inline void clear(char* to, size_t bytes) { check(GPU(Memset)(to, 0, bytes), "clearing"); }

struct Float16 {
  uint16_t bits;
  operator double() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31) return fraction != 0 ? NAN : bits >> 15 ? -INFINITY : INFINITY;
    const double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
  }
};

struct BFloat16 {
  uint16_t bits;
  operator double() const {
    const uint32_t wide = uint32_t{bits} << 16;
    float value;
    std::memcpy(&value, &wide, sizeof value);
    return value;
  }
};

// Integers, NaN and infinities have to be equal. Any other float may be off by `tolerance` times the sum of
// its own size and the median size of the output's elements that are not 0.
template <class T>
bool compare(const char* name, const char* memory, const std::string& path, size_t count, double tolerance) {
  const std::vector<T> actual = download<T>(memory, count), expected = readFile<T>(path, count);
  std::vector<double> sizes;
  for (const double value : expected)
    if (std::isfinite(value) && value != 0) sizes.push_back(std::fabs(value));
  std::nth_element(sizes.begin(), sizes.begin() + sizes.size() / 2, sizes.end());
  const double median = sizes.empty() ? 0 : sizes[sizes.size() / 2];
  size_t wrong = 0;
  double largestError = 0;
  for (size_t i = 0; i < count; ++i) {
    const double got = actual[i], wanted = expected[i], error = std::fabs(got - wanted);
    if (actual[i] == expected[i] || (std::isnan(got) && std::isnan(wanted))) continue;
    largestError = std::max(largestError, error);
    if (!std::is_integral<T>::value && std::isfinite(wanted) && error <= tolerance * (std::fabs(wanted) + median)) continue;
    if (wrong++ < 5) std::printf("%s: element %zu is %.9g, not %.9g\n", name, i, got, wanted);
  }
  std::printf("%s: %zu of %zu elements differ; the largest error is %.3g\n", name, wrong, count, largestError);
  return wrong == 0;
}
)";

}  // namespace

std::string harnessFor(Target target) {
  return std::string("// Memory, launches, loops and comparisons for the host program.\n\n")
      .append(target == Target::Cuda ? forCuda : forHip)
      .append(forBoth);
}

}  // namespace warpweld::pipeline::dump
