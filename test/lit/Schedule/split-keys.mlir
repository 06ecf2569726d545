// RUN: ferrule-opt %s --net-fuse --tile-split-keys | FileCheck %s

!k = tensor<4x8192x64xf16>
!one = tensor<4x1x64xf16>

// The epilogue goes to the launch that joins the parts.
// CHECK-LABEL: @one_query(
// CHECK: %[[PARTS:.*]]:2 = net.fusion
// CHECK: net.attention {{.*}} safe part
// CHECK: net.fusion {{.*}}%[[PARTS]]#
// CHECK-NOT: net.attention
// CHECK: net.relu
func.func @one_query(%q: !one, %k: !k, %v: !k) -> !one {
  %0 = net.attention %q, %k, %v : (!one, !k, !k) -> !one {
  ^bb0(%s: tensor<4x1x8192xf32>):
    net.yield %s : tensor<4x1x8192xf32>
  }
  %1 = net.relu %0 : !one
  return %1 : !one
}

// CHECK-LABEL: @many_queries(
// CHECK-NOT: part
func.func @many_queries(%q: !k, %k: !k, %v: !k) -> !k {
  %0 = net.attention %q, %k, %v : (!k, !k, !k) -> !k {
  ^bb0(%s: tensor<4x8192x8192xf32>):
    net.yield %s : tensor<4x8192x8192xf32>
  }
  return %0 : !k
}
