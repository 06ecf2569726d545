// RUN: ferrule-opt %s --verify-roundtrip | FileCheck %s

!t = tensor<2x4xf32>

// CHECK: module attributes {net.target = "sm_80"}
module attributes {net.target = "sm_80"} {
  // CHECK: -> (tensor<2xf32>, tensor<2x4xf32> {net.updates = "w"})
  func.func @step() -> (tensor<2xf32>, !t {net.updates = "w"}) {
    // CHECK: %[[W:.*]] = net.state "w" : tensor<2x4xf32>
    %w = net.state "w" : !t
    // CHECK: %[[SEED:.*]] = net.state "seed" starts dense<[7, 0]> : tensor<2xi64>{{$}}
    %seed = net.state "seed" starts dense<[7, 0]> : tensor<2xi64>
    // CHECK: %[[U:.*]] = net.random %[[SEED]] stream 3 :
    %u = net.random %seed stream 3 : (tensor<2xi64>) -> tensor<4xf32>
    // CHECK: %[[KEPT:.*]] = net.dropout %[[W]], %[[U]] rate 2.500000e-01 :
    %kept = net.dropout %w, %u rate 0.25 : (!t, tensor<4xf32>) -> !t
    // CHECK: %[[LOSS:.*]] = net.reduce max %[[KEPT]] axes [1] first :
    %loss = net.reduce max %kept axes [1] first : (!t) -> tensor<2xf32>
    // CHECK: net.gradient %[[LOSS]] wrt %[[W]] :
    %slope = net.gradient %loss wrt %w : (tensor<2xf32>, !t) -> !t
    // CHECK: net.detach %[[LOSS]] :
    %shown = net.detach %loss : tensor<2xf32>
    return %shown, %slope : tensor<2xf32>, !t
  }
}
