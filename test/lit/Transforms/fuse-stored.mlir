// RUN: ferrule-opt %s --net-generalize --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion --implicit-check-not=net.stored

!x = tensor<4x8xf32>
!t = tensor<8x4xf32>

// Without the mark, the views would cancel inside one fusion.
// CHECK-LABEL: @splits(
// CHECK: %[[MID:[0-9]+]] = net.fusion %arg0 : {{.*}} -> tensor<8x4xf32>
// CHECK: net.exp
// CHECK-NEXT: net.transpose
// CHECK: net.fusion %[[MID]] :
// CHECK: net.transpose
// CHECK-NEXT: net.relu
func.func @splits(%x: !x) -> !x {
  %0 = net.exp %x : !x
  %1 = net.transpose %0 order [1, 0] : (!x) -> !t
  %2 = net.stored %1 : !t
  %3 = net.transpose %2 order [1, 0] : (!t) -> !x
  %4 = net.relu %3 : !x
  return %4 : !x
}

// CHECK-LABEL: @ends_an_epilogue(
// CHECK: %[[MID:[0-9]+]] = net.fusion %arg0 :
// CHECK: net.softmax
// CHECK-NEXT: net.yield
// CHECK: net.fusion %[[MID]] :
func.func @ends_an_epilogue(%x: !x) -> !x {
  %0 = net.softmax %x axes [1] : (!x) -> !x
  %1 = net.stored %0 : !x
  %2 = net.relu %1 : !x
  return %2 : !x
}

// What is in memory already needs no copy.
// CHECK-LABEL: @in_memory(
// CHECK: net.fusion %arg0 :
// CHECK: net.relu
func.func @in_memory(%x: !x) -> !x {
  %0 = net.stored %x : !x
  %1 = net.relu %0 : !x
  %2 = net.stored %1 : !x
  return %2 : !x
}
