// RUN: ferrule-opt %s --ferrule-lower=to=tile | FileCheck %s --check-prefix=SCHEDULE
// RUN: ferrule-opt %s --ferrule-lower=to=thread | FileCheck %s
// RUN: ferrule run %s --device sim --check

// A large transpose reads and writes whole vectors, and the lanes of a sum over
// columns lie across rows.

// SCHEDULE: #tile.transposing<dim = 1,
// SCHEDULE: #tile.rows<{{.*}}across = true
// CHECK: tile.load {{.*}} -> vector<4xf32>
// CHECK: tile.store {{.*}} : vector<4xf32>
// CHECK: tile.func @reduce
// CHECK: tile.barrier
func.func @main(%x: tensor<2x200x132xf32>, %y: tensor<300x40xf16>)
    -> (tensor<2x132x200xf32>, tensor<40xf16>) {
  %0 = net.transpose %x order [0, 2, 1] : (tensor<2x200x132xf32>) -> tensor<2x132x200xf32>
  %1 = net.relu %0 : tensor<2x132x200xf32>
  %2 = net.reduce sum %y axes [0] : (tensor<300x40xf16>) -> tensor<40xf16>
  return %1, %2 : tensor<2x132x200xf32>, tensor<40xf16>
}
