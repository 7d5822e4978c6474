#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/ir/dialect.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld::builder {

/// Thrown once the graph defines the symbol that is wanted. Nothing more is to be built.
struct ReachedWantedSymbol {};

/// The data symbols of the graph that is being built, and the op that defines each. They are numbered as they
/// are made, so building the same graph again gives the same numbers.
class DataSymbols {
 public:
  /// `pinned` has the values of those that are compiled as constants. If one is `wanted`, the graph ends
  /// where it is defined, and all that a run does is to report its value.
  DataSymbols(Symbols& symbols, mlir::MLIRContext& context, std::map<size_t, int64_t> pinned,
              std::optional<size_t> wanted)
      : symbols_(&symbols), context_(&context), pinned_(std::move(pinned)), wanted_(wanted) {}

  Symbols& symbols() const { return *symbols_; }
  size_t count() const { return definers_.size(); }

  /// A new symbol. `isLocal` says that it belongs to a loop's body.
  Extent add(Range range, bool isLocal);
  /// Notes that `op` defines `symbols`: a read or a loop for the ops after it, or a function for its own.
  /// Returns them, with constants in place of those that are pinned.
  Extents define(mlir::Operation* op, const Extents& symbols);
  /// The op that defines the last data symbol in `extent`.
  mlir::Operation* definerOf(const Extent& extent) const { return definers_.at(extent.dataSymbolsEnd() - 1); }
  /// The op that defines the latest pinned symbol, if that is later than all symbols of `extent`.
  mlir::Operation* pinAfter(const Extent& extent) const;
  /// Lets the ops that define the symbols from number `first` on be erased if their results are unused.
  void abandonFrom(size_t first);

 private:
  Symbols* symbols_;
  mlir::MLIRContext* context_;
  std::map<size_t, int64_t> pinned_;
  std::optional<size_t> wanted_;
  std::vector<mlir::Operation*> definers_;
};

}  // namespace warpweld::builder
