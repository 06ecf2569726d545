// The smallest program: y = x + 1. Its time is the cost of one graph launch.
func.func @add_one(%x: tensor<32xf32> {net.name = "x"})
    -> (tensor<32xf32> {net.name = "y"}) {
  %one = net.constant dense<1.0> : tensor<f32>
  %y = net.add %x, %one : (tensor<32xf32>, tensor<f32>) -> tensor<32xf32>
  return %y : tensor<32xf32>
}
