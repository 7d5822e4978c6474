#include "codegen/gpu/schedule/opaque.hpp"

#include <format>

#include "codegen/gpu/condition.hpp"
#include "codegen/gpu/extents.hpp"
#include "codegen/gpu/fields.hpp"
#include "codegen/gpu/spelling.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

constexpr int64_t mostBlocks = 65535;

constexpr std::string_view lookingUpUpdates = "each element looks up its updates";
constexpr std::string_view blockForEachClass = "a block for each class";

/// The head of a loop in which the threads of the grid share the values of `at`.
constexpr std::string_view gridLoop =
    "  for (long long at = blockIdx.x * {threads}ll + threadIdx.x; at < {total}; at += {allThreads}) {\n";

constexpr std::string_view findRow = R"(    const long long row = {row}, i = {column};
    const auto* keys = {keys} + row * {length};
)";

constexpr std::string_view rankByCounting = R"(    const long long first = i - i % {run};
    const int position = (int)i;
    const auto mine = key(keys[i]);
    int rank = 0;
    for (long long j = first; j < first + {run} && j < {length}; ++j) {
      const auto other = key(keys[j]);
      rank += other < mine || (other == mine && j < i);
    }
)";

/// The source of a merge launch. Each input run holds only its first `kept` elements, since no later one can
/// reach the result.
constexpr std::string_view rankByMerging = R"(    if (i % {earlierRun} >= {kept}) continue;
    const long long first = i - i % {run};
    const int* sorted = {earlier} + row * {length};
    const int position = sorted[i];
    const auto mine = key(keys[position]);
    long long rank = 0;
    for (long long begin = first; begin < first + {run} && begin < {length}; begin += {earlierRun}) {
      long long low = begin, high = begin + {kept} < {length} ? begin + {kept} : {length};
      while (low < high) {
        const long long middle = (low + high) / 2;
        const auto other = key(keys[sorted[middle]]);
        if (other < mine || (other == mine && sorted[middle] < position)) low = middle + 1; else high = middle;
      }
      rank += low - begin;
    }
)";

constexpr std::string_view storeAtRank =
    R"(    if (rank < {count}) {result}[row * {pitch} + first + rank] = position;
  }
)";

/// `sorted` lists the updates by the row that they go to, so that each element finds its own, in their order.
constexpr std::string_view scatterBody = R"(    const long long row = {row}, column = {column};
    long long low = 0, high = {updateCount};
    while (low < high) {
      const long long middle = (low + high) / 2;
      if ({positions}[{sorted}[middle]] < row) low = middle + 1; else high = middle;
    }
    auto value = {data}[at];
    for (; low < {updateCount} && {positions}[{sorted}[low]] == row; ++low) {
      const auto update = {updates}[{sorted}[low] * {width} + column];
      value = {updated};
    }
    {result}[at] = value;
  }
)";

/// A block takes a row's boxes by falling score, and strikes out the later ones that each chosen one hides.
constexpr std::string_view nmsBody = R"(  const int thread = threadIdx.x;
  const auto lower = [](float a, float b) { return a < b ? a : b; };
  const auto higher = [](float a, float b) { return a > b ? a : b; };
  for (long long row = blockIdx.x; row < {rows}; row += {blocks}) {
    const float* boxes = {boxes} + {batch} * 4 * {boxCount};
    const float* scores = {scores} + row * {boxCount};
    const int* sorted = {sorted} + row * {boxCount};
    volatile int* struck = {struck} + row * {boxCount};
    // NaN sorts first.
    long long first = 0, high = {boxCount};
    while (first < high) {
      const long long middle = (first + high) / 2;
      if (scores[sorted[middle]] != scores[sorted[middle]]) first = middle + 1; else high = middle;
    }
    for (long long j = first + thread; j < {boxCount}; j += {threads}) struck[j] = 0;
    __syncthreads();
    long long chosen = 0;
    for (long long i = first; i < {boxCount} && chosen < {mostChosen}; ++i) {
      if (struck[i]) continue;
      const float* a = boxes + sorted[i];
      if (thread == 0) {result}[row * {mostChosen} + chosen] = sorted[i];
      ++chosen;
      for (long long j = i + 1 + thread; j < {boxCount}; j += {threads}) {
        const float* b = boxes + sorted[j];
        const float height = lower(a[2ll * {boxCount}], b[2ll * {boxCount}]) - higher(a[0], b[0]);
        const float width = lower(a[3ll * {boxCount}], b[3ll * {boxCount}]) - higher(a[{boxCount}], b[{boxCount}]);
        const float both = (a[2ll * {boxCount}] - a[0]) * (a[3ll * {boxCount}] - a[{boxCount}]) +
                           (b[2ll * {boxCount}] - b[0]) * (b[3ll * {boxCount}] - b[{boxCount}]);
        if (height > 0 && width > 0 && height * width / (both - height * width) > {threshold}[0]) struck[j] = 1;
      }
      __syncthreads();
    }
    for (long long j = chosen + thread; j < {mostChosen}; j += {threads}) {result}[row * {mostChosen} + j] = -1;
  }
)";

/// Defines `key`, which maps an element to a number that is lower for one that comes earlier.
std::string keyFunction(DataType type, bool descending) {
  auto hex = [](uint64_t number) { return std::format("{:#x}u", number); };
  const size_t bits = 8 * sizeOf(type);
  const std::string_view word = bits == 64 ? "unsigned long long" : "unsigned";
  const uint64_t signOfWord = uint64_t{1} << (bits == 64 ? 63 : 31);
  std::string value = std::format("({})x ^ {}", word, hex(isSigned(type) ? signOfWord : 0));
  std::string setup;
  if (isFloat(type)) {
    const uint64_t sign = uint64_t{1} << (bits - 1);
    setup = std::format("    const {} bits = {}, size = bits & {};\n", word,
                        bits == 16 ? "x" : std::format("ww_bit_cast<{}>(x)", word), hex(sign - 1));
    value = fillIn("size > {infinity} ? ~({word})0 : bits == size ? {sign} + size : {sign} - size",
                   {{"infinity", hex(infinityBits(type))}, {"word", word}, {"sign", hex(sign)}});
  }
  return std::format("  const auto key = []({} x) -> {} {{\n{}    return {}({});\n  }};\n",
                     spell(kernel::typeOf(type)), word, setup, descending ? "~" : "", value);
}

/// The expression that combines `value` with `update`.
std::string updateOf(const OpaqueKernel& opaque) {
  constexpr std::array ops{Op::Add, Op::Mul, Op::Min, Op::Max};
  if (opaque.update == OpaqueKernel::Update::Replace) return "update";
  return spellBinary(ops.at(static_cast<size_t>(opaque.update) - 1), kernel::typeOf(opaque.type), "value",
                     "update");
}

/// The sizes of an OpaqueKernel, as extents.
struct Sizes {
  Extent rows = 1;
  Extent length;
  Extent count;
  Extent width = 1;
};

Sizes sizesOf(const kernel::Kernel& kernel) {
  const Extents& sizes = kernel.opaqueSizes;
  return {sizes.at(0), sizes.at(1), sizes.at(2), sizes.at(3)};
}

class OpaqueWriter {
 public:
  OpaqueWriter(kernel::Kernel& kernel, const OpaqueSchedule& schedule, int threads)
      : kernel_(kernel), context_(*kernel.context), schedule_(schedule), threads_(threads) {}

  std::vector<KernelSource> finish() { return std::move(launches_); }

  /// Writes the first `count` positions of each row of the buffer `keys`, in sorted order, to `result`.
  void addSort(const OpaqueKernel& sort, const Sizes& sizes, int keys, int result) {
    const Extent total = sizes.rows * sizes.length;
    const std::string length = text(sizes.length);
    int from = 0;
    int64_t run = schedule_.firstRun;
    // 1 until a launch has sorted whole rows, and 0 from then on.
    Extent isNeeded = 1;
    for (int merge = 0; merge <= schedule_.merges; ++merge, run *= schedule_.fanIn) {
      const Extent goesOn = merge == schedule_.merges ? 0 : whetherAtLeast(sizes.length, run + 1);
      const int to = goesOn == 0 ? result : addTemporary(total);
      std::string body = keyFunction(sort.type, sort.descending);
      body += beginLoop(merge == 0 ? "ranked by counting" : "merged by binary search", total * isNeeded);
      body += fillIn(findRow, {{"keys", reads(keys)},
                               {"row", spellQuotient(context_, "at", sizes.length)},
                               {"column", spellRemainder(context_, "at", sizes.length)},
                               {"length", length}});
      std::string destination = writes(to);
      if (!goesOn.isConstant())
        destination = std::format("({} ? {} : {})", text(goesOn), destination, writes(result));
      const std::string store =
          fillIn(storeAtRank, {{"result", destination},
                               {"count", text(sizes.count)},
                               {"pitch", text(goesOn * sizes.length + (1 - goesOn) * sizes.count)}});
      if (merge == 0) {
        body += fillIn(rankByCounting, {{"run", run}, {"length", length}});
      } else {
        const int64_t earlierRun = run / schedule_.fanIn;
        body += fillIn(rankByMerging, {{"earlier", reads(from)},
                                       {"run", run},
                                       {"earlierRun", earlierRun},
                                       {"length", length},
                                       {"kept", text(min(sizes.count, earlierRun))}});
      }
      launches_.back().body = body + store;
      from = to;
      isNeeded = goesOn;
    }
  }

  void addScatter(const OpaqueKernel& scatter, const Sizes& sizes) {
    enum Buffer : uint8_t { Data, Positions, Updates, Result };
    const int sorted = addTemporary(sizes.count);
    if (sizes.count != 0)
      addSort({.type = DataType::I32}, {.length = sizes.count, .count = sizes.count}, Positions, sorted);
    const std::string loop = beginLoop(lookingUpUpdates, sizes.length * sizes.width);
    launches_.back().body =
        loop + fillIn(scatterBody, {{"data", reads(Data)},
                                    {"positions", reads(Positions)},
                                    {"updates", reads(Updates)},
                                    {"result", writes(Result)},
                                    {"sorted", reads(sorted)},
                                    {"row", spellQuotient(context_, "at", sizes.width)},
                                    {"column", spellRemainder(context_, "at", sizes.width)},
                                    {"width", text(sizes.width) + (sizes.width.isConstant() ? "ll" : "")},
                                    {"updateCount", text(sizes.count)},
                                    {"updated", updateOf(scatter)}});
  }

  void addNms(const Sizes& sizes) {
    enum Buffer : uint8_t { Boxes, Scores, Threshold, Result };
    const int sorted = addTemporary(sizes.rows * sizes.length);
    const int struck = addTemporary(sizes.rows * sizes.length);
    addSort({.descending = true}, {sizes.rows, sizes.length, sizes.length}, Scores, sorted);
    begin(blockForEachClass, sizes.rows);
    launches_.back().body = fillIn(nmsBody, {{"boxes", reads(Boxes)},
                                             {"scores", reads(Scores)},
                                             {"threshold", reads(Threshold)},
                                             {"result", writes(Result)},
                                             {"sorted", reads(sorted)},
                                             {"struck", writes(struck)},
                                             {"rows", text(sizes.rows)},
                                             {"boxCount", text(sizes.length)},
                                             {"mostChosen", text(sizes.count)},
                                             {"batch", spellQuotient(context_, "row", sizes.width)},
                                             {"blocks", text(launches_.back().blocks)},
                                             {"threads", threads_}});
  }

 private:
  std::string text(const Extent& extent) const { return spellExtent(context_, extent); }

  int addTemporary(const Extent& positions) {
    return kernel_.addBuffer(kernel::Buffer::Kind::Temporary, Type::I32, positions);
  }

  /// Starts a launch, which the functions below then refer to.
  void begin(std::string_view description, const Extent& wantedBlocks) {
    launches_.push_back({.name = kernel_.name,
                         .schedule = std::string(description),
                         .blocks = min(wantedBlocks, mostBlocks),
                         .threads = threads_});
  }

  /// Starts a launch whose threads share `total` elements, and returns the head of their loop.
  std::string beginLoop(std::string_view description, const Extent& total) {
    begin(description, ceilDiv(total, threads_));
    return fillIn(gridLoop, {{"threads", threads_},
                             {"total", text(total)},
                             {"allThreads", text(launches_.back().blocks * threads_)}});
  }

  /// These make the buffer the launch's next parameter, and return its name.
  std::string reads(int buffer) { return addParameter(buffer, false); }
  std::string writes(int buffer) { return addParameter(buffer, true); }

  std::string addParameter(int buffer, bool written) {
    KernelSource& launch = launches_.back();
    launch.buffers.push_back(buffer);
    launch.parameterTypes.push_back(spellPointer(kernel_.buffers[buffer].type, written));
    return parameterName(launch.buffers.size() - 1);
  }

  kernel::Kernel& kernel_;
  kernel::Context& context_;
  OpaqueSchedule schedule_;
  int threads_;
  std::vector<KernelSource> launches_;
};

}  // namespace

OpaqueSchedule chooseOpaque(const kernel::Kernel& kernel, const Variation& variation) {
  const OpaqueKernel& opaque = *kernel.opaque;
  const Sizes sizes = sizesOf(kernel);
  const Extent sorted = opaque.kind == OpaqueKernel::Kind::Scatter ? sizes.count : sizes.length;
  const int64_t length =
      sorted.isConstant() ? sorted.fixed() : std::min(sorted.range().high, maxSymbolicElements);
  OpaqueSchedule schedule{opaque.kind, variation.scaleWork(tuning::firstRun),
                          variation.scaleWork(tuning::fanIn)};
  for (int64_t run = schedule.firstRun; run < length; run *= schedule.fanIn) ++schedule.merges;
  return schedule;
}

std::string describe(const OpaqueSchedule& schedule) {
  std::string text = "ranked by counting";
  if (schedule.merges > 0)
    text += std::format(" in runs of {}; then merged {} at a time", schedule.firstRun, schedule.fanIn);
  if (schedule.kind == OpaqueKernel::Kind::Sort) return text;
  return std::format("{}; then {}", text,
                     schedule.kind == OpaqueKernel::Kind::Scatter ? lookingUpUpdates : blockForEachClass);
}

std::vector<KernelSource> writeOpaque(kernel::Kernel& kernel, const OpaqueSchedule& schedule, int threads) {
  const OpaqueKernel& opaque = *kernel.opaque;
  OpaqueWriter writer(kernel, schedule, threads);
  switch (opaque.kind) {
    case OpaqueKernel::Kind::Sort: writer.addSort(opaque, sizesOf(kernel), 0, 1); break;
    case OpaqueKernel::Kind::Scatter: writer.addScatter(opaque, sizesOf(kernel)); break;
    case OpaqueKernel::Kind::Nms: writer.addNms(sizesOf(kernel)); break;
  }
  return writer.finish();
}

}  // namespace warpweld::gpu
