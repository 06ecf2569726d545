// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @integer_mean(%x: tensor<2x6xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{integers have no mean}}
  %0 = net.reduce mean %x axes [1] : (tensor<2x6xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @running_mean(%x: tensor<2x6xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{there is no running mean}}
  %0 = net.scan mean %x axes [1] : (tensor<2x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @two_axes(%x: tensor<2x6xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{it takes one axis, got [0, 1]}}
  %0 = net.scan sum %x axes [0, 1] : (tensor<2x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @bitonic(%x: tensor<2x6xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{a bitonic row's length must be a power of two, got 6}}
  %0 = net.sort %x axes [1] bitonic : (tensor<2x6xi32>) -> tensor<2x6xi32>
  return
}
