// RUN: ferrule-opt %s --tile-print-prices='prices=launch=1e6,genericByte=2 slopes=launch,streamWarp' \
// RUN:   -o /dev/null | FileCheck %s
// RUN: not ferrule-opt %s --tile-print-prices=prices=lunch=1 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not ferrule-opt %s --tile-print-prices=prices=launch=soon 2>&1 | FileCheck %s --check-prefix=VALUE

// NAME: error: there is no price named 'lunch'
// VALUE: error: expected NAME=NUMBER, got 'launch=soon'

// It reads and writes 32 bytes in all.
// CHECK: "family":"generic","ns":1000064,"schedule":"#tile.pointwise<threads = 64, vector = 2>","slopes":[1,0],"unseen":0
// CHECK-SAME: "genericByte":2
func.func @given(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = net.fusion %x {tile.schedules = [#tile.pointwise<threads = 64, vector = 2>]}
      : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = net.neg %a : tensor<4xf32>
    net.yield %0 : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// CHECK-NEXT: "family":"tensor"
// CHECK-SAME: "family":"stream"
// CHECK-SAME: "family":"generic"
!m = tensor<8x8xf16>
func.func @all(%x: !m) -> !m {
  %y = net.fusion %x : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by affine_map<(m, n, k) -> (m, k)>, %a by affine_map<(m, n, k) -> (n, k)>
        over [8] : (!m, !m) -> !m
    net.yield %0 : !m
  }
  return %y : !m
}
