// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @index_rank(%x: tensor<2x6xf32>, %i: tensor<2x6xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'indices' must have rank 1}}
  %0 = net.scatter %x, %i, %x axis 0 : (tensor<2x6xf32>, tensor<2x6xi32>, tensor<2x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @updates(%x: tensor<2x6xf32>, %i: tensor<3xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the updates must be [3, 6], got [2, 6]}}
  %0 = net.scatter %x, %i, %x axis 0 : (tensor<2x6xf32>, tensor<3xi32>, tensor<2x6xf32>) -> tensor<2x6xf32>
  return
}

// -----

func.func @mean(%i: tensor<3xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{it combines only numbers, by sum, prod, max or min}}
  %0 = net.scatter %i, %i, %i axis 0 combine mean : (tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return
}

// -----

func.func @long_axis(%x: tensor<2000000000xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{its axis may have at most 2^30 elements}}
  %0 = net.argmax %x axis 0 : (tensor<2000000000xf32>) -> tensor<1xi64>
  return
}

// -----

func.func @count(%x: tensor<2x6xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'count' is more than the axis has}}
  %0 = net.argsort %x axis 1 count 7 : (tensor<2x6xf32>) -> tensor<2x7xi64>
  return
}

// -----

func.func @list_rank(%x: tensor<2x6xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'list' must have rank 1}}
  %0 = net.search %x, %x : (tensor<2x6xi32>, tensor<2x6xi32>) -> tensor<2x6xi32>
  return
}

// -----

func.func @bag_mean(%x: tensor<2x6xf32>, %i: tensor<3xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{bags have no mean}}
  %0 = net.reduce_bags mean %x, %i, %i, %i axis 0 : (tensor<2x6xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<3x6xf32>
  return
}

// -----

func.func @ends(%x: tensor<2x6xf32>, %i: tensor<3xi32>, %e: tensor<2xi32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{it needs as many ends as begins}}
  %0 = net.reduce_bags sum %x, %i, %i, %e axis 0 : (tensor<2x6xf32>, tensor<3xi32>, tensor<3xi32>, tensor<2xi32>) -> tensor<3x6xf32>
  return
}
