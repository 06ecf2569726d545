// RUN: ferrule-opt %s --net-fuse --split-input-file --verify-diagnostics

func.func @layer_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{is not a general form; run --net-generalize first}}
  %y = net.rms_norm %x : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// expected-error @+1 {{a model needs at least one output}}
func.func @not_a_model() {
  return
}
