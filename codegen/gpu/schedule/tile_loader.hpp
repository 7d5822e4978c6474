#pragma once

#include "codegen/gpu/schedule/implicit_gemm.hpp"

namespace warpweld::gpu {

/// One operand of a block's product: the tile number `tile` of those of `lines` rows or columns, of which
/// there are `extent` in all.
struct TileSource {
  Gemm::Operand operand;
  Expr batch;
  Expr tile;
  int64_t lines = 0;
  Extent extent;
};

/// Brings one operand's tiles into a ring of shared buffers, in one of two ways. Chunks that lie in global
/// memory as they will in the tile are copied there directly, if the GPU can. Others are fetched into
/// registers, and one turn later converted and stored. The methods work on the tile for the value that `step`
/// is bound to.
class TileLoader {
 public:
  /// The tile lies at `firstStep + step` along a depth of `depth` elements. With fewer than two `stages`,
  /// nothing is copied directly.
  TileLoader(Writer& writer, Type type, std::string_view name, const TileSource& source, Expr firstStep,
             Expr step, const Extent& depth, int64_t stages);

  bool copies() const { return copies_; }
  /// The address of the buffer that is number `turn` in the ring.
  std::string address(Expr turn);

  /// Starts the direct copies, with the C++ object `copies`.
  void copy(Expr turn);
  /// Only issues the loads. Nothing waits for them until `stash`.
  void fetch();
  void stash(Expr turn);

 private:
  /// 16 bytes of the tile that this thread moves. An element that is not `inside` is the padding.
  struct Chunk {
    Expr offset;
    std::vector<Expr> inside;
    std::vector<Expr> values;
  };
  /// Loads that are one access, and the registers that hold their bits between `fetch` and `stash`.
  struct Held {
    std::vector<Expr> loads;
    std::string name;
  };

  bool liesReady(const Chunk& chunk) const;
  void declareRegisters(Expr step);
  Expr startOf(Expr turn) const { return floorMod(turn, buffers_) * size_; }
  void store(Expr turn, const Chunk& chunk, llvm::ArrayRef<Expr> values);
  void storePadding(Expr turn, const Chunk& chunk);

  Writer& writer_;
  Expr padding_;
  bool padsWithZeros_;
  /// Whether the thread has any chunk.
  Expr active_;
  std::vector<Chunk> chunks_;
  std::vector<Held> held_;
  bool copies_ = false;
  int64_t size_ = 0;
  int64_t buffers_ = 2;
  int shared_ = 0;
};

}  // namespace warpweld::gpu
