// RUN: ferrule-opt %s --net-generalize --net-simplify | FileCheck %s

!table = tensor<6x4xf32>
!rows = tensor<2x4xf32>

// CHECK-LABEL: @lone(
// CHECK: %[[ROWS:.*]] = net.pad %arg1 low [1, 0] high [3, 0]
// CHECK: net.select %{{.*}}, %[[ROWS]], %arg0
func.func @lone(%x: !table, %u: !rows) -> !table {
  %i = net.iota axis 0 from 1 : tensor<2xi32>
  %0 = net.scatter %x, %i, %u axis 0 : (!table, tensor<2xi32>, !rows) -> !table
  return %0 : !table
}

// The second update reads what the first wrote, and overwrites half of it.
// CHECK-LABEL: @series(
// CHECK-DAG: %[[SECOND:.*]] = net.exp %arg1
// CHECK-DAG: %[[FIRST:.*]] = net.slice %arg1 start [0, 0]
// CHECK-DAG: %[[REST:.*]] = net.slice %arg0 start [3, 0]
// CHECK: %[[Y:.*]] = net.concat %[[FIRST]], %[[SECOND]], %[[REST]] axis 0
// CHECK: return %[[Y]]
func.func @series(%x: !table, %u: !rows) -> !table {
  %i = net.iota axis 0 : tensor<2xi32>
  %j = net.iota axis 0 from 1 : tensor<2xi32>
  %0 = net.scatter %x, %i, %u axis 0 : (!table, tensor<2xi32>, !rows) -> !table
  %1 = net.slice %0 start [0, 0] : (!table) -> !rows
  %2 = net.exp %1 : !rows
  %3 = net.scatter %0, %j, %2 axis 0 : (!table, tensor<2xi32>, !rows) -> !table
  return %3 : !table
}

// CHECK-LABEL: @out_of_range(
// CHECK: net.scatter
func.func @out_of_range(%x: !table, %u: !rows) -> !table {
  %i = net.iota axis 0 from 5 : tensor<2xi32>
  %0 = net.scatter %x, %i, %u axis 0 : (!table, tensor<2xi32>, !rows) -> !table
  return %0 : !table
}
