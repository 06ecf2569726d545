// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

// CHECK: @model(%arg0: tensor<2xf32> {net.name = "x"}) -> (tensor<2xf32> {net.name = "y"})
func.func @model(%x: tensor<2xf32> {net.name = "x"}) -> (tensor<2xf32> {net.name = "y"}) {
  // CHECK: %[[W:.*]] = net.weight "fc.weight" : tensor<2xf32>
  %w = net.weight "fc.weight" : tensor<2xf32>
  // CHECK: %[[P:.*]] = net.prepared %[[W]] : tensor<2xf32>
  %p = net.prepared %w : tensor<2xf32>
  // CHECK: net.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
  %c = net.constant dense<[1.0, 2.0]> : tensor<2xf32>
  // CHECK: net.fusion %arg0, %[[P]] schedule(#tile.pointwise<threads = 32, vector = 1>) :
  %y = net.fusion %x, %p schedule(#tile.pointwise<threads = 32, vector = 1>)
      : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%a: tensor<2xf32>, %b: tensor<2xf32>):
    // CHECK: %[[SUM:.*]] = net.add
    %0 = net.add %a, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    // CHECK-NEXT: net.yield %[[SUM]] : tensor<2xf32>
    net.yield %0 : tensor<2xf32>
  }
  // CHECK: net.stored %{{.*}} : tensor<2xf32>
  %s = net.stored %y : tensor<2xf32>
  return %s : tensor<2xf32>
}
