#include "codegen/cpu/schedule/vectorize.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

#include <map>

#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/tuning.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Substitution;

/// Whether a clamp or comparison has one outcome while `variable` is within `values`.
bool isDecided(Expr node, Expr variable, kernel::Range values) {
  const kernel::Range a = rangeWhile(node.operand(0), variable, values);
  const kernel::Range b = rangeWhile(node.operand(1), variable, values);
  return a.high + (node.op() == Op::Less ? 1 : 0) <= b.low || b.high <= a.low;
}

/// The farthest value from `good` towards `limit` for which `holds` is still true.
int64_t farthest(int64_t good, int64_t limit, llvm::function_ref<bool(int64_t)> holds) {
  if (holds(limit)) return limit;
  while (std::abs(limit - good) > 1) {
    const int64_t middle = (good + limit) / 2;
    (holds(middle) ? good : limit) = middle;
  }
  return good;
}

}  // namespace

Stores substituted(Stores stores, Substitution substitution) {
  for (kernel::Store& store : stores)
    store = {store.buffer, substitution(store.index), substitution(store.value)};
  return stores;
}

std::vector<Expr> rootsOf(const Stores& stores) { return kernel::rootsOf({{}, stores}); }

bool hasMathFunction(llvm::ArrayRef<Expr> roots, Expr along) {
  return llvm::any_of(kernel::reachable(roots),
                      [&](Expr node) { return isTranscendental(node.op()) && node.dependsOn(along); });
}

Stores unrolled(const Stores& stores, Expr variable, Expr first, int64_t count) {
  Stores copies;
  for (int64_t i = 0; i < count; ++i) llvm::append_range(copies, substituted(stores, {variable, first + i}));
  return copies;
}

Interval interiorOf(const Stores& stores, Expr variable) {
  const int64_t middle = variable.extent() / 2;
  Interval interior{0, variable.extent()};
  for (const Expr node : kernel::reachable(rootsOf(stores))) {
    const bool chooses = node.op() == Op::Min || node.op() == Op::Max || node.op() == Op::Less;
    if (!chooses || node.operand(0).type() != kernel::Type::Index || !node.dependsOn(variable) ||
        !isDecided(node, variable, {middle, middle}))
      continue;
    interior.begin = farthest(middle, interior.begin,
                              [&](int64_t low) { return isDecided(node, variable, {low, middle}); });
    interior.end = 1 + farthest(middle, interior.end - 1,
                                [&](int64_t high) { return isDecided(node, variable, {middle, high}); });
  }
  return interior;
}

Block vectorLoop(const Stores& stores, Expr variable, Expr start, int64_t length, int64_t lanes,
                 llvm::ArrayRef<Expr> inner) {
  kernel::Context& context = start.context();
  Block block;
  auto add = [&](Expr chunk, Expr offset, int64_t width) {
    append(block, loops(chunk, loops(inner, cpu::stores(substituted(
                                                stores, {variable, start + offset + context.lane(width)})))));
  };
  Interval interior = length == variable.extent() ? interiorOf(stores, variable) : Interval{0, length};
  const bool hasBorders = interior.begin > 0 || interior.end < length;
  if (!hasBorders && length > lanes && length % lanes != 0 &&
      kernel::reachable(rootsOf(stores)).size() > tuning::shortBody) {
    // The last vector moves back, and computes some elements again.
    const Expr chunk = context.variable("v", ceilDiv(length, lanes));
    add(chunk, pieceStart(chunk, lanes, length), lanes);
    return block;
  }
  const int64_t whole = length / lanes;
  const int64_t first = std::min(ceilDiv(interior.begin, lanes), whole);
  const int64_t last = std::max(interior.end / lanes, first);
  for (const Interval part : {Interval{0, first}, Interval{first, last}, Interval{last, whole}}) {
    if (part.begin == part.end) continue;
    const Expr chunk = context.variable("v", part.end - part.begin);
    add(chunk, (chunk + part.begin) * lanes, lanes);
  }
  if (length % lanes != 0) add(context.index(0), context.index(whole * lanes), length % lanes);
  return block;
}

Substitution vectorizeReductions(llvm::ArrayRef<Expr> variables, int64_t lanes) {
  // Copies of one reduction get the same new variables, so that they go on sharing their loops.
  struct Piece {
    Expr chunk;
    Expr lane;
    Extent first;
  };
  std::map<Expr, llvm::SmallVector<Piece>, kernel::ById> pieces;
  for (const Expr variable : variables) {
    // `variables` may hold duplicates, from unrolled copies of a reduction.
    if (pieces.contains(variable)) continue;
    if (variable.isSymbolic()) {
      // Whole vectors, and then single elements. Each loop may be empty.
      kernel::Context& context = variable.context();
      const int64_t widest =
          variable.nominal() >= tuning::longSymbolicLoop ? tuning::accumulators * lanes : lanes;
      Extent first;
      Extent left = variable.length();
      for (const int64_t width :
           llvm::SmallSetVector<int64_t, 4>(llvm::from_range, std::array<int64_t, 3>{widest, lanes, 1})) {
        const Extent count = floorDiv(left, width);
        if (count != 0) {
          const Expr chunk = context.counter("r", context.index(count));
          pieces[variable].push_back({chunk, context.lane(width, chunk), first});
        }
        first += count * width;
        left = min(left - count * width, width - 1);
      }
      continue;
    }
    int64_t done = 0;
    for (const int64_t width :
         {variable.extent() >= 4 * tuning::accumulators * lanes ? tuning::accumulators * lanes : lanes, lanes,
          variable.extent() % lanes}) {
      const int64_t count = width == 0 ? 0 : (variable.extent() - done) / width;
      if (count > 0)
        pieces[variable].push_back(
            {variable.context().variable("r", count), variable.context().lane(width), done});
      done += count * width;
    }
  }
  return Substitution([pieces = std::move(pieces)](Expr node) {
    auto isCut = [&](Expr variable) { return variable.isLane() || pieces.contains(variable); };
    if (node.op() != Op::Reduce || llvm::any_of(node.variables(), isCut)) return node;
    const kernel::Reduction whole = reductionOf(node);
    const auto* variable = llvm::find_if(whole.variables, isCut);
    if (variable == whole.variables.end() || variable->isLane()) return node;
    Expr total = whole.initial;
    for (const Piece& piece : pieces.at(*variable)) {
      kernel::Reduction part{whole.combiner, total, whole.variables};
      llvm::erase(part.variables, *variable);
      part.variables.append({piece.chunk, piece.lane});
      Substitution substitution(*variable, piece.chunk * piece.lane.extent() + piece.lane + piece.first);
      for (const Expr term : whole.terms) part.terms.push_back(substitution(term));
      total = reduce(part);
    }
    return total;
  });
}

Substitution interleaveReductions(int64_t lanes) {
  auto groups = std::make_shared<std::map<Expr, Expr, kernel::ById>>();
  return Substitution([=](Expr node) {
    if (node.op() != Op::Reduce || !laneOf(node) || laneOf(node).extent() > 2 * lanes) return node;
    const kernel::Reduction whole = reductionOf(node);
    if (!whole.variables.back().operands().empty()) return node;
    const Expr variable = whole.variables.back();
    if (variable.extent() < tuning::longLoop || kernel::reachable(whole.terms).size() > tuning::shortBody)
      return node;
    Expr& group = (*groups)[variable];
    if (!group) group = variable.context().variable("r", variable.extent() / tuning::accumulators);
    auto part = [&](Expr loop, Expr at) {
      kernel::Reduction piece{whole.combiner, identityOf(node.context(), whole.combiner, node.type()),
                              whole.variables};
      piece.variables.back() = loop;
      llvm::transform(whole.terms, std::back_inserter(piece.terms), Substitution(variable, at));
      return reduce(piece);
    };
    kernel::Reduction total{whole.combiner, whole.initial};
    for (int64_t i = 0; i < tuning::accumulators; ++i)
      total.terms.push_back(part(group, group * tuning::accumulators + i));
    const Expr zero = node.context().index(0);
    for (int64_t i = group.extent() * tuning::accumulators; i < variable.extent(); ++i)
      total.terms.push_back(part(zero, zero + i));
    return reduce(total);
  });
}

}  // namespace warpweld::cpu
