// RUN: ferrule-opt %s --net-split-rows | FileCheck %s

// A reduction's kernel splits its own rows.
// CHECK-LABEL: @max(
// CHECK-NEXT: net.reduce max %arg0
// CHECK-NEXT: return
func.func @max(%a: tensor<2x50000xf32>) -> tensor<2xf32> {
  %0 = net.reduce max %a axes [1] : (tensor<2x50000xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @log_softmax(
// CHECK: net.softmax_statistics %arg0
// CHECK: %[[LOG:[a-z0-9]+]] = net.log
// CHECK: net.sub %{{.*}}, %[[LOG]]
// CHECK-NEXT: return
func.func @log_softmax(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.softmax %a axes [0] log : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// CHECK-LABEL: @centered_norm(
// CHECK: net.norm_statistics %arg0
// CHECK-COUNT-2: net.sub
// CHECK: %[[GAIN:[a-z0-9]+]] = net.rsqrt
// CHECK: net.mul %{{.*}}, %[[GAIN]]
// CHECK-NEXT: return
func.func @centered_norm(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.normalize %a axes [0] epsilon 0.25 centered : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// Each row has only 8 bytes in a place.
// CHECK-LABEL: @scattered_norm(
// CHECK: net.norm_statistics %arg0 axes [0, 2]
!image = tensor<1024x64x4xf16>
func.func @scattered_norm(%a: !image) -> !image {
  %0 = net.normalize %a axes [0, 2] epsilon 0.25 centered : (!image) -> !image
  return %0 : !image
}

// CHECK-LABEL: @scan(
// CHECK: net.reduce max {{.*}} -> tensor<7x1xf32>
// CHECK: net.scan max {{.*}} -> tensor<7x1xf32>
// CHECK: net.scan max {{.*}} -> tensor<7x8192xf32>
func.func @scan(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.scan max %a axes [0] : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// CHECK-LABEL: @sort(
// CHECK: net.sort {{.*}} axes [1] : (tensor<4x2048xi32>)
// CHECK-COUNT-2: net.sort {{.*}} bitonic
// CHECK-NOT: net.sort
func.func @sort(%a: tensor<5000xi32>) -> tensor<5000xi32> {
  %0 = net.sort %a axes [0] : (tensor<5000xi32>) -> tensor<5000xi32>
  return %0 : tensor<5000xi32>
}

// CHECK-LABEL: @rms_norm(
// CHECK-NOT: net.sub
// CHECK: %[[GAIN:[a-z0-9]+]] = net.rsqrt
// CHECK-NEXT: net.mul %arg0, %[[GAIN]]
// CHECK-NEXT: return
func.func @rms_norm(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.normalize %a axes [0] epsilon 0.25 : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// CHECK-LABEL: @many_rows(
// CHECK-NEXT: net.softmax %arg0
// CHECK-NEXT: return
func.func @many_rows(%a: tensor<1024x50000xf32>) -> tensor<1024x50000xf32> {
  %0 = net.softmax %a axes [1] : (tensor<1024x50000xf32>) -> tensor<1024x50000xf32>
  return %0 : tensor<1024x50000xf32>
}
