// RUN: warpweld-opt --eliminate_common_subexpressions --eliminate_dead_code --mlir-print-debuginfo --mlir-print-local-scope %s | FileCheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: %[[E:.*]] = ww.exp %arg0 {{.*}} loc(fused["first", "second"])
// CHECK-NEXT: ww.sub %[[E]], %arg0
// CHECK-NEXT: ww.sub %arg0, %[[E]]
// CHECK-NEXT: return
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = ww.exp %x : tensor<2xf32> loc("first")
  %b = ww.exp %x : tensor<2xf32> loc("second")
  %unused = ww.log %a : tensor<2xf32>
  %alsoUnused = ww.neg %unused : tensor<2xf32>
  %y = ww.sub %a, %x : tensor<2xf32>
  %z = ww.sub %x, %b : tensor<2xf32>
  return %y, %z : tensor<2xf32>, tensor<2xf32>
}
