// Each of these choices is clear enough to survive new prices.
// RUN: ferrule-opt %s --net-generalize --tile-choose-families | FileCheck %s
// RUN: ferrule-opt %s --net-generalize --tile-choose-families=isolate | FileCheck %s --check-prefix=ISOLATE
// RUN: ferrule-opt %s --net-generalize --tile-choose-families --net-fuse --tile-schedule \
// RUN:   | FileCheck %s --check-prefix=KERNEL --implicit-check-not=net.fusion --implicit-check-not=tile.choice

// ISOLATE-NOT: fuses_row_op

// CHECK-LABEL: @one_row(
// CHECK: tile.choice = {family = "gemv", may_stream, reads = "lines"}
// KERNEL-LABEL: @one_row(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemv<
func.func @one_row(%x: tensor<1x1024xf16>) -> tensor<1x1024xf16> {
  %w = net.weight "w" : tensor<1024x1024xf16>
  %0 = net.linear %x, %w : (tensor<1x1024xf16>, tensor<1024x1024xf16>) -> tensor<1x1024xf16>
  return %0 : tensor<1x1024xf16>
}

// CHECK-LABEL: @sixteen_rows(
// CHECK: tile.choice = {family = "tensor", may_stream, reads = "tiled"}
// KERNEL-LABEL: @sixteen_rows(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
func.func @sixteen_rows(%x: tensor<16x4096xf16>) -> tensor<16x4096xf16> {
  %w = net.weight "w" : tensor<4096x4096xf16>
  %0 = net.linear %x, %w : (tensor<16x4096xf16>, tensor<4096x4096xf16>) -> tensor<16x4096xf16>
  return %0 : tensor<16x4096xf16>
}

// CHECK-LABEL: @many_rows(
// CHECK: tile.choice = {family = "tensor", reads = "tiled"}
// KERNEL-LABEL: @many_rows(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
func.func @many_rows(%x: tensor<256x64xf16>, %w: tensor<64x64xf16>) -> tensor<256x64xf16> {
  %0 = net.linear %x, %w : (tensor<256x64xf16>, tensor<64x64xf16>) -> tensor<256x64xf16>
  return %0 : tensor<256x64xf16>
}

// A direct kernel would have 256 threads, each with a long sum.
// CHECK-LABEL: @one_filter(
// CHECK: tile.choice = {family = "tensor", reads = "tiled"}
// KERNEL-LABEL: @one_filter(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
func.func @one_filter(%x: tensor<256x1024xf16>, %w: tensor<1x1024xf16>) -> tensor<256x1xf16> {
  %0 = net.linear %x, %w : (tensor<256x1024xf16>, tensor<1x1024xf16>) -> tensor<256x1xf16>
  return %0 : tensor<256x1xf16>
}

// CHECK-LABEL: @last_resort(
// CHECK: tile.choice = {family = "generic", reads = "direct"}
// KERNEL-LABEL: @last_resort(
// KERNEL: net.fusion {{.*}} schedule(#tile.direct<
func.func @last_resort(%x: tensor<256x2xf32>, %w: tensor<64x2xf32>) -> tensor<256x64xf32> {
  %0 = net.linear %x, %w : (tensor<256x2xf32>, tensor<64x2xf32>) -> tensor<256x64xf32>
  return %0 : tensor<256x64xf32>
}

// The row op is found beyond a diamond.
// CHECK-LABEL: @small_norm(
// CHECK: tile.choice = {family = "stream", fuses_row_op, may_stream, reads = "streamed"}
// KERNEL-LABEL: @small_norm(
// KERNEL: net.fusion {{.*}} schedule(#tile.stream<
!row = tensor<1x128xf32>
func.func @small_norm(%x: !row) -> !row {
  %w = net.weight "w" : tensor<128x128xf32>
  %0 = net.linear %x, %w : (!row, tensor<128x128xf32>) -> !row
  %1 = net.exp %0 : !row
  %2 = net.mul %0, %1 : (!row, !row) -> !row
  %3 = net.softmax %2 axes [1] : (!row) -> !row
  return %3 : !row
}

// One block would have to finish all the rows.
// CHECK-LABEL: @large_norm(
// CHECK: tile.choice = {family = "tensor", may_stream, reads = "tiled"}
// KERNEL-LABEL: @large_norm(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
// KERNEL: net.fusion {{.*}} schedule(#tile.rows<
!rows = tensor<32x384xf16>
func.func @large_norm(%x: tensor<32x1536xf16>) -> !rows {
  %w = net.weight "w" : tensor<384x1536xf16>
  %0 = net.linear %x, %w : (tensor<32x1536xf16>, tensor<384x1536xf16>) -> !rows
  %1 = net.softmax %0 axes [1] : (!rows) -> !rows
  return %1 : !rows
}

// Later passes follow the record, and do not decide again.
// CHECK-LABEL: @recorded(
// CHECK: tile.choice = {family = "tensor", reads = "tiled"}
// KERNEL-LABEL: @recorded(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
// KERNEL: net.fusion {{.*}} schedule(#tile.rows<
func.func @recorded(%x: !row) -> !row {
  %w = net.weight "w" : tensor<128x128xf32>
  %0 = net.contract %x by affine_map<(m, n, k) -> (m, k)>, %w by affine_map<(m, n, k) -> (n, k)> over [128]
      {tile.choice = {family = "tensor", reads = "tiled"}} : (!row, tensor<128x128xf32>) -> !row
  %1 = net.softmax %0 axes [1] : (!row) -> !row
  return %1 : !row
}

// A batch that fills the GPU with tiles is not even priced for streaming.
// CHECK-LABEL: @many_windows(
// CHECK: tile.choice = {family = "tensor", reads = "tiled"}
// KERNEL-LABEL: @many_windows(
// KERNEL: net.fusion {{.*}} schedule(#tile.gemm<
!scores = tensor<6000x49x49xf16>
func.func @many_windows(%q: tensor<6000x49x32xf16>, %k: tensor<6000x32x49xf16>) -> !scores {
  %0 = net.matmul %q, %k : (tensor<6000x49x32xf16>, tensor<6000x32x49xf16>) -> !scores
  return %0 : !scores
}
