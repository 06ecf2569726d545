// RUN: ferrule-opt %s --net-generalize --net-pack-codes --net-hoist-weights | FileCheck %s

!w = tensor<64x512xf32>
!g = tensor<64x4x128xf32>

// The mask shows that the codes have 4 bits. Only words and scales are prepared.
// CHECK-LABEL: @nibbles(
// CHECK-NOT: net.prepared {{.*}} : tensor<64x512xf32>
// CHECK-DAG: net.prepared {{.*}} : tensor<64x64xi32>
// CHECK-DAG: net.prepared {{.*}} : tensor<64x4xf32>
// CHECK-NOT: net.prepared
// CHECK: %[[CODES:.*]] = net.unpack {{.*}} bits 4
// CHECK-NEXT: %[[WEIGHTS:.*]] = net.mul %[[CODES]]
// CHECK-NEXT: net.contract %arg0 by #{{.*}}, %[[WEIGHTS]]
func.func @nibbles(%x: tensor<1x512xf32>) -> tensor<1x64xf32> {
  %w = net.weight "w" : tensor<64x4x128xi32>
  %t = net.weight "scales" : tensor<64x4x1xf32>
  %mask = net.constant dense<15> : tensor<i32>
  %0 = net.and %w, %mask : (tensor<64x4x128xi32>, tensor<i32>) -> tensor<64x4x128xi32>
  %1 = net.cast %0 : (tensor<64x4x128xi32>) -> !g
  %2 = net.mul %1, %t : (!g, tensor<64x4x1xf32>) -> !g
  %3 = net.reshape %2 : (!g) -> !w
  %4 = net.linear %x, %3 : (tensor<1x512xf32>, !w) -> tensor<1x64xf32>
  return %4 : tensor<1x64xf32>
}

// CHECK-LABEL: @across(
// CHECK: net.unpack {{.*}} bits 8 {{.*}} -> tensor<64x512xf32>
func.func @across(%x: tensor<20x512xf32>) -> tensor<20x64xf32> {
  %w = net.weight "w" : tensor<512x64xi8>
  %0 = net.cast %w : (tensor<512x64xi8>) -> tensor<512x64xf32>
  %1 = net.matmul %x, %0 : (tensor<20x512xf32>, tensor<512x64xf32>) -> tensor<20x64xf32>
  return %1 : tensor<20x64xf32>
}

// CHECK-LABEL: @many_rows(
// CHECK-NOT: net.unpack
func.func @many_rows(%x: tensor<4096x512xf32>) -> tensor<4096x64xf32> {
  %w = net.weight "w" : tensor<64x512xi8>
  %0 = net.cast %w : (tensor<64x512xi8>) -> !w
  %1 = net.linear %x, %0 : (tensor<4096x512xf32>, !w) -> tensor<4096x64xf32>
  return %1 : tensor<4096x64xf32>
}

// CHECK-LABEL: @a_scale_for_each(
// CHECK-NOT: net.unpack
func.func @a_scale_for_each(%x: tensor<1x512xf32>) -> tensor<1x64xf32> {
  %w = net.weight "w" : tensor<64x512xi8>
  %t = net.weight "scales" : tensor<512xf32>
  %0 = net.cast %w : (tensor<64x512xi8>) -> !w
  %1 = net.mul %0, %t : (!w, tensor<512xf32>) -> !w
  %2 = net.linear %x, %1 : (tensor<1x512xf32>, !w) -> tensor<1x64xf32>
  return %2 : tensor<1x64xf32>
}
