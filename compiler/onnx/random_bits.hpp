#pragma once

// A counter-based generator: number i of a stream is a function of the stream's key and of i alone. So it
// fuses like any formula, and does not depend on the target or on the number of threads. The function is
// SplitMix64 (Steele, Lea and Flood, 2014).

#include "compiler/onnx/item.hpp"

namespace warpweld::importer {

/// 64 random bits, as a uint64, for each of the integers `positions` in the stream `key`. The result serves
/// as the key of another stream.
inline Value randomBits(Value key, Value positions) {
  const auto word = [&](uint64_t bits) {
    return cast(key.graph().integer(static_cast<int64_t>(bits)), DataType::U64);
  };
  Value z = cast(key, DataType::U64) + (cast(positions, DataType::U64) + 1) * word(0x9e3779b97f4a7c15);
  z = (z ^ shiftRight(z, 30)) * word(0xbf58476d1ce4e5b9);
  z = (z ^ shiftRight(z, 27)) * word(0x94d049bb133111eb);
  return z ^ shiftRight(z, 31);
}

}  // namespace warpweld::importer
