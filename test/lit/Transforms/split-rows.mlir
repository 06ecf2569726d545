// RUN: ferrule-opt %s --net-split-rows | FileCheck %s

// The last chunk is filled with a value that changes nothing.
// CHECK-LABEL: @max(
// CHECK: net.pad %arg0 {{.*}} value 0xFFF0000000000000
// CHECK: %[[PARTS:[a-z0-9]+]] = net.reduce max {{.*}} axes [2]
// CHECK-NEXT: net.reduce max %[[PARTS]] axes [1]
func.func @max(%a: tensor<2x50000xf32>) -> tensor<2xf32> {
  %0 = net.reduce max %a axes [1] : (tensor<2x50000xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @prod(
// CHECK: net.pad %arg0 {{.*}} value 1.000000e+00
// CHECK-COUNT-2: net.reduce prod
func.func @prod(%a: tensor<2x50000xf32>) -> tensor<2xf32> {
  %0 = net.reduce prod %a axes [1] : (tensor<2x50000xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// Partial sums are f32, and the divisor leaves out the filling.
// CHECK-LABEL: @mean(
// CHECK: %[[PARTS:[a-z0-9]+]] = net.reduce sum {{.*}}xf32>{{$}}
// CHECK-DAG: %[[SUM:[a-z0-9]+]] = net.reduce sum %[[PARTS]]
// CHECK-DAG: %[[COUNT:[a-z0-9]+]] = net.constant dense<5.000000e+04>
// CHECK: %[[MEAN:[a-z0-9]+]] = net.div %[[SUM]], %[[COUNT]]
// CHECK: net.cast %[[MEAN]]
func.func @mean(%a: tensor<2x50000xf16>) -> tensor<2xf16> {
  %0 = net.reduce mean %a axes [1] : (tensor<2x50000xf16>) -> tensor<2xf16>
  return %0 : tensor<2xf16>
}

// CHECK-LABEL: @columns(
// CHECK: net.transpose %arg0 order [1, 0]
// CHECK-NOT: net.pad
// CHECK-COUNT-2: net.reduce sum
func.func @columns(%a: tensor<65536x2xf32>) -> tensor<2xf32> {
  %0 = net.reduce sum %a axes [0] : (tensor<65536x2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @softmax(
// CHECK-COUNT-2: net.reduce max
// CHECK: net.exp
// CHECK-COUNT-2: net.reduce sum
// CHECK: net.div
// CHECK-NEXT: return
func.func @softmax(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.softmax %a axes [0] : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// CHECK-LABEL: @log_softmax(
// CHECK: %[[LOG:[a-z0-9]+]] = net.log
// CHECK: net.sub %{{.*}}, %[[LOG]]
// CHECK-NEXT: return
func.func @log_softmax(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.softmax %a axes [0] log : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
}

// The mean, its rounding error and the variance take two steps each.
// CHECK-LABEL: @centered_norm(
// CHECK-COUNT-6: net.reduce sum
// CHECK: %[[GAIN:[a-z0-9]+]] = net.rsqrt
// CHECK: net.mul %{{.*}}, %[[GAIN]]
// CHECK-NEXT: return
func.func @centered_norm(%a: tensor<50000xf32>) -> tensor<50000xf32> {
  %0 = net.normalize %a axes [0] epsilon 0.25 centered : (tensor<50000xf32>) -> tensor<50000xf32>
  return %0 : tensor<50000xf32>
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

// CHECK-LABEL: @short_rows(
// CHECK-NEXT: net.reduce sum %arg0
// CHECK-NEXT: return
func.func @short_rows(%a: tensor<2x1024xf32>) -> tensor<2xf32> {
  %0 = net.reduce sum %a axes [1] : (tensor<2x1024xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @many_rows(
// CHECK-NEXT: net.softmax %arg0
// CHECK-NEXT: return
func.func @many_rows(%a: tensor<1024x50000xf32>) -> tensor<1024x50000xf32> {
  %0 = net.softmax %a axes [1] : (tensor<1024x50000xf32>) -> tensor<1024x50000xf32>
  return %0 : tensor<1024x50000xf32>
}
