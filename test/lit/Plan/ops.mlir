// RUN: ferrule-opt %s --verify-roundtrip --mlir-print-local-scope | FileCheck %s

!b = memref<2xf32>

// CHECK: plan.program {
plan.program {
  // CHECK: %[[X:[a-z0-9]+]] = plan.buffer input "x" : memref<2xf32>
  %x = plan.buffer input "x" : !b
  // CHECK: %[[Y:[a-z0-9]+]] = plan.buffer output "y" :
  %y = plan.buffer output "y" : !b
  // CHECK: plan.buffer weight "w" at 0 :
  %w = plan.buffer weight "w" at 0 : !b
  // CHECK: plan.buffer constant at 256 holds(dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>) :
  %c = plan.buffer constant at 256 holds(dense<[1.0, 2.0]> : tensor<2xf32>) : !b
  // CHECK: %[[P:[a-z0-9]+]] = plan.buffer prepared :
  %p = plan.buffer prepared : !b
  // CHECK: plan.sequence prepare {
  plan.sequence prepare {
    // CHECK: plan.launch @k writes(%[[P]] : memref<2xf32>){{$}}
    %0 = plan.launch @k writes(%p : !b)
  }
  // CHECK: plan.sequence run {
  plan.sequence run {
    // CHECK: %[[T:[a-z0-9]+]] = plan.buffer temporary at 512 :
    %t = plan.buffer temporary at 512 : !b
    // CHECK: %[[S:[a-z0-9]+]] = plan.buffer state : memref<2xi32>
    %s = plan.buffer state : memref<2xi32>
    // CHECK: %[[A:[a-z0-9]+]] = plan.launch @k reads(%[[X]], %[[P]] : {{.*}}) writes(%[[T]] : {{.*}})
    %0 = plan.launch @k reads(%x, %p : !b, !b) writes(%t : !b)
    // CHECK: %[[B:[a-z0-9]+]] = plan.launch @k writes(%[[S]] : memref<2xi32>)
    %1 = plan.launch @k writes(%s : memref<2xi32>)
    // CHECK: plan.launch @k reads(%[[T]] : {{.*}}) writes(%[[Y]] : {{.*}}) after(%[[A]]) early(%[[B]])
    %2 = plan.launch @k reads(%t : !b) writes(%y : !b) after(%0) early(%1)
  }
}

func.func private @k()
