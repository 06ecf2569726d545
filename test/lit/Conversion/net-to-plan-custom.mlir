// RUN: ferrule-opt %s --split-input-file --ferrule-lower=to=plan | FileCheck %s

// A result takes over a temporary that nothing else reads, and gets a copy of
// any other start. Equal kernels are declared once.

// CHECK: plan.external @add_[[K:[0-9]+]]
// CHECK-NOT: plan.external
// CHECK: %[[X:.*]] = plan.buffer input
// CHECK: %[[Y:.*]] = plan.buffer output
// CHECK: plan.sequence run
// CHECK: %[[FIRST:.*]] = plan.launch @exp_{{.*}} writes(%[[T:[0-9]+]] :
// CHECK: %[[SECOND:.*]] = plan.launch @add_[[K]] reads(%[[X]], %[[T]] : {{.*}}) writes(%[[T]] : {{.*}}) after(%[[FIRST]]) {serial}
// CHECK: %[[COPY:.*]] = plan.launch @copy_{{.*}} reads(%[[X]] : {{.*}}) writes(%[[Y]] :
// CHECK: plan.launch @add_[[K]] reads(%[[T]], %[[Y]] : {{.*}}) writes(%[[Y]] : {{.*}}) after(%[[SECOND]], %[[COPY]]) {serial}
func.func @starts(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = net.exp %x : tensor<4xf32>
  %1 = net.custom_kernel %x, %0 entry "add" file "k.cu" grid [1] block [4] arguments ["in0", "out0"] starts [1]
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %2 = net.custom_kernel %1, %x entry "add" file "k.cu" grid [1] block [4] arguments ["in0", "out0"] starts [1]
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// Each iteration starts from its own copy of what was made outside, and none
// overlaps the next.

// CHECK: plan.sequence run
// CHECK: plan.loop 3 after(
// CHECK: plan.launch @copy_{{.*}} writes(%[[T:[0-9]+]] :
// CHECK: plan.launch @add_{{.*}} writes(%[[T]] : {{.*}} {serial}
func.func @loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = net.exp %x : tensor<4xf32>
  %y = net.loop %x count 3 : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%iteration: tensor<i64>, %sum: tensor<4xf32>):
    %1 = net.custom_kernel %sum, %0 entry "add" file "k.cu" grid [1] block [4] arguments ["in0", "out0"] starts [1]
        : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    net.yield %1 : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
