// RUN: ferrule-opt %s --net-generalize --net-multiply-bytes | FileCheck %s
// RUN: ferrule-opt %s --net-generalize --net-multiply-bytes=strict | FileCheck %s --check-prefix=STRICT
// RUN: not ferrule-opt %s --net-set-target=target=sm_80 --net-multiply-bytes 2>&1 \
// RUN:   | FileCheck %s --check-prefix=AMPERE

!m = tensor<64x64xf32>
!q = tensor<64x64xi8>
!s = tensor<f32>

// Both scales, a gain and the next layer's scale become one factor, and unsigned codes need no ReLU.
// CHECK-LABEL: @layer(
// CHECK: %[[SUMS:.*]] = net.contract %arg0 {{.*}} (tensor<64x64xi8>, tensor<64x64xi8>) -> tensor<64x64xi32>
// CHECK: %[[WIDE:.*]] = net.cast %[[SUMS]]
// CHECK: %[[SCALED:.*]] = net.mul %[[WIDE]], %{{.*}} : (tensor<64x64xf32>, tensor<1x64xf32>)
// CHECK: %[[SHIFTED:.*]] = net.add %[[SCALED]]
// CHECK-NOT: net.relu
// CHECK: net.quantize %[[SHIFTED]]
func.func @layer(%x: !q) -> tensor<64x64xui8> {
  %w = net.weight "w" : !q
  %t = net.weight "scales" : tensor<64x1xf32>
  %gain = net.weight "gain" : tensor<64xf32>
  %bias = net.weight "bias" : tensor<64xf32>
  %s = net.constant dense<0.5> : !s
  %0 = net.cast %x : (!q) -> !m
  %1 = net.mul %0, %s : (!m, !s) -> !m
  %2 = net.cast %w : (!q) -> !m
  %3 = net.mul %2, %t : (!m, tensor<64x1xf32>) -> !m
  %4 = net.linear %1, %3 : (!m, !m) -> !m
  %5 = net.mul %4, %gain : (!m, tensor<64xf32>) -> !m
  %6 = net.add %5, %bias : (!m, tensor<64xf32>) -> !m
  %7 = net.relu %6 : !m
  %8 = net.div %7, %s : (!m, !s) -> !m
  %9 = net.quantize %8 : (!m) -> tensor<64x64xui8>
  return %9 : tensor<64x64xui8>
}

// The correction depends on the position, since the padding has no zero point, but not on the image.
// CHECK-LABEL: @zero_point(
// CHECK: %[[SUMS:.*]] = net.contract %arg0 {{.*}} -> tensor<4x8x6xi32>
// CHECK: net.contract {{.*}} -> tensor<1x8x6xi32>
// CHECK: net.sub %[[SUMS]]
func.func @zero_point(%x: tensor<4x16x6xi8>) -> tensor<4x8x6xf32> {
  %w = net.weight "w" : tensor<8x16x3xi8>
  %zero = net.constant dense<3.0> : !s
  %0 = net.cast %x : (tensor<4x16x6xi8>) -> tensor<4x16x6xf32>
  %1 = net.sub %0, %zero : (tensor<4x16x6xf32>, !s) -> tensor<4x16x6xf32>
  %2 = net.cast %w : (tensor<8x16x3xi8>) -> tensor<8x16x3xf32>
  %3 = net.conv %1, %2 padding [1] : (tensor<4x16x6xf32>, tensor<8x16x3xf32>) -> tensor<4x8x6xf32>
  return %3 : tensor<4x8x6xf32>
}

// CHECK-LABEL: @scales_along_the_sum(
// CHECK: net.contract {{.*}} (tensor<64x64xf32>, tensor<64x64xf32>)
func.func @scales_along_the_sum(%x: !q, %w: !q, %t: tensor<64xf32>) -> !m {
  %0 = net.cast %x : (!q) -> !m
  %1 = net.cast %w : (!q) -> !m
  %2 = net.mul %1, %t : (!m, tensor<64xf32>) -> !m
  %3 = net.linear %0, %2 : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @could_overflow(
// CHECK: net.contract {{.*}} (tensor<1x40000xf32>, tensor<1x40000xf32>)
func.func @could_overflow(%x: tensor<1x40000xui8>) -> tensor<1x1xf32> {
  %0 = net.cast %x : (tensor<1x40000xui8>) -> tensor<1x40000xf32>
  %1 = net.linear %0, %0 : (tensor<1x40000xf32>, tensor<1x40000xf32>) -> tensor<1x1xf32>
  return %1 : tensor<1x1xf32>
}

// CHECK-LABEL: @floats(
// CHECK: net.contract {{.*}} (tensor<64x64xf8E4M3FN>, tensor<64x64xf8E5M2>) -> tensor<64x64xf32>
// STRICT-LABEL: @floats(
// STRICT: net.contract {{.*}} (tensor<64x64xf32>, tensor<64x64xf32>)
// AMPERE: 'net.cast' op needs FP8, which the target sm_80 lacks
func.func @floats(%x: tensor<64x64xf8E4M3FN>, %w: tensor<64x64xf8E5M2>) -> !m {
  %0 = net.cast %x : (tensor<64x64xf8E4M3FN>) -> !m
  %1 = net.cast %w : (tensor<64x64xf8E5M2>) -> !m
  %2 = net.linear %0, %1 : (!m, !m) -> !m
  return %2 : !m
}
