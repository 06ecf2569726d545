// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func @no_stride(%a: tensor<1x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{a pool needs a 'stride'}}
  %0 = net.max_pool %a window [2] : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>
  return
}

// -----

func.func @input_rank(%a: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the input needs a batch, channels and 1 to 3 spatial dimensions, got rank 2}}
  %0 = net.avg_pool %a window [2] stride [2] : (tensor<4x8xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @window_rank(%a: tensor<1x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'window' needs one entry for each of 1 spatial dimensions, got 2}}
  %0 = net.max_pool %a window [2, 2] stride [2] : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>
  return
}

// -----

func.func @empty_window(%a: tensor<1x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'window' must be at least 1, got [0]}}
  %0 = net.max_pool %a window [0] stride [2] : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>
  return
}

// -----

func.func @padding(%a: tensor<1x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{padding must be less than the window (2), got 2}}
  %0 = net.avg_pool %a window [2] stride [2] padding_end [2] : (tensor<1x4x8xf32>) -> tensor<1x4x5xf32>
  return
}

// -----

func.func @large_window(%a: tensor<1x4x8xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{the window spans 9 elements}}
  %0 = net.max_pool %a window [9] stride [1] : (tensor<1x4x8xf32>) -> tensor<1x4x1xf32>
  return
}
