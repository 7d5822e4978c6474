// RUN: warpweld-opt --insert_copies %s | FileCheck %s

// CHECK-LABEL: @results
// CHECK: %[[E:.*]] = ww.exp
// CHECK: %[[INPUT:.*]] = ww.cast %arg0
// CHECK: %[[AGAIN:.*]] = ww.cast %[[E]]
// CHECK: return %[[INPUT]], %[[E]], %[[AGAIN]]
func.func @results(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %e = ww.exp %x : tensor<2xf32>
  return %x, %e, %e : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

// Strides describe the transposed right side, but not the heads that the left side merges.
// CHECK-LABEL: @operands
// CHECK: %[[RIGHT:.*]] = ww.transpose %arg1
// CHECK: %[[LEFT:.*]] = ww.cast
// CHECK: ww.matmul %[[LEFT]], %[[RIGHT]]
func.func @operands(%x: tensor<2x5x3xf32>, %w: tensor<4x6xf32>) -> tensor<5x4xf32> {
  %t = ww.transpose %x {permutation = array<i64: 1, 0, 2>} : (tensor<2x5x3xf32>) -> tensor<5x2x3xf32>
  %l = ww.reshape %t : (tensor<5x2x3xf32>) -> tensor<5x6xf32>
  %r = ww.transpose %w {permutation = array<i64: 1, 0>} : (tensor<4x6xf32>) -> tensor<6x4xf32>
  %y = ww.matmul %l, %r : (tensor<5x6xf32>, tensor<6x4xf32>) -> tensor<5x4xf32>
  return %y : tensor<5x4xf32>
}

// CHECK-LABEL: @opaque
// CHECK: %[[DENSE:.*]] = ww.cast
// CHECK: ww.fusion(%[[DENSE]])
// CHECK-NEXT: ^bb0
// CHECK-NEXT: ww.sort
// CHECK-NEXT: ww.yield
func.func @opaque(%x: tensor<2x5xf32> {ww.strides = array<i64: 1, 2>}) -> tensor<2x3xi32> {
  %y = ww.sort %x {descending} : (tensor<2x5xf32>) -> tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}
