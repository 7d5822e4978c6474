// RUN: warpweld-opt --outline_kernels %s | FileCheck %s

// Each kernel repeats the view.
// CHECK: %[[E:.*]] = ww.fusion(%arg0)
// CHECK: ww.reshape
// CHECK-NEXT: ww.exp
// CHECK: ww.fusion(%[[E]], %arg0)
// CHECK: ww.reshape
// CHECK-NEXT: ww.add
func.func @main(%x: tensor<2x2xf32>) -> tensor<4xf32> {
  %v = ww.reshape %x : (tensor<2x2xf32>) -> tensor<4xf32>
  %e = ww.exp %v : tensor<4xf32>
  %y = ww.add %e, %v : tensor<4xf32>
  return %y : tensor<4xf32>
}
