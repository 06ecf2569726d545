// RUN: ferrule-opt %s --net-generalize --net-split-sums | FileCheck %s

// One tile would do all the work. The parts are added up in f32.
// CHECK-LABEL: @long(
// CHECK: net.contract {{.*}} over [16384] {tile.parts_of_sum} : {{.*}} -> tensor<16x64x64xf16>
// CHECK: net.stored {{.*}} tensor<16x64x64xf32>
// CHECK: net.reduce sum
func.func @long(%a: tensor<64x262144xf16>, %b: tensor<262144x64xf16>) -> tensor<64x64xf16> {
  %0 = net.matmul %a, %b : (tensor<64x262144xf16>, tensor<262144x64xf16>) -> tensor<64x64xf16>
  return %0 : tensor<64x64xf16>
}

// A cluster splits this sum in one launch.
// CHECK-LABEL: @short(
// CHECK-NOT: net.reduce
func.func @short(%a: tensor<64x8192xf16>, %b: tensor<8192x64xf16>) -> tensor<64x64xf16> {
  %0 = net.matmul %a, %b : (tensor<64x8192xf16>, tensor<8192x64xf16>) -> tensor<64x64xf16>
  return %0 : tensor<64x64xf16>
}
