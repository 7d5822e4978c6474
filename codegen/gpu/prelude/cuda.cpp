#include <array>

#include "codegen/gpu/prelude/helpers.hpp"

namespace warpweld::gpu {
namespace {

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
static __device__ __forceinline__ void ww_mma_16x8x8_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}
)"},
    {"ww_mma_16x8x16_f16", R"(
static __device__ __forceinline__ void ww_mma_16x8x16_f16(float (&c)[4], const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_mma_16x8x16_bf16", R"(
static __device__ __forceinline__ void ww_mma_16x8x16_bf16(float (&c)[4], const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_mma_16x8x32_i8", R"(
static __device__ __forceinline__ void ww_mma_16x8x32_i8(int (&c)[4], const unsigned* a, const unsigned* b) {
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
static __device__ __forceinline__ void ww_mma_16x8x8_tf32(float (&c)[4], const unsigned* a, const unsigned* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"ww_pin", R"(
// The compiler moves no use of the word above this point.
static __device__ __forceinline__ void ww_pin(unsigned& word) { asm volatile("" : "+r"(word)); }
)"},
    {"ww_load_matrices", R"(
// Each lane names one row of four matrices of 8 rows by 4 words, and gets one word of each matrix.
static __device__ __forceinline__ ww_vector<unsigned, 4> ww_load_matrices(const unsigned* row) {
  ww_vector<unsigned, 4> words;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
      : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
  return words;
}
)"},
    {"ww_copies", R"(
// A thread's copies of 16 bytes from global to shared memory. One that is not `inside` writes zeros.
struct ww_copies {
  __device__ __forceinline__ void start(void* to, const void* from, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(__cvta_generic_to_global(from)), "r"(inside ? 16 : 0) : "memory");
  }
  __device__ __forceinline__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
  // Waits for all groups but the latest N.
  template <int N>
  __device__ __forceinline__ void wait() { asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory"); }
};
)"},
    {"ww_publish", R"(
// Four sums that another block will read. They pass by the multiprocessor's own cache.
template <class T>
static __device__ __forceinline__ void ww_publish(T* to, const T* sums) {
  asm volatile("st.global.cg.v4.b32 [%0], {%1,%2,%3,%4};" :: "l"(__cvta_generic_to_global(to)),
      "r"(ww_bit_cast<unsigned>(sums[0])), "r"(ww_bit_cast<unsigned>(sums[1])),
      "r"(ww_bit_cast<unsigned>(sums[2])), "r"(ww_bit_cast<unsigned>(sums[3])) : "memory");
}
)"},
    {"ww_collect", R"(
template <class T>
static __device__ __forceinline__ void ww_collect(T* sums, const T* from) {
  unsigned words[4];
  asm volatile("ld.global.cg.v4.b32 {%0,%1,%2,%3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "l"(__cvta_generic_to_global(from)) : "memory");
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += ww_bit_cast<T>(words[i]);
}
)"},
});

}  // namespace

Helpers cudaHelpers() { return cuda; }

}  // namespace warpweld::gpu
