// RUN: ferrule-opt %s --net-generalize --net-merge-sums=min-bytes=0 | FileCheck %s

!x = tensor<5x8xf32>
!w = tensor<16x8xf32>
!y = tensor<5x16xf32>

// CHECK-LABEL: @two_products(
// CHECK: %[[BOTH:[0-9]+]] = net.concat %arg0, %arg1
// CHECK: %[[STORED:[0-9]+]] = net.stored %[[BOTH]]
// CHECK: net.contract %[[STORED]] {{.*}} over [16]
// CHECK-NOT: net.contract
func.func @two_products(%a: !x, %b: !x) -> !y {
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %a, %v : (!x, !w) -> !y
  %1 = net.linear %b, %w : (!x, !w) -> !y
  %2 = net.add %0, %1 : (!y, !y) -> !y
  return %2 : !y
}

// Weights that are inputs would be joined in each run.
// CHECK-LABEL: @weights_as_inputs(
// CHECK-COUNT-2: net.contract {{.*}} over [8]
func.func @weights_as_inputs(%a: !x, %b: !x, %w: !w) -> !y {
  %0 = net.linear %a, %w : (!x, !w) -> !y
  %1 = net.linear %b, %w : (!x, !w) -> !y
  %2 = net.add %0, %1 : (!y, !y) -> !y
  return %2 : !y
}

// The concat would be larger than the product that it saves.
// CHECK-LABEL: @narrowing(
// CHECK-COUNT-2: net.contract {{.*}} over [16]
func.func @narrowing(%a: !y, %b: !y) -> !x {
  %w = net.weight "w" : tensor<8x16xf32>
  %0 = net.linear %a, %w : (!y, tensor<8x16xf32>) -> !x
  %1 = net.linear %b, %w : (!y, tensor<8x16xf32>) -> !x
  %2 = net.add %0, %1 : (!x, !x) -> !x
  return %2 : !x
}

// Codes must stay bytes.
// CHECK-LABEL: @quantized(
// CHECK-COUNT-2: net.contract {{.*}} over [8]
func.func @quantized(%a: !x, %b: !x) -> !y {
  %codes = net.weight "w" : tensor<16x8xi8>
  %w = net.cast %codes : (tensor<16x8xi8>) -> !w
  %0 = net.linear %a, %w : (!x, !w) -> !y
  %1 = net.linear %b, %w : (!x, !w) -> !y
  %2 = net.add %0, %1 : (!y, !y) -> !y
  return %2 : !y
}
