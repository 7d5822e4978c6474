#include "runtime/plan/opaque_kernel.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "runtime/base/stop.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

/// A scatter's task takes this many bytes of each row, so that no two tasks share an element.
constexpr int64_t scatterRunBytes = 1024;

constexpr int64_t stepsBetweenStopChecks = 1 << 20;

/// An element's sort key and its position in its row. Equal keys are ordered by position.
struct Entry {
  uint64_t key;
  int32_t position;

  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
};

/// Calls `body` with a zero of the unsigned type of that many bytes.
template <typename Body>
void withBits(size_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

/// Maps an element's bits to an unsigned sort key. NaN counts as the largest value, and -0 equals 0.
class Order {
 public:
  Order(DataType type, bool descending)
      : sign_(isFloat(type) || isSigned(type) ? uint64_t{1} << (8 * sizeOf(type) - 1) : 0),
        infinity_(infinityBits(type)),
        flip_(descending ? ~uint64_t{0} : 0) {}

  uint64_t operator()(uint64_t bits) const {
    if (infinity_ == 0) return bits ^ sign_ ^ flip_;
    const uint64_t size = bits & ~sign_;
    if (size > infinity_) return ~flip_;
    return ((bits & sign_) != 0 ? sign_ - size : sign_ + size) ^ flip_;
  }

 private:
  uint64_t sign_;
  uint64_t infinity_;
  uint64_t flip_;
};

/// A partial sort: [begin, middle) receives the smallest entries, in order. A long sort can be stopped.
void sortFirst(Entry* begin, Entry* middle, Entry* end) {
  const auto sortBy = [&](auto less) {
    std::nth_element(begin, middle - 1, end, less);
    std::sort(begin, middle, less);
  };
  if (end - begin < stepsBetweenStopChecks) return sortBy(std::less<>());
  int64_t comparisons = 0;
  sortBy([&comparisons](const Entry& a, const Entry& b) {
    if (++comparisons % stepsBetweenStopChecks == 0) throwIfStopped();
    return a < b;
  });
}

/// Finds a row's top `count` positions. Buffers twice that many, so that most elements cost one comparison.
template <typename Bits>
void sortRow(const OpaqueKernel& opaque, const Bits* keys, int32_t* result, Entry* entries) {
  const Order order(opaque.type, opaque.descending);
  Entry* const wanted = entries + opaque.count;
  Entry* const full = entries + std::min(2 * opaque.count + 1, opaque.length + 1);
  Entry* end = entries;
  bool isBounded = false;
  uint64_t bound = 0;
  for (int32_t position = 0; position < opaque.length; ++position) {
    const uint64_t key = order(keys[position]);
    if (isBounded && key >= bound) continue;
    *end++ = {key, position};
    if (end != full) continue;
    std::nth_element(entries, wanted - 1, end);
    bound = wanted[-1].key;
    isBounded = true;
    end = wanted;
  }
  sortFirst(entries, wanted, end);
  std::transform(entries, wanted, result, [](const Entry& entry) { return entry.position; });
}

void partitionRow(const OpaqueKernel& opaque, const bool* keys, int32_t* result) {
  const int32_t* const end = result + opaque.count;
  constexpr int64_t block = 32;
  for (const bool wanted : {opaque.descending, !opaque.descending}) {
    for (int64_t first = 0; first < opaque.length && result != end; first += block) {
      const int64_t last = std::min(first + block, opaque.length);
      // A mask is mostly false.
      static constexpr std::array<bool, block> none{};
      if (wanted && last - first == block && std::memcmp(keys + first, none.data(), block) == 0) continue;
      for (int64_t position = first; position < last && result != end; ++position) {
        *result = static_cast<int32_t>(position);
        result += keys[position] == wanted ? 1 : 0;
      }
    }
  }
}

void sort(const OpaqueKernel& opaque, void* const* arguments, int64_t row, void* scratch) {
  int32_t* result = static_cast<int32_t*>(arguments[1]) + row * opaque.count;
  if (opaque.type == DataType::Bool)
    return partitionRow(opaque, static_cast<const bool*>(arguments[0]) + row * opaque.length, result);
  withBits(sizeOf(opaque.type), [&]<typename Bits>(Bits) {
    sortRow(opaque, static_cast<const Bits*>(arguments[0]) + row * opaque.length, result,
            static_cast<Entry*>(scratch));
  });
}

int64_t scatterRun(const OpaqueKernel& opaque) {
  return scatterRunBytes / static_cast<int64_t>(sizeOf(opaque.type));
}

template <typename T, typename Combine>
void scatterColumns(const OpaqueKernel& opaque, void* const* arguments, int64_t task, Combine combine) {
  const int64_t first = task * scatterRun(opaque);
  const int64_t width = opaque.width;
  const int64_t columns = std::min(scatterRun(opaque), width - first);
  const T* input = static_cast<const T*>(arguments[0]) + first;
  const auto* positions = static_cast<const int32_t*>(arguments[1]);
  const T* updates = static_cast<const T*>(arguments[2]) + first;
  T* result = static_cast<T*>(arguments[3]) + first;
  if (columns == width) {
    std::copy_n(input, opaque.length * width, result);
  } else {
    for (int64_t row = 0; row < opaque.length; ++row)
      std::copy_n(input + row * width, columns, result + row * width);
  }
  for (int64_t i = 0; i < opaque.count; ++i) {
    if (positions[i] < 0 || positions[i] >= opaque.length) continue;
    T* row = result + positions[i] * width;
    std::transform(row, row + columns, updates + i * width, row, combine);
  }
}

template <typename T>
void combineColumns(const OpaqueKernel& opaque, void* const* arguments, int64_t task) {
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  scatterColumns<T>(opaque, arguments, task, [update = opaque.update](T a, T b) {
    switch (update) {
      case OpaqueKernel::Update::Add: return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
      case OpaqueKernel::Update::Multiply: return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
      case OpaqueKernel::Update::Min: return a < b || std::isnan(a) ? a : b;
      default: return a > b || std::isnan(a) ? a : b;
    }
  });
}

void scatter(const OpaqueKernel& opaque, void* const* arguments, int64_t task) {
  withBits(sizeOf(opaque.type), [&]<typename Bits>(Bits) {
    if (opaque.update == OpaqueKernel::Update::Replace)
      return scatterColumns<Bits>(opaque, arguments, task, [](Bits, Bits update) { return update; });
    if (opaque.type == DataType::F32) return combineColumns<float>(opaque, arguments, task);
    if (opaque.type == DataType::F64) return combineColumns<double>(opaque, arguments, task);
    if (isSigned(opaque.type)) return combineColumns<std::make_signed_t<Bits>>(opaque, arguments, task);
    combineColumns<Bits>(opaque, arguments, task);
  });
}

/// The boxes that non-max suppression has kept. Each of the four coordinates and the area has its own array,
/// so that the overlap test vectorises. Boxes are bucketed into bands by their first coordinate, and a
/// candidate is compared only with the bands that it touches.
class Chosen {
 public:
  static constexpr int64_t planes = 5;
  using Box = std::array<float, planes>;

  /// `lows` has the first coordinate of every box.
  Chosen(float* memory, std::span<const Entry> candidates, const float* lows, int64_t wanted)
      : memory_(memory),
        capacity_(std::ssize(candidates)),
        count_(std::clamp<int64_t>(std::min(capacity_, wanted) / boxesPerBand, 1, mostBands)) {
    float last = -INFINITY;
    for (const Entry& entry : candidates) {
      if (!std::isfinite(lows[entry.position])) continue;
      first_ = std::min(first_, lows[entry.position]);
      last = std::max(last, lows[entry.position]);
    }
    scale_ = static_cast<float>(count_) / (last - first_);
    for (const Entry& entry : candidates) ++bandOf(lows[entry.position]).end;
    int64_t begin = 0;
    for (Band& band : std::span(bands_).first(count_)) {
      band.begin = begin;
      begin += std::exchange(band.end, begin);
    }
  }

  void add(const Box& box) {
    Band& band = bandOf(box[0]);
    for (int64_t plane = 0; plane < planes; ++plane) memory_[plane * capacity_ + band.end] = box[plane];
    ++band.end;
    band.low = std::min(band.low, box[0]);
    band.high = std::max(band.high, box[2]);
  }

  bool overlaps(const Box& box, float threshold) const {
    return std::ranges::any_of(std::span(bands_).first(count_), [&](const Band& band) {
      return band.low < box[2] && box[0] < band.high && overlaps(box, threshold, band);
    });
  }

 private:
  static constexpr int64_t mostBands = 128;
  static constexpr int64_t boxesPerBand = 64;

  struct Band {
    int64_t begin = 0;
    int64_t end = 0;
    /// The interval that the band's boxes cover on the first axis.
    float low = INFINITY;
    float high = -INFINITY;
  };

  Band& bandOf(float low) {
    const float place = (low - first_) * scale_;
    return bands_[place > 0 ? static_cast<size_t>(std::min(place, static_cast<float>(count_ - 1))) : 0];
  }

  bool overlaps(const Box& box, float threshold, const Band& band) const {
    int found = 0;
    for (int64_t i = band.begin; i < band.end; ++i) {
      const auto other = [&](int64_t plane) { return memory_[plane * capacity_ + i]; };
      const float height = std::min(box[2], other(2)) - std::max(box[0], other(0));
      const float width = std::min(box[3], other(3)) - std::max(box[1], other(1));
      const float shared = height * width;
      found |= static_cast<int>(height > 0) & static_cast<int>(width > 0) &
               static_cast<int>(shared / (box[4] + other(4) - shared) > threshold);
    }
    return found != 0;
  }

  float* memory_;
  int64_t capacity_;
  int64_t count_;
  float first_ = INFINITY;
  float scale_ = 0;
  std::array<Band, mostBands> bands_;
};

void nonMaxSuppression(const OpaqueKernel& opaque, void* const* arguments, int64_t row, void* scratch) {
  const int64_t length = opaque.length;
  const float* boxes = static_cast<const float*>(arguments[0]) + row / opaque.width * 4 * length;
  const float* scores = static_cast<const float*>(arguments[1]) + row * length;
  const float threshold = *static_cast<const float*>(arguments[2]);
  int32_t* result = static_cast<int32_t*>(arguments[3]) + row * opaque.count;
  auto* const entries = static_cast<Entry*>(scratch);
  Entry* end = entries;
  const Order order(DataType::F32, true);
  for (int32_t position = 0; position < length; ++position) {
    if (!std::isnan(scores[position])) *end++ = {order(std::bit_cast<uint32_t>(scores[position])), position};
  }
  Chosen chosen(reinterpret_cast<float*>(entries + length), {entries, end}, boxes, opaque.count);
  int32_t* const full = result + opaque.count;
  // Candidates are sorted only as far as they are looked at.
  for (Entry *next = entries, *sorted = entries; next != end && result != full; ++next) {
    if (next == sorted) {
      sorted += std::min<int64_t>(end - sorted, 2 * opaque.count + (sorted - entries));
      sortFirst(next, sorted, end);
    }
    if ((next - entries) % 256 == 0) throwIfStopped();
    Chosen::Box box{};
    for (int64_t plane = 0; plane < 4; ++plane) box[plane] = boxes[plane * length + next->position];
    box[4] = (box[2] - box[0]) * (box[3] - box[1]);
    if (chosen.overlaps(box, threshold)) continue;
    *result++ = next->position;
    chosen.add(box);
  }
  std::fill(result, full, -1);
}

}  // namespace

uint64_t infinityBits(DataType type) {
  switch (type) {
    case DataType::F16: return 0x7c00;
    case DataType::BF16: return 0x7f80;
    case DataType::F32: return 0x7f800000;
    case DataType::F64: return 0x7ff0000000000000;
    default: return 0;
  }
}

void setSizes(OpaqueKernel& opaque, const Shape& sizes) {
  opaque.rows = sizes.at(0);
  opaque.length = sizes.at(1);
  opaque.count = sizes.at(2);
  opaque.width = sizes.at(3);
}

int64_t tasksOf(const OpaqueKernel& opaque) {
  return opaque.kind == OpaqueKernel::Kind::Scatter ? ceilDiv(opaque.width, scatterRun(opaque)) : opaque.rows;
}

int64_t scratchBytesOf(const OpaqueKernel& opaque) {
  constexpr int64_t entry = sizeof(Entry);
  if (opaque.kind == OpaqueKernel::Kind::Nms)
    return opaque.length * (entry + static_cast<int64_t>(sizeof(Chosen::Box)));
  if (opaque.kind == OpaqueKernel::Kind::Scatter || opaque.type == DataType::Bool) return 0;
  return std::min(2 * opaque.count + 1, opaque.length) * entry;
}

void runOpaqueKernel(const OpaqueKernel& opaque, void* const* arguments, int64_t begin, int64_t end,
                     void* scratch) {
  for (int64_t task = begin; task < end; ++task) {
    switch (opaque.kind) {
      case OpaqueKernel::Kind::Sort: sort(opaque, arguments, task, scratch); break;
      case OpaqueKernel::Kind::Scatter: scatter(opaque, arguments, task); break;
      case OpaqueKernel::Kind::Nms: nonMaxSuppression(opaque, arguments, task, scratch); break;
    }
  }
}

}  // namespace warpweld
