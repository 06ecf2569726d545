// RUN: ferrule-opt %s --net-set-precision --net-generalize | FileCheck %s
// RUN: ferrule-opt %s --net-set-precision="tf32-convs=false tf32-products=true" \
// RUN:   | FileCheck %s --check-prefix=SWAPPED

!x = tensor<1x8x8xf32>
!w = tensor<8x8x1xf32>
!h = tensor<8x8xf16>

// CHECK-LABEL: @kinds(
// CHECK: net.contract {{.*}} precision tf32
// CHECK: net.contract {{.*}} precision f32
// CHECK: net.contract {{.*}} precision tf32
// CHECK: net.contract {{.*}} over [8] :
// SWAPPED: net.conv {{.*}} precision f32
// SWAPPED: net.matmul {{.*}} precision tf32
func.func @kinds(%x: !x, %w: !w, %h: !h) -> (!x, !x, !x, !h) {
  %conv = net.conv %x, %w : (!x, !w) -> !x
  %product = net.matmul %x, %x : (!x, !x) -> !x
  %chosen = net.matmul %x, %x precision tf32 : (!x, !x) -> !x
  %narrow = net.linear %h, %h : (!h, !h) -> !h
  return %conv, %product, %chosen, %narrow : !x, !x, !x, !h
}
