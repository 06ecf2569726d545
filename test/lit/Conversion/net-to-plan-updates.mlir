// RUN: ferrule-opt %s --split-input-file --ferrule-lower=to=plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch

!t = tensor<64xf32>
// The update writes the state itself, after the reader that is written later.
// It is no output, and the state is not invariant.
// CHECK: tile.kernel @softmax{{.*}} invariant []
// CHECK: plan.buffer output
// CHECK-NOT: plan.buffer output
// CHECK: %[[S:[0-9]+]] = plan.buffer weight "s" changing
// CHECK-NOT: plan.buffer
// CHECK: %[[READER:[0-9]+]] = plan.launch @softmax{{.*}} reads(%[[S]] :
// CHECK: plan.launch @add{{.*}} reads(%[[S]], {{.*}} writes(%[[S]] : {{.*}} early(%[[READER]])
func.func @in_place(%x: !t) -> (!t, !t {net.updates = "s"}) {
  %s = net.state "s" : !t
  %next = net.add %s, %x : (!t, !t) -> !t
  %y = net.softmax %s axes [0] : (!t) -> !t
  return %y, %next : !t, !t
}

// -----

!t = tensor<64x64xf32>
// A thread would overwrite an element that another has yet to read.
// CHECK: %[[S:[0-9]+]] = plan.buffer weight "s" changing
// CHECK: %[[NEXT:[0-9]+]] = plan.buffer temporary
// CHECK: plan.launch @transpose{{.*}} reads(%[[S]] : {{.*}} writes(%[[NEXT]] :
// CHECK: plan.launch @copy{{.*}} reads(%[[NEXT]] : {{.*}} writes(%[[S]] :
// CHECK: plan.launch @softmax
func.func @transposed(%x: !t) -> (!t, !t {net.updates = "s"}) {
  %s = net.state "s" : !t
  %next = net.transpose %s order [1, 0] : (!t) -> !t
  %y = net.softmax %x axes [1] : (!t) -> !t
  return %y, %next : !t, !t
}

// -----

!t = tensor<64xf32>
// A reader needs both the old value and the new one.
// CHECK: %[[S:[0-9]+]] = plan.buffer weight "s" changing
// CHECK: plan.launch @softmax{{.*}} writes(%[[NEXT:[0-9]+]] :
// CHECK: %[[READER:[0-9]+]] = plan.launch @softmax{{.*}} reads(%[[S]], %[[NEXT]] :
// CHECK: plan.launch @copy{{.*}} reads(%[[NEXT]] : {{.*}} writes(%[[S]] : {{.*}} early(%[[READER]])
func.func @old_and_new(%x: !t) -> (!t, !t {net.updates = "s"}) {
  %s = net.state "s" : !t
  %next = net.softmax %x axes [0] : (!t) -> !t
  %both = net.add %s, %next : (!t, !t) -> !t
  %y = net.softmax %both axes [0] : (!t) -> !t
  return %y, %next : !t, !t
}

// -----

!t = tensor<64xf32>
// A state can be set between runs, even if the model does not update it.
// CHECK: %[[S:[0-9]+]] = plan.buffer weight "s" changing
// CHECK: plan.sequence run
// CHECK: plan.launch @softmax{{.*}} reads(%[[S]],
func.func @never_prepared(%x: !t) -> !t {
  %s = net.state "s" : !t
  %e = net.softmax %s axes [0] : (!t) -> !t
  %y = net.add %x, %e : (!t, !t) -> !t
  return %y : !t
}
