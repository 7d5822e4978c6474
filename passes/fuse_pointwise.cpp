#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/SmallPtrSet.h>

#include <deque>
#include <format>

#include "compiler/ir/attention.hpp"
#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "passes/fusion_cost.hpp"
#include "passes/groups.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

// These bound the time that one kernel takes to compile. An epilogue, the pointwise ops fused after a conv or
// matmul, has a lower limit because its code is repeated for each accumulator register.
constexpr int64_t maxCodeSize = 600;
constexpr int64_t maxEpilogueSize = 64;
/// A kernel's loop is split at the boundaries between a concat's parts, and each piece copies the code.
constexpr int64_t maxCodeOfPieces = 4 * maxCodeSize;
constexpr size_t maxAccesses = 8;
constexpr size_t maxResults = 8;

/// A set of ops that will become one kernel, with the facts that decide whether more may join.
struct Cluster {
  Group ops;
  /// The values that the kernel reads from memory.
  llvm::SmallPtrSet<mlir::Value, 8> inputs;
  /// The inputs that are read at another index than that of the element being computed.
  llvm::SmallPtrSet<mlir::Value, 8> shifted;
  int64_t codeSize = 0;
  size_t results = 1;
  /// The number of the kernel's conv or matmul, counted from 1 in the function's order. 0 if it has none.
  size_t contraction = 0;
  /// The operand and result shapes of a broadcast, if the kernel relies on computing that operand once for
  /// each row. The schedule must then put the broadcast axes innermost.
  std::pair<mlir::Type, mlir::Type> rows;
  /// The cluster may not be merged: it is already a fusion, a run may write zeros in its place, or another
  /// kernel has read its result.
  bool isClosed = false;
  /// These exclude each other, since every piece of a concat would repeat a reduction that a row shares.
  bool hasConcat = false;
  bool sharesReduction = false;

  int64_t codeLimit() const { return contraction > 0 ? maxEpilogueSize : maxCodeSize; }
};

/// An op's place in its cluster, and the indices at which the cluster computes it.
struct Member {
  Cluster* cluster = nullptr;
  llvm::SmallVector<Access, 2> accesses;
  /// The cost of recomputing elements, for this op and its users in the cluster.
  double waste = 0;
};

std::pair<mlir::Type, mlir::Type> rowsOf(ww::BroadcastOp broadcast) {
  auto shapeOnly = [&](mlir::Value value) {
    return ww::tensorType(value.getContext(), DataType::Bool, ww::extentsOf(value));
  };
  return {shapeOnly(broadcast.getInput()), shapeOnly(broadcast)};
}

/// Whether `op` rounds an input of the model to the precision of a conv or matmul.
bool roundsInput(mlir::Operation* op) {
  return op->hasAttr(ww::roundsOperandAttribute) && sourceOf(op->getOperand(0)).getDefiningOp() == nullptr;
}

/// Whether `op` only converts what is in memory anyway, so that every kernel that uses it should repeat it.
bool isDecoder(mlir::Operation* op) {
  return op != nullptr && (mlir::isa<ww::DequantizeOp>(op) || decodesWeights(op) || roundsInput(op));
}

/// Gives each user of a decoder a copy of its own, with the views between them.
void repeatDecoders(mlir::func::FuncOp function) {
  for (mlir::Operation& op :
       llvm::make_early_inc_range(llvm::reverse(function.front().without_terminator()))) {
    if (op.getNumResults() != 1 || op.hasOneUse() || !isDecoder(sourceOf(op.getResult(0)).getDefiningOp()))
      continue;
    const llvm::SetVector<mlir::Operation*> users(llvm::from_range, op.getUsers());
    for (mlir::Operation* user : llvm::drop_begin(users, users.empty() ? 0 : 1))
      user->replaceUsesOfWith(op.getResult(0), mlir::OpBuilder(user).clone(op)->getResult(0));
  }
}

class Fuser {
 public:
  Fuser(mlir::func::FuncOp function, Notes& notes) : function_(function), notes_(&notes) {}

  void run() {
    repeatDecoders(function_);
    findAttentions();
    growEpilogues();
    findReductions();
    for (mlir::Operation& op : llvm::reverse(function_.front())) {
      if (needsKernel(&op) && !members_.contains(&op)) joinUsers(&op);
    }
    mergeNeighbours();
    llvm::erase_if(clusters_, [](const Cluster& cluster) { return cluster.ops.empty(); });
    outlineGroups(function_, groups());
  }

 private:
  std::vector<Group> groups() const {
    std::vector<Group> list;
    for (const Cluster& cluster : clusters_) list.push_back(cluster.ops);
    return list;
  }

  void add(mlir::Operation* op, Member member) {
    Cluster& cluster = *member.cluster;
    cluster.ops.push_back(op);
    cluster.codeSize += codeSizeOf(op) * static_cast<int64_t>(member.accesses.size());
    cluster.hasConcat |= mlir::isa<ww::ConcatOp>(op);
    if (op->getNumResults() > 0) cluster.inputs.erase(op->getResult(0));
    const bool direct =
        op->hasTrait<ww::Pointwise>() && member.accesses.size() == 1 && member.accesses[0].path == 0;
    for (const mlir::Value operand : op->getOperands()) {
      const mlir::Value source = sourceOf(operand);
      if (isFree(source.getDefiningOp()) || clusterOf(source) == &cluster) continue;
      cluster.inputs.insert(source);
      if (!direct || source != operand) cluster.shifted.insert(source);
    }
    members_[op] = std::move(member);
  }

  /// The Member for an op that is computed exactly once for each element of its result.
  static Member whole(mlir::Operation* op, Cluster& cluster) {
    const int64_t elements = op->getNumResults() == 0 ? 1 : nominalSize(ww::countOf(op->getResult(0)));
    return {&cluster, {Access{.evaluations = static_cast<double>(elements)}}};
  }

  Cluster* clusterOf(mlir::Value value) const {
    const auto found = members_.find(value.getDefiningOp());
    return found == members_.end() ? nullptr : found->second.cluster;
  }

  /// A quantize always fits, since it makes the result smaller.
  static bool fitsEpilogue(mlir::Operation* op, const Cluster& cluster) {
    return mlir::isa<ww::QuantizeOp>(op) ? cluster.codeSize <= maxEpilogueSize
                                         : cluster.codeSize + codeSizeOf(op) <= maxEpilogueSize;
  }

  void addToEpilogue(mlir::Operation* op, Cluster& cluster, size_t path) {
    Member member = whole(op, cluster);
    member.accesses[0].path = path;
    add(op, std::move(member));
  }

  void findAttentions() {
    for (const ww::MatmulOp matmul : function_.front().getOps<ww::MatmulOp>()) {
      const auto attention =
          matmul->hasAttr(ww::attentionAttribute) ? ww::matchAttention(matmul) : std::nullopt;
      if (!attention) continue;
      Group& ops = attentions_[matmul];
      ops.push_back(attention->scores);
      llvm::append_range(ops, attention->steps);
      llvm::append_range(ops, attention->softmax);
      llvm::erase_if(ops, isFree);
      inAttention_.insert_range(ops);
    }
  }

  /// Starts a cluster for each conv and matmul, and adds the pointwise ops after it as its epilogue. An op
  /// joins only if its other operands can be computed before that kernel runs.
  void growEpilogues() {
    struct Origin {
      /// The last contraction that the value depends on.
      size_t latest = 0;
      /// That contraction's cluster, if the value is in its epilogue. `path` identifies the reshapes and
      /// transposes between the contraction and the value.
      Cluster* epilogue = nullptr;
      size_t path = 0;
    };
    llvm::DenseMap<mlir::Value, Origin> origins;
    size_t count = 0;
    // The contractions before a definition of data symbols cannot wait for the ops after it.
    size_t lastClosed = 0;
    for (mlir::Operation& op : function_.front().without_terminator()) {
      if (ww::definesSymbols(&op)) lastClosed = count;
      const auto operands =
          llvm::map_to_vector(op.getOperands(), [&](mlir::Value operand) { return origins.lookup(operand); });
      Origin origin =
          operands.empty() ? Origin() : *llvm::max_element(operands, [](const Origin& a, const Origin& b) {
            return a.latest < b.latest;
          });
      const bool agree = llvm::all_of(operands, [&](const Origin& other) {
        return other.latest < origin.latest ||
               (other.epilogue == origin.epilogue && other.path == origin.path);
      });
      if (origin.latest <= lastClosed) origin.epilogue = nullptr;
      if (inAttention_.contains(&op)) origin.epilogue = nullptr;
      if (isContraction(&op) && !inAttention_.contains(&op)) {
        origin = {++count, &clusters_.emplace_back(Cluster{.contraction = count})};
        for (mlir::Operation* inner : attentions_.lookup(&op)) add(inner, whole(inner, *origin.epilogue));
        // The limit on its size is for the epilogue alone.
        origin.epilogue->codeSize = 0;
        add(&op, whole(&op, *origin.epilogue));
        if (ww::mayFillWithZeros(&op)) origin.epilogue = nullptr;
      } else if (origin.epilogue != nullptr && isPermutation(&op)) {
        origin.path = accessThrough(op.getOpOperand(0), {.path = origin.path}).path;
      } else if (origin.epilogue != nullptr && agree && op.hasTrait<ww::Pointwise>() &&
                 fitsEpilogue(&op, *origin.epilogue)) {
        // A dequantize joins only together with its user, so that what is stored has 8 bits.
        if (!mlir::isa<ww::DequantizeOp>(op)) {
          for (const mlir::Value operand : op.getOperands()) {
            const mlir::Value source = sourceOf(operand);
            if (origins.lookup(operand).epilogue == origin.epilogue && clusterOf(source) == nullptr)
              addToEpilogue(source.getDefiningOp(), *origin.epilogue, origins.lookup(source).path);
          }
          addToEpilogue(&op, *origin.epilogue, origin.path);
        }
      } else {
        origin.epilogue = nullptr;
      }
      for (const mlir::Value result : op.getResults()) origins[result] = origin;
    }
  }

  /// Whether a matmul or a 1x1 conv should compute its input `use` itself. It does so for one multiplication
  /// of values that are stored anyway, as in squeeze-and-excitation, since that saves a whole kernel. Any
  /// conv or matmul decodes its weights itself, and rounds a model's input to its precision.
  bool isPrologue(mlir::OpOperand& use) const {
    mlir::Operation* producer = sourceOf(use.get()).getDefiningOp();
    if ((use.getOperandNumber() == 1 && decodesWeights(producer)) || roundsInput(producer)) return true;
    if (producer->hasAttr(ww::roundsOperandAttribute))
      producer = sourceOf(producer->getOperand(0)).getDefiningOp();
    auto product = mlir::dyn_cast<ww::MulOp>(producer);
    // An attention's keys are scaled as its queries are.
    const bool mayBeProduct = use.getOperandNumber() == 0 || inAttention_.contains(use.getOwner());
    if (!product || !mayBeProduct || !product->hasOneUse() || ww::dataType(product) != DataType::F32)
      return false;
    if (auto conv = mlir::dyn_cast<ww::ConvOp>(use.getOwner())) {
      if (conv.getTransposed() || conv.getGroups() != 1 ||
          ww::extentsOf(conv.getFilter()).slice(2, ww::rankOf(conv)).product() != 1)
        return false;
    }
    return llvm::all_of(product->getOperands(), [&](mlir::Value operand) {
      const mlir::Value source = sourceOf(operand);
      return source.getDefiningOp() == nullptr || !needsKernel(source.getDefiningOp()) ||
             clusterOf(source) != nullptr || source.getDefiningOp()->hasAttr(storedAttribute);
    });
  }

  /// Fills `member` with the cluster and the accesses of `value`'s users, looking through views. Returns the
  /// reason if `value` cannot be fused into them, and else an empty string.
  std::string collectUsers(mlir::Value value, Member& member) const {
    for (mlir::OpOperand& use : value.getUses()) {
      mlir::Operation* user = use.getOwner();
      Member behind;
      if (user->hasTrait<ww::View>()) {
        if (std::string reason = collectUsers(user->getResult(0), behind); !reason.empty()) return reason;
        if (behind.cluster == nullptr) continue;
      } else if (mlir::isa<mlir::func::ReturnOp>(user)) {
        return std::string(isOutput);
      } else if (mlir::isa<ww::FusionOp>(user)) {
        return "a sort, a scatter, a loop or the runtime reads it from memory";
      } else if (isContraction(user) && !isPrologue(use)) {
        return "a conv or matmul reads it many times";
      } else {
        behind = members_.lookup(user);
      }
      if (member.cluster != nullptr && member.cluster != behind.cluster) return "several kernels use it";
      member.cluster = behind.cluster;
      member.waste = std::max(member.waste, behind.waste);
      for (const Access& outer : behind.accesses) {
        const Access access = accessThrough(use, outer);
        if (llvm::none_of(member.accesses, [&](const Access& known) { return known.path == access.path; }))
          member.accesses.push_back(access);
      }
    }
    return {};
  }

  /// Whether `op` reads a reduction's result broadcast back over its input, as a softmax or a norm does.
  bool normalizes(mlir::Operation* op) const {
    return llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
      return operand.getDefiningOp<ww::BroadcastOp>() &&
             reducedFrom_.lookup(operand) == nominalSize(ww::countOf(operand));
    });
  }

  void findReductions() {
    for (mlir::Operation& op : function_.front().without_terminator()) {
      int64_t size = mlir::isa<ww::ReduceOp>(op) ? nominalSize(ww::countOf(op.getOperand(0))) : 0;
      if (op.hasTrait<ww::View>() || (op.hasTrait<ww::Pointwise>() && !normalizes(&op))) {
        for (const mlir::Value operand : op.getOperands())
          size = std::max(size, reducedFrom_.lookup(operand));
      }
      if (size > 0) reducedFrom_[op.getResult(0)] = size;
    }
  }

  /// Applies the limits and the cost model to fusing `op` into its users' cluster. Returns the reason against
  /// it, or else updates `member` and the cluster and returns an empty string.
  std::string weigh(mlir::Operation* op, Member& member) const {
    Cluster& cluster = *member.cluster;
    const bool isPointwise = op->hasTrait<ww::Pointwise>();
    if (auto reason = op->getAttrOfType<mlir::StringAttr>(storedAttribute)) return reason.str();
    if (ww::mayFillWithZeros(op) && !ww::operandsVanishWith(op, cluster.ops.front()->getResult(0)))
      return "the data may leave its operand empty";
    if (decodesWeights(op) && cluster.contraction > 0 && member.accesses.size() == 1) return {};
    if (cluster.contraction > 0 && !isPointwise) return "an epilogue takes only pointwise ops";
    if (normalizes(op) &&
        (cluster.contraction > 0 || !llvm::all_of(member.accesses, std::mem_fn(&Access::oneToOne))))
      return "its reduction could not be computed there";
    if (member.accesses.size() > maxAccesses) return "it is read at too many indices";
    if (cluster.inputs.size() + op->getNumOperands() > maxOperands + 1)
      return "the kernel has too many operands";
    if (cluster.codeSize + codeSizeOf(op) * std::ssize(member.accesses) > cluster.codeLimit())
      return "the kernel's code would be too long";
    if (mlir::isa<ww::ConcatOp>(op) && cluster.sharesReduction) return "each piece would repeat a reduction";
    if (mlir::isa<ww::ConcatOp>(op) && cluster.codeSize * op->getNumOperands() > maxCodeOfPieces)
      return "each piece would repeat the kernel's code";

    const auto size = static_cast<double>(nominalSize(ww::countOf(op->getResult(0))));
    auto rows = cluster.rows;
    double evaluations = 0;
    bool hoisted = false;
    for (Access& access : member.accesses) {
      if (access.sampled && !mlir::isa<ww::CastOp, ww::DequantizeOp>(op))
        return "a sampler reads it once for each tap";
      const bool canHoist =
          access.repeatedBy && cluster.contraction == 0 && (isPointwise || mlir::isa<ww::ReduceOp>(op));
      if (canHoist && (!rows.first || rows == rowsOf(access.repeatedBy))) {
        rows = rowsOf(access.repeatedBy);
        access.evaluations = size;
        if (std::exchange(hoisted, true)) continue;
      }
      evaluations += access.evaluations;
    }
    const bool sharesReduction = hoisted && mlir::isa<ww::ReduceOp>(op);
    if (sharesReduction && cluster.hasConcat) return "each piece of a concat would repeat it";
    // All accesses share a value that is hoisted and computed once for each row.
    if (hoisted && evaluations == size) member.accesses.resize(1);
    member.waste = (hoisted ? 0 : member.waste) + workOf(op) * std::max(evaluations - size, 0.0);
    if (member.waste > storingCost(op->getResult(0)))
      return std::format("each element would be computed {:.3g} times", evaluations / size);
    cluster.rows = rows;
    cluster.sharesReduction |= sharesReduction;
    return {};
  }

  void joinUsers(mlir::Operation* op) {
    Member member;
    std::string reason =
        mlir::isa<ww::FusionOp>(op) ? std::string(isOutput) : collectUsers(op->getResult(0), member);
    if (reason.empty() && member.cluster != nullptr) reason = weigh(op, member);
    if (reason.empty() && member.cluster != nullptr) return add(op, std::move(member));

    add(op, whole(op, clusters_.emplace_back(
                          Cluster{.isClosed = mlir::isa<ww::FusionOp>(op) || ww::mayFillWithZeros(op)})));
    if (reason.empty() || reason == isOutput) return;
    const std::vector<std::string> nodes = ww::nodeNames(op);
    notes_->push_back(std::format("{} of node \"{}\" is stored: {}", op->getName().stripDialect().str(),
                                  nodes.empty() ? "" : nodes.front(), reason));
  }

  static bool canMerge(const Cluster& first, const Cluster& second) {
    if (first.contraction > 0 || second.contraction > 0 || first.isClosed || second.isClosed) return false;
    if ((first.hasConcat || second.hasConcat) && (first.sharesReduction || second.sharesReduction))
      return false;
    if (first.rows.first && second.rows.first && first.rows != second.rows) return false;
    return ww::extentsOf(first.ops[0]->getResult(0)) == ww::extentsOf(second.ops[0]->getResult(0)) &&
           first.codeSize + second.codeSize <= maxCodeSize && first.results + second.results <= maxResults &&
           first.inputs.size() + second.inputs.size() <= maxOperands &&
           llvm::none_of(first.ops,
                         [&](mlir::Operation* op) { return second.shifted.contains(op->getResult(0)); });
  }

  void merge(Cluster& first, Cluster& second) {
    for (mlir::Operation* op : first.ops) {
      members_[op].cluster = &second;
      second.inputs.erase(op->getResult(0));
    }
    llvm::append_range(second.ops, std::exchange(first.ops, {}));
    second.inputs.insert_range(first.inputs);
    second.shifted.insert_range(first.shifted);
    second.codeSize += first.codeSize;
    second.results += first.results;
    second.hasConcat |= first.hasConcat;
    second.sharesReduction |= first.sharesReduction;
    if (first.rows.first) second.rows = first.rows;
  }

  /// Merges a kernel into a later one of the same shape that reads its result or one of its inputs, which
  /// gives a kernel with several results. No kernel between the two may read the first one's result.
  void mergeNeighbours() {
    llvm::DenseMap<mlir::Value, mlir::Operation*> lastReader;
    for (const size_t number : runningOrder(groups())) {
      Cluster& cluster = clusters_[number];
      llvm::SmallVector<mlir::Value> inputs;
      for (mlir::Operation* op : cluster.ops) {
        for (const mlir::Value operand : op->getOperands()) {
          if (cluster.inputs.contains(sourceOf(operand))) inputs.push_back(sourceOf(operand));
        }
      }
      for (const mlir::Value input : inputs) {
        mlir::Operation* reader = input.getDefiningOp<ww::ConstantOp>() ? nullptr : lastReader.lookup(input);
        for (Cluster* other : {clusterOf(input), reader == nullptr ? nullptr : members_[reader].cluster}) {
          // Both may be one cluster, which the first merge has emptied.
          if (other == nullptr || other == &cluster || other->ops.empty()) continue;
          if (canMerge(*other, cluster)) merge(*other, cluster);
        }
      }
      for (const mlir::Value input : inputs) {
        lastReader[input] = cluster.ops.front();
        if (Cluster* producer = clusterOf(input); producer != nullptr && producer != &cluster)
          producer->isClosed = true;
      }
    }
  }

  static constexpr std::string_view isOutput = "it is an output";

  mlir::func::FuncOp function_;
  Notes* notes_;
  std::deque<Cluster> clusters_;
  llvm::DenseMap<mlir::Operation*, Member> members_;
  /// For each matmul that ends an attention, the ops before it in its kernel; and all of those.
  llvm::DenseMap<mlir::Operation*, Group> attentions_;
  llvm::DenseSet<mlir::Operation*> inAttention_;
  /// For each value that is computed from a reduction's result, the size of that reduction's input.
  llvm::DenseMap<mlir::Value, int64_t> reducedFrom_;
};

}  // namespace

void fusePointwise(mlir::func::FuncOp function, Notes& notes) { Fuser(function, notes).run(); }

}  // namespace warpweld::passes
