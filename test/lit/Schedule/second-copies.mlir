// RUN: ferrule-opt %s --split-input-file --ferrule-lower=to=fused \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

// The kernel that makes a value stores it in both orders, with no extra launch.
// CHECK-LABEL: @output(
// CHECK: %[[BOTH:[0-9]+]]:2 = net.fusion %arg0, {{.*}} -> (tensor<2x32x12x12xf32>, tensor<2x144x32xf32>)
// CHECK: %[[Y:[0-9]+]] = net.fusion %[[BOTH]]#1,
// CHECK: return %[[BOTH]]#0, %[[Y]]
!x = tensor<2x32x12x12xf32>
!w = tensor<32x32x1x1xf32>
func.func @output(%x: !x, %w: !w) -> (!x, !x) {
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.conv %0, %w : (!x, !w) -> !x
  return %0, %1 : !x, !x
}

// -----

// As in training, one product sums over a value's columns and one over its rows.
// CHECK-LABEL: @both_ways(
// CHECK: %[[BOTH:[0-9]+]]:2 = net.fusion {{.*}} -> (tensor<128x64xf32>, tensor<1x64x128xf32>)
// CHECK: net.fusion %[[BOTH]]#0,
// CHECK: net.fusion {{.*}}%[[BOTH]]#1
!h = tensor<128x64xf32>
!w = tensor<64x64xf32>
!g = tensor<64x128xf32>
func.func @both_ways(%x: !h, %w: !w, %g: !g) -> (!h, !w) {
  %0 = net.linear %x, %w : (!h, !w) -> !h
  %1 = net.linear %0, %w : (!h, !w) -> !h
  %2 = net.matmul %g, %0 : (!g, !h) -> !w
  return %1, %2 : !h, !w
}

// -----

// No kernel makes an input, so a copy would cost a launch.
// CHECK-LABEL: @inputs(
// CHECK: net.fusion %arg0, %arg1
!h = tensor<128x64xf32>
!w = tensor<64x64xf32>
!g = tensor<64x128xf32>
func.func @inputs(%g: !g, %x: !h) -> !w {
  %0 = net.matmul %g, %x : (!g, !h) -> !w
  return %0 : !w
}
