// RUN: ferrule-opt %s --net-generalize --net-fuse --split-input-file | FileCheck %s

// Each concat doubles the copies of what is before it.
// CHECK-LABEL: @doubling
// CHECK: net.fusion
// CHECK: net.fusion
func.func @doubling(%0: tensor<2xf32>) -> tensor<64xf32> {
  %1 = net.concat %0, %0 axis 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %2 = net.concat %1, %1 axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %3 = net.concat %2, %2 axis 0 : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  %4 = net.concat %3, %3 axis 0 : (tensor<16xf32>, tensor<16xf32>) -> tensor<32xf32>
  %5 = net.concat %4, %4 axis 0 : (tensor<32xf32>, tensor<32xf32>) -> tensor<64xf32>
  return %5 : tensor<64xf32>
}

// -----

// A generator writes a prologue out many times, so only a short one is fused.
// CHECK-LABEL: @long_prologue
// CHECK: net.sin
// CHECK: net.yield
// CHECK: net.cos
// CHECK-NEXT: net.contract
!t = tensor<8x8xf32>
func.func @long_prologue(%x: !t, %w: !t) -> !t {
  %0 = net.sin %x : !t
  %1 = net.cos %0 : !t
  %2 = net.linear %1, %w : (!t, !t) -> !t
  return %2 : !t
}

// -----

// Two inputs of the concat are too long for the contraction. They share the
// concat's launch, rather than take one each.
// CHECK-LABEL: @concat_of_long_ops
// CHECK: net.fusion
// CHECK-NOT: net.yield
// CHECK: net.concat
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK-NEXT: ^bb0
// CHECK-NEXT: net.contract
!t = tensor<8x8xf32>
!wide = tensor<8x16xf32>
func.func @concat_of_long_ops(%x: !t, %w: !wide) -> !t {
  %0 = net.sin %x : !t
  %1 = net.cos %x : !t
  %2 = net.concat %0, %1 axis 1 : (!t, !t) -> !wide
  %3 = net.linear %2, %w : (!wide, !wide) -> !t
  return %3 : !t
}
