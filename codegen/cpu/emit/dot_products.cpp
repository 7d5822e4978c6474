// The instructions of each kernel::DotProduct.

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/cpu/emit/vectors.hpp"

namespace warpweld::cpu {
namespace {

namespace intrinsic = llvm::Intrinsic;
using kernel::DotProduct;
using llvm::Value;

/// One instruction on registers of 128, 256 and 512 bits.
using Widths = std::array<intrinsic::ID, 3>;

constexpr Widths vpdpbusd{intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                          intrinsic::x86_avx512_vpdpbusd_512};
constexpr Widths vpmaddubsw{intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                            intrinsic::x86_avx512_pmaddubs_w_512};
constexpr Widths vpmaddwd{intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                          intrinsic::x86_avx512_pmaddw_d_512};
constexpr Widths vdpbf16ps{intrinsic::x86_avx512bf16_dpbf16ps_128, intrinsic::x86_avx512bf16_dpbf16ps_256,
                           intrinsic::x86_avx512bf16_dpbf16ps_512};

constexpr int64_t fewestLanes = 4;

/// Calls the instruction for registers of `lanes` words, whatever element type its operands are declared
/// with.
Value* call(VectorBuilder& builder, const Widths& instruction, int64_t lanes, Values operands) {
  const intrinsic::ID id = instruction.at(llvm::Log2_64(lanes / fewestLanes));
  const llvm::FunctionType* type = intrinsic::getType(builder.getContext(), id);
  for (const auto [operand, declared] : llvm::zip_equal(operands, type->params()))
    operand = builder.bitcast(declared, operand);
  return builder.CreateIntrinsic(id, operands);
}

/// The sums of the products of neighbouring shorts, on a processor that has no instruction for them.
Value* multiplyPairs(VectorBuilder& builder, int64_t lanes, Value* a, Value* b) {
  llvm::Type* shorts = VectorBuilder::typeOf(builder.getInt16Ty(), 2 * lanes);
  Value* products = builder.CreateMul(builder.resize(builder.bitcast(shorts, a), 32), builder.resize(b, 32));
  const auto every = [&](int64_t first) {
    return builder.shuffle(products, products, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
                             return 2 * lane + first;
                           }));
  };
  return builder.CreateAdd(every(0), every(1));
}

}  // namespace

Value* VectorBuilder::dot(DotProduct product, Value* a, Value* b, Value* total) {
  const int64_t lanes = lengthOf(total);
  if (lanes < fewestLanes) {
    const auto repeated = [&](Value* value) {
      return lanes == 1 ? broadcast(value, fewestLanes) : concat({value, value});
    };
    Value* wide = dot(product, repeated(a), repeated(b), repeated(total));
    return lanes == 1 ? extract(wide, 0) : slice(wide, 0, lanes);
  }
  if (product == DotProduct::SignedBytes) {
    llvm::Type* bytes = typeOf(getInt8Ty(), 4 * lanes);
    return CreateIntrinsic(intrinsic::aarch64_neon_sdot, {total->getType(), bytes},
                           {total, bitcast(bytes, a), bitcast(bytes, b)});
  }
  if (product == DotProduct::Bytes || product == DotProduct::BF16)
    return call(*this, product == DotProduct::Bytes ? vpdpbusd : vdpbf16ps, lanes, {total, a, b});
  if (product == DotProduct::SmallBytes) {
    Value* pairs = call(*this, vpmaddubsw, lanes, {a, b});
    return CreateAdd(call(*this, vpmaddwd, lanes, {pairs, integer(pairs->getType(), 1)}), total);
  }
  Value* shorts = resize(bitcast(typeOf(getInt8Ty(), 2 * lanes), b), 16);
  return CreateAdd(
      machine_->isX86 ? call(*this, vpmaddwd, lanes, {a, shorts}) : multiplyPairs(*this, lanes, a, shorts),
      total);
}

}  // namespace warpweld::cpu
