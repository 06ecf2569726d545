// Each fusion is a launch, and every one is listed.
// RUN: ferrule-opt %s --net-generalize --net-simplify --net-assign-layouts --cse \
// RUN:     --net-hoist-weights --net-fuse \
// RUN:   | FileCheck %s --implicit-check-not=net.fusion --implicit-check-not=net.prepared
// RUN: ferrule-opt %s --net-generalize --net-simplify --net-assign-layouts \
// RUN:   | FileCheck %s --check-prefix=VIEWS
// RUN: ferrule-opt %s --net-generalize --net-simplify --net-assign-layouts=strict \
// RUN:   | FileCheck %s --check-prefix=STRICT

!x = tensor<2x32x12x12xf32>
!last = tensor<2x12x12x32xf32>
!w1 = tensor<32x32x1x1xf32>
!w3 = tensor<32x32x3x3xf32>
!large = tensor<16x32x64x64xf32>

// As [groups, columns, taps, channels].
// CHECK-LABEL: @weights(
// CHECK: %[[PACKER:[0-9]+]] = net.fusion {{.*}} -> tensor<1x32x9x32xf32>
// CHECK-NEXT: ^bb0
// CHECK-NEXT: net.remap
// CHECK: %[[PACKED:[0-9]+]] = net.prepared %[[PACKER]]
// CHECK: net.fusion %arg0, %[[PACKED]] :
// CHECK: net.contract {{.*}} over [3, 3, 32]
func.func @weights(%x: !last) -> !last {
  %w = net.weight "w" : !w3
  %0 = net.conv %x, %w padding [1, 1] channels_last : (!last, !w3) -> !last
  return %0 : !last
}

// Rows of 30 floats are padded to whole 16 bytes.
// CHECK-LABEL: @odd_weights(
// CHECK: net.fusion {{.*}} -> tensor<1x16x1x32xf32>
// CHECK: %[[PACKED:[0-9]+]] = net.prepared
// CHECK: net.fusion %arg0, %[[PACKED]] :
func.func @odd_weights(%x: tensor<128x30xf32>) -> tensor<128x16xf32> {
  %w = net.weight "w" : tensor<16x30xf32>
  %0 = net.linear %x, %w : (tensor<128x30xf32>, tensor<16x30xf32>) -> tensor<128x16xf32>
  return %0 : tensor<128x16xf32>
}

// One copy, channels last, serves two convolutions and a residual. Weights of
// 1x1 are in the right order already.
// CHECK-LABEL: @between(
// CHECK: %[[W:[0-9]+]] = net.weight
// CHECK: %[[MID:[0-9]+]] = net.fusion %arg0, %[[W]] : {{.*}} -> tensor<2x144x32xf32>
// CHECK: net.relu
// CHECK: net.fusion %[[MID]], %[[W]] : {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: net.fusion %[[MID]], %{{[0-9]+}} : {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: net.add

// VIEWS-LABEL: @between(
// VIEWS: net.relu
// VIEWS: %[[LAST:[0-9]+]] = net.transpose {{.*}} order [0, 2, 1]
// VIEWS-NEXT: %[[STORED:[0-9]+]] = net.stored %[[LAST]] : tensor<2x144x32xf32>
// VIEWS-NEXT: net.transpose %[[STORED]] order [0, 2, 1]
// VIEWS-NOT: net.stored
// VIEWS-LABEL: @output(
func.func @between(%x: !x) -> (!x, !x) {
  %w = net.weight "w" : !w1
  %v = net.weight "v" : !w1
  %0 = net.conv %x, %w : (!x, !w1) -> !x
  %1 = net.relu %0 : !x
  %2 = net.conv %1, %w : (!x, !w1) -> !x
  %3 = net.conv %1, %v : (!x, !w1) -> !x
  %4 = net.add %3, %1 : (!x, !x) -> !x
  return %2, %4 : !x, !x
}

// An output stays as declared, and its reader gets a second copy.
// CHECK-LABEL: @output(
// CHECK: %[[MID:[0-9]+]] = net.fusion %arg0, {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: %[[COPY:[0-9]+]] = net.fusion %[[MID]] : {{.*}} -> tensor<2x144x32xf32>
// CHECK: %[[Y:[0-9]+]] = net.fusion %[[COPY]], {{.*}} -> tensor<2x32x12x12xf32>
// CHECK: return %[[MID]], %[[Y]]
func.func @output(%x: !x) -> (!x, !x) {
  %w = net.weight "w" : !w1
  %0 = net.conv %x, %w : (!x, !w1) -> !x
  %1 = net.conv %0, %w : (!x, !w1) -> !x
  return %0, %1 : !x, !x
}

// Threads gather a patch once for all nine taps, so no launch repacks the input.
// Strict kernels have no patches.
// CHECK-LABEL: @input_3x3(
// CHECK: net.fusion {{.*}} -> tensor<1x32x1x288xf32>
// CHECK: net.prepared
// CHECK: net.fusion %arg0, {{.*}} -> tensor<16x32x62x62xf32>
// CHECK: net.contract {{.*}} over [3, 3, 32]

// STRICT-LABEL: @input_3x3(
// STRICT: net.stored {{.*}} : tensor<16x4096x32xf32>
// STRICT-LABEL: @input_3x3_padded(
func.func @input_3x3(%x: !large) -> tensor<16x32x62x62xf32> {
  %w = net.weight "w" : !w3
  %0 = net.conv %x, %w : (!large, !w3) -> tensor<16x32x62x62xf32>
  return %0 : tensor<16x32x62x62xf32>
}

// Weights that are no constants would be gathered one by one, for each of four tiles.
// CHECK-LABEL: @weights_as_input(
// CHECK: %[[COPY:[0-9]+]] = net.fusion %arg1 : {{.*}} -> tensor<1x256x9x256xf32>
// CHECK: net.fusion %arg0, %[[COPY]]
func.func @weights_as_input(%x: tensor<4x16x16x256xf32>, %w: tensor<256x256x3x3xf32>) -> tensor<4x16x16x256xf32> {
  %0 = net.conv %x, %w padding [1, 1] channels_last : (tensor<4x16x16x256xf32>, tensor<256x256x3x3xf32>) -> tensor<4x16x16x256xf32>
  return %0 : tensor<4x16x16x256xf32>
}

// With many filters, several tiles would gather each patch, which pays for a launch.
// CHECK-LABEL: @input_3x3_padded(
// CHECK: %[[COPY:[0-9]+]] = net.fusion %arg0 : {{.*}} -> tensor<16x4096x32xf32>
// CHECK: net.fusion {{.*}} -> tensor<1x256x9x32xf32>
// CHECK: net.prepared
// CHECK: net.fusion %[[COPY]], {{.*}} -> tensor<16x256x64x64xf32>
func.func @input_3x3_padded(%x: !large) -> tensor<16x256x64x64xf32> {
  %w = net.weight "w" : tensor<256x32x3x3xf32>
  %0 = net.conv %x, %w padding [1, 1] : (!large, tensor<256x32x3x3xf32>) -> tensor<16x256x64x64xf32>
  return %0 : tensor<16x256x64x64xf32>
}

// CHECK-LABEL: @input_1x1(
// CHECK: net.fusion %arg0, %{{[0-9]+}} :
func.func @input_1x1(%x: tensor<64x32x64x64xf32>) -> tensor<64x32x64x64xf32> {
  %w = net.weight "w" : !w1
  %0 = net.conv %x, %w : (tensor<64x32x64x64xf32>, !w1) -> tensor<64x32x64x64xf32>
  return %0 : tensor<64x32x64x64xf32>
}

// CHECK-LABEL: @input_1x1_padded(
// CHECK: net.fusion %arg0, %{{[0-9]+}} :
func.func @input_1x1_padded(%x: tensor<64x32x64x64xf32>) -> tensor<64x32x66x66xf32> {
  %w = net.weight "w" : !w1
  %0 = net.conv %x, %w padding [1, 1] : (tensor<64x32x64x64xf32>, !w1) -> tensor<64x32x66x66xf32>
  return %0 : tensor<64x32x66x66xf32>
}

// Too little work to pay for a launch, for the input or for a run-time weight.
// CHECK-LABEL: @small_inputs(
// CHECK: net.fusion %arg0, %arg1 :
func.func @small_inputs(%x: !x, %w: !w3) -> !x {
  %0 = net.conv %x, %w padding [1, 1] : (!x, !w3) -> !x
  return %0 : !x
}

// Streaming kernels pack their own weights, later.
// CHECK-LABEL: @few_positions(
// CHECK: %[[W:[0-9]+]] = net.weight
// CHECK: %[[MID:[0-9]+]] = net.fusion %arg0, %[[W]] : {{.*}} -> tensor<1x32x4x4xf32>
// CHECK: net.fusion %[[MID]], %[[W]] :
!few = tensor<1x32x4x4xf32>
func.func @few_positions(%x: !few) -> !few {
  %w = net.weight "w" : !w3
  %0 = net.conv %x, %w padding [1, 1] : (!few, !w3) -> !few
  %1 = net.conv %0, %w padding [1, 1] : (!few, !w3) -> !few
  return %1 : !few
}

// 64 positions would fill a tile, but only a streaming kernel finishes a norm.
// CHECK-LABEL: @with_a_norm(
// CHECK: %[[W:[0-9]+]] = net.weight
// CHECK: net.fusion %arg0, %[[W]] :
// CHECK: net.normalize
!some = tensor<1x32x8x8xf32>
func.func @with_a_norm(%x: !some) -> !some {
  %w = net.weight "w" : !w3
  %0 = net.conv %x, %w padding [1, 1] : (!some, !w3) -> !some
  %1 = net.group_norm %0 groups 8 : (!some) -> !some
  return %1 : !some
}

// One launch stores a long concat for all its readers.
// CHECK-LABEL: @long_concat(
// CHECK: %[[JOINED:[0-9]+]] = net.fusion %arg0 : {{.*}} -> tensor<16x4096x96xf32>
// CHECK: net.concat
// CHECK-COUNT-2: net.fusion %[[JOINED]], %arg{{[12]}} :
!joined = tensor<16x96x64x64xf32>
!wide = tensor<32x96x1x1xf32>
func.func @long_concat(%x: !large, %v: !wide, %w: !wide) -> (!large, !large) {
  %0 = net.concat %x, %x, %x axis 1 : (!large, !large, !large) -> !joined
  %1 = net.conv %0, %v : (!joined, !wide) -> !large
  %2 = net.conv %0, %w : (!joined, !wide) -> !large
  return %1, %2 : !large, !large
}
