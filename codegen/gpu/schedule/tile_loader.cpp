#include "codegen/gpu/schedule/tile_loader.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>
#include <set>

#include "codegen/gpu/schedule/packing.hpp"
#include "codegen/kernel/rewrite.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

/// An operand that takes more registers than this, such as a sampler, is loaded only when it is stored.
constexpr int64_t mostHeldWords = 64;

/// `count` neighbouring coordinates, starting at run number `run`, held within [0, extent).
struct Run {
  Expr run;
  int64_t count = 1;
  Extent extent = 1;
  Multiples known;

  /// The largest part of the run that is all inside or all outside.
  int64_t part() const { return known.widthFor(extent, count); }
  Expr inside(int64_t i) const { return run * (count / part()) + i / part() < floorDiv(extent, part()); }
  /// Clamping whole parts keeps them aligned.
  Expr at(int64_t i) const {
    return clamp(run * (count / part()) + i / part(), 0, floorDiv(extent, part()) - 1) * part() + i % part();
  }
};

/// `value` in the tile's type. An element that is stored in that type is not widened and rounded again.
Expr asElement(Expr value, Type type) {
  const Expr stored = storedElement(value);
  return stored.op() == Op::Load && stored.type() == type && type != Type::F32 ? stored : cast(type, value);
}

Expr zeroOf(kernel::Context& context, Type type) {
  if (kernel::bitsOf(type) == 16) return bitcast(type, context.integer(Type::U16, 0));
  return type == Type::F32 ? context.real(type, 0) : context.integer(type, 0);
}

/// Adds the loads that `node` needs for each `step`, without those that only give their addresses.
void findLoads(Expr node, Expr step, std::set<Expr, kernel::ById>& seen, std::vector<Expr>& loads) {
  if (!node.dependsOn(step) || node.type() == Type::Index || !seen.insert(node).second) return;
  if (node.op() == Op::Load) return loads.push_back(node);
  if (node.op() == Op::Reduce) return;
  for (const Expr operand : node.operands()) findLoads(operand, step, seen, loads);
}

std::vector<std::vector<size_t>> groupsOf(llvm::ArrayRef<Expr> loads, const Multiples& known) {
  std::vector<Access> accesses;
  for (const Expr load : loads)
    accesses.push_back({static_cast<int>(load.integer()), load.type(), load.operand(0)});
  return groupAccesses(accesses, known);
}

int64_t bytesOf(llvm::ArrayRef<Expr> loads) {
  return std::ssize(loads) * std::max(kernel::bitsOf(loads.front().type()) / 8, 1);
}

}  // namespace

TileLoader::TileLoader(Writer& writer, Type type, std::string_view name, const TileSource& source,
                       Expr firstStep, Expr step, const Extent& depth, int64_t stages)
    : writer_(writer),
      padding_(source.operand.padding ? source.operand.padding : zeroOf(writer.context(), type)),
      padsWithZeros_(!source.operand.padding || (padding_.isConstant() && padding_.integer() == 0)),
      active_(writer.thread() < source.lines * chunksEachLine) {
  const int64_t width = widestAccessBytes * 8 / kernel::bitsOf(type);
  const int64_t count = source.lines * chunksEachLine;
  for (int64_t first = 0; first < count; first += writer.threads()) {
    // Neighbouring threads take what lies side by side in global memory.
    const Expr number = floorMod(writer.thread(), count) + first;
    const bool alongDepth = source.operand.alongDepth;
    const Expr line = alongDepth ? floorDiv(number, chunksEachLine) : floorMod(number, source.lines);
    const Expr position = alongDepth ? floorMod(number, chunksEachLine) : floorDiv(number, source.lines);
    const Expr lineInOperand = clamp(source.tile * source.lines + line, 0, source.extent - 1);
    const Run along{(firstStep + step) * chunksEachLine + position, width, depth, writer.known()};
    Chunk& chunk = chunks_.emplace_back(Chunk{placeOfChunk(line, position) * width});
    for (int64_t i = 0; i < width; ++i) {
      const Gemm::Element element = source.operand.at(source.batch, lineInOperand, along.at(i));
      chunk.inside.push_back(along.inside(i) & element.inside);
      chunk.values.push_back(asElement(element.value, type));
    }
  }
  copies_ = stages > 1 && llvm::all_of(chunks_, [&](const Chunk& chunk) { return liesReady(chunk); });
  size_ = count * width;
  if (copies_) buffers_ = stages;
  shared_ = writer.addShared(name, type, buffers_ * size_);
  if (!copies_) declareRegisters(step);
}

bool TileLoader::liesReady(const Chunk& chunk) const {
  const auto isGlobal = [&](Expr value) {
    return value.op() == Op::Load && !writer_.isLocal(static_cast<int>(value.integer()));
  };
  if (!llvm::all_equal(chunk.inside) || !llvm::all_of(chunk.values, isGlobal)) return false;
  const auto groups = groupsOf(chunk.values, writer_.known());
  return groups.size() == 1 && llvm::is_sorted(groups.front());
}

void TileLoader::declareRegisters(Expr step) {
  if (step.isConstant()) return;
  std::set<Expr, kernel::ById> seen;
  std::vector<Expr> loads;
  for (const Chunk& chunk : chunks_) {
    for (const Expr value : chunk.values) findLoads(value, step, seen, loads);
  }
  int64_t words = 0;
  for (const std::vector<size_t>& group : groupsOf(loads, writer_.known())) {
    Held& held = held_.emplace_back();
    for (const size_t i : group) held.loads.push_back(loads[i]);
    words += ceilDiv(bytesOf(held.loads), 4);
  }
  if (words > mostHeldWords) held_.clear();
  for (Held& held : held_) {
    held.name = writer_.freshName("fetched");
    writer_.line(std::format("ww_fetched<{}> {} = {{}};", bytesOf(held.loads), held.name));
  }
}

std::string TileLoader::address(Expr turn) {
  return std::format("{} + {}", writer_.nameOf(shared_), writer_.value(startOf(turn)));
}

void TileLoader::store(Expr turn, const Chunk& chunk, llvm::ArrayRef<Expr> values) {
  std::vector<kernel::Store> stores;
  for (const Expr value : values)
    stores.push_back({shared_, startOf(turn) + chunk.offset + std::ssize(stores), value});
  writer_.store(stores);
}

void TileLoader::storePadding(Expr turn, const Chunk& chunk) {
  if (chunk.inside.front() == writer_.context().boolean(true)) return;
  writer_.openIf(~chunk.inside.front());
  store(turn, chunk, std::vector(chunk.values.size(), padding_));
  writer_.close();
}

void TileLoader::copy(Expr turn) {
  writer_.openIf(active_);
  for (const Chunk& chunk : chunks_) {
    const Expr always = writer_.context().boolean(true);
    const Expr first = chunk.values.front();
    writer_.openIf(padsWithZeros_ ? always : chunk.inside.front());
    const std::string to = writer_.value(startOf(turn) + chunk.offset);
    const std::string from = writer_.value(first.operand(0));
    const std::string inside = writer_.value(padsWithZeros_ ? chunk.inside.front() : always);
    writer_.line(std::format("copies.start({} + {}, {} + {}, {});", writer_.nameOf(shared_), to,
                             writer_.nameOf(static_cast<int>(first.integer())), from, inside));
    writer_.close();
    if (!padsWithZeros_) storePadding(turn, chunk);
  }
  writer_.close();
}

void TileLoader::fetch() {
  writer_.openIf(active_);
  for (const Held& held : held_) {
    const Expr first = held.loads.front();
    writer_.line(std::format("{}.load({} + {});", held.name,
                             writer_.nameOf(static_cast<int>(first.integer())),
                             writer_.value(first.operand(0))));
  }
  writer_.close();
}

void TileLoader::stash(Expr turn) {
  for (const Held& held : held_) {
    const std::string name = writer_.freshName("t");
    writer_.line(
        std::format("const auto {} = {}.take<{}>();", name, held.name, spell(held.loads.front().type())));
    for (const auto [i, load] : llvm::enumerate(held.loads))
      writer_.define(load, std::format("{}.at[{}]", name, i));
  }
  writer_.openIf(active_);
  for (const Chunk& chunk : chunks_) {
    if (llvm::all_equal(chunk.inside)) {
      writer_.openIf(chunk.inside.front());
      store(turn, chunk, chunk.values);
      writer_.close();
      storePadding(turn, chunk);
      continue;
    }
    std::vector<Expr> values;
    for (const auto [inside, value] : llvm::zip(chunk.inside, chunk.values))
      values.push_back(select(inside, value, padding_));
    store(turn, chunk, values);
  }
  writer_.close();
}

}  // namespace warpweld::gpu
