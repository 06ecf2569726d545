// RUN: ferrule-opt %s --net-generalize --net-merge-products | FileCheck %s --implicit-check-not=net.contract
// RUN: ferrule-opt %s --net-generalize --net-merge-products=max-bytes=1000 | FileCheck %s --check-prefix=LIMIT

!x = tensor<2x16xf32>
!w = tensor<8x16xf32>
!y = tensor<2x8xf32>

// CHECK-LABEL: @one_input(
// CHECK: %[[W:.*]] = net.concat {{.*}} axis 0 {{.*}} -> tensor<13x16xf32>
// CHECK: %[[ALL:.*]] = net.contract %arg0 {{.*}}, %[[W]] by {{.*}} -> tensor<2x13xf32>
// CHECK: %[[A:.*]] = net.slice %[[ALL]] start [0, 0] {{.*}} -> tensor<2x8xf32>
// CHECK: %[[B:.*]] = net.slice %[[ALL]] start [0, 8] {{.*}} -> tensor<2x5xf32>
// CHECK: return %[[A]], %[[B]]

// LIMIT-LABEL: @one_input(
// LIMIT: net.concat
// LIMIT-NOT: net.concat
func.func @one_input(%x: !x) -> (!y, tensor<2x5xf32>) {
  %v = net.weight "v" : !w
  %0 = net.linear %x, %v : (!x, !w) -> !y
  %w = net.weight "w" : tensor<5x16xf32>
  %1 = net.linear %x, %w : (!x, tensor<5x16xf32>) -> tensor<2x5xf32>
  return %0, %1 : !y, tensor<2x5xf32>
}

// These weights come to 1,024 bytes.
// CHECK-LABEL: @larger_weights(
// CHECK: net.contract {{.*}} -> tensor<2x16xf32>
func.func @larger_weights(%x: !x) -> (!y, !y) {
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %x, %v : (!x, !w) -> !y
  %1 = net.linear %x, %w : (!x, !w) -> !y
  return %0, %1 : !y, !y
}

// Another input, a weight that is an input, and a row op to finish.
// CHECK-LABEL: @no_partner(
// CHECK-COUNT-4: net.contract {{.*}} -> tensor<2x8xf32>
func.func @no_partner(%x: !x, %other: !x, %given: !w) -> (!y, !y, !y, !y) {
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %x, %v : (!x, !w) -> !y
  %1 = net.linear %other, %w : (!x, !w) -> !y
  %2 = net.linear %x, %given : (!x, !w) -> !y
  %3 = net.linear %x, %w : (!x, !w) -> !y
  %4 = net.softmax %3 axes [1] : (!y) -> !y
  return %0, %1, %2, %4 : !y, !y, !y, !y
}

// CHECK-LABEL: @many_positions(
// CHECK-COUNT-2: net.contract {{.*}} -> tensor<65x2xf32>
func.func @many_positions(%x: tensor<65x16xf32>) -> (tensor<65x2xf32>, tensor<65x2xf32>) {
  %v = net.weight "v" : !x
  %w = net.weight "w" : !x
  %0 = net.linear %x, %v : (tensor<65x16xf32>, !x) -> tensor<65x2xf32>
  %1 = net.linear %x, %w : (tensor<65x16xf32>, !x) -> tensor<65x2xf32>
  return %0, %1 : tensor<65x2xf32>, tensor<65x2xf32>
}

// Later launches take more.
// CHECK-LABEL: @later_ones(
// CHECK: net.contract {{.*}} -> tensor<2x32xf32>

// LIMIT-LABEL: @later_ones(
// LIMIT: net.contract {{.*}} -> tensor<2x8xf32>
// LIMIT: net.contract {{.*}} -> tensor<2x24xf32>
func.func @later_ones(%x: !x) -> (!y, !y, !y, !y) {
  %t = net.weight "t" : !w
  %u = net.weight "u" : !w
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %x, %t : (!x, !w) -> !y
  %1 = net.linear %x, %u : (!x, !w) -> !y
  %2 = net.linear %x, %v : (!x, !w) -> !y
  %3 = net.linear %x, %w : (!x, !w) -> !y
  return %0, %1, %2, %3 : !y, !y, !y, !y
}
