// RUN: ferrule-opt %s --net-generalize --tile-split-operands | FileCheck %s
// RUN: ferrule-opt %s --net-generalize --tile-split-operands=max-weight-bytes=1000 \
// RUN:   | FileCheck %s --check-prefix=TIGHT

!x = tensor<2048x2048xf32>
!s = tensor<128x128xf32>

// CHECK-LABEL: @main(
// CHECK-COUNT-2: net.tf32_part
// CHECK: net.contract {{.*}} over [6144] precision split
// CHECK: net.contract {{.*}} over [2048] precision strict
// CHECK: net.contract {{.*}} over [128] precision f32
// TIGHT-NOT: precision split
func.func @main(%x: !x, %s: !s) -> (!x, !x, !s) {
  %w = net.weight "w" : !x
  %large = net.matmul %x, %w precision f32 : (!x, !x) -> !x
  %strict = net.matmul %x, %w precision strict : (!x, !x) -> !x
  %small = net.matmul %s, %s precision f32 : (!s, !s) -> !s
  return %large, %strict, %small : !x, !x, !s
}
