// RUN: ferrule-opt %s --net-generalize --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!m = tensor<4x4xf32>
!big = tensor<512x512xf32>

// CHECK-LABEL: @epilogue(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.add
// CHECK: net.transpose
// CHECK: net.reshape
// CHECK: net.relu
// CHECK-NEXT: net.yield
func.func @epilogue(%x: !m, %w: !m) -> tensor<16xf32> {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.add %0, %x : (!m, !m) -> !m
  %2 = net.transpose %1 order [1, 0] : (!m) -> !m
  %3 = net.reshape %2 : (!m) -> tensor<16xf32>
  %4 = net.relu %3 : tensor<16xf32>
  return %4 : tensor<16xf32>
}

// CHECK-LABEL: @diamond_in_epilogue(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.sigmoid
// CHECK: net.mul
// CHECK-NEXT: net.yield
func.func @diamond_in_epilogue(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.sigmoid %0 : !m
  %2 = net.mul %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @prologue(
// CHECK: net.fusion
// CHECK: net.silu
// CHECK: net.contract
// CHECK-NEXT: net.yield
func.func @prologue(%x: !m, %w: !m) -> !m {
  %0 = net.silu %x : !m
  %1 = net.linear %0, %w : (!m, !m) -> !m
  return %1 : !m
}

// Each activation is read for 512 channels.
// CHECK-LABEL: @costly_prologue(
// CHECK: net.fusion
// CHECK: net.silu
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
func.func @costly_prologue(%x: !big, %w: !big) -> !big {
  %0 = net.silu %x : !big
  %1 = net.linear %0, %w : (!big, !big) -> !big
  return %1 : !big
}

// CHECK-LABEL: @around_a_row_op(
// CHECK: net.fusion
// CHECK: net.abs
// CHECK: net.reduce
// CHECK: net.sqrt
// CHECK-NEXT: net.yield
func.func @around_a_row_op(%x: !m) -> tensor<4xf32> {
  %0 = net.abs %x : !m
  %1 = net.reduce sum %0 axes [1] : (!m) -> tensor<4xf32>
  %2 = net.sqrt %1 : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: @two_layers(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK: net.relu
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
func.func @two_layers(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.relu %0 : !m
  %2 = net.linear %1, %w : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @longer_branch_takes_the_join(
// CHECK-DAG: %[[FIRST:[a-z0-9]+]] = net.fusion %arg0, %arg1 :
// CHECK-DAG: %[[SHORT:[a-z0-9]+]] = net.fusion %arg1, %arg0 :
// CHECK: net.fusion %[[FIRST]], %arg1, %[[SHORT]] :
// CHECK: net.contract
// CHECK: net.add
func.func @longer_branch_takes_the_join(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.linear %0, %w : (!m, !m) -> !m
  %2 = net.linear %w, %x : (!m, !m) -> !m
  %3 = net.add %1, %2 : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @result_is_needed_too(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.relu
// CHECK-NEXT: net.yield
func.func @result_is_needed_too(%x: !m, %w: !m) -> (!m, !m) {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.relu %0 : !m
  return %0, %1 : !m, !m
}

// No thread holds both terms.
// CHECK-LABEL: @plus_its_transpose(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.transpose
// CHECK: net.add
// CHECK-NEXT: net.yield
func.func @plus_its_transpose(%x: !m, %w: !m) -> !m {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.transpose %0 order [1, 0] : (!m) -> !m
  %2 = net.add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @slice(
// CHECK: net.fusion
// CHECK: net.contract
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.slice
// CHECK-NEXT: net.yield
func.func @slice(%x: !m, %w: !m) -> tensor<2x4xf32> {
  %0 = net.linear %x, %w : (!m, !m) -> !m
  %1 = net.slice %0 start [1, 0] : (!m) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// CHECK-LABEL: @broadcast_result(
// CHECK: net.fusion
// CHECK: net.reduce
// CHECK-NEXT: net.yield
// CHECK: net.fusion
// CHECK: net.sub
// CHECK-NEXT: net.yield
func.func @broadcast_result(%x: !m) -> !m {
  %0 = net.reduce max %x axes [0] : (!m) -> tensor<4xf32>
  %1 = net.sub %x, %0 : (!m, tensor<4xf32>) -> !m
  return %1 : !m
}
