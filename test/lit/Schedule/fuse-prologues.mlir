// RUN: ferrule-opt %s --split-input-file --ferrule-lower=to=fused | FileCheck %s

!x = tensor<1x1024xf16>
!w = tensor<1024x1024xf16>
// CHECK-LABEL: @one_row(
// CHECK: net.fusion
// CHECK: net.prenormalize
// CHECK-NEXT: net.contract
// CHECK-NOT: net.fusion
func.func @one_row(%x: !x) -> !x {
  %w = net.weight "w" : !w
  %0 = net.rms_norm %x : (!x) -> !x
  %1 = net.linear %0, %w : (!x, !w) -> !x
  return %1 : !x
}

// -----

!x = tensor<1x1024xf16>
!w = tensor<1024x1024xf16>
// CHECK-LABEL: @norm_is_an_output(
// CHECK-NOT: net.prenormalize
func.func @norm_is_an_output(%x: !x) -> (!x, !x) {
  %w = net.weight "w" : !w
  %0 = net.rms_norm %x : (!x) -> !x
  %1 = net.linear %0, %w : (!x, !w) -> !x
  return %0, %1 : !x, !x
}
