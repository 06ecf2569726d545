// Two pairs have the same ops and types, and differ only in what is transposed.
// Only the first can be chained, so they must not share a price.
// RUN: ferrule-opt %s --tile-chain-products | FileCheck %s --implicit-check-not=net.fusion

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!x = tensor<64x64xf16>

// CHECK-COUNT-3: net.fusion
func.func @pairs(%x: !x, %u: !x, %v: !x) -> (!x, !x) {
  %0 = net.fusion %x, %u : (!x, !x) -> !x {
  ^bb0(%a: !x, %b: !x):
    %p = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !x) -> !x
    net.yield %p : !x
  }
  %1 = net.fusion %0, %v : (!x, !x) -> !x {
  ^bb0(%a: !x, %b: !x):
    %t = net.transpose %b order [1, 0] : (!x) -> !x
    %p = net.contract %a by #lhs, %t by #rhs over [64] : (!x, !x) -> !x
    net.yield %p : !x
  }
  %2 = net.fusion %x, %u : (!x, !x) -> !x {
  ^bb0(%a: !x, %b: !x):
    %p = net.contract %a by #lhs, %b by #rhs over [64] : (!x, !x) -> !x
    net.yield %p : !x
  }
  %3 = net.fusion %2, %v : (!x, !x) -> !x {
  ^bb0(%a: !x, %b: !x):
    %t = net.transpose %a order [1, 0] : (!x) -> !x
    %p = net.contract %t by #lhs, %b by #rhs over [64] : (!x, !x) -> !x
    net.yield %p : !x
  }
  return %1, %3 : !x, !x
}
