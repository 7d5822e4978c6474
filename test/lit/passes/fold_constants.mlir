// RUN: warpweld-opt --fold_constants --eliminate_dead_code %s | FileCheck %s

// CHECK-LABEL: @numbers
// CHECK-NEXT: ww.constant dense<[4, 6]>
// CHECK-NEXT: return
func.func @numbers() -> tensor<2xi32> {
  %a = ww.constant dense<[1, 2]> : tensor<2xi32>
  %b = ww.constant dense<[3, 4]> : tensor<2xi32>
  %y = ww.add %a, %b : tensor<2xi32>
  return %y : tensor<2xi32>
}

// A splat stays one number, however large.
// CHECK-LABEL: @splat
// CHECK-NEXT: ww.constant dense<3.000000e+00> : tensor<100000x100000xf32>
func.func @splat() -> tensor<100000x100000xf32> {
  %a = ww.constant dense<9.0> : tensor<1x1xf32>
  %b = ww.broadcast %a : (tensor<1x1xf32>) -> tensor<100000x100000xf32>
  %y = ww.sqrt %b : tensor<100000x100000xf32>
  return %y : tensor<100000x100000xf32>
}

// CHECK-LABEL: @nothing_grows
// CHECK: ww.iota
// CHECK: ww.broadcast
// CHECK: ww.add
func.func @nothing_grows() -> tensor<2x4000xf32> {
  %i = ww.iota {axis = 1} : tensor<2x4000xf32>
  %a = ww.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
  %b = ww.broadcast %a : (tensor<2x1xf32>) -> tensor<2x4000xf32>
  %y = ww.add %i, %b : tensor<2x4000xf32>
  return %y : tensor<2x4000xf32>
}

// The run reports an index out of range.
// CHECK-LABEL: @bad_index
// CHECK: ww.gather
func.func @bad_index() -> tensor<1xi32> {
  %a = ww.constant dense<[1, 2]> : tensor<2xi32>
  %i = ww.constant dense<5> : tensor<1xi64>
  %y = ww.gather %a, %i : (tensor<2xi32>, tensor<1xi64>) -> tensor<1xi32>
  return %y : tensor<1xi32>
}
