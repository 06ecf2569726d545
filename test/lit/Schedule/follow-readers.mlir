// Each fusion is a launch, and every one is listed.
// RUN: ferrule-opt %s --net-generalize --net-simplify --net-assign-layouts --cse \
// RUN:     --net-fuse --net-follow-readers \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion

!x = tensor<2x32x12x12xf32>
!last = tensor<2x12x12x32xf32>
!w = tensor<32x32x1x1xf32>
!d = tensor<32x1x3x3xf32>

// CHECK-LABEL: @passed_on(
// CHECK: %[[FIRST:[0-9]+]] = net.fusion %arg0, {{.*}} -> tensor<2x12x12x32xf32>
// CHECK: net.transpose {{.*}} order [0, 2, 3, 1]
// CHECK: %[[POOLED:[0-9]+]] = net.fusion %[[FIRST]] : {{.*}} -> tensor<2x12x12x32xf32>
// CHECK: net.transpose {{.*}} order [0, 3, 1, 2]
// CHECK: net.reduce max
// CHECK: %[[FILTERED:[0-9]+]] = net.fusion %[[POOLED]], {{.*}} -> tensor<2x144x32xf32>
// CHECK: net.fusion %[[FILTERED]], {{.*}} -> tensor<2x32x12x12xf32>
func.func @passed_on(%x: !x, %w: !w, %d: !d) -> !x {
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.max_pool %0 window [3, 3] stride [1, 1] padding [1, 1] : (!x) -> !x
  %2 = net.conv %1, %d padding [1, 1] groups 32 : (!x, !d) -> !x
  %3 = net.conv %2, %w : (!x, !w) -> !x
  return %3 : !x
}

// The shorter branch is stored as the kernel that adds it stores.
// CHECK-LABEL: @shortcut(
// CHECK: net.fusion {{.*}} -> tensor<2x144x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x144x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x32x12x12xf32>
func.func @shortcut(%x: !x, %u: !w, %v: !w, %w: !w) -> !x {
  %0 = net.conv %x, %u : (!x, !w) -> !x
  %1 = net.conv %0, %w : (!x, !w) -> !x
  %2 = net.conv %x, %v : (!x, !w) -> !x
  %3 = net.add %1, %2 : (!x, !x) -> !x
  %4 = net.conv %3, %w : (!x, !w) -> !x
  return %4 : !x
}

// The model's own transpose asks for a layout too, and it passes through a concat.
// CHECK-LABEL: @concat(
// CHECK-COUNT-2: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x64xf32>
!joined = tensor<2x64x12x12xf32>
func.func @concat(%x: !x, %v: !w, %w: !w) -> tensor<2x12x12x64xf32> {
  %0 = net.conv %x, %v : (!x, !w) -> !x
  %1 = net.conv %x, %w : (!x, !w) -> !x
  %2 = net.concat %0, %1 axis 1 : (!x, !x) -> !joined
  %3 = net.transpose %2 order [0, 2, 3, 1] : (!joined) -> tensor<2x12x12x64xf32>
  return %3 : tensor<2x12x12x64xf32>
}

// CHECK-LABEL: @readers_disagree(
// CHECK-COUNT-2: net.fusion {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
func.func @readers_disagree(%x: !x, %w: !w, %d: !d, %e: !d) -> (!x, !last) {
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.conv %0, %d padding [1, 1] groups 32 : (!x, !d) -> !x
  %2 = net.conv %0, %e padding [1, 1] groups 32 : (!x, !d) -> !x
  %3 = net.transpose %2 order [0, 2, 3, 1] : (!x) -> !last
  return %1, %3 : !x, !last
}

// CHECK-LABEL: @output(
// CHECK: net.fusion {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
func.func @output(%x: !x, %w: !w, %d: !d) -> (!x, !last) {
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.conv %0, %d padding [1, 1] groups 32 : (!x, !d) -> !x
  %2 = net.transpose %1 order [0, 2, 3, 1] : (!x) -> !last
  return %0, %2 : !x, !last
}

// A group norm takes the channels of its rows in any order.
// CHECK-LABEL: @norm(
// CHECK: net.fusion {{.*}} -> tensor<2x144x1x1x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<2x12x12x32xf32>
func.func @norm(%x: !x, %w: !w, %d: !d) -> !last {
  %0 = net.conv %x, %w : (!x, !w) -> !x
  %1 = net.group_norm %0 groups 1 : (!x) -> !x
  %2 = net.conv %1, %d padding [1, 1] groups 32 : (!x, !d) -> !x
  %3 = net.transpose %2 order [0, 2, 3, 1] : (!x) -> !last
  return %3 : !last
}

// A large reduction reads any order, so the product stores as it likes.
// CHECK-LABEL: @global_pool(
// CHECK: %[[MADE:[0-9]+]] = net.fusion {{.*}} -> tensor<512x3x3x32xf32>
// CHECK: net.fusion %[[MADE]] : {{.*}} -> tensor<512x32xf32>
!many = tensor<512x32x3x3xf32>
func.func @global_pool(%x: !many, %w: !w) -> tensor<512x32xf32> {
  %0 = net.conv %x, %w : (!many, !w) -> !many
  %1 = net.reduce mean %0 axes [2, 3] : (!many) -> tensor<512x32xf32>
  return %1 : tensor<512x32xf32>
}

// A norm on accumulators reads a residual along the channels, as its product
// would alone.
// CHECK-LABEL: @residual_of_a_norm(
// CHECK: %[[RESIDUAL:[0-9]+]] = net.fusion %arg0 : {{.*}} -> tensor<8x32x32x64xf16>
// CHECK: net.fusion {{.*}}%[[RESIDUAL]]
// CHECK: net.contract
// CHECK: net.normalize
!image = tensor<8x64x32x32xf16>
!pixels = tensor<8x32x32x64xf16>
func.func @residual_of_a_norm(%x: !image, %y: !pixels, %w: tensor<64x64xf16>) -> !pixels {
  %0 = net.max_pool %x window [3, 3] stride [1, 1] padding [1, 1] : (!image) -> !image
  %1 = net.linear %y, %w : (!pixels, tensor<64x64xf16>) -> !pixels
  %2 = net.transpose %1 order [0, 3, 1, 2] : (!pixels) -> !image
  %3 = net.add %2, %0 : (!image, !image) -> !image
  %4 = net.transpose %3 order [0, 2, 3, 1] : (!image) -> !pixels
  %5 = net.normalize %4 axes [3] epsilon 1.0e-05 centered : (!pixels) -> !pixels
  return %5 : !pixels
}
