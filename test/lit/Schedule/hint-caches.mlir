// RUN: ferrule-opt %s --net-generalize --net-flatten-loops --net-fuse --tile-schedule --tile-hint-caches \
// RUN:   | FileCheck %s --implicit-check-not=tile.backwards --implicit-check-not=tile.evict_first

!large = tensor<8192x1024xf32>
!small = tensor<512x1024xf32>
!x = tensor<1x4096xf16>
!w = tensor<4096x4096xf16>

// CHECK-LABEL: @each_starts_where_the_last_ended(
// CHECK: net.fusion
// CHECK: net.fusion {{.*}} {tile.backwards}
// CHECK: net.fusion
// CHECK: net.fusion {{.*}} {tile.backwards}
func.func @each_starts_where_the_last_ended(%x: !large) -> !large {
  %0 = net.softmax %x axes [1] : (!large) -> !large
  %1 = net.softmax %0 axes [1] : (!large) -> !large
  %2 = net.softmax %1 axes [1] : (!large) -> !large
  %3 = net.softmax %2 axes [1] : (!large) -> !large
  return %3 : !large
}

// CHECK-LABEL: @activations_that_fit(
func.func @activations_that_fit(%x: !small) -> !small {
  %0 = net.softmax %x axes [1] : (!small) -> !small
  %1 = net.softmax %0 axes [1] : (!small) -> !small
  return %1 : !small
}

// CHECK-LABEL: @weights_that_fit(
func.func @weights_that_fit(%x: !x) -> !x {
  %w = net.weight "w" : !w
  %0 = net.linear %x, %w : (!x, !w) -> !x
  return %0 : !x
}

// The weight that two launches read is left alone.
// CHECK-LABEL: @weights_that_do_not(
// CHECK-COUNT-2: net.fusion {{.*}} {tile.evict_first = array<i64: 1>}
func.func @weights_that_do_not(%x: !x) -> !x {
  %u = net.weight "u" : !w
  %v = net.weight "v" : !w
  %w = net.weight "w" : !w
  %0 = net.linear %x, %u : (!x, !w) -> !x
  %1 = net.linear %0, %v : (!x, !w) -> !x
  %2 = net.linear %1, %w : (!x, !w) -> !x
  %3 = net.linear %2, %w : (!x, !w) -> !x
  return %3 : !x
}
