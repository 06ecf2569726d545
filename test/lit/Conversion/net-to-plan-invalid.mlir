// RUN: ferrule-opt %s --net-to-plan --split-input-file --verify-diagnostics

func.func @unfused(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{is not in a fusion; run --net-fuse first}}
  %y = net.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @unscheduled(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{has no schedule; run --tile-schedule first}}
  %y = net.fusion %x : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: tensor<8xf32>):
    net.yield %a : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @wrong_schedule(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{'vector' must divide the number of elements}}
  %y = net.fusion %x schedule(#tile.pointwise<threads = 32, vector = 16>) : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: tensor<8xf32>):
    net.yield %a : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @input_as_output(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{output 0 has no fusion of its own; run --net-fuse first}}
  return %x : tensor<8xf32>
}

// -----

func.func @output_twice(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %y = net.fusion %x schedule(#tile.pointwise<threads = 32, vector = 1>) : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: tensor<8xf32>):
    net.yield %a : tensor<8xf32>
  }
  // expected-error @+1 {{output 1 has no fusion of its own; run --net-fuse first}}
  return %y, %y : tensor<8xf32>, tensor<8xf32>
}

// -----

func.func @prepared_output() -> tensor<8xf32> {
  %w = net.weight "w" : tensor<8xf32>
  %y = net.fusion %w schedule(#tile.pointwise<threads = 32, vector = 1>) : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: tensor<8xf32>):
    net.yield %a : tensor<8xf32>
  }
  %p = net.prepared %y : tensor<8xf32>
  // expected-error @+1 {{output 0 has no fusion of its own; run --net-fuse first}}
  return %y : tensor<8xf32>
}
