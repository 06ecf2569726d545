// Only the families are checked. Their numbers belong to the cost model.
// RUN: ferrule-opt %s --net-generalize --net-fuse --tile-schedule \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!x = tensor<1x256x4xf32>
!w = tensor<256x256x5xf32>
!long = tensor<1x256x4096xf32>

// CHECK-LABEL: @elementwise(
// CHECK: net.fusion {{.*}} schedule(#tile.pointwise<{{.*}}>)
func.func @elementwise(%a: tensor<4096xf32>) -> tensor<4096xf32> {
  %0 = net.add %a, %a : (tensor<4096xf32>, tensor<4096xf32>) -> tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// The lines of a thread share its gains, unless it branches to each line's input.
// CHECK-LABEL: @gains(
// CHECK: net.fusion {{.*}} schedule(#tile.pointwise<{{.*}}, lines = 4>)
// CHECK-LABEL: @gains_of_a_concat(
// CHECK: net.fusion {{.*}} schedule(#tile.pointwise<threads = {{[0-9]+}}, vector = 8>)
!part = tensor<65536x64xf16>
!whole = tensor<65536x192xf16>
!gains = tensor<192xf16>
func.func @gains(%x: !whole, %scale: !gains, %shift: !gains) -> !whole {
  %0 = net.mul %x, %scale : (!whole, !gains) -> !whole
  %1 = net.add %0, %shift : (!whole, !gains) -> !whole
  return %1 : !whole
}
func.func @gains_of_a_concat(%a: !part, %b: !part, %c: !part, %scale: !gains, %shift: !gains) -> !whole {
  %x = net.concat %a, %b, %c axis 1 : (!part, !part, !part) -> !whole
  %0 = net.mul %x, %scale : (!whole, !gains) -> !whole
  %1 = net.add %0, %shift : (!whole, !gains) -> !whole
  return %1 : !whole
}

// CHECK-LABEL: @odd_size(
// CHECK: net.fusion {{.*}} schedule(#tile.pointwise<threads = {{[0-9]+}}, vector = 1>)
func.func @odd_size(%a: tensor<1025x3xf32>) -> tensor<3075xf32> {
  %0 = net.reshape %a : (tensor<1025x3xf32>) -> tensor<3075xf32>
  return %0 : tensor<3075xf32>
}

// CHECK-LABEL: @row_op(
// CHECK: net.fusion {{.*}} schedule(#tile.rows<{{.*}}>)
func.func @row_op(%a: tensor<64x1000xf32>) -> tensor<64x1000xf32> {
  %0 = net.softmax %a axes [1] : (tensor<64x1000xf32>) -> tensor<64x1000xf32>
  return %0 : tensor<64x1000xf32>
}

// CHECK-LABEL: @pool(
// CHECK: net.fusion {{.*}} schedule(#tile.rows<{{.*}}>)
func.func @pool(%a: tensor<1x8x64xf32>) -> tensor<1x8x32xf32> {
  %0 = net.max_pool %a window [2] stride [2] : (tensor<1x8x64xf32>) -> tensor<1x8x32xf32>
  return %0 : tensor<1x8x32xf32>
}

// CHECK-LABEL: @matrix_times_vector(
// CHECK: net.fusion {{.*}} schedule(#tile.stream<{{.*}}, exchange = none>)
func.func @matrix_times_vector(%a: tensor<1024x1024xf32>, %b: tensor<1024x1xf32>) -> tensor<1024x1xf32> {
  %0 = net.matmul %a, %b : (tensor<1024x1024xf32>, tensor<1024x1xf32>) -> tensor<1024x1xf32>
  return %0 : tensor<1024x1xf32>
}

// CHECK-LABEL: @few_positions(
// CHECK: net.fusion {{.*}} schedule(#tile.stream<{{.*}}, exchange = none>)
func.func @few_positions(%x: !x, %w: !w) -> !x {
  %0 = net.conv %x, %w padding [2] : (!x, !w) -> !x
  return %0 : !x
}

// CHECK-LABEL: @with_a_norm(
// CHECK: net.fusion {{.*}} schedule(#tile.stream<{{.*}}, exchange = {{cluster|global}}>)
func.func @with_a_norm(%x: !x, %w: !w) -> !x {
  %0 = net.conv %x, %w padding [2] : (!x, !w) -> !x
  %1 = net.group_norm %0 groups 8 : (!x) -> !x
  return %1 : !x
}

// CHECK-LABEL: @many_positions(
// CHECK: net.fusion {{.*}} schedule(#tile.gemm<{{.*}}>)
func.func @many_positions(%x: !long, %w: !w) -> !long {
  %0 = net.conv %x, %w padding [2] : (!long, !w) -> !long
  return %0 : !long
}

// CHECK-LABEL: @depthwise(
// CHECK: net.fusion {{.*}} schedule(#tile.direct<{{.*}}>)
func.func @depthwise(%x: !long, %w: tensor<256x1x5xf32>) -> !long {
  %0 = net.conv %x, %w padding [2] groups 256 : (!long, tensor<256x1x5xf32>) -> !long
  return %0 : !long
}

// Only a layer that can start during another launch has a use for a stash.
// CHECK-LABEL: @chain(
// CHECK: net.fusion {{.*}} schedule(#tile.stream<{{.*}}, exchange = none>)
// CHECK: net.fusion {{.*}} schedule(#tile.stream<{{.*}}, stashed = {{[0-9]+}}>)
func.func @chain(%x: tensor<1x1024x4xf32>) -> tensor<1x1024x4xf32> {
  %w = net.weight "w" : tensor<1024x1024x5xf32>
  %v = net.weight "v" : tensor<1024x1024x5xf32>
  %0 = net.conv %x, %w padding [2] : (tensor<1x1024x4xf32>, tensor<1024x1024x5xf32>) -> tensor<1x1024x4xf32>
  %1 = net.conv %0, %v padding [2] : (tensor<1x1024x4xf32>, tensor<1024x1024x5xf32>) -> tensor<1x1024x4xf32>
  return %1 : tensor<1x1024x4xf32>
}
