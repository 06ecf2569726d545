// RUN: ferrule-opt %s --pass-pipeline='builtin.module(builtin.module(plan.program(plan-allocate)))' \
// RUN:   | FileCheck %s

// 256 bytes, which is also the alignment.
!b = memref<64xf32>
!big = memref<128xf32>

// Weights and constants share one range. A condition takes a byte.
// CHECK-LABEL: module @lasting {
module @lasting {
  func.func private @k()
  plan.program {
    // CHECK: plan.buffer input "x" :
    %x = plan.buffer input "x" : !b
    // CHECK: plan.buffer output "y" :
    %y = plan.buffer output "y" : !b
    // CHECK: plan.buffer weight "v" at 0 :
    %v = plan.buffer weight "v" : memref<65xf32>
    // CHECK: plan.buffer prepared at 0 :
    %p = plan.buffer prepared : !b
    // CHECK: plan.buffer constant at 512 holds
    %c = plan.buffer constant holds(dense<1.0> : tensor<64xf32>) : !b
    // CHECK: plan.buffer weight "m" at 768 :
    %m = plan.buffer weight "m" : memref<257xi1>
    // CHECK: plan.buffer weight "w" at 1280 :
    %w = plan.buffer weight "w" : !b
    // CHECK: plan.buffer prepared at 256 :
    %q = plan.buffer prepared : !b
  }
}

// A launch never writes over what it reads, but the next one may.
// CHECK-LABEL: module @chain {
module @chain {
  func.func private @k()
  plan.program {
    plan.sequence run {
      // CHECK: plan.buffer temporary at 0 :
      %a = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 256 :
      %b = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 0 :
      %c = plan.buffer temporary : !b
      %0 = plan.launch @k writes(%a : !b)
      %1 = plan.launch @k reads(%a : !b) writes(%b : !b)
      %2 = plan.launch @k reads(%b : !b) writes(%c : !b)
    }
  }
}

// CHECK-LABEL: module @late_reader {
module @late_reader {
  func.func private @k()
  plan.program {
    plan.sequence run {
      // CHECK: plan.buffer temporary at 0 :
      %a = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 256 :
      %b = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 512 :
      %c = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 256 :
      %d = plan.buffer temporary : !b
      %0 = plan.launch @k writes(%a : !b)
      %1 = plan.launch @k reads(%a : !b) writes(%b : !b)
      %2 = plan.launch @k reads(%b : !b) writes(%c : !b)
      %3 = plan.launch @k reads(%a, %c : !b, !b) writes(%d : !b)
    }
  }
}

// CHECK-LABEL: module @two_in_the_place_of_one {
module @two_in_the_place_of_one {
  func.func private @k()
  plan.program {
    plan.sequence run {
      // CHECK: plan.buffer temporary at 512 :
      %a = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 0 :
      %large = plan.buffer temporary : !big
      // CHECK: plan.buffer temporary at 0 :
      %b = plan.buffer temporary : !b
      // CHECK: plan.buffer temporary at 256 :
      %c = plan.buffer temporary : !b
      %0 = plan.launch @k writes(%large : !big)
      %1 = plan.launch @k reads(%large : !big) writes(%a : !b)
      %2 = plan.launch @k reads(%a : !b) writes(%b, %c : !b, !b)
    }
  }
}

// CHECK-LABEL: module @state_is_never_shared {
module @state_is_never_shared {
  func.func private @k()
  plan.program {
    plan.sequence run {
      // CHECK: plan.buffer state at 0 :
      %a = plan.buffer state : !b
      // CHECK: plan.buffer state at 256 :
      %b = plan.buffer state : !b
      // CHECK: plan.buffer temporary at 0 :
      %c = plan.buffer temporary : !b
      %0 = plan.launch @k writes(%a, %c : !b, !b)
      %1 = plan.launch @k writes(%b : !b)
    }
  }
}
