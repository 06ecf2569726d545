// What the kept artifact with named dimensions is compiled from. TMA reads its
// input, whose last axis varies, and an output's axis is a multiple of a size.
// Tests compute its results themselves, so it must not change.
!x = tensor<2x72x64xf16>
!y = tensor<2x72x72xf16>

func.func @gram(%x: !x {net.name = "x", net.dims = ["b", "m", "k"]})
    -> (!y {net.name = "gram"}, tensor<4xf16> {net.name = "peaks"})
    attributes {net.ranges = {b = [1, 4], m = [1, 256], k = [1, 64]}} {
  %y = net.matmul %x, %x transpose_rhs : (!x, !x) -> !y
  %peak = net.reduce max %x axes [1, 2] : (!x) -> tensor<2xf16>
  %column = net.reshape %peak : (tensor<2xf16>) -> tensor<2x1xf16>
  %twice = net.broadcast %column : (tensor<2x1xf16>) -> tensor<2x2xf16>
  %peaks = net.reshape %twice : (tensor<2x2xf16>) -> tensor<4xf16>
  return %y, %peaks : !y, tensor<4xf16>
}
