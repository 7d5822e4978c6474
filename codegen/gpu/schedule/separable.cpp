#include "codegen/gpu/schedule/separable.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/gpu/wide_access.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

/// What the Lookups of one Resize read: `value`, for each `position` along the row.
struct Row {
  Expr value;
  Expr position;
  /// How many of its elements one result reads.
  int64_t taps = 0;
};

std::vector<Row> rowsOf(const Stage& stage) {
  std::vector<Row> rows;
  for (const Expr node : nodesOf(rootsOf(stage), Op::Lookup)) {
    std::vector<Expr> allowed = stage.variables;
    allowed.push_back(node.operand(1));
    if (!dependsOnlyOn(node.operand(0), allowed)) continue;
    auto found = llvm::find_if(rows, [&](const Row& row) { return row.value == node.operand(0); });
    Row& row = found != rows.end() ? *found : rows.emplace_back(node.operand(0), node.operand(1));
    row.taps +=
        nominalCountOf(node.variables()) / nominalCountOf(partitionByUse(stage.variables, node).first);
  }
  return rows;
}

/// Odd, so that the same position of neighbouring rows lies in different banks.
Extent pitchOf(const Row& row) { return floorDiv(row.position.length(), 2) * 2 + 1; }

/// The stage's variables that tell one row from another.
std::vector<Expr> variablesOf(const Stage& stage, const Row& row) {
  return partitionByUse(stage.variables, row.value).first;
}

/// How many results each row gives.
Extent resultsOf(const Stage& stage, const Row& row) {
  return tripsOf(partitionByUse(stage.variables, row.value).second);
}

bool isCostly(const Row& row) {
  return nodesOf(row.value, Op::Load).size() >= tuning::leastRowLoads ||
         !nodesOf(row.value, Op::Reduce).empty();
}

bool isReadAgain(const Stage& stage, const Row& row) {
  const auto reads = static_cast<double>(nominalSize(resultsOf(stage, row)) * row.taps);
  return reads >= tuning::leastRowReads * static_cast<double>(row.position.nominal());
}

/// Divides a stage into the steps that one block takes for its rows, which are neighbours along the last of
/// the rows' variables, or along the channels of bytes.
class RowGroup {
 public:
  RowGroup(const Stage& stage, const Row& row, const SeparableSchedule& schedule)
      : stage_(stage), takesChannels_(schedule.byteChannels.has_value()) {
    const Extent& rowsEachBlock = schedule.rowsEachBlock;
    kernel::Context& context = row.value.context();
    std::tie(blocks_, inner_) = partitionByUse(stage.variables, row.value);
    grouped_ = blocks_.empty() ? context.index(0) : blocks_.back();
    if (schedule.byteChannels) grouped_ = stage.variables.at(*schedule.byteChannels);
    member_ = context.variable("row", rowsEachBlock);
    group_ = context.variable("rows", ceilDiv(grouped_.length(), rowsEachBlock));
    llvm::replace(blocks_, grouped_, group_);
  }

  /// The variables that tell one block from another.
  llvm::ArrayRef<Expr> blocks() const { return blocks_; }

  /// The step that fills `buffer` with the block's rows of one Resize.
  Stage fill(const Row& row, int buffer) const {
    Stage step =
        forEachMember({{row.position}, {{buffer, member_ * pitchOf(row) + row.position, row.value}}});
    if (!takesChannels_) return step;
    return unroll(unroll(step, member_, member_.extent()), row.position,
                  isAtLeast(row.position.length(), 2) ? 2 : 1);
  }

  /// Has the last step read the row from `buffer`.
  void readFrom(const Row& row, int buffer) {
    for (const Expr node : nodesOf(rootsOf(stage_), Op::Lookup)) {
      if (node.operand(0) == row.value && nodesOf(node.operand(2), Op::Lookup).empty())
        fromShared_.set(node, load(node.type(), buffer, member_ * pitchOf(row) + node.operand(2)));
    }
  }

  Stage lastStep() {
    Stage step{inner_, stage_.stores};
    rewrite(step, fromShared_);
    return forEachMember(std::move(step));
  }

 private:
  Stage forEachMember(Stage step) const {
    const bool channelsLast = grouped_ == stage_.variables.back();
    if (!member_.isConstant())
      step.variables.insert(channelsLast ? step.variables.end() : step.variables.begin(), member_);
    // Where the last group is not full, it computes the last row several times.
    kernel::Substitution inGroup(
        grouped_, min(group_ * member_.length() + member_, grouped_.context().index(grouped_.length() - 1)));
    step = withoutLookups(std::move(step));
    rewrite(step, inGroup);
    return step;
  }

  Stage stage_;
  bool takesChannels_;
  std::vector<Expr> blocks_;
  std::vector<Expr> inner_;
  /// The stage's variable `grouped_` is `group_ * rowsEachBlock + member_`.
  Expr grouped_;
  Expr member_;
  Expr group_;
  kernel::Substitution fromShared_;
};

/// How many sets of the kept rows shared memory holds.
Extent rowsThatFit(llvm::ArrayRef<Row> rows, llvm::ArrayRef<SeparableSchedule::Kept> kept) {
  Extent bytes;
  for (const auto& each : kept)
    bytes += pitchOf(rows[each.position]) * (kernel::bitsOf(rows[each.position].value.type()) / 8);
  const int64_t room = bytes.isConstant()
                           ? tuning::mostSharedRowBytes
                           : Writer::symbolicSharedBytes - widestAccessBytes * std::ssize(kept);
  return floorDiv(room, max(bytes, 1));
}

/// 1 where a vector would take its elements one by one, as with a padded row: the lanes of each load would
/// lie apart.
int64_t fillWidth(const Stage& fill, int threads) {
  const int64_t width = sharedWidth(fill, threads);
  const auto countLoads = [](const Stage& stage) {
    std::vector<Access> accesses;
    for (const Expr load : nodesOf(rootsOf(stage), Op::Load))
      accesses.push_back({static_cast<int>(load.integer()), load.type(), load.operand(0)});
    return groupAccesses(accesses, {}).size();
  };
  return countLoads(wholeVectors(fill, width)) <= countLoads(fill) ? width : 1;
}

/// At most `most` rows, and at least one. A constant divides a constant `length`.
Extent groupSize(const Extent& length, const Extent& most) {
  if (length.isConstant() && most.isConstant()) return largestDivisor(length.fixed(), most.fixed());
  return max(most.isConstant() ? most : min(most, length), 1);
}

}  // namespace

std::optional<SeparableSchedule> chooseSeparable(kernel::Kernel& kernel, const Stage& stage,
                                                 const Variation& variation) {
  if (stage.variables.empty()) return std::nullopt;
  const std::vector<Row> rows = rowsOf(stage);
  auto pays = [&](const Row& row) { return isCostly(row) && isReadAgain(stage, row); };
  if (variation.otherKind && llvm::any_of(rows, pays)) return std::nullopt;
  SeparableSchedule schedule;
  for (const auto [position, row] : llvm::enumerate(rows))
    if (variation.otherKind ? isReadAgain(stage, row) : pays(row)) schedule.kept.push_back({position});
  if (schedule.kept.empty()) return std::nullopt;

  const Row& last = rows[schedule.kept.back().position];
  const std::vector<Expr> outer = variablesOf(stage, last);
  std::erase_if(schedule.kept,
                [&](const auto& kept) { return variablesOf(stage, rows[kept.position]) != outer; });
  const Extent room = rowsThatFit(rows, schedule.kept);
  if (room.nominal() == 0) return std::nullopt;
  schedule.fits = whetherAtLeast(room, 1);
  if (schedule.fits != 1) schedule.direct = chooseMap(withoutLookups(stage), variation);
  const auto channels =
      llvm::find_if(stage.variables, [&](Expr variable) { return countsByteChannels(last.value, variable); });
  if (channels != stage.variables.end() && isAtLeast(room, channels->length())) {
    schedule.byteChannels = channels - stage.variables.begin();
    schedule.rowsEachBlock = channels->length();
  } else if (!outer.empty()) {
    const Extent elementsEachRow = max(resultsOf(stage, last), pitchOf(last));
    Extent wanted = outer.back() == stage.variables.back()
                        ? tuning::channelsEachBlock
                        : ceilDiv(tuning::blendedEachBlock, elementsEachRow);
    // With rows of a constant length, a constant number of them keeps the shared memory's size exact.
    if (room.isConstant()) wanted = nominalSize(wanted);
    schedule.rowsEachBlock = groupSize(outer.back().length(), min(variation.scaleWork(wanted), room));
  }

  RowGroup group(stage, last, schedule);
  for (auto& [position, width] : schedule.kept) {
    const Row& row = rows[position];
    const int buffer = kernel.addBuffer(kernel::Buffer::Kind::Local, row.value.type(),
                                        nominalSize(schedule.rowsEachBlock * pitchOf(row)));
    width = schedule.byteChannels ? 1 : fillWidth(group.fill(row, buffer), variation.threads);
    group.readFrom(row, buffer);
  }
  schedule.width = sharedWidth(group.lastStep(), variation.threads);
  return schedule;
}

std::string describe(const SeparableSchedule& schedule) {
  return std::format("separable, {} rows a block", describe(schedule.rowsEachBlock));
}

void writeSeparable(Writer& writer, const Stage& stage, const SeparableSchedule& schedule) {
  const std::vector<Row> rows = rowsOf(stage);
  RowGroup group(stage, rows.at(schedule.kept.back().position), schedule);
  writer.bindAll(group.blocks(),
                 writer.beginPart(tripsOf(group.blocks()), describe(schedule), {schedule.fits}));
  auto write = [&](Stage step, int64_t width) {
    writer.openPinned();
    writeShared(writer, std::move(step), writer.thread(), writer.threads(), width);
    writer.close();
  };
  for (const auto [position, width] : schedule.kept) {
    const Row& row = rows.at(position);
    const int buffer = writer.addShared("blended", row.value.type(), schedule.rowsEachBlock * pitchOf(row));
    write(group.fill(row, buffer), width);
    group.readFrom(row, buffer);
  }
  writer.barrier();
  write(group.lastStep(), schedule.width);
  if (schedule.fits != 1)
    writeMap(writer, withoutLookups(stage), schedule.direct, describe(schedule.direct), {1 - schedule.fits});
}

}  // namespace warpweld::gpu
