#include "codegen/cpu/contraction/staging.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/cpu/contraction/sampled.hpp"
#include "codegen/cpu/contraction/tiling.hpp"
#include "codegen/cpu/lanes.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Context;

/// The first input coordinate of a window on each axis, and how many it has.
struct Box {
  Box(const Problem& problem, const Window& window) {
    for (const auto [axis, origin, extent, covered] :
         llvm::zip_equal(problem.axes, window.origin, window.extents, window.covered)) {
      first.push_back(origin * axis.stride - axis.low);
      spans.push_back(axis.span(extent));
      used.push_back(covered ? axis.span(covered) : origin.context().index(spans.back()));
    }
  }

  Exprs relative(llvm::ArrayRef<Expr> coordinates) const {
    Exprs offsets;
    for (const auto [coordinate, start] : llvm::zip(coordinates, first))
      offsets.push_back(coordinate - start);
    return offsets;
  }

  /// Variables over the first `count` axes, and the coordinates that they stand for.
  std::pair<Exprs, Exprs> cover(size_t count) const {
    Exprs variables;
    Exprs coordinates;
    for (size_t i = 0; i < count; ++i) {
      variables.push_back(countTo(used[i], spans[i]));
      coordinates.push_back(first[i] + variables.back());
    }
    return {variables, coordinates};
  }

  Exprs first;
  Shape spans;
  /// How much of each span is read.
  Exprs used;
};

Reader stageChannelsLast(const Launches& launches, const Problem& problem, const Window& window,
                         Block& body) {
  Context& context = problem.context();
  const Box box(problem, window);
  const int64_t channels = problem.channel.extent();
  const int64_t lanes = std::min(launches.lanes(problem.type()), channels);
  const int64_t pitch = lanes < channels ? oddPitch(channels, lanes) : channels;
  const int buffer = launches.addLocal(problem.type(), elementCount(box.spans) * pitch);
  const auto index = [=, &context](Expr channel, llvm::ArrayRef<Expr> coordinates) {
    return kernel::linearize(context, box.relative(coordinates), box.spans) * pitch + channel;
  };

  auto [variables, coordinates] = box.cover(box.spans.size());
  variables.push_back(context.variable("v", ceilDiv(channels, lanes)));
  const Expr channel = pieceStart(variables.back(), lanes, channels) + context.lane(lanes);
  const Expr value = problem.paddedInputAt(window.group, channel, coordinates);
  append(body, loops(variables, stores({{buffer, index(channel, coordinates), value}})));
  return [=, type = problem.type(), task = window.task](Expr at, llvm::ArrayRef<Expr> place) {
    return load(type, buffer, index(at, place), task);
  };
}

/// A planar copy of a window: [channel][outer axes...][phase][row]. A vector load that would cross a border
/// is shifted to lie inside the input. It may then be stored up to one vector before or after the window, so
/// each row has a margin on both sides.
class Planes {
 public:
  Planes(const Launches& launches, const Problem& problem, const Window& window, int64_t phases)
      : box_(problem, window),
        lanes_(launches.lanes(problem.type())),
        phases_(phases),
        length_(ceilDiv(box_.spans.back(), phases)),
        rowPitch_(roundUp(length_, lanes_) + 2 * lanes_),
        planePitch_(oddPitch(elementCount(box_.spans) / box_.spans.back() * phases * rowPitch_, lanes_)),
        buffer_(launches.addLocal(problem.type(), problem.channel.extent() * planePitch_)) {}

  Block fill(const Problem& problem, Expr group) const {
    Context& context = problem.context();
    const int64_t channels = problem.channel.extent();
    const bool transposes = loadStride(problem.input, problem.channel) == 1;
    const int64_t together = transposes ? std::min(transposedTogether, channels) : 1;
    const Expr bundle = context.variable("c", ceilDiv(channels, together));
    auto [variables, row] = box_.cover(box_.spans.size() - 1);
    Exprs bundled;
    for (int64_t i = 0; i < together; ++i) bundled.push_back(pieceStart(bundle, together, channels) + i);
    Block body;
    for (int64_t phase = 0; phase < phases_; ++phase)
      append(body, fillRow(problem, group, bundled, row, phase));
    variables.insert(transposes ? variables.end() : variables.begin(), bundle);
    return loops(variables, std::move(body));
  }

  Expr read(kernel::Type type, Expr task, Expr channel, llvm::ArrayRef<Expr> coordinates) const {
    const Expr along = coordinates.back() - box_.first.back();
    const Expr start = rowStart(channel, coordinates.drop_back(), floorMod(along, phases_));
    return load(type, buffer_, start + floorDiv(along, phases_), task);
  }

 private:
  Expr rowStart(Expr channel, llvm::ArrayRef<Expr> row, Expr phase) const {
    const Expr number = kernel::linearize(channel.context(), box_.relative(row),
                                          llvm::ArrayRef(box_.spans).drop_back().vec());
    return channel * planePitch_ + (number * phases_ + phase) * rowPitch_ + lanes_;
  }

  /// Copies one phase of one row. Element `i` of the phase is the input at `i * phases_ + shift`.
  Block fillRow(const Problem& problem, Expr group, const Exprs& channels, const Exprs& row,
                int64_t phase) const {
    Context& context = problem.context();
    const Axis& axis = problem.axes.back();
    const int64_t shift = phase - axis.low;
    const int64_t begin = ceilDiv(-shift, phases_);
    const Extent end = ceilDiv(axis.input.length() - shift, phases_);
    const int64_t lanes = end.isConstant() ? std::clamp<int64_t>(end.fixed() - begin, 1, lanes_) : lanes_;
    Expr inside = context.index(begin) < end;
    for (const auto [outer, coordinate] : llvm::zip(problem.axes, row))
      inside = inside & within(coordinate, outer.input.length());

    const Expr origin = floorDiv(box_.first.back() + axis.low, phases_);
    const Expr chunk = countTo(floorDiv(box_.used.back() - 1, phases_ * lanes) + 1, ceilDiv(length_, lanes));
    const Expr lane = context.lane(lanes);
    const Expr wanted = origin + chunk * lanes;
    const Expr taken = clamp(wanted, begin, end - lanes) + lane;
    const auto startOf = [&](Expr channel) { return rowStart(channel, row, context.index(phase)) - origin; };
    const auto copiesAt = [&](Expr position) {
      Exprs coordinates = row;
      coordinates.push_back(position * phases_ + shift);
      std::vector<kernel::Store> copies;
      for (const Expr channel : channels)
        copies.push_back(
            {buffer_, startOf(channel) + position, problem.inputAt(group, channel, coordinates)});
      return stores(copies);
    };
    std::vector<kernel::Store> padding;
    for (const Expr channel : channels)
      padding.push_back({buffer_, startOf(channel) + wanted + lane, problem.padding});
    const Expr whole = inside & (wanted >= begin) & (wanted + lanes <= end);
    Block block = loops(chunk, when(~whole, stores(padding)));
    const Expr fillsVector = context.index(begin + lanes) <= end;
    append(block, when(inside & fillsVector,
                       loops(chunk, when((wanted + lanes > begin) & (wanted < end), copiesAt(taken)))));
    if (!end.isConstant()) {
      const Expr element = context.counter("x", context.index(min(end - begin, lanes)));
      append(block, when(inside & ~fillsVector, loops(element, when(within(element + begin - origin, length_),
                                                                    copiesAt(element + begin)))));
    }
    return block;
  }

  Box box_;
  int64_t lanes_;
  int64_t phases_;
  int64_t length_;
  int64_t rowPitch_;
  int64_t planePitch_;
  int buffer_;
};

}  // namespace

Reader stageWindow(const Launches& launches, const Problem& problem, const Window& window, Layout layout,
                   Block& body) {
  if (layout == Layout::ChannelsLast)
    return (problem.isSampled() ? sampleWindow : stageChannelsLast)(launches, problem, window, body);
  const Planes planes(launches, problem, window, layout == Layout::Phased ? problem.axes.back().stride : 1);
  append(body, planes.fill(problem, window.group));
  return [=, type = problem.type(), task = window.task](Expr channel, llvm::ArrayRef<Expr> coordinates) {
    return planes.read(type, task, channel, coordinates);
  };
}

void stageWhole(Launches& launches, Problem& problem, Layout layout, int64_t leastOutputs) {
  Exprs variables;
  Exprs coordinates;
  std::vector<Axis> axes = problem.axes;
  for (Axis& axis : axes) {
    axis.input = problem.context().variable(
        "q", axis.span(max(axis.output.length(), &axis == &axes.back() ? leastOutputs : 1)));
    variables.push_back(axis.input);
    coordinates.push_back(axis.input - std::exchange(axis.low, 0));
  }
  variables.insert(layout == Layout::ChannelsLast ? variables.end() : variables.begin(),
                   {problem.group, problem.channel});
  problem.input =
      launches.materialize(problem.paddedInputAt(problem.group, problem.channel, coordinates), variables);
  problem.axes = std::move(axes);
}

}  // namespace warpweld::cpu::contraction
