// RUN: ferrule-opt %s --net-fuse --net-absorb-readers | FileCheck %s --implicit-check-not=net.fusion

!t = tensor<8xf32>
!i = tensor<i64>

// Work from before a loop is not inlined into it, and no epilogue reaches into it.
// The last fusion copies to the output.
// CHECK-LABEL: @work_stays_outside(
// CHECK: net.fusion
// CHECK: net.exp
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.softmax
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.add
// CHECK-NEXT: net.mul
// CHECK: net.leave
// CHECK: net.fusion
func.func @work_stays_outside(%x: !t) -> !t {
  %pass, %c = net.enter %x count 4 id 0 : (!t) -> (!i, !t)
  %0 = net.exp %x : !t
  %1 = net.softmax %x axes [0] : (!t) -> !t
  %2 = net.add %c, %1 : (!t, !t) -> !t
  %3 = net.mul %2, %0 : (!t, !t) -> !t
  %4 = net.leave %3 at %pass : (!t, !i) -> !t
  return %4 : !t
}
