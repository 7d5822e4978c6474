// RUN: warpweld-opt --simplify_algebra --eliminate_dead_code %s | FileCheck %s

// CHECK-LABEL: @views_cancel
// CHECK-NEXT: return %arg0
func.func @views_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %a = ww.transpose %x {permutation = array<i64: 1, 2, 0>} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %b = ww.transpose %a {permutation = array<i64: 2, 0, 1>} : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  %c = ww.reshape %b : (tensor<2x3x4xf32>) -> tensor<24xf32>
  %d = ww.reshape %c : (tensor<24xf32>) -> tensor<2x3x4xf32>
  return %d : tensor<2x3x4xf32>
}

// CHECK-LABEL: @slice_of_concat
// CHECK-NEXT: ww.slice %arg1 {starts = array<i64: 2>, steps = array<i64: -1>}
func.func @slice_of_concat(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {
  %c = ww.concat %a, %b {axis = 0} : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  %y = ww.slice %c {starts = array<i64: 4>, steps = array<i64: -1>} : (tensor<5xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// Only the division by a power of two is exact as a product. x * 0 is NaN for some x, and x + 0 loses -0.
// CHECK-LABEL: @only_exact_rewrites
// CHECK: %[[QUARTER:.*]] = ww.constant dense<2.500000e-01>
// CHECK-NEXT: ww.mul %arg0, %[[QUARTER]]
// CHECK-NEXT: ww.div
// CHECK-NEXT: ww.mul
// CHECK-NEXT: ww.add
// CHECK-NEXT: ww.cast
// CHECK-NEXT: ww.cast
func.func @only_exact_rewrites(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = ww.constant dense<0.0> : tensor<2xf32>
  %three = ww.constant dense<3.0> : tensor<2xf32>
  %four = ww.constant dense<4.0> : tensor<2xf32>
  %a = ww.div %x, %four : tensor<2xf32>
  %b = ww.div %a, %three : tensor<2xf32>
  %c = ww.mul %b, %zero : tensor<2xf32>
  %d = ww.add %c, %zero : tensor<2xf32>
  %e = ww.cast %d : (tensor<2xf32>) -> tensor<2xf16>
  %y = ww.cast %e : (tensor<2xf16>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
