// RUN: ferrule-opt %s --pass-pipeline='builtin.module(plan.program(plan-order{early=false}))' \
// RUN:   | FileCheck %s

!b = memref<64xf32>

func.func private @k()

plan.program {
  plan.sequence run {
    %a = plan.buffer temporary at 0 : !b
    %b = plan.buffer temporary at 256 : !b
    // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
    %0 = plan.launch @k writes(%a : !b)
    // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>) after(%[[L0]]){{$}}
    %1 = plan.launch @k reads(%a : !b) writes(%b : !b)
  }
}
