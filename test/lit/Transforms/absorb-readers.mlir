// RUN: ferrule-opt %s --net-fuse --net-absorb-readers | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>
!half = tensor<4x2xf32>

// CHECK-LABEL: @value_and_readers(
// CHECK: %[[ALL:.*]]:3 = net.fusion %arg0 :
// CHECK: return %[[ALL]]#0, %[[ALL]]#1, %[[ALL]]#2
func.func @value_and_readers(%x: !m) -> (!m, !m, !half) {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.slice %0 start [0, 1] : (!m) -> !half
  return %0, %1, %2 : !m, !m, !half
}

// The whole is no longer stored.
// CHECK-LABEL: @only_parts(
// CHECK: net.fusion %arg0 : {{.*}} -> (tensor<4x2xf32>, tensor<4x2xf32>)
func.func @only_parts(%x: !m) -> (!half, !half) {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.slice %0 start [0, 0] : (!m) -> !half
  %2 = net.slice %0 start [0, 2] : (!m) -> !half
  return %1, %2 : !half, !half
}

// CHECK-LABEL: @elements_meet(
// CHECK-COUNT-2: net.fusion
func.func @elements_meet(%x: !m) -> !half {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.slice %0 start [0, 0] : (!m) -> !half
  %2 = net.slice %0 start [0, 2] : (!m) -> !half
  %3 = net.mul %1, %2 : (!half, !half) -> !half
  return %3 : !half
}

// The reader joins the later of the two.
// CHECK-LABEL: @two_makers(
// CHECK: %[[FIRST:.*]] = net.fusion %arg{{[01]}} :
// CHECK: :2 = net.fusion %arg{{[01]}}, %[[FIRST]] :
func.func @two_makers(%x: !m, %y: !m) -> (!m, !m, !m) {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.softmax %y axes [1] : (!m) -> !m
  %2 = net.add %0, %1 : (!m, !m) -> !m
  return %0, %1, %2 : !m, !m, !m
}

// Once one maker needs the other, a second reader must join the same one.
// CHECK-LABEL: @two_makers_two_readers(
// CHECK: %[[FIRST:.*]] = net.fusion %arg{{[01]}} :
// CHECK: :3 = net.fusion %arg{{[01]}}, %[[FIRST]] :
func.func @two_makers_two_readers(%x: !m, %y: !m) -> (!m, !m, !m, !m) {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.softmax %y axes [1] : (!m) -> !m
  %2 = net.sub %0, %1 : (!m, !m) -> !m
  %3 = net.sub %1, %0 : (!m, !m) -> !m
  return %0, %1, %2, %3 : !m, !m, !m, !m
}

// CHECK-LABEL: @given_schedule(
// CHECK-COUNT-2: net.fusion
func.func @given_schedule(%x: !m) -> (!m, !m) {
  %0 = net.softmax %x axes [1] : (!m) -> !m
  %1 = net.fusion %0 schedule(#tile.pointwise<threads = 32, vector = 1>) : (!m) -> !m {
  ^bb0(%a: !m):
    %2 = net.exp %a : !m
    net.yield %2 : !m
  }
  return %0, %1 : !m, !m
}
