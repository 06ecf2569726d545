// RUN: ferrule-opt %s --net-hoist-passes | FileCheck %s --implicit-check-not=net.each

!t = tensor<8xf32>
!odd = tensor<3xf32>
!large = tensor<4096x1024xf32>
!i = tensor<i64>

// CHECK-LABEL: @row_where_it_lies(
// CHECK-NOT: net.gather
// CHECK: %[[TABLE:.*]] = net.stored %arg1
// CHECK-NEXT: net.each %[[TABLE]] at
func.func @row_where_it_lies(%x: !t, %table: tensor<5x8xf32>) -> !t {
  %pass, %c = net.enter %x count 4 id 0 : (!t) -> (!i, !t)
  %0 = net.gather %table, %pass axis 0 : (tensor<5x8xf32>, !i) -> !t
  %1 = net.add %c, %0 : (!t, !t) -> !t
  %2 = net.leave %1 at %pass : (!t, !i) -> !t
  return %2 : !t
}

// CHECK-LABEL: @odd_rows_are_padded(
// CHECK: net.pad {{.*}} -> tensor<4x4xf32>
// CHECK: net.each {{.*}} -> tensor<3xf32>
func.func @odd_rows_are_padded(%x: !odd, %table: tensor<4x3xf32>) -> !odd {
  %pass, %c = net.enter %x count 4 id 0 : (!odd) -> (!i, !odd)
  %0 = net.gather %table, %pass axis 0 : (tensor<4x3xf32>, !i) -> !odd
  %1 = net.add %c, %0 : (!odd, !odd) -> !odd
  %2 = net.leave %1 at %pass : (!odd, !i) -> !odd
  return %2 : !odd
}

// Only the last table is read in the loop, and work on the carried value stays.
// CHECK-LABEL: @all_passes_at_once(
// CHECK: net.contract {{.*}} -> tensor<4x8xf32>
// CHECK: net.softmax {{.*}} axes [1] : (tensor<4x8xf32>)
// CHECK: %[[ROW:.*]] = net.each
// CHECK-NEXT: net.mul %{{.*}}, %[[ROW]] : (tensor<8xf32>, tensor<8xf32>)
func.func @all_passes_at_once(%x: !t, %table: tensor<4x8xf32>, %w: tensor<8x8xf32>) -> !t {
  %pass, %c = net.enter %x count 4 id 0 : (!t) -> (!i, !t)
  %0 = net.gather %table, %pass axis 0 : (tensor<4x8xf32>, !i) -> !t
  %1 = net.contract %0 by affine_map<(n, k) -> (k)>, %w by affine_map<(n, k) -> (n, k)>
      over [8] : (!t, tensor<8x8xf32>) -> !t
  %2 = net.softmax %1 axes [0] : (!t) -> !t
  %3 = net.mul %c, %2 : (!t, !t) -> !t
  %4 = net.leave %3 at %pass : (!t, !i) -> !t
  return %4 : !t
}

// CHECK-LABEL: @table_is_carried(
// CHECK: net.gather {{.*}} -> tensor<f32>
func.func @table_is_carried(%x: !t) -> !t {
  %pass, %c = net.enter %x count 4 id 0 : (!t) -> (!i, !t)
  %0 = net.gather %c, %pass axis 0 : (!t, !i) -> tensor<f32>
  %1 = net.add %c, %0 : (!t, tensor<f32>) -> !t
  %2 = net.leave %1 at %pass : (!t, !i) -> !t
  return %2 : !t
}

// CHECK-LABEL: @table_would_be_too_large(
// CHECK: net.each {{.*}} -> tensor<f32>
// CHECK: net.softmax {{.*}} -> tensor<4096x1024xf32>
func.func @table_would_be_too_large(%x: !large) -> !large {
  %pass, %c = net.enter %x count 3 id 0 : (!large) -> (!i, !large)
  %0 = net.cast %pass : (!i) -> tensor<f32>
  %1 = net.mul %x, %0 : (!large, tensor<f32>) -> !large
  %2 = net.softmax %1 axes [1] : (!large) -> !large
  %3 = net.add %c, %2 : (!large, !large) -> !large
  %4 = net.leave %3 at %pass : (!large, !i) -> !large
  return %4 : !large
}
