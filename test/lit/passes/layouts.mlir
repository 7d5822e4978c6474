// RUN: warpweld-opt --outline_kernels --assign_layouts %s | FileCheck %s
// RUN: warpweld-opt --outline_kernels --assign_layouts --place_concats %s | FileCheck %s --check-prefix=PLACED
// RUN: warpweld-opt --outline_kernels --assign_layouts --place_concats %s > %t
// RUN: warpweld-opt %t | diff %t -

// What feeds a conv, its result, and what is made of that are channels last. The result is row-major.
// CHECK-COUNT-4: ww.fusion({{.*}}) {order = [array<i64: 0, 2, 1>]}
// CHECK: ww.fusion(%{{[0-9]+}}) : (tensor<1x32x5xf32>)

// PLACED: %[[A:.*]] = ww.fusion(%{{.*}}, %arg1) {{.*}}ww.strides = [array<i64: 160, 1, 32>]
// PLACED: %[[B:.*]] = ww.fusion(%[[A]]) {{.*}}ww.strides = [array<i64: 160, 1, 32>]
// PLACED: ww.concat %[[A]], %[[B]]
func.func @main(%x: tensor<1x8x5xf32>, %w: tensor<16x8x1xf32>) -> tensor<1x32x5xf32> {
  %e = ww.exp %x : tensor<1x8x5xf32>
  %a = ww.conv %e, %w {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, groups = 1}
    : (tensor<1x8x5xf32>, tensor<16x8x1xf32>) -> tensor<1x16x5xf32>
  %b = ww.neg %a : tensor<1x16x5xf32>
  %c = ww.concat %a, %b {axis = 1} : (tensor<1x16x5xf32>, tensor<1x16x5xf32>) -> tensor<1x32x5xf32>
  %y = ww.abs %c : tensor<1x32x5xf32>
  return %y : tensor<1x32x5xf32>
}
