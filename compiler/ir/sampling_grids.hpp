#pragma once

// Finds the ops that compute the grids of GridSample. A small error in a coordinate picks another pixel, so
// these ops keep f32 where the rest of a model works in a narrower type.

#include <llvm/ADT/DenseSet.h>

#include "compiler/ir/dialect.hpp"

namespace warpweld::ww {

/// Whether `op` is a layer of the network, as opposed to coordinate arithmetic: a conv, or a matmul whose
/// inner extent is over 4.
bool isLayer(mlir::Operation* op);

/// The ops that the function's sampling grids come from, back to and including the nearest layers. Ops inside
/// fusions are found too.
llvm::DenseSet<mlir::Operation*> gridProducers(mlir::func::FuncOp function);

/// The ops that any coordinate comes from: a grid, a RoiAlign's boxes or a gather's indices. Behind the
/// nearest layers these go on for as long as the ops are linear, as in a spline, since those values are
/// coordinates too.
llvm::DenseSet<mlir::Operation*> coordinateProducers(mlir::func::FuncOp function);

}  // namespace warpweld::ww
