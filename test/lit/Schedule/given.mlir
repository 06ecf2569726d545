// RUN: ferrule-opt %s --tile-schedule | FileCheck %s

!v = tensor<10xf32>

// CHECK-LABEL: @kept(
// CHECK: schedule(#tile.pointwise<threads = 992, vector = 2>)
func.func @kept(%x: !v) -> !v {
  %y = net.fusion %x schedule(#tile.pointwise<threads = 992, vector = 2>) : (!v) -> !v {
  ^bb0(%a: !v):
    net.yield %a : !v
  }
  return %y : !v
}
