// A training step, with dropout and states.
func.func @step(%x: tensor<4x8xf32> {net.name = "x"}) -> (tensor<4x8xf32> {net.name = "y"}, tensor<8x8xf32> {net.updates = "w"}) {
  %w = net.state "w" : tensor<8x8xf32>
  %random = net.state "random" starts dense<0> : tensor<2xi64>
  %0 = net.linear %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %1 = net.random %random stream 0 : (tensor<2xi64>) -> tensor<4x8xf32>
  %2 = net.dropout %0, %1 rate 0.25 : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %3 = net.mish %2 : tensor<4x8xf32>
  %4 = net.gradient %3 wrt %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %5 = net.sub %w, %4 : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %3, %5 : tensor<4x8xf32>, tensor<8x8xf32>
}
