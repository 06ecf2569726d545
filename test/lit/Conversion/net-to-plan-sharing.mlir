// RUN: ferrule-opt %s --net-to-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch --implicit-check-not=tile.kernel

#pointwise = #tile.pointwise<threads = 32, vector = 1>
!v = tensor<8xf32>

// Fusions share a kernel if their bodies and their schedules are the same.
// CHECK: tile.kernel @[[EXP:exp_[0-9]+]] {{.*}}threads = 32
// CHECK: tile.kernel @[[LOG:log_[0-9]+]]
// CHECK: tile.kernel @[[WIDE:exp_[0-9]+]] {{.*}}threads = 64
// CHECK: plan.sequence run
// CHECK: %[[A:[a-z0-9]+]] = plan.buffer temporary :
// CHECK: plan.launch @[[EXP]] {{.*}} writes(%[[A]] :
// CHECK: plan.launch @[[EXP]] reads(%[[A]] :
// CHECK: plan.launch @[[LOG]]
// CHECK: plan.launch @[[WIDE]]
func.func @main(%x: !v) -> !v {
  %first = net.fusion %x schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.exp %a : !v
    net.yield %0 : !v
  }
  %second = net.fusion %first schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.exp %a : !v
    net.yield %0 : !v
  }
  %third = net.fusion %second schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.log %a : !v
    net.yield %0 : !v
  }
  %fourth = net.fusion %third schedule(#tile.pointwise<threads = 64, vector = 1>) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.exp %a : !v
    net.yield %0 : !v
  }
  return %fourth : !v
}
