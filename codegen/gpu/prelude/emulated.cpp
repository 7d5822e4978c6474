#include <array>

#include "codegen/gpu/prelude/helpers.hpp"

namespace warpweld::gpu {
namespace {

/// The matrix instructions find each element in the lane and register where the vendor's manual puts it.
/// These functions share no code with the kernels, which map the other way, from a lane and a register to an
/// element.
constexpr auto emulated = std::to_array<Helper>({
    {"ww_counted", R"(
template <class T>
static inline T& ww_counted(T& element, unsigned site = __builtin_LINE()) {
  if (ww_counting.access) ww_counting.access(site, &element, sizeof element);
  return element;
}
)"},
    {"ww_load", R"(
template <int N, class T>
static inline ww_vector<T, N> ww_load(const T* from, unsigned site = __builtin_LINE()) {
  if ((unsigned long)from % alignof(ww_vector<T, N>)) ww.misaligned();
  return ww_counted(*(const ww_vector<T, N>*)from, site);
}
)"},
    {"ww_store", R"(
template <int N, class T>
static inline void ww_store(T* to, ww_vector<T, N> values, unsigned site = __builtin_LINE()) {
  if ((unsigned long)to % alignof(ww_vector<T, N>)) ww.misaligned();
  ww_counted(*(ww_vector<T, N>*)to, site) = values;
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
template <int A, int B, bool IsBf16 = false>
static inline const ww_fragments* ww_share_halves(const unsigned* a, const unsigned* b) {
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
static inline void ww_mma_16x8x8_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  ww_mma_16x8_f16(c, ww_share_halves<2, 1>(a, b), 8);
}
)"},
    {"ww_mma_16x8x16_f16", R"(
static inline void ww_mma_16x8x16_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  ww_mma_16x8_f16(c, ww_share_halves<4, 2>(a, b), 16);
}
)"},
    {"ww_mma_16x8x8_tf32", R"(
static inline void ww_mma_16x8x8_tf32(float (&c)[4], const unsigned* a, const unsigned* b) {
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
static inline void ww_mma_16x8x16_bf16(float (&c)[4], const unsigned* a, const unsigned* b) {
  ww_mma_16x8_f16(c, ww_share_halves<4, 2, true>(a, b), 16);
}
)"},
    {"ww_mfma", R"(
static inline void ww_mfma(float (&c)[4], const ww_fragments* lanes) {
  const int lane = threadIdx.x % 64;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 16 * 4 + i, column = lane % 16;
    for (int k = 0; k < 16; ++k) c[i] += lanes[row + k / 4 * 16].a[k % 4] * lanes[column + k / 4 * 16].b[k % 4];
  }
}
)"},
    {"ww_mfma_f16", R"(
static inline void ww_mfma_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  ww_mfma(c, ww_share_halves<2, 2>(a, b));
}
)"},
    {"ww_mfma_bf16", R"(
static inline void ww_mfma_bf16(float (&c)[4], const unsigned* a, const unsigned* b) {
  ww_mfma(c, ww_share_halves<2, 2, true>(a, b));
}
)"},
    {"ww_share_bytes", R"(
struct alignas(ww_lane_bytes) ww_bytes { signed char a[16], b[16]; };
template <int A, int B>
static inline const ww_bytes* ww_share_bytes(const unsigned* a, const unsigned* b) {
  ww_bytes mine;
  __builtin_memcpy(mine.a, a, 4 * A);
  __builtin_memcpy(mine.b, b, 4 * B);
  return (const ww_bytes*)ww.exchange(&mine, sizeof mine);
}
)"},
    {"ww_mma_16x8x32_i8", R"(
static inline void ww_mma_16x8x32_i8(int (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_bytes* lanes = ww_share_bytes<4, 2>(a, b);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < 32; ++k)
      c[i] = (unsigned)c[i] + lanes[row % 8 * 4 + k % 16 / 4].a[k % 4 + row / 8 * 4 + k / 16 * 8] * lanes[column * 4 + k % 16 / 4].b[k % 4 + k / 16 * 4];
  }
}
)"},
    {"ww_dot4", R"(
#define ww_dot4 ww_dot4_plain
)"},
    {"ww_pin", R"(
static inline void ww_pin(unsigned&) {}
)"},
    {"ww_mfma_bytes", R"(
template <int Each>
static inline void ww_mfma_bytes(int (&c)[4], const unsigned* a, const unsigned* b) {
  const ww_bytes* lanes = ww_share_bytes<Each / 4, Each / 4>(a, b);
  const int lane = threadIdx.x % 64;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 16 * 4 + i, column = lane % 16;
    for (int k = 0; k < 4 * Each; ++k)
      c[i] = (unsigned)c[i] + lanes[row + k / Each * 16].a[k % Each] * lanes[column + k / Each * 16].b[k % Each];
  }
}
)"},
    {"ww_mfma_i8x16", R"(
#define ww_mfma_i8x16 ww_mfma_bytes<4>
)"},
    {"ww_mfma_i8x32", R"(
#define ww_mfma_i8x32 ww_mfma_bytes<8>
)"},
    {"ww_wmma", R"(
// In RDNA 3 a lane holds all 16 elements of its line, and the halves of the warp take turns with the rows of the sums.
// In RDNA 4 each half holds 8 of the elements, and 8 neighbouring rows.
template <int Rdna, class T, bool IsBf16 = false, class Sum>
static inline void ww_wmma(Sum (&c)[8], const unsigned* a, const unsigned* b) {
  constexpr int each = Rdna == 3 ? 16 : 8;
  struct alignas(ww_lane_bytes) Lane { T a[each], b[each]; } mine;
  __builtin_memcpy(mine.a, a, sizeof mine.a);
  __builtin_memcpy(mine.b, b, sizeof mine.b);
  const Lane* lanes = (const Lane*)ww.exchange(&mine, sizeof mine);
  const auto value = [](T bits) -> Sum {
    if constexpr (sizeof(T) == 1) return bits;
    else return IsBf16 ? ww_bit_cast<float>((unsigned)bits << 16) : ww_f16_to_f32(bits);
  };
  const int half = threadIdx.x % 32 / 16, column = threadIdx.x % 16;
  for (int k = 0; k < 16; ++k) {
    const Lane* holders = lanes + (Rdna == 3 ? half : k / 8) * 16;
    const Sum right = value(holders[column].b[k % each]);
    for (int i = 0; i < 8; ++i) c[i] += value(holders[Rdna == 3 ? 2 * i + half : 8 * half + i].a[k % each]) * right;
  }
}
)"},
    {"ww_wmma_f16", R"(
#define ww_wmma_f16 ww_wmma<3, unsigned short>
)"},
    {"ww_wmma_bf16", R"(
#define ww_wmma_bf16 ww_wmma<3, unsigned short, true>
)"},
    {"ww_wmma_i8", R"(
#define ww_wmma_i8 ww_wmma<3, signed char>
)"},
    {"ww_wmma_f16_rdna4", R"(
#define ww_wmma_f16_rdna4 ww_wmma<4, unsigned short>
)"},
    {"ww_wmma_bf16_rdna4", R"(
#define ww_wmma_bf16_rdna4 ww_wmma<4, unsigned short, true>
)"},
    {"ww_wmma_i8_rdna4", R"(
#define ww_wmma_i8_rdna4 ww_wmma<4, signed char>
)"},
    {"ww_load_matrices", R"(
static inline ww_vector<unsigned, 4> ww_load_matrices(const unsigned* row) {
  ww_vector<unsigned, 4> words = ww_load<4>(row);
  const char* rows = ww.exchange(&words, sizeof words);
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) words.at[i] = ((const unsigned*)(rows + (i * 8 + lane / 4) * ww_lane_bytes))[lane % 4];
  return words;
}
)"},
    {"ww_copies", R"(
// A copy spoils its destination at once, and arrives only when it is waited for.
struct ww_copies {
  using Chunk = ww_vector<unsigned, 4>;
  struct { Chunk* to; Chunk bits; unsigned group; } pending[64];
  unsigned started = 0, arrived = 0, groups = 0;
  void start(void* to, const void* from, bool inside) {
    if (started - arrived == 64) __builtin_trap();
    pending[started++ % 64] = {(Chunk*)to, inside ? ww_load<4>((const unsigned*)from) : Chunk{}, groups};
    ww_store<4>((unsigned*)to, {{~0u, ~0u, ~0u, ~0u}});
  }
  void commit() { ++groups; }
  template <int N>
  void wait() {
    for (; arrived < started && pending[arrived % 64].group + N < groups; ++arrived)
      *pending[arrived % 64].to = pending[arrived % 64].bits;
  }
};
)"},
    {"__threadfence", R"(
static inline void __threadfence() {}
)"},
    {"atomicInc", R"(
static inline unsigned atomicInc(unsigned* word, unsigned last) {
  const unsigned old = *word;
  *word = old >= last ? 0 : old + 1;
  return old;
}
)"},
});

}  // namespace

Helpers emulatedHelpers() { return emulated; }

}  // namespace warpweld::gpu
