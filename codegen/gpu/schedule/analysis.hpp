#pragma once

#include <vector>

#include "codegen/gpu/extents.hpp"
#include "codegen/gpu/writer.hpp"
#include "codegen/kernel/index.hpp"

/// Analyses and transformations of a stage that several GPU schedules use.
namespace warpweld::gpu {

using kernel::Stage;
using kernel::tripsOf;

/// The product of the variables' nominal lengths, for a choice. What is written uses `tripsOf`.
int64_t nominalCountOf(llvm::ArrayRef<Expr> variables);

int64_t largestDivisor(int64_t number, int64_t atMost);

std::vector<Expr> nodesOf(llvm::ArrayRef<Expr> roots, Op op);

bool dependsOnlyOn(Expr node, llvm::ArrayRef<Expr> variables);

/// Whether neighbouring values of `variable` load neighbouring elements.
bool isContiguous(Expr load, Expr variable);

/// Whether the load's address is itself loaded, and differs along `variable`.
bool followsData(Expr load, Expr variable);

/// Whether `variable` counts the few channels of a picture of bytes that `roots` read. One thread should take
/// them all.
bool countsByteChannels(llvm::ArrayRef<Expr> roots, Expr variable);

/// The members of `variables` that one of `nodes` depends on, and the others.
std::pair<std::vector<Expr>, std::vector<Expr>> partitionByUse(llvm::ArrayRef<Expr> variables,
                                                               llvm::ArrayRef<Expr> nodes);

/// How many neighbouring values of `variable` one thread should compute `roots` for, so that its accesses
/// are 16 bytes wide: a power of two, and 1 where that would scatter them or take too many registers.
int64_t vectorWidth(llvm::ArrayRef<Expr> roots, Expr variable);

/// The vector width for the stage's stores along its last variable. It need not divide that variable's
/// extent.
int64_t vectorWidth(const Stage& stage);

/// Gives each element of the stage the stores of `count` neighbouring values of `variable`. If that does not
/// divide its extent, the last run overlaps the one before it, and stores the same values again. The result
/// must not run where the extent is less than `count`.
Stage unroll(const Stage& stage, Expr variable, int64_t count);

/// Unrolls the whole vectors of `width` along the last variable, and leaves out what remains.
Stage wholeVectors(const Stage& stage, int64_t width);

/// The stage with each Lookup replaced by the value that it reads.
Stage withoutLookups(Stage stage);

/// A vector width for `writeShared` that keeps at least half of `lanes` threads busy.
int64_t sharedWidth(const Stage& stage, int64_t lanes, const Multiples& known = {});

/// Writes a loop that deals the stage's elements to the `lanes` threads that differ in `lane`. They take
/// `width` at a time, or as many as are known to divide the last variable's length. The stores may depend on
/// more variables than the stage's.
void writeShared(Writer& writer, Stage stage, Expr lane, const Extent& lanes, int64_t width);

}  // namespace warpweld::gpu
