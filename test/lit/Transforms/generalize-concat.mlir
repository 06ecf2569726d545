// RUN: ferrule-opt %s --net-generalize | FileCheck %s

!v = tensor<1xf32>

// CHECK-LABEL: @narrow(
// CHECK-NEXT: net.concat {{.*}} -> tensor<32xf32>
// CHECK-NEXT: return
func.func @narrow(%x: !v) -> tensor<32xf32> {
  %0 = net.concat %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
      %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x axis 0
      : (!v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v,
      !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v) -> tensor<32xf32>
  return %0 : tensor<32xf32>
}

// CHECK-LABEL: @wide(
// CHECK-DAG: %[[FRONT:[a-z0-9]+]] = net.concat {{.*}} -> tensor<32xf32>
// CHECK-DAG: %[[BACK:[a-z0-9]+]] = net.concat {{.*}} -> tensor<2xf32>
// CHECK: net.concat %[[FRONT]], %[[BACK]] axis 0
func.func @wide(%x: !v) -> tensor<34xf32> {
  %0 = net.concat %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
      %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x,
      %x, %x axis 0
      : (!v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v,
      !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v, !v,
      !v, !v) -> tensor<34xf32>
  return %0 : tensor<34xf32>
}
