// RUN: ferrule-opt %s --net-fold-batch-norm | FileCheck %s --implicit-check-not=net.batch_norm

!x = tensor<1x4x4xf32>
!w = tensor<4x4x1xf32>
!c = tensor<4xf32>

// CHECK-LABEL: @conv(
// CHECK-DAG: %[[W:[a-z0-9]+]] = net.weight "w"
// CHECK-DAG: %[[B:[a-z0-9]+]] = net.weight "b"
// CHECK-DAG: %[[M:[a-z0-9]+]] = net.weight "mean"
// CHECK-DAG: %[[V:[a-z0-9]+]] = net.weight "variance"
// CHECK-DAG: %[[G:[a-z0-9]+]] = net.weight "scale"
// CHECK-DAG: %[[S:[a-z0-9]+]] = net.weight "shift"
// CHECK-DAG: %[[EPSILON:[a-z0-9]+]] = net.constant dense<2.500000e-01>
// CHECK-DAG: %[[SUM:[a-z0-9]+]] = net.add %[[V]], %[[EPSILON]] :
// CHECK-DAG: %[[ROOT:[a-z0-9]+]] = net.rsqrt %[[SUM]] :
// CHECK-DAG: %[[GAIN:[a-z0-9]+]] = net.mul %[[ROOT]], %[[G]] :
// CHECK-DAG: %[[COLUMN:[a-z0-9]+]] = net.reshape %[[GAIN]] : {{.*}} -> tensor<4x1x1xf32>
// CHECK-DAG: %[[WEIGHT:[a-z0-9]+]] = net.mul %[[W]], %[[COLUMN]] :
// CHECK-DAG: %[[CENTERED:[a-z0-9]+]] = net.sub %[[B]], %[[M]] :
// CHECK-DAG: %[[SCALED:[a-z0-9]+]] = net.mul %[[CENTERED]], %[[GAIN]] :
// CHECK-DAG: %[[BIAS:[a-z0-9]+]] = net.add %[[SCALED]], %[[S]] :
// CHECK: %[[Y:[a-z0-9]+]] = net.conv %arg0, %[[WEIGHT]], %[[BIAS]] :
// CHECK-NEXT: return %[[Y]]
func.func @conv(%x: !x) -> !x {
  %w = net.weight "w" : !w
  %b = net.weight "b" : !c
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %g = net.weight "scale" : !c
  %s = net.weight "shift" : !c
  %0 = net.conv %x, %w, %b : (!x, !w, !c) -> !x
  %1 = net.batch_norm %0 mean %m variance %v scale %g shift %s epsilon 0.25
      : (!x, !c, !c, !c, !c) -> !x
  return %1 : !x
}

// The new parameters are computed in f32, and rounded once.
// CHECK-LABEL: @linear_gains_a_bias(
// CHECK-DAG: %[[W:[a-z0-9]+]] = net.mul {{.*}} -> tensor<4x4xf32>
// CHECK-DAG: %[[NEGATED:[a-z0-9]+]] = net.neg
// CHECK-DAG: %[[B:[a-z0-9]+]] = net.mul %[[NEGATED]],
// CHECK-DAG: %[[WEIGHT:[a-z0-9]+]] = net.cast %[[W]] relaxed :
// CHECK-DAG: %[[BIAS:[a-z0-9]+]] = net.cast %[[B]] relaxed :
// CHECK: net.linear %arg0, %[[WEIGHT]], %[[BIAS]] :
func.func @linear_gains_a_bias(%x: tensor<2x4xbf16>) -> tensor<2x4xbf16> {
  %w = net.weight "w" : tensor<4x4xbf16>
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.linear %x, %w : (tensor<2x4xbf16>, tensor<4x4xbf16>) -> tensor<2x4xbf16>
  %1 = net.batch_norm %0 mean %m variance %v
      : (tensor<2x4xbf16>, !c, !c) -> tensor<2x4xbf16>
  return %1 : tensor<2x4xbf16>
}

// An output channel is a group, in the weight's first dimension, and an index in
// its second.
// CHECK-LABEL: @transposed_groups(
// CHECK: %[[SCALED:[a-z0-9]+]] = net.mul {{.*}} : (tensor<2x3x2x1xf32>, tensor<2x1x2x1xf32>)
// CHECK: %[[WEIGHT:[a-z0-9]+]] = net.reshape %[[SCALED]] :
// CHECK: net.conv %arg0, %[[WEIGHT]], %{{.*}} groups 2 transposed
func.func @transposed_groups(%x: tensor<1x6x4xf32>) -> !x {
  %w = net.weight "w" : tensor<6x2x1xf32>
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.conv %x, %w groups 2 transposed : (tensor<1x6x4xf32>, tensor<6x2x1xf32>) -> !x
  %1 = net.batch_norm %0 mean %m variance %v : (!x, !c, !c) -> !x
  return %1 : !x
}

// CHECK-LABEL: @shared_conv(
// CHECK: %[[Y:[a-z0-9]+]] = net.conv %arg0, %{{[a-z0-9]+}} :
// CHECK-NEXT: net.batch_norm %[[Y]]
func.func @shared_conv(%x: !x) -> (!x, !x) {
  %w = net.weight "w" : !w
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.batch_norm %0 mean %m variance %v : (!x, !c, !c) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: @run_time_weight(
// CHECK: %[[Y:[a-z0-9]+]] = net.conv %arg0, %{{[a-z0-9]+}} :
// CHECK-NEXT: net.batch_norm %[[Y]]
func.func @run_time_weight(%x: !x, %w: !w) -> !x {
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.batch_norm %0 mean %m variance %v : (!x, !c, !c) -> !x
  return %1 : !x
}

// CHECK-LABEL: @run_time_statistics(
// CHECK: %[[Y:[a-z0-9]+]] = net.conv %arg0, %{{[a-z0-9]+}} :
// CHECK-NEXT: net.batch_norm %[[Y]]
func.func @run_time_statistics(%x: !x, %m: !c) -> !x {
  %w = net.weight "w" : !w
  %v = net.weight "variance" : !c
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.batch_norm %0 mean %m variance %v : (!x, !c, !c) -> !x
  return %1 : !x
}

// CHECK-LABEL: @other_channel_axis(
// CHECK: %[[Y:[a-z0-9]+]] = net.conv %arg0, %{{[a-z0-9]+}} :
// CHECK-NEXT: net.batch_norm %[[Y]]
func.func @other_channel_axis(%x: !x) -> !x {
  %w = net.weight "w" : !w
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.batch_norm %0 mean %m variance %v channels_last : (!x, !c, !c) -> !x
  return %1 : !x
}

// CHECK-LABEL: @linear_along_another_axis(
// CHECK: %[[Y:[a-z0-9]+]] = net.linear %arg0, %{{[a-z0-9]+}} :
// CHECK-NEXT: net.batch_norm %[[Y]]
func.func @linear_along_another_axis(%x: !x) -> !x {
  %w = net.weight "w" : tensor<4x4xf32>
  %m = net.weight "mean" : !c
  %v = net.weight "variance" : !c
  %0 = net.linear %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1 = net.batch_norm %0 mean %m variance %v : (!x, !c, !c) -> !x
  return %1 : !x
}

// The scaled weight, 300 / sqrt(1e-5), would be infinite in f16. So the result
// is scaled, in f32.
// CHECK-LABEL: @f16_could_overflow(
// CHECK: %[[W:[a-z0-9]+]] = net.constant dense<3.000000e+02>
// CHECK: %[[Y:[a-z0-9]+]] = net.linear %arg0, %[[W]] :
// CHECK: %[[GAIN:[a-z0-9]+]] = net.rsqrt
// CHECK: %[[BIAS:[a-z0-9]+]] = net.mul %{{.*}}, %[[GAIN]] :
// CHECK: %[[WIDE:[a-z0-9]+]] = net.cast %[[Y]] : {{.*}} -> tensor<4x4xf32>
// CHECK: %[[SCALED:[a-z0-9]+]] = net.mul %[[WIDE]], %[[GAIN]] :
// CHECK: %[[SUM:[a-z0-9]+]] = net.add %[[SCALED]], %[[BIAS]] :
// CHECK: %[[NARROW:[a-z0-9]+]] = net.cast %[[SUM]] relaxed :
// CHECK-NEXT: return %[[NARROW]]
func.func @f16_could_overflow(%x: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %w = net.constant dense<300.0> : tensor<4x4xf16>
  %zero = net.constant dense<0.0> : !c
  %0 = net.linear %x, %w : (tensor<4x4xf16>, tensor<4x4xf16>) -> tensor<4x4xf16>
  %1 = net.batch_norm %0 mean %zero variance %zero
      : (tensor<4x4xf16>, !c, !c) -> tensor<4x4xf16>
  return %1 : tensor<4x4xf16>
}
