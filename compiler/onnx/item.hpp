#pragma once

#include <memory>
#include <vector>

#include "compiler/builder/builder.hpp"
#include "compiler/onnx/narrow_types.hpp"

namespace warpweld::importer {

// Operators are written as formulas over the builder's values.
using namespace builder;
using builder::describe;

class Item;
using Items = std::vector<Item>;

/// What an ONNX name stands for: a tensor, a sequence, or nothing. Sequences and narrow types exist only
/// while importing.
class Item {
 public:
  Item() = default;
  Item(Value value) : value_(value) {}  // NOLINT(*-explicit-*): most operators give tensors.

  static Item sequence(Items elements) {
    Item item;
    item.elements_ = std::make_shared<const Items>(std::move(elements));
    return item;
  }

  /// A tensor of the narrow `type`, or an ordinary one if that is null.
  static Item narrow(Value codes, const NarrowType* type) {
    Item item(codes);
    item.narrowType_ = type;
    return item;
  }

  explicit operator bool() const { return isTensor() || isSequence(); }
  bool isTensor() const { return static_cast<bool>(value_); }
  /// Null unless this is a tensor of a narrow type.
  const NarrowType* narrowType() const { return narrowType_; }
  bool isSequence() const { return elements_ != nullptr; }

  /// These throw for an item of another kind.
  Value tensor() const {
    if (narrowType_ != nullptr)
      unsupported("it cannot take " + std::string(narrowType_->name) +
                  ": put a Cast or a DequantizeLinear before it");
    return codes();
  }
  /// As `tensor`, but gives the codes of a narrow type.
  Value codes() const {
    if (!isTensor()) invalid("it needs a tensor, not a sequence");
    return value_;
  }
  const Items& elements() const {
    if (!isSequence()) invalid("it needs a sequence, not " + tensor().describe());
    return *elements_;
  }

 private:
  Value value_;
  const NarrowType* narrowType_ = nullptr;
  std::shared_ptr<const Items> elements_;
};

/// Throws if one of `items` is a sequence.
inline Values tensorsOf(std::span<const Item> items) {
  Values values;
  for (const Item& item : items) values.push_back(item.tensor());
  return values;
}

}  // namespace warpweld::importer
