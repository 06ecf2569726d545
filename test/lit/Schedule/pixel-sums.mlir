// RUN: ferrule-opt %s --ferrule-lower="to=block" | FileCheck %s

// The weight's gradient has TMA walk the windows of its input, with the pixels
// for K. Neither operand is copied into another order first.
// CHECK-NOT: tile.func @{{(remap|transpose)}}
// CHECK: tile.descriptor {{.*}} extents [64, 16, 16, 8] {{.*}} steps
// CHECK: tile.descriptor {{.*}} extents [64, 2048] strides [1, 64]
!x = tensor<8x64x16x16xf16>
!w = tensor<64x64x3x3xf16>
func.func @main(%pixels: tensor<8x16x16x64xf16>, %slopes: tensor<8x16x16x64xf16>) -> !w {
  %w = net.weight "w" : !w
  %x = net.transpose %pixels order [0, 3, 1, 2] : (tensor<8x16x16x64xf16>) -> !x
  %g = net.transpose %slopes order [0, 3, 1, 2] : (tensor<8x16x16x64xf16>) -> !x
  %y = net.conv %x, %w padding [1, 1] : (!x, !w) -> !x
  %loss = net.mul %y, %g : (!x, !x) -> !x
  %dw = net.gradient %loss wrt %w : (!x, !w) -> !w
  return %dw : !w
}
