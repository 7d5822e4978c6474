// RUN: warpweld-opt --widen_halves --eliminate_dead_code %s | FileCheck %s --check-prefix=WIDE
// RUN: warpweld-opt --round_operands %s | FileCheck %s --check-prefix=ROUND

// WIDE-LABEL: @halves
// WIDE-NEXT: ww.cast %arg0 : (tensor<8x8xf16>) -> tensor<8x8xf32>
// WIDE-NEXT: ww.matmul {{.*}} -> tensor<8x8xf32>
// WIDE-NEXT: ww.exp {{.*}} tensor<8x8xf32>
// WIDE-NEXT: ww.cast {{.*}} -> tensor<8x8xf16>
func.func @halves(%x: tensor<8x8xf16>) -> tensor<8x8xf16> {
  %h = ww.matmul %x, %x : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x8xf16>
  %y = ww.exp %h : tensor<8x8xf16>
  return %y : tensor<8x8xf16>
}

// A value is rounded once, before its views.
// ROUND-LABEL: @floats
// ROUND-NEXT: %[[NARROW:.*]] = ww.cast %arg0 {ww.rounds_operand}
// ROUND: %[[TURNED:.*]] = ww.transpose %[[NARROW]]
// ROUND-NEXT: ww.matmul %[[NARROW]], %[[TURNED]] : (tensor<8x8xbf16>, tensor<8x8xbf16>) -> tensor<8x8xf32>
func.func @floats(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %t = ww.transpose %x {permutation = array<i64: 1, 0>} : (tensor<8x8xf32>) -> tensor<8x8xf32>
  %y = ww.matmul %x, %t : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
