// RUN: ferrule-opt %s --pass-pipeline='builtin.module(builtin.module(plan.program(plan-allocate,plan-order)))' \
// RUN:   | FileCheck %s

!b = memref<64xf32>
!two = memref<2x64xf32>

// What the loop reads from outside lasts through all passes, though the last
// launch of a pass is past its last reader. Edges stay in their block.
// CHECK-LABEL: module @outer_value {
module @outer_value {
  func.func private @k()
  plan.program {
    plan.sequence run {
      // CHECK: plan.buffer temporary at 0 :
      %outer = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 256 :
      %a = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 512 :
      %b = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 0 :
      %c = plan.buffer temporary : !b
      // CHECK: %[[BEFORE:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k writes(%outer : !b)
      // CHECK: %[[LOOP:[a-z0-9]+]] = plan.loop 3 overlapped early(%[[BEFORE]]) {
      %1 = plan.loop 3 {
      ^bb0(%pass: index):
        // CHECK: %[[FIRST:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
        %2 = plan.launch @k reads(%outer : !b) writes(%a : !b)
        // CHECK: plan.launch {{.*}}>) early(%[[FIRST]]){{$}}
        %3 = plan.launch @k reads(%a : !b) writes(%b : !b)
      }
      // CHECK: plan.launch {{.*}}>) early(%[[LOOP]]){{$}}
      %4 = plan.launch @k reads(%b : !b) writes(%c : !b)
    }
  }
}

// Within a pass, the two rows of a carried value do not overlap.
// CHECK-LABEL: module @rows {
module @rows {
  func.func private @k()
  plan.program {
    %y = plan.buffer output "y" : !b
    %z = plan.buffer output "z" : !b
    plan.sequence run {
      %carrier = plan.buffer temporary : !two
      %0 = plan.loop 3 {
      ^bb0(%pass: index):
        %now = plan.slot %carrier at %pass shift 0 : !two -> !b
        %next = plan.slot %carrier at %pass shift 1 : !two -> !b
        %next_again = plan.slot %carrier at %pass shift 3 : !two -> !b
        // CHECK: plan.launch {{.*}}>){{$}}
        %1 = plan.launch @k reads(%now : !b) writes(%y : !b)
        // CHECK: %[[WRITER:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
        %2 = plan.launch @k reads(%now : !b) writes(%next : !b)
        // CHECK: plan.launch {{.*}}>) early(%[[WRITER]]){{$}}
        %3 = plan.launch @k reads(%next_again : !b) writes(%z : !b)
      }
    }
  }
}

// CHECK-LABEL: module @prepare_does_not_overlap {
module @prepare_does_not_overlap {
  func.func private @k()
  plan.program {
    %p = plan.buffer prepared : !b
    plan.sequence prepare {
      // CHECK: %[[BEFORE:[a-z0-9]+]] = plan.launch
      %0 = plan.launch @k writes(%p : !b)
      // CHECK: plan.loop 3 after(%[[BEFORE]]) {
      %1 = plan.loop 3 {
      ^bb0(%pass: index):
        %2 = plan.launch @k writes(%p : !b)
      }
    }
  }
}
