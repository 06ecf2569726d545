// RUN: ferrule-opt %s --net-fuse --tile-schedule --net-to-plan | FileCheck %s

!t = tensor<1024x1024xf32>

// CHECK: plan.sequence run
// CHECK: plan.launch {{.*}} writes(%[[A:[0-9]+]] :
// A later launch still reads the residual.
// CHECK-NEXT: %[[B:[0-9]+]] = plan.buffer temporary
// CHECK-NEXT: plan.launch {{.*}} writes(%[[B]] :
// Now each thread reads only the element of it that it replaces.
// CHECK-NEXT: plan.launch {{.*}} writes(%[[A]] :
// CHECK-NEXT: %[[C:[0-9]+]] = plan.buffer temporary
// CHECK-NEXT: plan.launch {{.*}} writes(%[[C]] :
// Other threads read the element of a transposed one.
// CHECK-NEXT: %[[D:[0-9]+]] = plan.buffer temporary
// CHECK-NEXT: plan.launch {{.*}} writes(%[[D]] :
func.func @main(%x: !t) -> !t {
  %a = net.softmax %x axes [1] : (!t) -> !t
  %0 = net.softmax %a axes [1] : (!t) -> !t
  %b = net.add %0, %a : (!t, !t) -> !t
  %1 = net.softmax %b axes [1] : (!t) -> !t
  %2 = net.add %1, %a : (!t, !t) -> !t
  %c = net.softmax %2 axes [1] : (!t) -> !t
  %3 = net.softmax %c axes [1] : (!t) -> !t
  %4 = net.transpose %2 order [1, 0] : (!t) -> !t
  %d = net.add %3, %4 : (!t, !t) -> !t
  %e = net.softmax %d axes [1] : (!t) -> !t
  return %e : !t
}
