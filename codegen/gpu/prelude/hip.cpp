#include <array>

#include "codegen/gpu/prelude/helpers.hpp"

namespace warpweld::gpu {
namespace {

constexpr auto hip = std::to_array<Helper>({
    {"ww_f16_to_f32", R"(
static __device__ __forceinline__ float ww_f16_to_f32(unsigned short bits) {
  return (float)__builtin_bit_cast(_Float16, bits);
}
)"},
    {"ww_f32_to_f16", R"(
static __device__ __forceinline__ unsigned short ww_f32_to_f16(float value) {
  return __builtin_bit_cast(unsigned short, (_Float16)value);
}
)"},
    {"ww_shuffle_xor", R"(
template <class T>
static __device__ __forceinline__ T ww_shuffle_xor(T value, int mask) {
  return (T)__shfl_xor(value, mask);
}
)"},
    {"ww_dot4", R"(
static __device__ __forceinline__ int ww_dot4(int a, int b, int sum) { return __builtin_amdgcn_sdot4(a, b, sum, false); }
)"},
    {"ww_pin", R"(
// The compiler moves no use of the word above this point.
static __device__ __forceinline__ void ww_pin(unsigned& word) { asm volatile("" : "+v"(word)); }
)"},
    {"ww_lanes", R"(
// An array's first N elements as a vector, which is what AMD's matrix instructions take.
template <class T, int N>
using ww_lanes = T __attribute__((ext_vector_type(N)));
template <class T, int N>
static __device__ __forceinline__ ww_lanes<T, N> ww_as_lanes(const void* array) {
  ww_lanes<T, N> vector;
  __builtin_memcpy(&vector, array, sizeof vector);
  return vector;
}
)"},
    {"ww_mfma_f16", R"(
static __device__ __forceinline__ void ww_mfma_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 4> d = __builtin_amdgcn_mfma_f32_16x16x16f16(
      ww_as_lanes<_Float16, 4>(a), ww_as_lanes<_Float16, 4>(b), ww_as_lanes<float, 4>(c), 0, 0, 0);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_mfma_bf16", R"(
static __device__ __forceinline__ void ww_mfma_bf16(float (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 4> d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
      ww_as_lanes<short, 4>(a), ww_as_lanes<short, 4>(b), ww_as_lanes<float, 4>(c), 0, 0, 0);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_mfma_i8x16", R"(
static __device__ __forceinline__ void ww_mfma_i8x16(int (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_lanes<int, 4> d = __builtin_amdgcn_mfma_i32_16x16x16i8(
      ww_as_lanes<int, 1>(a)[0], ww_as_lanes<int, 1>(b)[0], ww_as_lanes<int, 4>(c), 0, 0, 0);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_mfma_i8x32", R"(
static __device__ __forceinline__ void ww_mfma_i8x32(int (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_lanes<int, 4> d = __builtin_amdgcn_mfma_i32_16x16x32_i8(
      ww_as_lanes<long, 1>(a)[0], ww_as_lanes<long, 1>(b)[0], ww_as_lanes<int, 4>(c), 0, 0, 0);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_f16", R"(
static __device__ __forceinline__ void ww_wmma_f16(float (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 8> d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(
      ww_as_lanes<_Float16, 16>(a), ww_as_lanes<_Float16, 16>(b), ww_as_lanes<float, 8>(c));
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_bf16", R"(
static __device__ __forceinline__ void ww_wmma_bf16(float (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 8> d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(
      ww_as_lanes<short, 16>(a), ww_as_lanes<short, 16>(b), ww_as_lanes<float, 8>(c));
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_i8", R"(
static __device__ __forceinline__ void ww_wmma_i8(int (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<int, 8> d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(
      true, ww_as_lanes<int, 4>(a), true, ww_as_lanes<int, 4>(b), ww_as_lanes<int, 8>(c), false);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_f16_rdna4", R"(
static __device__ __forceinline__ void ww_wmma_f16_rdna4(float (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 8> d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(
      ww_as_lanes<_Float16, 8>(a), ww_as_lanes<_Float16, 8>(b), ww_as_lanes<float, 8>(c));
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_bf16_rdna4", R"(
static __device__ __forceinline__ void ww_wmma_bf16_rdna4(float (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<float, 8> d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(
      ww_as_lanes<short, 8>(a), ww_as_lanes<short, 8>(b), ww_as_lanes<float, 8>(c));
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
    {"ww_wmma_i8_rdna4", R"(
static __device__ __forceinline__ void ww_wmma_i8_rdna4(int (&c)[8], const unsigned* a, const unsigned* b) {
  const ww_lanes<int, 8> d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(
      true, ww_as_lanes<int, 2>(a), true, ww_as_lanes<int, 2>(b), ww_as_lanes<int, 8>(c), false);
  __builtin_memcpy(c, &d, sizeof d);
}
)"},
});

}  // namespace

Helpers hipHelpers() { return hip; }

}  // namespace warpweld::gpu
