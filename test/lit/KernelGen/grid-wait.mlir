// Every thread waits: the op is at the top level, where the indent is four.
// Before it there are no stores, and only invariant loads.
// RUN: ferrule-opt %s --tile-generate \
// RUN:   | FileCheck %s --strict-whitespace --implicit-check-not=tile.grid_wait

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#none = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none>
#cluster = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = cluster>
#global = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = global>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// CHECK-LABEL: tile.func @pointwise
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @pointwise schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%x: !y):
  %0 = net.exp %x : !y
  net.yield %0 : !y
}

// Its result may reuse memory that an earlier launch still reads.
// CHECK-LABEL: tile.func @reads_nothing
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @reads_nothing schedule(#tile.pointwise<threads = 32, vector = 1>) invariant [] {
^bb0(%unused: !y):
  %0 = net.constant dense<1.0> : !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @rows
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @rows schedule(#tile.rows<threads = 32, lanes = 4, vector = 1>) invariant [] {
^bb0(%0: !y):
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}

// CHECK-LABEL: tile.func @direct
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @direct schedule(#tile.direct<threads = 32, channels = 2, positions = 2>) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  net.yield %0 : !y
}

// The first weights are in flight during the wait.
// CHECK-LABEL: tile.func @stream
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: tile.load invariant %arg1[
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
// CHECK: tile.load %arg0[
tile.kernel @stream schedule(#none) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @run_time_weights
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @run_time_weights schedule(#none) invariant [] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  net.yield %0 : !y
}

// CHECK-LABEL: tile.func @weights_scaled_by_an_input
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @weights_scaled_by_an_input schedule(#none) invariant [1] {
^bb0(%x: !x, %v: !w, %s: tensor<f32>):
  %w = net.mul %v, %s : (!w, tensor<f32>) -> !w
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  net.yield %0 : !y
}

// So is a bias, and a pin keeps each group of loads together.
// CHECK-LABEL: tile.func @bias
// CHECK: tile.load invariant %arg1[
// CHECK: tile.load invariant %arg2[
// CHECK: tile.pin
// CHECK-NEXT: {{^    }}tile.grid_wait
// CHECK: tile.load %arg0[
// CHECK-NOT: math.fma
// CHECK: tile.pin
// CHECK: math.fma
tile.kernel @bias schedule(#none) invariant [1, 2] {
^bb0(%x: !x, %w: !w, %b: tensor<8xf32>):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.add %0, %b : (!y, tensor<8xf32>) -> !y
  net.yield %1 : !y
}

// A residual is fetched early, but not that early.
// CHECK-LABEL: tile.func @residual
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @residual schedule(#none) invariant [1] {
^bb0(%x: !x, %w: !w, %r: !y):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.add %0, %r : (!y, !y) -> !y
  net.yield %1 : !y
}

// CHECK-LABEL: tile.func @cluster
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @cluster schedule(#cluster) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}

// CHECK-LABEL: tile.func @global
// CHECK-NOT: {{tile.(load %|store|ticket)}}
// CHECK: {{^    }}tile.grid_wait
// CHECK-NEXT: tile.grid_trigger
tile.kernel @global schedule(#global) invariant [1] {
^bb0(%x: !x, %w: !w):
  %0 = net.contract %x by #lhs, %w by #rhs over [64] : (!x, !w) -> !y
  %1 = net.softmax %0 axes [1] : (!y) -> !y
  net.yield %1 : !y
}
