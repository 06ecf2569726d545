// RUN: ferrule-opt %s --net-inline | FileCheck %s --implicit-check-not=call --implicit-check-not=func.func
// RUN: ferrule-opt %s --net-inline --net-resolve-kernels=bodies | FileCheck %s --check-prefix=BODIES
// RUN: ferrule-opt %s --net-inline --net-resolve-kernels | FileCheck %s --check-prefix=KERNELS

func.func @layer(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %w = net.weight "w" : tensor<4xf32>
  %0 = net.mul %x, %w : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = call @activation(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1, %x : tensor<4xf32>, tensor<4xf32>
}

// CHECK: func.func @main(%[[X:.*]]: tensor<4xf32>)
// CHECK: %[[PRODUCT:.*]] = net.mul %[[X]]
// CHECK: %[[Y:.*]] = net.relu %[[PRODUCT]]
// CHECK: net.custom_kernel %[[Y]]
// CHECK: net.relu
// CHECK: return %{{.*}}, %[[X]]

// BODIES-NOT: net.custom_kernel
// BODIES: %[[Y:.*]] = net.relu
// BODIES-NEXT: %[[Z:.*]] = net.relu %[[Y]]
// BODIES-NEXT: return %[[Z]]

// KERNELS: net.custom_kernel {{.*}} -> tensor<4xf32>{{ *$}}
// KERNELS-NEXT: return
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y, %same = call @layer(%x) : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  %z = net.custom_kernel %y entry "k" file "k.cu" grid [1] block [4] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %0 = func.call @activation(%in) : (tensor<4xf32>) -> tensor<4xf32>
    net.yield %0 : tensor<4xf32>
  }
  return %z, %same : tensor<4xf32>, tensor<4xf32>
}

func.func private @activation(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = net.relu %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @unused()
