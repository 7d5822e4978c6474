#include "codegen/cpu/schedule/planes.hpp"

#include <llvm/ADT/STLExtras.h>

#include <map>

#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/linear.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Linear;
using kernel::Op;

std::vector<Expr> tapsIn(std::vector<Expr> nodes, Expr channel) {
  llvm::erase_if(nodes, [&](Expr node) { return !node.dependsOn(channel) || !isTap(node); });
  return nodes;
}

/// A tap's index as `image + channel * planeStride + pixel`.
struct Place {
  Place(Expr tap, Expr channel) : pixel(tap.operand(0)), planeStride(pixel.coefficientOf(channel)) {
    pixel.add(channel, -planeStride);
    const auto isInPlane = [&](const Linear::Term& term) {
      return std::abs(term.coefficient.nominal()) < std::abs(planeStride.nominal());
    };
    llvm::copy_if(pixel.terms, std::back_inserter(image.terms), std::not_fn(isInPlane));
    llvm::erase_if(pixel.terms, std::not_fn(isInPlane));
  }

  bool hasSamePlanes(const Place& other) const {
    const auto equal = [](const auto& a, const auto& b) {
      return a.value == b.value && a.coefficient == b.coefficient;
    };
    return planeStride == other.planeStride && std::ranges::equal(image.terms, other.image.terms, equal);
  }

  Linear image;
  Linear pixel;
  Extent planeStride;
};

/// The planes of one buffer that some taps read.
class Image {
 public:
  Image(Expr tap, Expr channel)
      : channel_(channel), place_(tap, channel), pixels_(place_.pixel.build(tap.context()).bounds()) {
    add(tap);
  }

  bool holds(Expr tap) const {
    return tap.integer() == taps_.front().integer() && place_.hasSamePlanes(Place(tap, channel_));
  }

  void add(Expr tap) {
    const kernel::Bounds own = Place(tap, channel_).pixel.build(tap.context()).bounds();
    pixels_ = {min(pixels_.low, own.low), max(pixels_.high, own.high)};
    taps_.push_back(tap);
  }

  /// Whether the copy reads nothing outside the buffer, and its elements are read often enough by the taps
  /// among `hot`.
  bool repaysCopying(const kernel::Kernel& kernel, llvm::ArrayRef<Expr> hot) const {
    kernel::Context& context = channel_.context();
    const kernel::Bounds planes = (place_.image.build(context) + channel_ * place_.planeStride).bounds();
    const kernel::Bounds& buffer = kernel.buffers[taps_.front().integer()].bounds;
    if (!isAtLeast(planes.low + pixels_.low, buffer.low) ||
        !isAtLeast(buffer.high, planes.high + pixels_.high))
      return false;
    Extent reads;
    for (const Expr tap : taps_) {
      Extent times = llvm::is_contained(hot, tap) ? 1 : 0;
      for (const Expr variable : tap.variables())
        times *= variable.isCounted() ? tuning::usualCountedTrips : variable.length();
      reads += times;
    }
    return proveOrGuard(reads, tuning::readsToInterleave * images().product() * channel_.length() * pixels());
  }

  /// Returns the stage that makes the copy, and adds to `loads` the taps' places in it.
  kernel::Stage copy(kernel::Kernel& kernel, int64_t lanes, kernel::Substitution& loads) const {
    kernel::Context& context = *kernel.context;
    const kernel::Type type = taps_.front().type();
    const int64_t groups = ceilDiv(channel_.extent(), lanes);
    // An odd length keeps the groups of one pixel out of each other's cache sets.
    const Extent pitch = floorDiv(pixels(), 2) * 2 + 1;
    const int buffer =
        kernel.addBuffer(kernel::Buffer::Kind::Temporary, type, images().product() * groups * pitch * lanes);
    const auto indexOf = [&](llvm::ArrayRef<Expr> image, Expr group, Expr pixel, Expr lane) {
      return ((kernel::linearize(context, image, images()) * groups + group) * pitch + pixel) * lanes + lane;
    };

    llvm::SmallVector<Expr> ofTaps;
    llvm::SmallVector<Expr> ofCopy;
    const Expr pixel = context.variable("x", pixels());
    Expr source = pixel + pixels_.low;
    for (const auto [term, count] : llvm::zip_equal(place_.image.terms, images())) {
      ofTaps.push_back(term.value - term.value.bounds().low);
      ofCopy.push_back(context.variable("n", count));
      source = source + (ofCopy.back() + term.value.bounds().low) * term.coefficient;
    }
    for (const Expr tap : taps_) {
      const Expr at = loads(Place(tap, channel_).pixel.build(context)) - pixels_.low;
      loads.set(
          tap, load(type, buffer, indexOf(ofTaps, floorDiv(channel_, lanes), at, floorMod(channel_, lanes))));
    }

    const Expr group = context.variable("g", groups);
    kernel::Stage stage{{ofCopy.begin(), ofCopy.end()}};
    stage.variables.insert(stage.variables.end(), {group, pixel});
    llvm::erase_if(stage.variables, [](Expr variable) { return variable.isConstant(); });
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const Expr plane = clamp(group * lanes + lane, 0, channel_.extent() - 1);
      stage.stores.push_back(
          {buffer, indexOf(ofCopy, group, pixel, context.index(lane)),
           load(type, static_cast<int>(taps_.front().integer()), source + plane * place_.planeStride)});
    }
    return stage;
  }

 private:
  Extent pixels() const { return pixels_.high - pixels_.low + 1; }
  /// How many values each term of the image's place has.
  Extents images() const {
    Extents counts;
    for (const Linear::Term& term : place_.image.terms)
      counts.push_back(term.value.bounds().high - term.value.bounds().low + 1);
    return counts;
  }

  Expr channel_;
  Place place_;
  kernel::Bounds pixels_;
  std::vector<Expr> taps_;
};

}  // namespace

bool isTap(Expr node) {
  return node.op() == Op::Load && llvm::any_of(kernel::reachable(node.operand(0)), [](Expr part) {
           return part.op() == Op::Cast && part.type() == kernel::Type::Index;
         });
}

bool changesOnlyPlanes(const kernel::Stage& stage, Expr variable) {
  const std::vector<Expr> nodes = kernel::reachable(rootsOf(stage));
  const auto isOfStage = [&](Expr other) { return llvm::is_contained(stage.variables, other); };
  return !tapsIn(nodes, variable).empty() && llvm::all_of(nodes, [&](Expr node) {
    if (node.op() == Op::Lookup) return !node.dependsOn(variable);
    if (!isTap(node)) return true;
    // A tap that all channels share is read as a scalar, so it must not be in a loop of its own.
    return node.dependsOn(variable) ? symbolicStrideOf(node.operand(0), variable).has_value()
                                    : llvm::all_of(node.variables(), isOfStage);
  });
}

Expr channelsOf(const kernel::Stage& stage) {
  Expr longest;
  for (const Expr variable : stage.variables) {
    if (!variable.isSymbolic() && (!longest || variable.extent() >= longest.extent()) &&
        changesOnlyPlanes(stage, variable))
      longest = variable;
  }
  return longest;
}

bool isInterleaved(const kernel::Stage& stage, Expr channel, int64_t lanes) {
  const Expr lane = channel.context().lane(std::min(lanes, channel.extent()));
  kernel::Substitution firstVector(channel, lane);
  return llvm::all_of(tapsIn(kernel::reachable(rootsOf(stage)), channel),
                      [&](Expr tap) { return strideOf(firstVector(tap.operand(0)), lane) == 1; });
}

void interleavePlanes(kernel::Kernel& kernel, kernel::Stage& stage, Expr channel, int64_t lanes,
                      std::vector<kernel::Stage>& copies) {
  std::vector<Image> images;
  for (const Expr tap : tapsIn(kernel::reachable(rootsOf(stage)), channel)) {
    if (strideOf(tap.operand(0), channel) == 1) continue;
    const auto image = llvm::find_if(images, [&](const Image& known) { return known.holds(tap); });
    if (image == images.end())
      images.emplace_back(tap, channel);
    else
      image->add(tap);
  }
  const std::vector<Expr> hot = hotNodes(rootsOf(stage));
  if (!llvm::all_of(images, [&](const Image& image) { return image.repaysCopying(kernel, hot); })) return;
  kernel::Substitution loads;
  for (const Image& image : images) copies.push_back(image.copy(kernel, lanes, loads));
  rewrite(stage, loads);
}

}  // namespace warpweld::cpu
