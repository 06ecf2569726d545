// RUN: ferrule-opt %s --net-to-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.launch --implicit-check-not=tile.kernel

#pointwise = #tile.pointwise<threads = 32, vector = 1>
!v = tensor<8xf32>

// A prepared buffer is invariant only in the run sequence, so the two cosines
// cannot share a kernel. An input is never invariant.
// CHECK: tile.kernel @[[EXP:exp_[0-9]+]] {{.*}} invariant [0]
// CHECK: tile.kernel @[[SIN:sin_[0-9]+]] {{.*}} invariant []
// CHECK: tile.kernel @[[PREPARE_COS:cos_[0-9]+]] {{.*}} invariant []
// CHECK: tile.kernel @[[RUN_COS:cos_[0-9]+]] {{.*}} invariant [0]
// CHECK: tile.kernel @[[TANH:tanh_[0-9]+]] {{.*}} invariant []
// CHECK: %[[P:[a-z0-9]+]] = plan.buffer prepared
// CHECK: %[[Q:[a-z0-9]+]] = plan.buffer prepared
// CHECK: plan.sequence prepare
// CHECK: %[[T:[a-z0-9]+]] = plan.buffer temporary
// CHECK: plan.launch @[[EXP]] {{.*}} writes(%[[T]] :
// CHECK: plan.launch @[[SIN]] reads(%[[T]] : {{.*}}) writes(%[[P]] :
// CHECK: plan.launch @[[PREPARE_COS]] reads(%[[P]] : {{.*}}) writes(%[[Q]] :
// CHECK: plan.sequence run
// CHECK: plan.launch @[[RUN_COS]] reads(%[[Q]] :
// CHECK: plan.launch @[[TANH]]
func.func @main(%x: !v) -> (!v, !v) {
  %w = net.weight "w" : !v
  %e = net.fusion %w schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.exp %a : !v
    net.yield %0 : !v
  }
  %s = net.fusion %e schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.sin %a : !v
    net.yield %0 : !v
  }
  %p = net.prepared %s : !v
  %c = net.fusion %p schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.cos %a : !v
    net.yield %0 : !v
  }
  %q = net.prepared %c : !v
  %y = net.fusion %q schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.cos %a : !v
    net.yield %0 : !v
  }
  %z = net.fusion %x schedule(#pointwise) : (!v) -> !v {
  ^bb0(%a: !v):
    %0 = net.tanh %a : !v
    net.yield %0 : !v
  }
  return %y, %z : !v, !v
}
