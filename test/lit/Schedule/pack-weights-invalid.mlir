// RUN: ferrule-opt %s --tile-pack-weights --split-input-file --verify-diagnostics

func.func @unscheduled(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{has no schedule; run --tile-schedule first}}
  %y = net.fusion %x : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%a: tensor<8xf32>):
    net.yield %a : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}
