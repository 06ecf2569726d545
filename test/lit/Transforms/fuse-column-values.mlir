// RUN: ferrule-opt %s --net-generalize --net-fuse | FileCheck %s --implicit-check-not=net.fusion

!y = tensor<32x64x56x56xf32>
!w = tensor<64x64x1x1xf32>
!c = tensor<64xf32>

// A tile works out each channel's gain once, so it is inlined at any size.
// CHECK-LABEL: @run_time_statistics(
// CHECK: net.fusion
// CHECK-DAG: net.contract
// CHECK-DAG: net.rsqrt
// CHECK: net.relu
func.func @run_time_statistics(%x: !y, %w: !w, %m: !c, %v: !c, %g: !c, %s: !c) -> !y {
  %0 = net.conv %x, %w : (!y, !w) -> !y
  %1 = net.batch_norm %0 mean %m variance %v scale %g shift %s : (!y, !c, !c, !c, !c) -> !y
  %2 = net.relu %1 : !y
  return %2 : !y
}

// A pointwise kernel would repeat it for every element.
// CHECK-LABEL: @no_contraction(
// CHECK: net.fusion
// CHECK: net.rsqrt
// CHECK: net.fusion
func.func @no_contraction(%x: !y, %m: !c, %v: !c) -> !y {
  %0 = net.batch_norm %x mean %m variance %v : (!y, !c, !c) -> !y
  return %0 : !y
}
