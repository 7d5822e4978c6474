#include <array>

#include "codegen/gpu/prelude/helpers.hpp"

namespace warpweld::gpu {
namespace {

constexpr auto basic = std::to_array<Helper>({
    {"ww_bit_cast", R"(
template <class To, class From>
static __device__ __forceinline__ To ww_bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}
)"},
    {"ww_vector", R"(
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) ww_vector { T at[N]; };
)"},
    {"ww_f32_to_bf16", R"(
static __device__ __forceinline__ unsigned short ww_f32_to_bf16(float value) {
  const unsigned bits = ww_bit_cast<unsigned>(value);
  return (value != value ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}
)"},
    {"ww_dot4_plain", R"(
static __device__ __forceinline__ int ww_dot4_plain(int a, int b, int sum) {
  for (int i = 0; i < 32; i += 8) sum = (int)((unsigned)sum + (signed char)(a >> i) * (signed char)(b >> i));
  return sum;
}
)"},
    {"ww_extents", R"(
template <int N>
struct ww_extents { long long at[N]; };
)"},
    {"ww_divide", R"(
// n / d, exactly for both below 2^31, where `reciprocal` is 2^62 / d, rounded up.
static __device__ __forceinline__ int ww_divide(unsigned n, unsigned long long reciprocal) {
  const unsigned high = (unsigned)(reciprocal >> 32), low = (unsigned)reciprocal;
  return (int)(((unsigned long long)n * high + ((unsigned long long)n * low >> 32)) >> 30);
}
)"},
    {"ww_chunk", R"(
// The address of a chunk of 16 bytes in an operand's tile. `further`, which is even, counts lines from `line` on.
template <class T>
static __device__ __forceinline__ const T* ww_chunk(const void* tile, int line, int further, int chunk) {
  return (const T*)tile + (line + further) * 16 + (((line >> 1) + ((further / 2 + chunk) & 3)) & 3) * 4;
}
)"},
    {"ww_join", R"(
static __device__ __forceinline__ ww_vector<unsigned, 8> ww_join(ww_vector<unsigned, 4> a, ww_vector<unsigned, 4> b) {
  return {{a.at[0], a.at[1], a.at[2], a.at[3], b.at[0], b.at[1], b.at[2], b.at[3]}};
}
)"},
});

/// One wide access each. The address is aligned as the vector is.
constexpr auto wideAccess = std::to_array<Helper>({
    {"ww_load", R"(
template <int N, class T>
static __device__ __forceinline__ ww_vector<T, N> ww_load(const T* from) {
  return *(const ww_vector<T, N>*)from;
}
)"},
    {"ww_store", R"(
template <int N, class T>
static __device__ __forceinline__ void ww_store(T* to, ww_vector<T, N> values) {
  *(ww_vector<T, N>*)to = values;
}
)"},
});

constexpr auto plainMeeting = std::to_array<Helper>({
    {"ww_publish", R"(
// Four sums that another block will read, after a fence.
template <class T>
static __device__ __forceinline__ void ww_publish(T* to, const T* sums) { ww_store<4>(to, {{sums[0], sums[1], sums[2], sums[3]}}); }
)"},
    {"ww_collect", R"(
template <class T>
static __device__ __forceinline__ void ww_collect(T* sums, const T* from) {
  const ww_vector<T, 4> part = ww_load<4>(from);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += part.at[i];
}
)"},
});

constexpr auto composed = std::to_array<Helper>({
    {"ww_round_to_tf32", R"(
static __device__ __forceinline__ ww_vector<unsigned, 4> ww_round_to_tf32(ww_vector<unsigned, 4> words) {
#pragma unroll
  for (int i = 0; i < 4; ++i) words.at[i] = ww_f32_to_tf32(ww_bit_cast<float>(words.at[i]));
  return words;
}
)"},
    {"ww_fetched", R"(
// The bits of one load, in whole registers. To unpack them would wait for the load, so only `take` does.
template <int Bytes>
struct ww_fetched {
  static constexpr int count = (Bytes + 3) / 4;
  ww_vector<unsigned, count> words;
  __device__ __forceinline__ void load(const void* from) {
    if constexpr (Bytes == 1) words.at[0] = ww_load<1>((const unsigned char*)from).at[0];
    else if constexpr (Bytes == 2) words.at[0] = ww_load<1>((const unsigned short*)from).at[0];
    else words = ww_load<count>((const unsigned*)from);
  }
  template <class T>
  __device__ __forceinline__ ww_vector<T, Bytes / sizeof(T)> take() {
#pragma unroll
    for (int i = 0; i < count; ++i) ww_pin(words.at[i]);
    return ww_bit_cast<ww_vector<T, Bytes / sizeof(T)>>(words);
  }
};
)"},
});

}  // namespace

Helpers basicHelpers() { return basic; }
Helpers wideAccessHelpers() { return wideAccess; }
Helpers plainMeetingHelpers() { return plainMeeting; }
Helpers composedHelpers() { return composed; }

}  // namespace warpweld::gpu
