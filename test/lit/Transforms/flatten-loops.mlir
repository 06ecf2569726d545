// RUN: ferrule-opt %s --net-flatten-loops | FileCheck %s --implicit-check-not=net.loop --implicit-check-not=net.enter

!t = tensor<8xf32>
!i = tensor<i64>

// Values that change places are still carried.
// CHECK-LABEL: @swap(
// CHECK-NEXT: %[[PASS:.*]], %[[C:.*]]:2 = net.enter %arg0, %arg1 count 3 id 0
// CHECK-NEXT: %[[END:.*]]:2 = net.leave %[[C]]#1, %[[C]]#0 at %[[PASS]]
// CHECK-NEXT: return %[[END]]#0, %[[END]]#1
func.func @swap(%x: !t, %y: !t) -> (!t, !t) {
  %0:2 = net.loop %x, %y count 3 : (!t, !t) -> (!t, !t) {
  ^bb0(%pass: !i, %a: !t, %b: !t):
    net.yield %b, %a : !t, !t
  }
  return %0#0, %0#1 : !t, !t
}

// CHECK-LABEL: @unchanged_value(
// CHECK-NEXT: %[[PASS:.*]], %[[C:.*]] = net.enter %arg1 count 3
// CHECK-NEXT: %[[SUM:.*]] = net.add %arg0, %[[C]]
// CHECK-NEXT: %[[END:.*]] = net.leave %[[SUM]] at %[[PASS]]
// CHECK-NEXT: return %arg0, %[[END]]
func.func @unchanged_value(%x: !t, %y: !t) -> (!t, !t) {
  %0:2 = net.loop %x, %y count 3 : (!t, !t) -> (!t, !t) {
  ^bb0(%pass: !i, %a: !t, %b: !t):
    %1 = net.add %a, %b : (!t, !t) -> !t
    net.yield %a, %1 : !t, !t
  }
  return %0#0, %0#1 : !t, !t
}

// CHECK-LABEL: @nothing_changes(
// CHECK-NEXT: return %arg0
func.func @nothing_changes(%x: !t) -> !t {
  %0 = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%pass: !i, %a: !t):
    net.yield %a : !t
  }
  return %0 : !t
}

// CHECK-LABEL: @nested(
// CHECK-NEXT: %[[OUTER:.*]], %[[A:.*]] = net.enter %arg0 count 3 id 0
// CHECK-NEXT: %[[INNER:.*]], %[[B:.*]] = net.enter %[[A]] within %[[OUTER]] count 2 id 1
// CHECK-NEXT: %[[NEXT:.*]] = net.exp %[[B]]
// CHECK-NEXT: %[[END:.*]] = net.leave %[[NEXT]] at %[[INNER]]
// CHECK-NEXT: net.leave %[[END]] at %[[OUTER]]
func.func @nested(%x: !t) -> !t {
  %0 = net.loop %x count 3 : (!t) -> !t {
  ^bb0(%i: !i, %a: !t):
    %1 = net.loop %a count 2 : (!t) -> !t {
    ^bb0(%j: !i, %b: !t):
      %2 = net.exp %b : !t
      net.yield %2 : !t
    }
    net.yield %1 : !t
  }
  return %0 : !t
}
