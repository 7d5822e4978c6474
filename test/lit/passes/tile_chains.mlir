// RUN: warpweld-opt --tile_chains --verify-diagnostics %s | FileCheck %s

// Each slab computes the rows that its window reads, and only the outer ones are padded.
// CHECK: ww.slice %arg0 {starts = array<i64: 0, 0, 0>, {{.*}} -> tensor<1x8x12001xf32>
// CHECK: ww.conv {{.*}} -> tensor<1x64x12001xf32>
// CHECK: %[[A:.*]] = ww.conv {{.*}}low = array<i64: 1>{{.*}} -> tensor<1x64x12000xf32>
// CHECK: ww.slice %arg0 {starts = array<i64: 0, 0, 11999>, {{.*}} -> tensor<1x8x12002xf32>
// CHECK: ww.conv
// CHECK: %[[B:.*]] = ww.conv {{.*}}low = array<i64: 0>{{.*}} -> tensor<1x64x12000xf32>
// CHECK: ww.concat %[[A]], %[[B]], %{{.*}} {axis = 2
// expected-remark @below {{the kernels up to node "each" run in 3 slabs}}
func.func @main(%x: tensor<1x8x36000xf32>, %up: tensor<64x8x1xf32>, %each: tensor<64x1x3xf32>) -> tensor<1x64x36000xf32> {
  %wide = ww.conv %x, %up {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>, groups = 1}
    : (tensor<1x8x36000xf32>, tensor<64x8x1xf32>) -> tensor<1x64x36000xf32>
  %y = ww.conv %wide, %each {strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 1>, groups = 64}
    : (tensor<1x64x36000xf32>, tensor<64x1x3xf32>) -> tensor<1x64x36000xf32> loc("each")
  return %y : tensor<1x64x36000xf32>
}
