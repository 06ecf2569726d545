// RUN: ferrule-opt %s --net-generalize --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @group_norm(
// CHECK-DAG: %[[GROUPS:[a-z0-9]+]] = net.reshape %arg0 : {{.*}} -> tensor<3x1x2x2x8xf32>
// CHECK-DAG: %[[NORM:[a-z0-9]+]] = net.normalize %[[GROUPS]] axes [1, 3, 4] epsilon 1.000000e-05 centered
// CHECK-DAG: %[[BACK:[a-z0-9]+]] = net.reshape %[[NORM]] :
// CHECK-DAG: %[[SCALE:[a-z0-9]+]] = net.reshape %arg1 : {{.*}} -> tensor<4x1xf32>
// CHECK-DAG: %[[SHIFT:[a-z0-9]+]] = net.reshape %arg2 : {{.*}} -> tensor<4x1xf32>
// CHECK-DAG: %[[SCALED:[a-z0-9]+]] = net.mul %[[BACK]], %[[SCALE]] :
// CHECK: net.add %[[SCALED]], %[[SHIFT]]
// CHECK-NEXT: return
func.func @group_norm(%a: tensor<3x4x8xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<3x4x8xf32> {
  %0 = net.group_norm %a groups 2 scale %b shift %c : (tensor<3x4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<3x4x8xf32>
  return %0 : tensor<3x4x8xf32>
}

// CHECK-LABEL: @instance_norm(
// CHECK: net.normalize {{.*}} axes [1, 3, 4] {{.*}} centered : (tensor<3x8x4x1x1xf32>)
func.func @instance_norm(%a: tensor<3x8x4xf32>) -> tensor<3x8x4xf32> {
  %0 = net.instance_norm %a channels_last : (tensor<3x8x4xf32>) -> tensor<3x8x4xf32>
  return %0 : tensor<3x8x4xf32>
}

// CHECK-LABEL: @layer_norm(
// CHECK-NEXT: net.normalize %arg0 axes [1, 2] epsilon 1.000000e-05 centered
// CHECK-NEXT: return
func.func @layer_norm(%a: tensor<3x4x8xf32>) -> tensor<3x4x8xf32> {
  %0 = net.layer_norm %a axis -2 : (tensor<3x4x8xf32>) -> tensor<3x4x8xf32>
  return %0 : tensor<3x4x8xf32>
}

// CHECK-LABEL: @rms_norm(
// CHECK-NEXT: net.normalize %arg0 axes [1] epsilon 2.500000e-01 :
// CHECK-NEXT: return
func.func @rms_norm(%a: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %0 = net.rms_norm %a epsilon 0.25 : (tensor<3x8xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// The scale is not rounded to the type of the input.
// CHECK-LABEL: @wider_parameters(
// CHECK: %[[SCALED:[a-z0-9]+]] = net.mul %{{.*}}, %arg1 : {{.*}} -> tensor<3x8xf32>
// CHECK-NEXT: net.cast %[[SCALED]]
// CHECK-NEXT: return
func.func @wider_parameters(%a: tensor<3x8xf16>, %b: tensor<8xf32>) -> tensor<3x8xf16> {
  %0 = net.layer_norm %a scale %b : (tensor<3x8xf16>, tensor<8xf32>) -> tensor<3x8xf16>
  return %0 : tensor<3x8xf16>
}

// CHECK-LABEL: @batch_norm(
// CHECK-DAG: %[[CENTERED:[a-z0-9]+]] = net.sub %arg0, %arg1
// CHECK-DAG: %[[SUM:[a-z0-9]+]] = net.add %arg2,
// CHECK-DAG: %[[GAIN:[a-z0-9]+]] = net.rsqrt %[[SUM]]
// CHECK: net.mul %[[CENTERED]], %[[GAIN]]
// CHECK-NEXT: return
func.func @batch_norm(%a: tensor<3x4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<3x4xf32> {
  %0 = net.batch_norm %a mean %b variance %c channels_last : (tensor<3x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}
