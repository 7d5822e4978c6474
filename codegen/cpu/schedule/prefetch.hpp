#pragma once

#include "codegen/cpu/schedule/vectorize.hpp"

namespace warpweld::cpu {

/// The loops around a strip, which is a piece of a row. From one strip to the next, accesses jump through
/// memory in a way that the hardware prefetcher cannot predict.
struct StripLoops {
  kernel::Expr lane;
  /// The loop that goes from one strip to the one below it. This and `plane` may be the constant 0.
  kernel::Expr row;
  /// The loop that repeats a strip for each plane.
  kernel::Expr plane;
};

/// Returns `stores` with prefetches for what the next plane or the rows below will read and write.
Stores withPrefetches(const kernel::Kernel& kernel, Stores stores, const StripLoops& loops);

/// For a sampler with vectors of channels: returns `stores` with a prefetch for each vector's taps, of the
/// pixel that lies some rows below them. `stores` is the code for one vector.
Stores withRowsBelow(const kernel::Kernel& kernel, Stores stores);

}  // namespace warpweld::cpu
