// Conv2d -> BatchNorm -> ReLU, as in ResNet-50: 3x3 filters on a batch of 32
// images of 28x28, channels first.
!images = tensor<32x128x28x28xf32>
!features = tensor<32x128x26x26xf32>
!filters = tensor<128x128x3x3xf32>
!channels = tensor<128xf32>

func.func @conv_bn_relu(%x: !images {net.name = "x"})
    -> (!features {net.name = "y"}) {
  %weight = net.weight "conv.weight" : !filters
  %mean = net.weight "norm.running_mean" : !channels
  %variance = net.weight "norm.running_var" : !channels
  %scale = net.weight "norm.weight" : !channels
  %shift = net.weight "norm.bias" : !channels

  %conv = net.conv %x, %weight : (!images, !filters) -> !features
  %norm = net.batch_norm %conv mean %mean variance %variance
      scale %scale shift %shift
      : (!features, !channels, !channels, !channels, !channels) -> !features
  %y = net.relu %norm : !features
  return %y : !features
}
