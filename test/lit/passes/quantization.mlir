// RUN: warpweld-opt --hoist_quantization --quantize_contractions --fold_scales --fold_constants --eliminate_dead_code %s | FileCheck %s

// CHECK-LABEL: @pool
// CHECK-NEXT: ww.window_reduce max %arg0 {{.*}} -> tensor<4xui8>
// CHECK-NEXT: return
func.func @pool(%x: tensor<8xui8>) -> tensor<4xui8> {
  %s = ww.constant dense<0.1> : tensor<8xf32>
  %z = ww.constant dense<3> : tensor<8xui8>
  %real = ww.dequantize %x, %s, %z : (tensor<8xui8>, tensor<8xf32>, tensor<8xui8>) -> tensor<8xf32>
  %most = ww.window_reduce max %real {window = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<8xf32>) -> tensor<4xf32>
  %t = ww.constant dense<0.1> : tensor<4xf32>
  %u = ww.constant dense<3> : tensor<4xui8>
  %y = ww.quantize %most, %t, %u : (tensor<4xf32>, tensor<4xf32>, tensor<4xui8>) -> tensor<4xui8>
  return %y : tensor<4xui8>
}

// The three scales become one factor: 0.5 * 0.25 / 2.
// CHECK-LABEL: @product
// CHECK-NOT: ww.dequantize
// CHECK: ww.matmul %arg0, {{.*}} (tensor<2x2xui8>, tensor<2x2xi8>, tensor<ui8>) -> tensor<2x2xi32>
// CHECK: ww.constant dense<6.250000e-02>
// CHECK: ww.constant dense<1.000000e+00>
// CHECK: ww.quantize
func.func @product(%x: tensor<2x2xui8>) -> tensor<2x2xui8> {
  %xs = ww.constant dense<0.5> : tensor<2x2xf32>
  %z = ww.constant dense<3> : tensor<2x2xui8>
  %a = ww.dequantize %x, %xs, %z : (tensor<2x2xui8>, tensor<2x2xf32>, tensor<2x2xui8>) -> tensor<2x2xf32>
  %w = ww.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %ws = ww.constant dense<0.25> : tensor<2x2xf32>
  %wz = ww.constant dense<0> : tensor<2x2xi8>
  %b = ww.dequantize %w, %ws, %wz : (tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xi8>) -> tensor<2x2xf32>
  %sum = ww.matmul %a, %b : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %ys = ww.constant dense<2.0> : tensor<2x2xf32>
  %y = ww.quantize %sum, %ys, %z : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xui8>) -> tensor<2x2xui8>
  return %y : tensor<2x2xui8>
}
