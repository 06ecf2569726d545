// RUN: ferrule-opt %s --net-flatten-loops | FileCheck %s --implicit-check-not=net.enter

!t = tensor<8x8xf32>
!b = tensor<i1>

// The condition is carried first. A value that never changes is not carried.
// CHECK-LABEL: @doubling(
// CHECK: %[[I:.*]], %[[C:.*]]:2 = net.enter %arg0, %arg1 count 1 id {{.*}} conditional
// CHECK: %[[NEXT:.*]] = net.add %[[C]]#1, %arg1
// CHECK: net.leave %{{.*}}, %[[NEXT]] at %[[I]]
func.func @doubling(%go: !b, %x: !t, %limit: tensor<f32>) -> !t {
  %y:2 = net.while %go, %x, %x : (!b, !t, !t) -> (!t, !t) {
  ^bb0(%i: tensor<i64>, %v: !t, %same: !t):
    %next = net.add %v, %same : (!t, !t) -> !t
    %sum = net.reduce sum %next axes [0, 1] : (!t) -> tensor<f32>
    %again = net.compare lt %sum, %limit : (tensor<f32>, tensor<f32>) -> !b
    net.yield %again, %next, %same : !b, !t, !t
  }
  return %y#0 : !t
}

// CHECK-LABEL: @cheap(
// CHECK: net.select %arg0
func.func @cheap(%c: !b, %x: !t) -> !t {
  %y = net.if %c : (!b) -> !t {
    %0 = net.exp %x : !t
    net.yield %0 : !t
  } else {
    net.yield %x : !t
  }
  return %y : !t
}

// The cheap branch gives the result that the other may replace.
// CHECK-LABEL: @one_product(
// CHECK: %[[OTHERWISE:.*]] = net.neg %arg1
// CHECK: %[[I:.*]], %[[C:.*]]:3 = net.enter %arg0, %[[OTHERWISE]], %arg1 count 1 id {{.*}} conditional
// CHECK: net.matmul %[[C]]#2, %[[C]]#2
func.func @one_product(%c: !b, %x: !t) -> !t {
  %y = net.if %c : (!b) -> !t {
    %0 = net.matmul %x, %x : (!t, !t) -> !t
    net.yield %0 : !t
  } else {
    %0 = net.neg %x : !t
    net.yield %0 : !t
  }
  return %y : !t
}
