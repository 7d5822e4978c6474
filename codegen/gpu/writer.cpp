#include "codegen/gpu/writer.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <format>

#include "codegen/gpu/extents.hpp"
#include "codegen/gpu/fields.hpp"
#include "codegen/gpu/wide_access.hpp"
#include "codegen/kernel/index.hpp"
#include "codegen/kernel/long_sums.hpp"
#include "runtime/extent/saturating.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Buffer;

/// Stands for a parameter until the set of them, and so each one's position, is known.
constexpr char parameterMark = '$';

std::string indented(llvm::StringRef text) {
  std::string result;
  for (const llvm::StringRef line : llvm::split(text, '\n'))
    if (!line.empty()) result += std::format("  {}\n", std::string_view(line));
  return result;
}

std::string nameParameters(llvm::StringRef text, const std::vector<int>& buffers) {
  std::string result;
  while (true) {
    const size_t mark = text.find(parameterMark);
    result += text.take_front(mark);
    if (mark == llvm::StringRef::npos) return result;
    text = text.drop_front(mark + 1);
    int buffer = 0;
    text.consumeInteger(10, buffer);
    result += parameterName(static_cast<size_t>(llvm::find(buffers, buffer) - buffers.begin()));
  }
}

/// Whether a Reduce is an f32 sum of which one thread may take too many terms for one accumulator. `lane`, if
/// set, tells apart the threads that share the terms.
bool needsBlocks(Expr node, Expr lane) {
  const kernel::Reduction reduction = kernel::reductionOf(node);
  int64_t mostTrips = 1;
  for (const Expr variable : reduction.variables)
    mostTrips = saturating::multiply(mostTrips, variable.range().high + 1);
  const int64_t turns = (mostTrips - 1) / (lane ? lane.range().high + 1 : 1) + 1;
  return reduction.combiner == Op::Add && node.type() == Type::F32 &&
         saturating::multiply(turns, std::ssize(reduction.terms)) > kernel::longestPlainSum;
}

}  // namespace

Writer::Writer(kernel::Kernel& kernel, const Architecture& arch, int threads)
    : kernel_(kernel), arch_(arch), threads_(threads), thread_(context().variable("thread", threads)) {}

Expr Writer::beginPart(const Extent& blocks, const std::string& schedule, const Condition& condition) {
  endPart();
  if (!llvm::is_contained(schedules_, schedule)) schedules_.push_back(schedule);
  nameCounts_.clear();
  sharedOffset_ = 0;
  const Expr block = context().variable("block", blocks);
  parts_.push_back({blocks * condition.holds, condition.known, block.isConstant() ? "" : freshName("block")});
  openPinned();
  define(thread_, freshName("thread"));
  if (!block.isConstant()) define(block, parts_.back().blockName);
  return block;
}

void Writer::endPart() {
  if (scopes_.empty()) return;
  close(static_cast<int>(scopes_.size()) - 1);
  parts_.back().text = std::move(scopes_.back().text);
  scopes_.clear();
}

std::string Writer::assembleParts(KernelSource& source) const {
  Extent total;
  for (const Part& part : parts_) total += part.blocks;
  if (total.isConstant() && total.fixed() > INT32_MAX - widestGrid)
    throw Error(
        ErrorKind::Unsupported,
        std::format("the kernel {} needs {} blocks, more than a GPU's grid has", kernel_.name, total.text()));
  source.blocks = total;
  const bool hasRows = total.range().high > widestGrid;
  const std::string place = hasRows ? std::format("blockIdx.y * {} + blockIdx.x", widestGrid) : "blockIdx.x";
  std::string text;
  Extent first;
  for (const Part& part : parts_) {
    std::string code = part.text;
    if (!part.blockName.empty())
      code.insert(0, std::format("const int {} = {}{};\n", part.blockName, place,
                                 first == 0 ? "" : " - " + spellExtent(context(), first)));
    if (parts_.size() == 1 && !hasRows && total.isConstant()) return code;
    first += part.blocks;
    text += std::format("{}if ({} < {}) {{\n{}}}", text.empty() ? "" : " else ", place,
                        spellExtent(context(), first), indented(code));
  }
  return text + "\n";
}

KernelSource Writer::finish() {
  endPart();
  KernelSource source{.name = kernel_.name,
                      .schedule = llvm::join(schedules_, "; "),
                      .threads = threads_,
                      .sharedBytes = sharedBytes_};
  for (const auto [buffer, written] : parameters_) {
    source.buffers.push_back(buffer);
    source.parameterTypes.push_back(spellPointer(kernel_.buffers[buffer].type, written));
  }
  for (const auto& [buffer, name] : localNames_) {
    if (!inRegisters_.contains(buffer)) source.sharedArrays.insert(name);
  }
  source.isCounted = true;
  std::string text = "const int thread = threadIdx.x;\n" + assembleParts(source);
  if (sharedBytes_ > 0)
    text.insert(0, std::format("__shared__ __attribute__((aligned(16))) char shared[{}];\n", sharedBytes_));
  source.body = nameParameters(indented(text), source.buffers);
  return source;
}

void Writer::line(std::string_view text) { scopes_.back().text.append(text).push_back('\n'); }

void Writer::open(std::string head) { scopes_.emplace_back().head = std::move(head); }

void Writer::openPinned(std::string head) {
  open(std::move(head));
  scopes_.back().pinned = true;
}

void Writer::openIf(Expr condition) {
  open(condition == context().boolean(true) ? "" : std::format("if ({})", value(condition)));
}

void Writer::openLoop(Expr variable, Expr lane, const std::optional<Extent>& lanes) {
  if (variable.isConstant()) return lane ? openIf(equal(lane, variable)) : open("");
  const Extent step = lanes.value_or(lane ? lane.range().high + 1 : 1);
  if (lane && !variable.isCounted() && isAtLeast(step, variable.length())) {
    openIf(lane < variable.length());
    return bind(variable, lane);
  }
  const std::string end =
      value(variable.isCounted() ? variable.operand(0) : context().index(variable.length()));
  const std::string start = lane ? value(lane) : "0";
  const std::string name = freshName(variable.name());
  const std::string next =
      step == 1 ? "++" + name : std::format("{} += {}", name, spellExtent(context(), step));
  // A symbolic step is no larger than a tensor.
  const int64_t longestStep = step.isConstant() ? step.fixed() : maxSymbolicElements;
  open(std::format("for ({} {} = {}; {} < {}; {})",
                   spellIndexType({0, variable.range().high + 1 + longestStep}), name, start, name, end,
                   next));
  define(variable, name);
}

/// Names are unique, so a scope without a head needs no braces.
void Writer::close(int scopes) {
  for (; scopes > 0; --scopes) {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    scopes_.back().text +=
        scope.head.empty() ? scope.text : std::format("{} {{\n{}}}\n", scope.head, indented(scope.text));
  }
}

void Writer::bind(Expr variable, Expr to) {
  if (variable.isConstant()) return;
  const bool hasName = to.operands().empty() || to.op() == Op::Variable || findKnown(to) != nullptr;
  const std::string text = hasName ? value(to) : spellNode(to);
  const std::string name = freshName(variable.name());
  line(std::format("const {} {} = {};", spellTypeOf(variable), name, text));
  define(variable, name);
}

void Writer::bindAll(llvm::ArrayRef<Expr> variables, Expr position) {
  int64_t stride = 1;
  for (size_t i = variables.size(); i-- > 0;) {
    const Expr quotient = floorDiv(position, stride);
    const Extent length = variables[i].length();
    bind(variables[i], i == 0 ? quotient : floorMod(quotient, length));
    // The remainder by a symbolic length has computed the quotient too, so the next digit starts from that.
    if (!length.isConstant() && i > 0) position = floorDiv(quotient, length);
    stride = length.isConstant() ? stride * length.fixed() : 1;
  }
}

void Writer::define(Expr node, const std::string& name) { scopes_.back().known[node.node()] = name; }

int Writer::addShared(std::string_view name, Type type, const Extent& elements) {
  auto mostOf = [](const Extent& size) {
    return size.isConstant() ? size.fixed() : std::min(size.range().high, symbolicSharedBytes);
  };
  const int buffer = kernel_.addBuffer(Buffer::Kind::Local, type, mostOf(elements));
  localNames_[buffer] = freshName(name);
  line(fillIn("{type}* const {name} = ({type}*)(shared + {offset});",
              {{"type", spell(type)},
               {"name", localNames_[buffer]},
               {"offset", spellExtent(context(), sharedOffset_)}}));
  sharedOffset_ += roundUp(elements * std::max(kernel::bitsOf(type) / 8, 1), Extent(widestAccessBytes));
  sharedBytes_ = std::max(sharedBytes_, mostOf(sharedOffset_));
  return buffer;
}

int Writer::addRegisters(std::string_view name, Type type, int64_t elements) {
  const int buffer = kernel_.addBuffer(Buffer::Kind::Local, type, elements);
  localNames_[buffer] = freshName(name);
  inRegisters_.insert(buffer);
  line(std::format("{} {}[{}] = {{}};", spell(type), localNames_[buffer], elements));
  return buffer;
}

std::string Writer::nameOf(int buffer) {
  if (const auto found = localNames_.find(buffer); found != localNames_.end()) return found->second;
  parameters_.try_emplace(buffer, false);
  return std::format("{}{}", parameterMark, buffer);
}

std::string Writer::nameOfWritten(int buffer) {
  parameters_[buffer] = true;
  return nameOf(buffer);
}

std::string Writer::freshName(std::string_view hint) {
  const std::string stem = llvm::StringRef(hint).rtrim("0123456789").str();
  const int count = nameCounts_[stem]++;
  return count == 0 && stem != "t" ? stem : std::format("{}{}", stem, count);
}

void Writer::survey(llvm::ArrayRef<Expr> roots) {
  runs_.clear();
  reductions_.clear();
  std::vector<Expr> loads;
  std::vector<Access> accesses;
  for (const Expr node : kernel::reachable(roots)) {
    if (node.op() == Op::Reduce) reductions_.push_back(node);
    const auto buffer = static_cast<int>(node.integer());
    if (node.op() != Op::Load || inRegisters_.contains(buffer)) continue;
    loads.push_back(node);
    accesses.push_back({buffer, node.type(), node.operand(0)});
  }
  for (const std::vector<size_t>& group : groupAccesses(accesses, known())) {
    std::vector<Expr> run;
    for (const size_t i : group) run.push_back(loads[i]);
    if (run.size() == 1) continue;
    for (const Expr load : run) runs_[load.node()] = run;
  }
}

int Writer::levelOf(Expr node) const {
  int deepest = 0;
  for (const Expr variable : node.variables()) {
    int level = static_cast<int>(scopes_.size()) - 1;
    while (level >= 0 && !scopes_[level].known.contains(variable.node())) --level;
    if (level < 0) return -1;
    deepest = std::max(deepest, level);
  }
  return deepest;
}

int Writer::placeOf(Expr node) const {
  const int level = levelOf(node);
  int place = static_cast<int>(scopes_.size()) - 1;
  while (place > level && !scopes_[place].pinned) --place;
  return level < 0 ? level : place;
}

const std::string* Writer::findKnown(Expr node) const {
  const int level = std::max(levelOf(node), 0);
  for (int i = static_cast<int>(scopes_.size()) - 1; i >= level; --i)
    if (const auto found = scopes_[i].known.find(node.node()); found != scopes_[i].known.end())
      return &found->second;
  return nullptr;
}

std::string Writer::value(Expr node) {
  if (node.isConstant()) return spellConstant(node);
  if (const std::string* name = findKnown(node)) return *name;
  const int place = placeOf(node);
  if (place < 0)
    throw Error(ErrorKind::Internal, "the GPU kernel " + kernel_.name + " uses a variable that is not bound");
  // The scopes inside that place are set aside: their text follows whatever is added to it.
  std::vector<Scope> inner(std::make_move_iterator(scopes_.begin() + place + 1),
                           std::make_move_iterator(scopes_.end()));
  scopes_.resize(static_cast<size_t>(place) + 1);
  compute(node);
  std::string name = scopes_.back().known[node.node()];
  std::ranges::move(inner, std::back_inserter(scopes_));
  return name;
}

void Writer::compute(Expr node) {
  switch (node.op()) {
    case Op::Load: return computeLoad(node);
    case Op::Reduce: return computeReductions(siblingsOf(node), {});
    case Op::Likely: return define(node, value(node.operand(2)));
    case Op::Prefetch: return define(node, value(node.operand(0)));
    case Op::Check: {
      const std::string status = nameOfWritten(kernel_.statusBuffer());
      line(std::format("if (!{}) *{} = {};", value(node.operand(1)), status, node.integer()));
      return define(node, value(node.operand(0)));
    }
    default: return declare(node, spellNode(node));
  }
}

std::string Writer::spellNode(Expr node) {
  std::vector<std::string> operands;
  for (const Expr operand : node.operands()) operands.push_back(value(operand));
  return spellOperation(node, operands);
}

void Writer::declare(Expr node, const std::string& text) {
  const std::string name = freshName("t");
  line(std::format("const {} {} = {};", spellTypeOf(node), name, text));
  define(node, name);
}

void Writer::computeLoad(Expr node) {
  const std::string buffer = nameOf(static_cast<int>(node.integer()));
  const std::vector<Expr> run = runs_.lookup(node.node());
  if (run.empty()) return declare(node, std::format("{}[{}]", buffer, value(node.operand(0))));
  const std::string index = value(run.front().operand(0));
  const std::string name = freshName("t");
  line(std::format("const auto {} = ww_load<{}>({} + {});", name, run.size(), buffer, index));
  for (size_t i = 0; i < run.size(); ++i) define(run[i], std::format("{}.at[{}]", name, i));
}

/// The reductions that can be computed in the loops of this one, itself first.
std::vector<Expr> Writer::siblingsOf(Expr reduction) const {
  const auto variables = kernel::reductionOf(reduction).variables;
  std::vector<Expr> family{reduction};
  for (const Expr other : reductions_) {
    if (other != reduction && kernel::reductionOf(other).variables == variables &&
        findKnown(other) == nullptr && placeOf(other) == placeOf(reduction))
      family.push_back(other);
  }
  std::vector<Expr> operands;
  for (const Expr member : family) llvm::append_range(operands, member.operands());
  const std::vector<Expr> needed = kernel::reachable(operands);
  const bool nested = llvm::any_of(family, [&](Expr member) { return llvm::is_contained(needed, member); });
  return nested ? std::vector{reduction} : family;
}

void Writer::computeReductions(llvm::ArrayRef<Expr> nodes, Expr lane) {
  std::vector<std::string> names;
  // A long sum's finished blocks are added up in f64, so one level of blocks is enough for any length.
  std::string endOfBlock;
  std::string endOfSum;
  int64_t termsEachTurn = 0;
  for (const Expr node : nodes) {
    const kernel::Reduction reduction = kernel::reductionOf(node);
    const std::string initial = value(reduction.initial);
    const std::string& name = names.emplace_back(freshName("total"));
    line(std::format("{} {} = {};", spell(node.type()), name, initial));
    if (!needsBlocks(node, lane)) continue;
    const std::string blocks = freshName("blocks");
    line(std::format("double {} = -0.0;", blocks));
    endOfBlock += fillIn("{blocks} += {sum};\n{sum} = -0.0f;\n", {{"blocks", blocks}, {"sum", name}});
    endOfSum += fillIn("{sum} = (float)({blocks} + {sum});\n", {{"blocks", blocks}, {"sum", name}});
    termsEachTurn = std::max<int64_t>(termsEachTurn, std::ssize(reduction.terms));
  }
  const bool inBlocks = termsEachTurn > 0;
  const std::string turns = inBlocks ? freshName("turns") : "";
  if (inBlocks) line(std::format("int {} = 0;", turns));
  const auto variables = kernel::reductionOf(nodes.front()).variables;
  for (const Expr variable : variables) openLoop(variable, lane);
  for (const auto [node, name] : llvm::zip(nodes, names)) {
    const kernel::Reduction reduction = kernel::reductionOf(node);
    for (const Expr term : reduction.terms) {
      std::string next;
      if (reduction.combiner == Op::Add && term.op() == Op::Mul && isFloat(node.type())) {
        const std::array<std::string, 3> operands{value(term.operand(0)), value(term.operand(1)), name};
        next = spellOperation(fma(term.operand(0), term.operand(1), node), operands);
      } else {
        next = spellBinary(reduction.combiner, node.type(), name, value(term));
      }
      line(std::format("{} = {};", name, next));
    }
  }
  if (inBlocks) {
    open(std::format("if (++{} == {})", turns, ceilDiv(kernel::termsPerBlock, termsEachTurn)));
    line(std::format("{}{} = 0;", endOfBlock, turns));
    close();
  }
  close(static_cast<int>(variables.size()));
  scopes_.back().text += endOfSum;
  for (const auto [node, name] : llvm::zip(nodes, names)) define(node, name);
}

std::string Writer::reducePartial(Expr reduction, Expr lane) {
  survey(reduction.operands());
  computeReductions({reduction}, lane);
  std::string name = scopes_.back().known[reduction.node()];
  scopes_.back().known.erase(reduction.node());
  return name;
}

void Writer::store(llvm::ArrayRef<kernel::Store> stores) {
  std::vector<Expr> roots;
  std::vector<Access> accesses;
  for (const kernel::Store& store : stores) {
    roots.insert(roots.end(), {store.index, store.value});
    accesses.push_back({store.buffer, store.value.type(), store.index});
  }
  survey(roots);
  for (const std::vector<size_t>& group : groupAccesses(accesses, known())) {
    const kernel::Store& first = stores[group.front()];
    const std::string buffer = isLocal(first.buffer) ? nameOf(first.buffer) : nameOfWritten(first.buffer);
    std::vector<std::string> values;
    for (const size_t i : group) values.push_back(value(stores[i].value));
    if (group.size() > 1 && !inRegisters_.contains(first.buffer)) {
      line(std::format("ww_store<{}>({} + {}, {{{{{}}}}});", group.size(), buffer, value(first.index),
                       llvm::join(values, ", ")));
      continue;
    }
    for (const auto [i, text] : llvm::zip(group, values))
      line(std::format("{}[{}] = {};", buffer, value(stores[i].index), text));
  }
}

}  // namespace warpweld::gpu
