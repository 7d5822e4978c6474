// RUN: warpweld-opt --split_reductions %s | FileCheck %s

// CHECK-LABEL: @long_sum
// CHECK: ww.reduce sum {{.*}} ww.stored = "{{.*}}"} : (tensor<160x2x400xf32>) -> tensor<160x1x1xf32>
// CHECK: ww.reduce sum {{.*}} (tensor<160x1xf32>) -> tensor<1x1xf32>
func.func @long_sum(%x: tensor<320x400xf32>) -> tensor<1x1xf32> {
  %y = ww.reduce sum %x {axes = array<i64: 0, 1>} : (tensor<320x400xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: @norm
// CHECK-NEXT: ww.reduce max %arg0
func.func @norm(%x: tensor<320x400xf32>) -> tensor<320x400xf32> {
  %m = ww.reduce max %x {axes = array<i64: 0, 1>} : (tensor<320x400xf32>) -> tensor<1x1xf32>
  %b = ww.broadcast %m : (tensor<1x1xf32>) -> tensor<320x400xf32>
  %y = ww.div %x, %b : tensor<320x400xf32>
  return %y : tensor<320x400xf32>
}

// CHECK-LABEL: @few_planes
// CHECK: ww.reduce sum {{.*}} ww.stored = "{{.*}}"} : (tensor<3x80x4x400xf32>) -> tensor<3x80x1x1xf32>
// CHECK: ww.reduce sum {{.*}} (tensor<3x80x1xf32>) -> tensor<1x1x1xf32>
func.func @few_planes(%x: tensor<3x320x400xf32>) -> tensor<1x1x1xf32> {
  %y = ww.reduce sum %x {axes = array<i64: 0, 1, 2>} : (tensor<3x320x400xf32>) -> tensor<1x1x1xf32>
  return %y : tensor<1x1x1xf32>
}
