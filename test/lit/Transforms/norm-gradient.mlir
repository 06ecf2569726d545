// RUN: ferrule-opt %s --ferrule-lower=to=fused | FileCheck %s

// Nothing of the image's size is stored but its gradient. One pass gives the
// statistics, and one more both sums, which are also those for gain and shift.
// CHECK: net.fusion
// CHECK: net.norm_statistics
// CHECK: net.fusion
// CHECK: net.reduce sum {{.*}} : (tensor<64x16x1024x2xf32>)
// CHECK-NOT: net.reduce
// CHECK: net.fusion {{.*}} -> tensor<64x16x1024xf32>
// CHECK-NOT: net.fusion {{.*}} -> tensor<64x16x1024xf32>
// CHECK-NOT: net.reduce
!x = tensor<64x16x1024xf32>
!c = tensor<16x1xf32>
func.func @main(%x: !x, %gain: !c, %shift: !c, %g: !x) -> (!x, !c, !c) {
  %0 = net.normalize %x axes [0, 2] epsilon 1.0e-05 centered : (!x) -> !x
  %1 = net.mul %0, %gain : (!x, !c) -> !x
  %2 = net.add %1, %shift : (!x, !c) -> !x
  %3 = net.mul %2, %g : (!x, !x) -> !x
  %4:3 = net.gradient %3 wrt %x, %gain, %shift : (!x, !x, !c, !c) -> (!x, !c, !c)
  return %4#0, %4#1, %4#2 : !x, !c, !c
}
