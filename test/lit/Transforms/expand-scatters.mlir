// RUN: ferrule-opt %s --net-expand-scatters=max-pairs=1000 | FileCheck %s

!table = tensor<100x4xf32>

// CHECK-LABEL: @few(
// CHECK-NOT: net.sort
// CHECK: net.reduce sum {{.*}}(tensor<100x2x4xf32>)
func.func @few(%x: !table, %i: tensor<2xi64>, %u: tensor<2x4xf32>) -> !table {
  %0 = net.scatter %x, %i, %u axis 0 combine sum : (!table, tensor<2xi64>, tensor<2x4xf32>) -> !table
  return %0 : !table
}

// CHECK-LABEL: @last_stays(
// CHECK: net.sort {{.*}}(tensor<50xi32>)
// CHECK: net.search
// CHECK: net.gather %arg2
// CHECK-NEXT: net.select {{.*}}, %arg0
func.func @last_stays(%x: !table, %i: tensor<50xi64>, %u: tensor<50x4xf32>) -> !table {
  %0 = net.scatter %x, %i, %u axis 0 : (!table, tensor<50xi64>, tensor<50x4xf32>) -> !table
  return %0 : !table
}

// A bag is a head, whole chunks and a tail.
// CHECK-LABEL: @many(
// CHECK: net.reduce max {{.*}}(tensor<62x16x4xf32>)
// CHECK-COUNT-3: net.reduce_bags max
func.func @many(%x: !table, %i: tensor<1000xi64>, %u: tensor<1000x4xf32>) -> !table {
  %0 = net.scatter %x, %i, %u axis 0 combine max : (!table, tensor<1000xi64>, tensor<1000x4xf32>) -> !table
  return %0 : !table
}

// CHECK-LABEL: @in_place(
// CHECK: %[[S:.*]] = net.state
// CHECK: net.overwrite %[[S]]
func.func @in_place(%i: tensor<1xi64>, %u: tensor<1x4xf32>) -> (tensor<1xi64>, !table {net.updates = "s"}) {
  %s = net.state "s" : !table
  %0 = net.scatter %s, %i, %u axis 0 : (!table, tensor<1xi64>, tensor<1x4xf32>) -> !table
  return %i, %0 : tensor<1xi64>, !table
}

// Another state's next value cannot lie where this one does.
// CHECK-LABEL: @another_state(
// CHECK-NOT: net.overwrite
func.func @another_state(%i: tensor<1xi64>, %u: tensor<1x4xf32>) -> (!table, !table {net.updates = "t"}) {
  %s = net.state "s" : !table
  %t = net.state "t" : !table
  %0 = net.scatter %s, %i, %u axis 0 : (!table, tensor<1xi64>, tensor<1x4xf32>) -> !table
  return %t, %0 : !table, !table
}
