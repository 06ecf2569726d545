// The read-only cache may be stale for anything that a launch of the same graph
// writes. Here weights are f16 and all else is f32, so a load's width tells
// them apart.
// RUN: ferrule compile %s --emit ptx --random-weights -o - \
// RUN:   | FileCheck %s --implicit-check-not=ld.global

#pointwise = #tile.pointwise<threads = 32, vector = 1>
!v = tensor<32xf32>
!h = tensor<32xf16>

// CHECK: .entry mul_
// CHECK-DAG: ld.global.nc.{{[bu]}}16
// CHECK-DAG: griddepcontrol.wait
// CHECK-DAG: ld.global.{{[bf]}}32
// CHECK: st.global
// CHECK: .entry neg_
// CHECK: griddepcontrol.wait
// CHECK: ld.global.{{[bf]}}32
// CHECK: st.global
func.func @main(%x: !v) -> !v {
  %w = net.weight "w" : !h
  %t = net.fusion %x, %w schedule(#pointwise) : (!v, !h) -> !v {
  ^bb0(%a: !v, %b: !h):
    %0 = net.cast %b : (!h) -> !v
    %1 = net.mul %a, %0 : (!v, !v) -> !v
    net.yield %1 : !v
  }
  %y = net.fusion %t schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.neg %a : !v
    net.yield %0 : !v
  }
  return %y : !v
}
