// Sixteen small matrix products in f16, summed in f32. Both operands are
// inputs, so neither can be packed beforehand.
!lhs = tensor<16x64x128xf16>
!rhs = tensor<16x128x64xf16>
!product = tensor<16x64x64xf16>

func.func @batched_matmul(%a: !lhs {net.name = "a"}, %b: !rhs {net.name = "b"})
    -> (!product {net.name = "y"}) {
  %y = net.matmul %a, %b : (!lhs, !rhs) -> !product
  return %y : !product
}
