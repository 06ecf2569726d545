// RUN: ferrule-opt %s --pass-pipeline='builtin.module(builtin.module(plan.program(plan-order)))' \
// RUN:   | FileCheck %s

!b = memref<64xf32>
!big = memref<128xf32>

// Two readers need no edge, nor do buffers that only touch.
// CHECK-LABEL: module @branches {
module @branches {
  func.func private @k()
  plan.program {
    %x = plan.buffer input "x" : !b
    plan.sequence run {
      %a = plan.buffer temporary at 0 : !b
      %b = plan.buffer temporary at 256 : !b
      %c = plan.buffer temporary at 512 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k reads(%x : !b) writes(%a : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %1 = plan.launch @k reads(%x : !b) writes(%b : !b)
      // CHECK: %[[L2:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]], %[[L1]]){{$}}
      %2 = plan.launch @k reads(%a, %b : !b, !b) writes(%c : !b)
    }
  }
}

// The parts of a buffer are written side by side, and read together.
// CHECK-LABEL: module @parts {
module @parts {
  func.func private @k()
  plan.program {
    %x = plan.buffer input "x" : !b
    %y = plan.buffer output "y" : !b
    plan.sequence run {
      %a = plan.buffer temporary at 0 : !b
      %first = plan.part %a : !b -> !b
      %second = plan.part %a : !b -> !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k reads(%x : !b) writes(%first : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %1 = plan.launch @k reads(%x : !b) writes(%second : !b)
      // CHECK: plan.launch {{.*}}>) early(%[[L0]], %[[L1]]){{$}}
      %2 = plan.launch @k reads(%a : !b) writes(%y : !b)
    }
  }
}

// CHECK-LABEL: module @implied_edge {
module @implied_edge {
  func.func private @k()
  plan.program {
    %x = plan.buffer input "x" : !b
    plan.sequence run {
      %a = plan.buffer temporary at 0 : !b
      %b = plan.buffer temporary at 256 : !b
      %c = plan.buffer temporary at 512 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k reads(%x : !b) writes(%a : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]]){{$}}
      %1 = plan.launch @k reads(%a : !b) writes(%b : !b)
      // CHECK: %[[L2:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L1]]){{$}}
      %2 = plan.launch @k reads(%a, %b : !b, !b) writes(%c : !b)
    }
  }
}

// CHECK-LABEL: module @reuse_waits_for_all_readers {
module @reuse_waits_for_all_readers {
  func.func private @k()
  plan.program {
    %x = plan.buffer input "x" : !b
    plan.sequence run {
      %a = plan.buffer temporary at 0 : !b
      %b = plan.buffer temporary at 256 : !b
      %c = plan.buffer temporary at 512 : !b
      %d = plan.buffer temporary at 0 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k reads(%x : !b) writes(%a : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]]){{$}}
      %1 = plan.launch @k reads(%a : !b) writes(%b : !b)
      // CHECK: %[[L2:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]]){{$}}
      %2 = plan.launch @k reads(%a : !b) writes(%c : !b)
      // CHECK: %[[L3:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L1]], %[[L2]]){{$}}
      %3 = plan.launch @k reads(%x : !b) writes(%d : !b)
    }
  }
}

// CHECK-LABEL: module @partial_overlap {
module @partial_overlap {
  func.func private @k()
  plan.program {
    %x = plan.buffer input "x" : !b
    plan.sequence run {
      %large = plan.buffer temporary at 0 : !big
      %a = plan.buffer temporary at 256 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k reads(%x : !b) writes(%large : !big)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]]){{$}}
      %1 = plan.launch @k reads(%x : !b) writes(%a : !b)
    }
  }
}

// CHECK-LABEL: module @same_offset_in_other_memory {
module @same_offset_in_other_memory {
  func.func private @k()
  plan.program {
    plan.sequence run {
      %a = plan.buffer temporary at 0 : !b
      %s = plan.buffer state at 0 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k writes(%a : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %1 = plan.launch @k writes(%s : !b)
    }
  }
}

// CHECK-LABEL: module @output_is_read {
module @output_is_read {
  func.func private @k()
  plan.program {
    %y = plan.buffer output "y" : !b
    %z = plan.buffer output "z" : !b
    %v = plan.buffer output "v" : !b
    plan.sequence run {
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k writes(%y : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %1 = plan.launch @k writes(%z : !b)
      // CHECK: %[[L2:[a-z0-9]+]] = plan.launch {{.*}}>) early(%[[L0]]){{$}}
      %2 = plan.launch @k reads(%y : !b) writes(%v : !b)
    }
  }
}

// CHECK-LABEL: module @prepare_has_full_edges {
module @prepare_has_full_edges {
  func.func private @k()
  plan.program {
    %p = plan.buffer prepared at 0 : !b
    plan.sequence prepare {
      %a = plan.buffer temporary at 0 : !b
      // CHECK: %[[L0:[a-z0-9]+]] = plan.launch {{.*}}>){{$}}
      %0 = plan.launch @k writes(%a : !b)
      // CHECK: %[[L1:[a-z0-9]+]] = plan.launch {{.*}}>) after(%[[L0]]){{$}}
      %1 = plan.launch @k reads(%a : !b) writes(%p : !b)
    }
  }
}
