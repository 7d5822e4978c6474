#pragma once

#include "tools/random_graphs/draft.hpp"

/// Each step adds one operator with random attributes, after the casts and reshapes that its operands need.
namespace warpweld::random_graphs {

DataType anyType(Draft& draft);
Value asFloat(Draft& draft, const Value& value);
Value asNumber(Draft& draft, const Value& value);

inline std::string pickWord(Draft& draft, std::initializer_list<const char*> words) {
  return draft.random().pick(words);
}

Value addConv(Draft& draft);
Value addPool(Draft& draft);
Value addMatmul(Draft& draft);
Value addGridSample(Draft& draft);
Value addResize(Draft& draft);
Value addNormalization(Draft& draft);

}  // namespace warpweld::random_graphs
