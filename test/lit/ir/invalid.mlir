// Each rule of compiler/ir/verifiers.cpp, and some that ops.td states, refuses a graph that breaks it.
// RUN: warpweld-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{requires the same shape}}
  %0 = ww.less %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<3xi1>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>, %c: tensor<2xf32>) {
  // expected-error @below {{operand #0 must be}}
  %0 = ww.where %a, %b, %c : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{requires the same element type}}
  %0 = ww.reshape %a : (tensor<4xf32>) -> tensor<2x2xi32>
  return
}

// -----

func.func @main() {
  // expected-error @below {{has an axis out of range}}
  %0 = ww.iota {axis = 1} : tensor<2xi32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{must keep the number of elements}}
  %0 = ww.reshape %a : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<2x2xf32>) {
  // expected-error @below {{needs a permutation of the axes}}
  %0 = ww.transpose %a {permutation = array<i64: 1, 1>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @below {{must have the permuted extents}}
  %0 = ww.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%a: tensor<3xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.broadcast %a : (tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{can only repeat an axis of extent 1}}
  %0 = ww.broadcast %a : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.slice %a {starts = array<i64: 0>, steps = array<i64: 1>} : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{needs 1 entries in 'steps'}}
  %0 = ww.slice %a {starts = array<i64: 0>, steps = array<i64>} : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{has a step of 0}}
  %0 = ww.slice %a {starts = array<i64: 0>, steps = array<i64: 0>} : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{reaches outside its input}}
  %0 = ww.slice %a {starts = array<i64: 0>, steps = array<i64: 2>} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{reaches outside its input}}
  %0 = ww.slice %a {starts = array<i64: 1>, steps = array<i64: -1>} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.pad constant %a, %b {low = array<i64: 1>} : (tensor<4xf32>, tensor<f32>) -> tensor<1x6xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @below {{needs 1 entries in 'low'}}
  %0 = ww.pad constant %a, %b {low = array<i64: 1, 1>} : (tensor<4xf32>, tensor<f32>) -> tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>, %b: tensor<1xf32>) {
  // expected-error @below {{needs a value of rank 0}}
  %0 = ww.pad constant %a, %b {low = array<i64: 1>} : (tensor<4xf32>, tensor<1xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @main(%a: tensor<0xf32>, %b: tensor<f32>) {
  // expected-error @below {{has no elements to repeat}}
  %0 = ww.pad edge %a, %b {low = array<i64: 1>} : (tensor<0xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{has an axis out of range}}
  %0 = ww.concat %a, %b {axis = 1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x2xf32>, %b: tensor<1x3xf32>) {
  // expected-error @below {{needs equal extents on the other axes}}
  %0 = ww.concat %a, %b {axis = 0} : (tensor<1x2xf32>, tensor<1x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{must have the sum of the extents}}
  %0 = ww.concat %a, %b {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @main(%a: tensor<2x2xf32>, %b: tensor<3xi32>) {
  // expected-error @below {{needs an index for each axis}}
  %0 = ww.gather %a, %b : (tensor<2x2xf32>, tensor<3xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<1xi32>) {
  // expected-error @below {{needs indices of the result's shape}}
  %0 = ww.gather %a, %b : (tensor<2xf32>, tensor<1xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<2x2xf32>) {
  // expected-error @below {{needs ascending axes in range}}
  %0 = ww.reduce sum %a {axes = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs ascending axes in range}}
  %0 = ww.reduce sum %a {axes = array<i64: 1>} : (tensor<2xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @main(%a: tensor<2x2xf32>) {
  // expected-error @below {{must have the extent 1 on its axes alone}}
  %0 = ww.reduce sum %a {axes = array<i64: 1>} : (tensor<2x2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.window_reduce sum %a {window = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<4xf32>) -> tensor<1x3xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{needs 1 entries in 'low'}}
  %0 = ww.window_reduce sum %a {window = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64>}
      : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @below {{needs a positive window, strides and dilations}}
  %0 = ww.window_reduce sum %a {window = array<i64: 0>, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2x2xf32>) {
  // expected-error @below {{needs operands of one rank, at least 2}}
  %0 = ww.matmul %a, %b : (tensor<2xf32>, tensor<2x2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @main(%a: tensor<2x1x1xf32>, %b: tensor<1x1x1xf32>) {
  // expected-error @below {{needs equal leading extents}}
  %0 = ww.matmul %a, %b : (tensor<2x1x1xf32>, tensor<1x1x1xf32>) -> tensor<2x1x1xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{needs equal inner extents}}
  %0 = ww.matmul %a, %b : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @below {{must have the shape [..., M, N]}}
  %0 = ww.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x4xf32>, %b: tensor<1x1x1xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.conv %a, %b {groups = 1, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x1x4xf32>, tensor<1x1x1xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x4xf32>, %b: tensor<1x1xf32>) {
  // expected-error @below {{needs operands of one rank, at least 3}}
  %0 = ww.conv %a, %b {groups = 1, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x1x4xf32>, tensor<1x1xf32>) -> tensor<1x1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x4xf32>, %b: tensor<1x1x1xf32>) {
  // expected-error @below {{needs 1 entries in 'strides'}}
  %0 = ww.conv %a, %b {groups = 1, strides = array<i64: 1, 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x1x4xf32>, tensor<1x1x1xf32>) -> tensor<1x1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x4xf32>, %b: tensor<1x1x1xf32>) {
  // expected-error @below {{needs positive strides, dilations and groups}}
  %0 = ww.conv %a, %b {groups = 0, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x1x4xf32>, tensor<1x1x1xf32>) -> tensor<1x1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x4xf32>, %b: tensor<1x1x1xf32>) {
  // expected-error @below {{must keep the batch}}
  %0 = ww.conv %a, %b {groups = 1, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x1x4xf32>, tensor<1x1x1xf32>) -> tensor<2x1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x4x4xf32>, %b: tensor<2x4x1xf32>) {
  // expected-error @below {{does not fit the channels and groups}}
  %0 = ww.conv %a, %b {groups = 2, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x4x4xf32>, tensor<2x4x1xf32>) -> tensor<1x2x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x4x4xf32>, %b: tensor<2x4x1xf32>) {
  // expected-error @below {{does not fit the channels and groups}}
  %0 = ww.conv %a, %b {groups = 1, transposed, strides = array<i64: 1>, dilations = array<i64: 1>, low = array<i64: 0>}
      : (tensor<1x4x4xf32>, tensor<2x4x1xf32>) -> tensor<1x2x4xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x2x2xf32>, %b: tensor<1x3x2xf32>) {
  // expected-error @below {{needs operands of one rank, at least 3}}
  %0 = ww.grid_sample linear zeros %a, %b
      : (tensor<1x1x2x2xf32>, tensor<1x3x2xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x2xf32>, %b: tensor<1x3x2xf32>) {
  // expected-error @below {{needs a grid of the shape [N, ..., rank - 2]}}
  %0 = ww.grid_sample linear zeros %a, %b
      : (tensor<1x1x2xf32>, tensor<1x3x2xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x2xf32>, %b: tensor<1x3x1xf32>) {
  // expected-error @below {{must have the grid's extents after N and C}}
  %0 = ww.grid_sample linear zeros %a, %b
      : (tensor<1x1x2xf32>, tensor<1x3x1xf32>) -> tensor<1x1x2xf32>
  return
}

// -----

func.func @main(%a: tensor<1x1x0xf32>, %b: tensor<1x3x1xf32>) {
  // expected-error @below {{has no elements to sample}}
  %0 = ww.grid_sample linear zeros %a, %b
      : (tensor<1x1x0xf32>, tensor<1x3x1xf32>) -> tensor<1x1x3xf32>
  return
}

// -----

func.func @main(%a: tensor<1x2x5x5xf32>, %b: tensor<3x4xf32>, %c: tensor<3xi32>) {
  // expected-error @below {{needs an input and a result of rank 4}}
  %0 = ww.roi_align %a, %b, %c {samplingRatio = 0, spatialScale = 1.0}
      : (tensor<1x2x5x5xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x1x2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<1x2x5x5xf32>, %b: tensor<3x4xf32>, %c: tensor<2xi32>) {
  // expected-error @below {{needs four coordinates and an image for each box}}
  %0 = ww.roi_align %a, %b, %c {samplingRatio = 0, spatialScale = 1.0}
      : (tensor<1x2x5x5xf32>, tensor<3x4xf32>, tensor<2xi32>) -> tensor<3x2x2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<1x2x5x5xf32>, %b: tensor<3x4xf32>, %c: tensor<3xi32>) {
  // expected-error @below {{needs a sampling ratio from 0}}
  %0 = ww.roi_align %a, %b, %c {samplingRatio = -1, spatialScale = 1.0}
      : (tensor<1x2x5x5xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<1x2x0x5xf32>, %b: tensor<3x4xf32>, %c: tensor<3xi32>) {
  // expected-error @below {{has no elements to sample}}
  %0 = ww.roi_align %a, %b, %c {samplingRatio = 0, spatialScale = 1.0}
      : (tensor<1x2x0x5xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2x2xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{must keep the rank}}
  %0 = ww.resize linear half_pixel half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 2.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<2xf32>) -> tensor<1x4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs 1 entries in 'numerators'}}
  %0 = ww.resize linear half_pixel half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 1.0, 2.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs 2 entries in 'roi'}}
  %0 = ww.resize linear tf_crop_and_resize half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 2.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<0xf32>) {
  // expected-error @below {{has no elements to sample}}
  %0 = ww.resize linear half_pixel half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 2.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<0xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs positive, finite scales}}
  %0 = ww.resize linear half_pixel half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 0.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi1>) {
  // expected-error @below {{cannot interpolate bools}}
  %0 = ww.resize linear half_pixel half_down %a {cubicCoefficient = -0.75,
      extrapolation = 0.0, numerators = array<f64: 2.0>, denominators = array<f64: 1.0>, roi = array<f64>}
      : (tensor<2xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs block arguments of its operands' types}}
  %0 = ww.fusion(%a) : (tensor<2xf32>) -> tensor<3xf32> {
  ^bb0(%x: tensor<3xf32>):
    ww.yield %x : tensor<3xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{must yield its results' types}}
  %0 = ww.fusion(%a) : (tensor<2xf32>) -> tensor<3xf32> {
  ^bb0(%x: tensor<2xf32>):
    ww.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{cannot hold another fusion}}
  %0 = ww.fusion(%a) : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%x: tensor<2xf32>):
    %1 = ww.fusion(%x) : (tensor<2xf32>) -> tensor<2xf32> {
    ^bb0(%y: tensor<2xf32>):
      ww.yield %y : tensor<2xf32>
    }
    ww.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs 1 entries in 'order'}}
  %0 = ww.fusion(%a) {order = []} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%x: tensor<2xf32>):
    ww.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{needs a permutation of each result's axes in 'order'}}
  %0 = ww.fusion(%a) {order = [array<i64: 1>]} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%x: tensor<2xf32>):
    ww.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @main(%a0: tensor<2xf32>) {
  // expected-error @below {{must keep the width}}
  %0 = ww.bitcast %a0 : (tensor<2xf32>) -> tensor<2xi16>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error@+1 {{needs operands of the result's type, or narrower ones}}
  %y = ww.matmul %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf16>
  return
}

// -----

func.func @f(%x: tensor<2x2xui8>, %zero: tensor<2xui8>) {
  // expected-error@+1 {{needs a zero of rank 0}}
  %y = ww.matmul %x, %x, %zero : (tensor<2x2xui8>, tensor<2x2xui8>, tensor<2xui8>) -> tensor<2x2xi32>
  return
}
