// Conv1d -> GroupNorm -> Mish, the building block of Diffusion Policy's U-Net,
// at its widest: 21 MB of weights for four positions. It becomes one kernel.
!activations = tensor<1x1024x4xf32>
!filters = tensor<1024x1024x5xf32>
!channels = tensor<1024xf32>

func.func @conv1d_block(%x: !activations {net.name = "x"})
    -> (!activations {net.name = "y"}) {
  %weight = net.weight "conv.weight" : !filters
  %bias = net.weight "conv.bias" : !channels
  %scale = net.weight "norm.weight" : !channels
  %shift = net.weight "norm.bias" : !channels

  %conv = net.conv %x, %weight, %bias padding [2]
      : (!activations, !filters, !channels) -> !activations
  %norm = net.group_norm %conv groups 8 scale %scale shift %shift
      : (!activations, !channels, !channels) -> !activations
  %y = net.mish %norm : !activations
  return %y : !activations
}
