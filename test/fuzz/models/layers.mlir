// Tensor-core products, with a folded norm and a residual.
func.func @layers(%x: tensor<2x16x8x8xf32> {net.name = "x"}) -> (tensor<2x16x64xf32> {net.name = "y"}) {
  %w = net.weight "w" : tensor<16x16x3x3xf32>
  %mean = net.weight "mean" : tensor<16xf32>
  %variance = net.weight "variance" : tensor<16xf32>
  %0 = net.conv %x, %w padding [1, 1] : (tensor<2x16x8x8xf32>, tensor<16x16x3x3xf32>) -> tensor<2x16x8x8xf32>
  %1 = net.batch_norm %0 mean %mean variance %variance : (tensor<2x16x8x8xf32>, tensor<16xf32>, tensor<16xf32>) -> tensor<2x16x8x8xf32>
  %2 = net.relu %1 : tensor<2x16x8x8xf32>
  %3 = net.add %2, %x : (tensor<2x16x8x8xf32>, tensor<2x16x8x8xf32>) -> tensor<2x16x8x8xf32>
  %4 = net.reshape %3 : (tensor<2x16x8x8xf32>) -> tensor<2x16x64xf32>
  %m = net.weight "m" : tensor<64x64xf32>
  %5 = net.linear %4, %m : (tensor<2x16x64xf32>, tensor<64x64xf32>) -> tensor<2x16x64xf32>
  return %5 : tensor<2x16x64xf32>
}
