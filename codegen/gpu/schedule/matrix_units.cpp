#include "codegen/gpu/schedule/matrix_units.hpp"

#include <llvm/ADT/STLExtras.h>

namespace warpweld::gpu {
namespace {

using enum MatrixUnit::Family;
using kernel::Type;

constexpr MatrixUnit turingF16{Nvidia, "ww_mma_16x8x8_f16", "f16 tensor cores", Type::F16, 8};
constexpr MatrixUnit ampereF16{Nvidia, "ww_mma_16x8x16_f16", "f16 tensor cores", Type::F16, 16};
constexpr MatrixUnit ampereBf16{Nvidia, "ww_mma_16x8x16_bf16", "bf16 tensor cores", Type::BF16, 16};
constexpr MatrixUnit ampereTf32{Nvidia, "ww_mma_16x8x8_tf32", "tf32 tensor cores", Type::F32, 8};
constexpr MatrixUnit ampereI8{Nvidia, "ww_mma_16x8x32_i8", "int8 tensor cores", Type::I8, 32};

constexpr MatrixUnit cdnaF16{Cdna, "ww_mfma_f16", "f16 matrix cores", Type::F16, 16};
constexpr MatrixUnit cdnaI8{Cdna, "ww_mfma_i8x16", "int8 matrix cores", Type::I8, 16};
constexpr MatrixUnit cdna2F16{Cdna, "ww_mfma_f16", "f16 matrix cores", Type::F16, 16, true};
constexpr MatrixUnit cdna2Bf16{Cdna, "ww_mfma_bf16", "bf16 matrix cores", Type::BF16, 16, true};
constexpr MatrixUnit cdna3Bf16{Cdna, "ww_mfma_bf16", "bf16 matrix cores", Type::BF16, 16};
constexpr MatrixUnit cdna3I8{Cdna, "ww_mfma_i8x32", "int8 matrix cores", Type::I8, 32};

constexpr MatrixUnit rdna3F16{Rdna3, "ww_wmma_f16", "f16 WMMA", Type::F16, 16};
constexpr MatrixUnit rdna3Bf16{Rdna3, "ww_wmma_bf16", "bf16 WMMA", Type::BF16, 16};
constexpr MatrixUnit rdna3I8{Rdna3, "ww_wmma_i8", "int8 WMMA", Type::I8, 16};
constexpr MatrixUnit rdna4F16{Rdna4, "ww_wmma_f16_rdna4", "f16 WMMA", Type::F16, 16};
constexpr MatrixUnit rdna4Bf16{Rdna4, "ww_wmma_bf16_rdna4", "bf16 WMMA", Type::BF16, 16};
constexpr MatrixUnit rdna4I8{Rdna4, "ww_wmma_i8_rdna4", "int8 WMMA", Type::I8, 16};

constexpr MatrixUnit dotI8{Dot, "ww_dot4", "dot products of 4 bytes", Type::I8, 4};
constexpr MatrixUnit plainI8{Dot, "ww_dot4_plain", "products of bytes", Type::I8, 4};

bool isCdna(const Architecture& arch) {
  return llvm::is_contained({0x908, 0x90a, 0x940, 0x941, 0x942, 0x950}, arch.version);
}
bool isRdna3(const Architecture& arch) { return arch.version >= 0x1100 && arch.version < 0x1170; }
bool isRdna4(const Architecture& arch) { return arch.version >= 0x1200 && arch.version < 0x1250; }

}  // namespace

const MatrixUnit* matrixUnitOf(const Architecture& arch, Precision precision) {
  if (precision == Precision::F32) return nullptr;
  const bool isF16 = precision == Precision::F16;
  if (arch.isCuda()) {
    if (arch.version < 80) return arch.version >= 75 && isF16 ? &turingF16 : nullptr;
    if (precision == Precision::Tf32) return &ampereTf32;
    return isF16 ? &ampereF16 : &ampereBf16;
  }
  if (precision == Precision::Tf32) return nullptr;
  if (isRdna3(arch)) return isF16 ? &rdna3F16 : &rdna3Bf16;
  if (isRdna4(arch)) return isF16 ? &rdna4F16 : &rdna4Bf16;
  if (!isCdna(arch)) return nullptr;
  if (isF16) return arch.flushesHalvesInMatrices() ? &cdna2F16 : &cdnaF16;
  if (arch.version == 0x908) return nullptr;
  return arch.flushesHalvesInMatrices() ? &cdna2Bf16 : &cdna3Bf16;
}

const MatrixUnit* byteUnitOf(const Architecture& arch) {
  const int version = arch.version;
  if (arch.isCuda()) return version >= 80 ? &ampereI8 : version >= 61 ? &dotI8 : &plainI8;
  if (isCdna(arch)) return version >= 0x940 ? &cdna3I8 : &cdnaI8;
  if (isRdna3(arch)) return &rdna3I8;
  if (isRdna4(arch)) return &rdna4I8;
  const bool isRdna2 = version >= 0x1030 && version < 0x1100;
  return isRdna2 || llvm::is_contained({0x906, 0x1011, 0x1012}, version) ? &dotI8 : &plainI8;
}

}  // namespace warpweld::gpu
