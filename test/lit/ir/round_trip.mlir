// What is printed parses again, to the same text. Weights that are blobs come along.
// RUN: warpweld-opt %s > %t
// RUN: warpweld-opt %t | diff %t -
// RUN: FileCheck %s < %t

func.func @main(%x: tensor<1x1x2x2xf32> {ww.name = "x", ww.strides = array<i64: 4, 4, 1, 2>}, %i: tensor<2xui8>) -> tensor<2xf32> {
  // CHECK: ww.constant dense_resource<weights> : tensor<1x1x1x2xf32>
  %w = ww.constant dense_resource<weights> : tensor<1x1x1x2xf32>
  %zero = ww.constant dense<0.0> : tensor<f32>
  // CHECK: ww.pad reflect
  %p = ww.pad reflect %x, %zero {low = array<i64: 0, 0, 1, 1>} : (tensor<1x1x2x2xf32>, tensor<f32>) -> tensor<1x1x3x3xf32>
  // CHECK: ww.resize cubic align_corners floor {{.*}}antialias
  %r = ww.resize cubic align_corners floor %p {antialias, cubicCoefficient = -0.5, extrapolation = 0.0,
    numerators = array<f64: 1.0, 1.0, 2.0, 2.0>, denominators = array<f64: 1.0, 1.0, 3.0, 3.0>, roi = array<f64>}
    : (tensor<1x1x3x3xf32>) -> tensor<1x1x2x2xf32>
  // CHECK: ww.grid_sample nearest reflection {{.*}}alignCorners
  %s = ww.grid_sample nearest reflection %r, %x {alignCorners} : (tensor<1x1x2x2xf32>, tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32>
  // CHECK: ww.conv {{.*}}transposed
  %c = ww.conv %s, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, low = array<i64: 0, 0>, groups = 1, transposed}
    : (tensor<1x1x1x2xf32>, tensor<1x1x1x2xf32>) -> tensor<1x1x1x3xf32>
  // CHECK: ww.fusion(%{{.*}}, %arg1) {order = [array<i64: 0>]}
  %y = ww.fusion(%c, %i) {order = [array<i64: 0>]} : (tensor<1x1x1x3xf32>, tensor<2xui8>) -> tensor<2xf32> {
  ^bb0(%data: tensor<1x1x1x3xf32>, %at: tensor<2xui8>):
    %flat = ww.reshape %data : (tensor<1x1x1x3xf32>) -> tensor<3xf32>
    %g = ww.gather %flat, %at : (tensor<3xf32>, tensor<2xui8>) -> tensor<2xf32>
    ww.yield %g : tensor<2xf32>
  }
  return %y : tensor<2xf32>
}

// CHECK: weights: "0x040000000000803F00000040"
{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } }
#-}
