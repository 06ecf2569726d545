// Each reshape of a transpose can double the size of an index, so a long chain
// of them is cut.
// RUN: ferrule-opt %s --net-fuse | FileCheck %s --implicit-check-not=net.fusion

!a = tensor<6x35xf32>
!at = tensor<35x6xf32>
!b = tensor<10x21xf32>
!bt = tensor<21x10xf32>

// CHECK-LABEL: @views(
// CHECK: %[[FIRST:[a-z0-9]+]] = net.fusion %arg0
// CHECK: %[[SECOND:[a-z0-9]+]] = net.fusion %[[FIRST]]
// CHECK: return %[[SECOND]]
func.func @views(%x: !a) -> !a {
  %t0 = net.transpose %x order [1, 0] : (!a) -> !at
  %r0 = net.reshape %t0 : (!at) -> !b
  %t1 = net.transpose %r0 order [1, 0] : (!b) -> !bt
  %r1 = net.reshape %t1 : (!bt) -> !a
  %t2 = net.transpose %r1 order [1, 0] : (!a) -> !at
  %r2 = net.reshape %t2 : (!at) -> !b
  %t3 = net.transpose %r2 order [1, 0] : (!b) -> !bt
  %r3 = net.reshape %t3 : (!bt) -> !a
  %t4 = net.transpose %r3 order [1, 0] : (!a) -> !at
  %r4 = net.reshape %t4 : (!at) -> !b
  %t5 = net.transpose %r4 order [1, 0] : (!b) -> !bt
  %r5 = net.reshape %t5 : (!bt) -> !a
  %t6 = net.transpose %r5 order [1, 0] : (!a) -> !at
  %r6 = net.reshape %t6 : (!at) -> !b
  %t7 = net.transpose %r6 order [1, 0] : (!b) -> !bt
  %r7 = net.reshape %t7 : (!bt) -> !a
  return %r7 : !a
}

// CHECK-LABEL: @epilogue(
// CHECK: %[[FIRST:[a-z0-9]+]] = net.fusion %arg0
// CHECK: net.softmax
// CHECK-COUNT-4: net.transpose
// CHECK-NOT: net.transpose
// CHECK: net.fusion %[[FIRST]]
func.func @epilogue(%x: !a) -> !a {
  %s = net.softmax %x axes [1] : (!a) -> !a
  %t0 = net.transpose %s order [1, 0] : (!a) -> !at
  %r0 = net.reshape %t0 : (!at) -> !b
  %t1 = net.transpose %r0 order [1, 0] : (!b) -> !bt
  %r1 = net.reshape %t1 : (!bt) -> !a
  %t2 = net.transpose %r1 order [1, 0] : (!a) -> !at
  %r2 = net.reshape %t2 : (!at) -> !b
  %t3 = net.transpose %r2 order [1, 0] : (!b) -> !bt
  %r3 = net.reshape %t3 : (!bt) -> !a
  %t4 = net.transpose %r3 order [1, 0] : (!a) -> !at
  %r4 = net.reshape %t4 : (!at) -> !b
  %t5 = net.transpose %r4 order [1, 0] : (!b) -> !bt
  %r5 = net.reshape %t5 : (!bt) -> !a
  return %r5 : !a
}
