#include "codegen/gpu/prelude.hpp"

#include <array>
#include <cctype>
#include <format>
#include <ranges>
#include <span>

namespace warpweld::gpu {
namespace {

/// A device function that kernels may call. Within a table of these, each uses only the ones above it.
struct Helper {
  std::string_view name;
  std::string_view code;
};

constexpr auto common = std::to_array<Helper>({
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
});

/// One wide access each. The address is aligned as the vector is.
constexpr auto wideAccesses = std::to_array<Helper>({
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

constexpr auto cuda = std::to_array<Helper>({
    {"ww_f16_to_f32", R"(
static __device__ __forceinline__ float ww_f16_to_f32(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
)"},
    {"ww_f32_to_f16", R"(
static __device__ __forceinline__ unsigned short ww_f32_to_f16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
)"},
    {"ww_f32_to_tf32", R"(
static __device__ __forceinline__ unsigned ww_f32_to_tf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}
)"},
    {"ww_shuffle_xor", R"(
template <class T>
static __device__ __forceinline__ T ww_shuffle_xor(T value, int mask) {
  return (T)__shfl_xor_sync(0xffffffffu, value, mask);
}
)"},
    {"ww_mma_16x8x8_f16", R"(
static __device__ __forceinline__ void ww_mma_16x8x8_f16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[1]) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}
)"},
    {"ww_mma_16x8x16_f16", R"(
static __device__ __forceinline__ void ww_mma_16x8x16_f16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_mma_16x8x16_bf16", R"(
static __device__ __forceinline__ void ww_mma_16x8x16_bf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_mma_16x8x32_i8", R"(
static __device__ __forceinline__ void ww_mma_16x8x32_i8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_dot4", R"(
static __device__ __forceinline__ int ww_dot4(int a, int b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
)"},
    {"ww_mma_16x8x8_tf32", R"(
static __device__ __forceinline__ void ww_mma_16x8x8_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
});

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
    {"ww_mma_16x16x16_f16", R"(
static __device__ __forceinline__ void ww_mma_16x16x16_f16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  using Words = unsigned __attribute__((ext_vector_type(2)));
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  using Floats = float __attribute__((ext_vector_type(4)));
  const Floats d = __builtin_amdgcn_mfma_f32_16x16x16f16(__builtin_bit_cast(Halves, Words{a[0], a[1]}),
      __builtin_bit_cast(Halves, Words{b[0], b[1]}), Floats{c[0], c[1], c[2], c[3]}, 0, 0, 0);
  c[0] = d[0], c[1] = d[1], c[2] = d[2], c[3] = d[3];
}
)"},
    {"ww_mma_16x16x16_bf16", R"(
static __device__ __forceinline__ void ww_mma_16x16x16_bf16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  using Words = unsigned __attribute__((ext_vector_type(2)));
  using Shorts = short __attribute__((ext_vector_type(4)));
  using Floats = float __attribute__((ext_vector_type(4)));
  const Floats d = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Shorts, Words{a[0], a[1]}),
      __builtin_bit_cast(Shorts, Words{b[0], b[1]}), Floats{c[0], c[1], c[2], c[3]}, 0, 0, 0);
  c[0] = d[0], c[1] = d[1], c[2] = d[2], c[3] = d[3];
}
)"},
    {"ww_mma_16x16x32_i8", R"(
static __device__ __forceinline__ void ww_mma_16x16x32_i8(int (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  using Words = unsigned __attribute__((ext_vector_type(2)));
  using Ints = int __attribute__((ext_vector_type(4)));
  const Ints d = __builtin_amdgcn_mfma_i32_16x16x32_i8(__builtin_bit_cast(long, Words{a[0], a[1]}),
      __builtin_bit_cast(long, Words{b[0], b[1]}), Ints{c[0], c[1], c[2], c[3]}, 0, 0, 0);
  c[0] = d[0], c[1] = d[1], c[2] = d[2], c[3] = d[3];
}
)"},
    {"ww_mma_16x16x16_i8_twice", R"(
static __device__ __forceinline__ void ww_mma_16x16x16_i8_twice(int (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  using Ints = int __attribute__((ext_vector_type(4)));
  Ints d = {c[0], c[1], c[2], c[3]};
  for (int i = 0; i < 2; ++i) d = __builtin_amdgcn_mfma_i32_16x16x16i8(a[i], b[i], d, 0, 0, 0);
  c[0] = d[0], c[1] = d[1], c[2] = d[2], c[3] = d[3];
}
)"},
    {"ww_dot4", R"(
static __device__ __forceinline__ int ww_dot4(int a, int b, int sum) { return __builtin_amdgcn_sdot4(a, b, sum, false); }
)"},
    {"ww_dot4_rdna3", R"(
static __device__ __forceinline__ int ww_dot4_rdna3(int a, int b, int sum) {
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
}
)"},
});

constexpr std::string_view emulatedKeywords = R"(
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads ww.barrier
#define threadIdx ww.thread
#define blockIdx ww.block
)";

/// The matrix instructions find each element in the lane and register where the vendor's manual puts it.
/// These functions share no code with the kernels, which map the other way, from a lane and a register to an
/// element.
constexpr auto emulated = std::to_array<Helper>({
    {"ww_load", R"(
template <int N, class T>
static inline ww_vector<T, N> ww_load(const T* from) {
  if ((unsigned long)from % alignof(ww_vector<T, N>)) ww.misaligned();
  return *(const ww_vector<T, N>*)from;
}
)"},
    {"ww_store", R"(
template <int N, class T>
static inline void ww_store(T* to, ww_vector<T, N> values) {
  if ((unsigned long)to % alignof(ww_vector<T, N>)) ww.misaligned();
  *(ww_vector<T, N>*)to = values;
}
)"},
    {"ww_f16_to_f32", R"(
static inline float ww_f16_to_f32(unsigned short bits) {
  const unsigned sign = (bits & 0x8000u) << 16, rest = bits & 0x7fffu;
  const unsigned wide = rest >= 0x7c00u   ? 0x7f800000u | rest << 13
                        : rest >= 0x0400u ? (rest << 13) + 0x38000000u
                                          : ww_bit_cast<unsigned>((float)rest * 0x1p-24f);
  return ww_bit_cast<float>(sign | wide);
}
)"},
    {"ww_f32_to_f16", R"(
static inline unsigned short ww_f32_to_f16(float value) {
  const unsigned bits = ww_bit_cast<unsigned>(value), sign = bits >> 16 & 0x8000u, rest = bits & 0x7fffffffu;
  if (rest > 0x7f800000u) return 0x7fffu;
  if (rest >= 0x477ff000u) return sign | 0x7c00u;
  if (rest < 0x38800000u) return sign | (ww_bit_cast<unsigned>(ww_bit_cast<float>(rest) + 0.5f) - 0x3f000000u);
  return sign | (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1)) >> 13;
}
)"},
    {"ww_f32_to_tf32", R"(
static inline unsigned ww_f32_to_tf32(float value) {
  return (value != value ? 0x7fffffffu : ww_bit_cast<unsigned>(value) + 0x1000u) & 0xffffe000u;
}
)"},
    {"ww_shuffle_xor", R"(
template <class T>
static inline T ww_shuffle_xor(T value, int mask) {
  return *(const T*)(ww.exchange(&value, sizeof value) + (threadIdx.x ^ mask) % ww_warp * ww_lane_bytes);
}
)"},
    {"ww_fragments", R"(
struct alignas(ww_lane_bytes) ww_fragments { float a[8], b[8]; };
template <bool IsBf16 = false, int A, int B>
static inline const ww_fragments* ww_share_halves(const unsigned (&a)[A], const unsigned (&b)[B]) {
  auto operand = [](unsigned bits) {
    if (ww_flushes_halves && !(bits & (IsBf16 ? 0x7f80u : 0x7c00u))) bits &= 0x8000u;
    return IsBf16 ? ww_bit_cast<float>(bits << 16) : ww_f16_to_f32(bits);
  };
  ww_fragments mine;
  for (int i = 0; i < 2 * A; ++i) mine.a[i] = operand(a[i / 2] >> i % 2 * 16);
  for (int i = 0; i < 2 * B; ++i) mine.b[i] = operand(b[i / 2] >> i % 2 * 16);
  return (const ww_fragments*)ww.exchange(&mine, sizeof mine);
}
)"},
    {"ww_mma_16x8_f16", R"(
static inline void ww_mma_16x8_f16(float (&c)[4], const ww_fragments* lanes, int depth) {
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < depth; ++k)
      c[i] += lanes[row % 8 * 4 + k % 8 / 2].a[k % 2 + row / 8 * 2 + k / 8 * 4] * lanes[column * 4 + k % 8 / 2].b[k % 2 + k / 8 * 2];
  }
}
)"},
    {"ww_mma_16x8x8_f16", R"(
static inline void ww_mma_16x8x8_f16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[1]) {
  ww_mma_16x8_f16(c, ww_share_halves(a, b), 8);
}
)"},
    {"ww_mma_16x8x16_f16", R"(
static inline void ww_mma_16x8x16_f16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  ww_mma_16x8_f16(c, ww_share_halves(a, b), 16);
}
)"},
    {"ww_mma_16x8x8_tf32", R"(
static inline void ww_mma_16x8x8_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  ww_fragments mine;
  for (int i = 0; i < 4; ++i) mine.a[i] = ww_bit_cast<float>(a[i] & 0xffffe000u);
  for (int i = 0; i < 2; ++i) mine.b[i] = ww_bit_cast<float>(b[i] & 0xffffe000u);
  const ww_fragments* lanes = (const ww_fragments*)ww.exchange(&mine, sizeof mine);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 8; ++k) c[i] += lanes[row % 8 * 4 + k % 4].a[row / 8 + k / 4 * 2] * lanes[column * 4 + k % 4].b[k / 4];
  }
}
)"},
    {"ww_mma_16x8x16_bf16", R"(
static inline void ww_mma_16x8x16_bf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  ww_mma_16x8_f16(c, ww_share_halves<true>(a, b), 16);
}
)"},
    {"ww_mma_16x16", R"(
static inline void ww_mma_16x16(float (&c)[4], const ww_fragments* lanes) {
  const int lane = threadIdx.x % 64;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 16 * 4 + i, column = lane % 16;
    for (int k = 0; k < 16; ++k) c[i] += lanes[row + k / 4 * 16].a[k % 4] * lanes[column + k / 4 * 16].b[k % 4];
  }
}
)"},
    {"ww_mma_16x16x16_f16", R"(
static inline void ww_mma_16x16x16_f16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  ww_mma_16x16(c, ww_share_halves(a, b));
}
)"},
    {"ww_mma_16x16x16_bf16", R"(
static inline void ww_mma_16x16x16_bf16(float (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  ww_mma_16x16(c, ww_share_halves<true>(a, b));
}
)"},
    {"ww_share_bytes", R"(
struct alignas(ww_lane_bytes) ww_bytes { signed char a[16], b[16]; };
template <int A, int B>
static inline const ww_bytes* ww_share_bytes(const unsigned (&a)[A], const unsigned (&b)[B]) {
  ww_bytes mine;
  __builtin_memcpy(mine.a, a, sizeof a);
  __builtin_memcpy(mine.b, b, sizeof b);
  return (const ww_bytes*)ww.exchange(&mine, sizeof mine);
}
)"},
    {"ww_mma_16x8x32_i8", R"(
static inline void ww_mma_16x8x32_i8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  const ww_bytes* lanes = ww_share_bytes(a, b);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 32; ++k)
      c[i] = (unsigned)c[i] + lanes[row % 8 * 4 + k % 16 / 4].a[k % 4 + row / 8 * 4 + k / 16 * 8] * lanes[column * 4 + k % 16 / 4].b[k % 4 + k / 16 * 4];
  }
}
)"},
    {"ww_mma_16x16x32_i8", R"(
static inline void ww_mma_16x16x32_i8(int (&c)[4], const unsigned (&a)[2], const unsigned (&b)[2]) {
  const ww_bytes* lanes = ww_share_bytes(a, b);
  const int lane = threadIdx.x % 64;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 16 * 4 + i, column = lane % 16;
    for (int k = 0; k < 32; ++k) c[i] = (unsigned)c[i] + lanes[row + k / 8 * 16].a[k % 8] * lanes[column + k / 8 * 16].b[k % 8];
  }
}
)"},
    {"ww_mma_16x16x16_i8_twice", R"(
#define ww_mma_16x16x16_i8_twice ww_mma_16x16x32_i8
)"},
    {"ww_dot4", R"(
#define ww_dot4 ww_dot4_plain
)"},
    {"ww_dot4_rdna3", R"(
#define ww_dot4_rdna3 ww_dot4_plain
)"},
});

/// The device's math functions, which the host's compiler knows as built-ins.
std::string emulatedMath(std::string_view code) {
  std::string text;
  for (const std::string_view stem : {"fabs", "floor", "ceil", "rint", "sqrt", "exp", "log", "tanh", "erf",
                                      "sin", "cos", "fmod", "pow", "fma"}) {
    for (const std::string& name : {std::string(stem), std::format("{}f", stem)})
      if (mentions(code, name)) text += std::format("#define {0} __builtin_{0}\n", name);
  }
  return text;
}

void prependUsed(std::string& prelude, std::string_view code, std::span<const Helper> table) {
  for (const Helper& helper : std::views::reverse(table))
    if (mentions(code, helper.name) || mentions(prelude, helper.name)) prelude.insert(0, helper.code);
}

}  // namespace

bool mentions(std::string_view code, std::string_view identifier) {
  auto continues = [&](size_t at) {
    return at < code.size() && (std::isalnum(static_cast<unsigned char>(code[at])) != 0 || code[at] == '_');
  };
  for (size_t at = code.find(identifier); at != std::string_view::npos; at = code.find(identifier, at + 1))
    if (!continues(at - 1) && !continues(at + identifier.size())) return true;
  return false;
}

std::string preludeFor(std::string_view code, Dialect dialect) {
  std::string prelude;
  if (dialect == Dialect::Emulated) {
    prependUsed(prelude, code, emulated);
  } else {
    prependUsed(prelude, code, dialect == Dialect::Cuda ? std::span<const Helper>(cuda) : hip);
    prependUsed(prelude, code, wideAccesses);
  }
  prependUsed(prelude, code, common);
  return dialect == Dialect::Emulated ? std::string(emulatedKeywords) + emulatedMath(code) + prelude
                                      : prelude;
}

}  // namespace warpweld::gpu
