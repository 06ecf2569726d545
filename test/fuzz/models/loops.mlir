// Two loops, one inside the other, around a streamed weight.
func.func @loops(%x: tensor<2x32xf32> {net.name = "x"}) -> (tensor<2x32xf32> {net.name = "y"}) {
  %w = net.weight "w" : tensor<32x32xf32>
  %0 = net.loop %x count 3 : (tensor<2x32xf32>) -> tensor<2x32xf32> {
  ^bb0(%i: tensor<i64>, %a: tensor<2x32xf32>):
    %1 = net.loop %a count 2 : (tensor<2x32xf32>) -> tensor<2x32xf32> {
    ^bb0(%j: tensor<i64>, %b: tensor<2x32xf32>):
      %2 = net.linear %b, %w : (tensor<2x32xf32>, tensor<32x32xf32>) -> tensor<2x32xf32>
      %3 = net.tanh %2 : tensor<2x32xf32>
      net.yield %3 : tensor<2x32xf32>
    }
    %4 = net.cast %i : (tensor<i64>) -> tensor<f32>
    %5 = net.add %1, %4 : (tensor<2x32xf32>, tensor<f32>) -> tensor<2x32xf32>
    net.yield %5 : tensor<2x32xf32>
  }
  return %0 : tensor<2x32xf32>
}
