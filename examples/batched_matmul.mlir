// A batch of matrix products in f16, summed in f32. Both operands are inputs, so
// neither can be packed beforehand. All four sizes may vary: the types give the
// defaults, and `--dim b=32 --dim k=256` picks others.
!lhs = tensor<16x64x128xf16>
!rhs = tensor<16x128x64xf16>
!product = tensor<16x64x64xf16>

func.func @batched_matmul(%a: !lhs {net.name = "a", net.dims = ["b", "m", "k"]},
                          %b: !rhs {net.name = "b", net.dims = ["b", "k", "n"]})
    -> (!product {net.name = "y"})
    attributes {net.ranges = {b = [1, 256], m = [1, 2048], n = [1, 2048], k = [1, 2048]}} {
  %y = net.matmul %a, %b : (!lhs, !rhs) -> !product
  return %y : !product
}
