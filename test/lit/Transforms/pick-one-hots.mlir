// RUN: ferrule-opt %s --net-pick-one-hots | FileCheck %s

!x = tensor<512x4096xf32>
!hot = tensor<512x4096xi1>
!t = tensor<512x1xi64>
!y = tensor<512xf32>

// CHECK-LABEL: @picks(
// CHECK: net.gather
// CHECK-NOT: net.reduce
func.func @picks(%x: !x, %t: !t) -> !y {
  %zero = net.constant dense<0.0> : tensor<f32>
  %0 = net.iota axis 0 : tensor<4096xi64>
  %1 = net.compare eq %t, %0 : (!t, tensor<4096xi64>) -> !hot
  %2 = net.select %1, %x, %zero : (!hot, !x, tensor<f32>) -> !x
  %3 = net.reduce sum %2 axes [1] : (!x) -> !y
  return %3 : !y
}

// The index does not start at zero.
// CHECK-LABEL: @shifted(
// CHECK: net.reduce
func.func @shifted(%x: !x, %t: !t) -> !y {
  %zero = net.constant dense<0.0> : tensor<f32>
  %0 = net.iota axis 0 from 1 : tensor<4096xi64>
  %1 = net.compare eq %t, %0 : (!t, tensor<4096xi64>) -> !hot
  %2 = net.select %1, %x, %zero : (!hot, !x, tensor<f32>) -> !x
  %3 = net.reduce sum %2 axes [1] : (!x) -> !y
  return %3 : !y
}
