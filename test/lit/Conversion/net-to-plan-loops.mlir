// RUN: ferrule-opt %s --split-input-file --net-fuse --tile-schedule --net-to-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch

// A carried value alternates between two rows, and its makers write there
// directly. After an odd number of iterations it is in the second.
// CHECK-LABEL: plan.program
// CHECK: %[[TABLE:.*]] = plan.buffer input "input1"
// CHECK: %[[CARRIER:.*]] = plan.buffer temporary : memref<2x32xf32>
// CHECK: %[[START:.*]] = plan.slot %[[CARRIER]] shift 0
// CHECK: plan.launch @exp{{.*}} writes(%[[START]] :
// CHECK: plan.loop 3 {
// CHECK-NEXT: ^bb0(%[[ITERATION:.*]]: index):
// CHECK-NEXT: %[[NOW:.*]] = plan.slot %[[CARRIER]] at %[[ITERATION]] shift 0
// CHECK-NEXT: %[[NEXT:.*]] = plan.slot %[[CARRIER]] at %[[ITERATION]] shift 1
// CHECK-NEXT: %[[ROW:.*]] = plan.slot %[[TABLE]] at %[[ITERATION]] shift 0
// CHECK-NEXT: plan.launch @add{{.*}} reads(%[[NOW]], %[[ROW]] : {{.*}}) writes(%[[NEXT]] :
// CHECK-NEXT: }
// CHECK-NEXT: %[[END:.*]] = plan.slot %[[CARRIER]] shift 1
// CHECK-NEXT: plan.launch @neg{{.*}} reads(%[[END]] :
!t = tensor<8xf32>
!i = tensor<i64>
func.func @main(%x: !t, %table: tensor<3x8xf32>) -> !t {
  %0 = net.exp %x : !t
  %iteration, %c = net.enter %0 count 3 id 0 : (!t) -> (!i, !t)
  %1 = net.each %table at %iteration : (tensor<3x8xf32>, !i) -> !t
  %2 = net.add %c, %1 : (!t, !t) -> !t
  %3 = net.leave %2 at %iteration : (!t, !i) -> !t
  %4 = net.neg %3 : !t
  return %4 : !t
}

// -----

// Values that no fusion makes are copied, and the iteration is a row of a constant.
// CHECK-LABEL: plan.program
// CHECK: %[[NUMBERS:.*]] = plan.buffer constant holds(dense<{{\[}}[0, 0], [1, 0]]>
// CHECK: plan.launch @copy
// CHECK: plan.loop 2 {
// CHECK: %[[NUMBER:.*]] = plan.slot %[[NUMBERS]] at
// CHECK: plan.launch @copy{{.*}} reads(%[[NUMBER]] :
// CHECK-NEXT: }
// CHECK-NEXT: %[[END:.*]] = plan.slot %{{.*}} shift 0
// CHECK-NEXT: plan.launch @copy{{.*}} reads(%[[END]] :
!i = tensor<i64>
func.func @main(%x: !i) -> !i {
  %iteration, %c = net.enter %x count 2 id 0 : (!i) -> (!i, !i)
  %0 = net.leave %iteration at %iteration : (!i, !i) -> !i
  return %0 : !i
}
