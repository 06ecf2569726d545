// RUN: ferrule-opt %s --pass-pipeline='builtin.module(builtin.module(plan.program(plan-allocate,plan-order)))' \
// RUN:   | FileCheck %s

!b = memref<64xf32>
!big = memref<256xf32>

// A second branch adds a quarter to the peak, so it gets memory of its own.
// CHECK-LABEL: module @room_to_spare {
module @room_to_spare {
  func.func private @k()
  plan.program {
    %y = plan.buffer output "y" : !b
    plan.sequence run {
      // CHECK: plan.buffer temporary at 0 :
      %a = plan.buffer temporary : !big
      // CHECK: plan.buffer temporary at 1024 :
      %b = plan.buffer temporary : !b
      // CHECK-COUNT-2: plan.launch
      %0 = plan.launch @k writes(%a : !big)
      %1 = plan.launch @k reads(%a : !big) writes(%y : !b)
      // CHECK-NEXT: plan.launch {{.*}}>){{$}}
      %2 = plan.launch @k writes(%b : !b)
    }
  }
}

// Here it would double the peak, so it waits.
// CHECK-LABEL: module @no_room {
module @no_room {
  func.func private @k()
  plan.program {
    %y = plan.buffer output "y" : !b
    plan.sequence run {
      // CHECK-COUNT-2: plan.buffer temporary at 0 :
      %a = plan.buffer temporary : !big
      %b = plan.buffer temporary : !big
      %0 = plan.launch @k writes(%a : !big)
      // CHECK: %[[READER:[a-z0-9]+]] = plan.launch @k reads
      %1 = plan.launch @k reads(%a : !big) writes(%y : !b)
      // CHECK-NEXT: plan.launch {{.*}}>) early(%[[READER]]){{$}}
      %2 = plan.launch @k writes(%b : !big)
    }
  }
}
