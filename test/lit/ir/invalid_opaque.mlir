// Each rule of the opaque ops refuses a graph that breaks it.
// RUN: warpweld-opt %s --split-input-file --verify-diagnostics

func.func @main(%a0: tensor<2x3xf32>) {
  // expected-error @below {{k at most n}}
  %0 = ww.sort %a0 : (tensor<2x3xf32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @main(%a0: tensor<1x2147483648xf32>) {
  // expected-error @below {{has rows of more than}}
  %0 = ww.sort %a0 : (tensor<1x2147483648xf32>) -> tensor<1x1xi32>
  return
}

// -----

func.func @main(%a0: tensor<3x2xf32>, %a1: tensor<4xi32>, %a2: tensor<4x3xf32>) {
  // expected-error @below {{needs [n, width]}}
  %0 = ww.scatter add %a0, %a1, %a2 : (tensor<3x2xf32>, tensor<4xi32>, tensor<4x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @main(%a0: tensor<2147483648x1xf32>, %a1: tensor<4xi32>, %a2: tensor<4x1xf32>) {
  // expected-error @below {{has more than 2^31 - 1 rows}}
  %0 = ww.scatter add %a0, %a1, %a2 : (tensor<2147483648x1xf32>, tensor<4xi32>, tensor<4x1xf32>) -> tensor<2147483648x1xf32>
  return
}

// -----

func.func @main(%a0: tensor<3x2xf16>, %a1: tensor<4xi32>, %a2: tensor<4x2xf16>) {
  // expected-error @below {{can only replace}}
  %0 = ww.scatter add %a0, %a1, %a2 : (tensor<3x2xf16>, tensor<4xi32>, tensor<4x2xf16>) -> tensor<3x2xf16>
  return
}

// -----

func.func @main(%a0: tensor<1x5x4xf32>, %a1: tensor<1x2x5xf32>, %a2: tensor<f32>) {
  // expected-error @below {{needs [images, 4, n]}}
  %0 = ww.nms %a0, %a1, %a2 : (tensor<1x5x4xf32>, tensor<1x2x5xf32>, tensor<f32>) -> tensor<1x2x5xi32>
  return
}

// -----

func.func @main(%a0: tensor<1x4x5xf32>, %a1: tensor<1x2x5xf32>, %a2: tensor<f32>) {
  // expected-error @below {{k at most n}}
  %0 = ww.nms %a0, %a1, %a2 : (tensor<1x4x5xf32>, tensor<1x2x5xf32>, tensor<f32>) -> tensor<1x2x6xi32>
  return
}

// -----

func.func @main(%a0: tensor<1x4x2147483648xf32>, %a1: tensor<1x2x2147483648xf32>, %a2: tensor<f32>) {
  // expected-error @below {{has more than 2^31 - 1 boxes}}
  %0 = ww.nms %a0, %a1, %a2 : (tensor<1x4x2147483648xf32>, tensor<1x2x2147483648xf32>, tensor<f32>) -> tensor<1x2x6xi32>
  return
}

// -----

func.func @main(%a0: tensor<2xf32>) {
  // expected-error @below {{has no such body}}
  %0 = ww.loop @body(%a0) {carried = 1, counts = array<i64: 5, 0, 1>} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

func.func @main(%a0: tensor<2xf32>) {
  // expected-error @below {{needs 3 entries in 'counts'}}
  %0 = ww.loop @body(%a0) {carried = 1, counts = array<i64: 5>} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

func.func @main(%a0: tensor<3xf32>) {
  // expected-error @below {{needs the inputs that its body takes}}
  %0 = ww.loop @body(%a0) {carried = 1, counts = array<i64: 5, 0, 1>} : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

func.func @main(%a0: tensor<2xf32>) {
  // expected-error @below {{a value for each result}}
  %0 = ww.loop @body(%a0) {carried = 2, counts = array<i64: 5, 0, 1>} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

func.func @main(%a0: tensor<2xf32>) {
  // expected-error @below {{that its body does not give}}
  %0 = ww.loop @body(%a0) {carried = 0, counts = array<i64: 5, 0, 1>} : (tensor<2xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @main(%a0: tensor<2xi64>) {
  // expected-error @below {{needs a symbol for each element}}
  ww.read %a0 : tensor<2xi64>
  return
}
