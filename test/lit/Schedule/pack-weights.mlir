// RUN: ferrule-opt %s --tile-pack-weights --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=net.prepared

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
#pointwise = #tile.pointwise<threads = 32, vector = 1>
#stream = #tile.stream<channels = 2, positions = 4, lanes = 32, groups = 1, unroll = 1, exchange = none>
!x = tensor<4x64xf32>
!w = tensor<8x64xf32>
!y = tensor<4x8xf32>

// A thread's two channels become adjacent, then its lanes, and then the blocks.
// CHECK-LABEL: @weight(
// CHECK: %[[W:[a-z0-9]+]] = net.weight
// CHECK: %[[PACKER:[a-z0-9]+]] = net.fusion %[[W]] schedule(#tile.pointwise
// CHECK: net.remap {{.*}} -> tensor<2x1x4x32x2xf32>
// CHECK: %[[PACKED:[a-z0-9]+]] = net.prepared %[[PACKER]]
// CHECK: net.fusion %arg0, %[[PACKED]] schedule(#tile.stream
// CHECK: net.contract {{.*}} -> (d2 floordiv 32, {{.*}}, d1 floordiv 2, d2 mod 32, d1 mod 2)> over [64]
func.func @weight(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// Views of the weight move into the packing.
// CHECK-LABEL: @view(
// CHECK: %[[V:[a-z0-9]+]] = net.slice
// CHECK-NEXT: net.remap %[[V]]
// CHECK: net.prepared
// CHECK-NOT: net.slice
// CHECK: net.contract
func.func @view(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %v = net.slice %b start [7, 0] step [-1, 1] : (!w) -> !w
    %0 = net.contract %a by #lhs, %v by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// Only the packed copy is kept.
// CHECK-LABEL: @prepared(
// CHECK: %[[E:[a-z0-9]+]] = net.fusion
// CHECK: %[[PACKER:[a-z0-9]+]] = net.fusion %[[E]]
// CHECK: net.prepared %[[PACKER]]
func.func @prepared(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %e = net.fusion %w schedule(#pointwise) : (!w) -> !w {
  ^bb0(%a: !w):
    %0 = net.exp %a : !w
    net.yield %0 : !w
  }
  %p = net.prepared %e : !w
  %y = net.fusion %x, %p schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// CHECK-LABEL: @run_time_weight(
// CHECK-NEXT: net.fusion %arg0, %arg1 schedule
func.func @run_time_weight(%x: !x, %w: !w) -> !y {
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// CHECK-LABEL: @computed_in_the_kernel(
// CHECK: %[[W:[a-z0-9]+]] = net.weight
// CHECK-NEXT: net.fusion %arg0, %[[W]] schedule
func.func @computed_in_the_kernel(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#stream) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %v = net.exp %b : !w
    %0 = net.contract %a by #lhs, %v by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// CHECK-LABEL: @not_streamed(
// CHECK: %[[W:[a-z0-9]+]] = net.weight
// CHECK-NEXT: net.fusion %arg0, %[[W]] schedule
func.func @not_streamed(%x: !x) -> !y {
  %w = net.weight "w" : !w
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 2, positions = 2>) : (!x, !w) -> !y {
  ^bb0(%a: !x, %b: !w):
    %0 = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !w) -> !y
    net.yield %0 : !y
  }
  return %y : !y
}

// Adjacent threads take adjacent channels, and so find their weights adjacent.
// CHECK-LABEL: @depthwise_last(
// CHECK: %[[PACKER:[a-z0-9]+]] = net.fusion {{.*}} -> tensor<1x3x16xf32>
// CHECK: %[[PACKED:[a-z0-9]+]] = net.prepared %[[PACKER]]
// CHECK: net.fusion %arg0, %[[PACKED]] schedule(#tile.direct
!line = tensor<100x16xf32>
!taps = tensor<16x3xf32>
func.func @depthwise_last(%x: !line) -> !line {
  %w = net.weight "w" : !taps
  %y = net.fusion %x, %w schedule(#tile.direct<threads = 32, channels = 4, positions = 2>)
      : (!line, !taps) -> !line {
  ^bb0(%a: !line, %b: !taps):
    %0 = net.contract %a by affine_map<(x, c, k, t) -> (x + t - 1, c)>,
        %b by affine_map<(x, c, k, t) -> (c, t)> over [1, 3] : (!line, !taps) -> !line
    net.yield %0 : !line
  }
  return %y : !line
}
