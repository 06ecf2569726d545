// RUN: ferrule-opt %s --split-input-file --verify-diagnostics --net-inline --net-resolve-kernels --net-differentiate

func.func @other_language(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a file that ends in .cu or .ptx}}
  %y = net.custom_kernel %x entry "k" file "k.cl" grid [1] block [4] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @no_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a result}}
  net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @tall_grid(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a grid of one to three positive sizes}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1, 65536] block [4] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @large_block(%x: tensor<4xf32>) {
  // expected-error @+1 {{at most 1024 in all, got [64, 32]}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [64, 32] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @unknown_tensor(%x: tensor<4xf32>) {
  // expected-error @+1 {{has the argument "in1", which is no number, and names no operand or result}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] arguments ["in1", "out0"] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @unwritten(%x: tensor<4xf32>) {
  // expected-error @+1 {{does not pass result 0 to its kernel}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] arguments ["in0"] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @start_of_another_type(%x: tensor<4xf16>) {
  // expected-error @+1 {{needs in 'starts', for each result, -1 or an operand of its own and of its type}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] starts [0] : (tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @passes_a_start(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot pass operand 0, which a result starts as}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] starts [0] : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @body_of_other_operands(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a body that takes 'tensor<4xf32>'}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>, %b: tensor<4xf32>):
    net.yield %a : tensor<4xf32>
  }
  return
}

// -----

func.func @gradient_of_another_type(%x: tensor<4xf32>, %v: tensor<2xf32>) {
  // expected-error @+1 {{needs a body that ends by yielding 'tensor<4xf32>'}}
  %y = net.custom_gradient %v of %x : (tensor<2xf32>, tensor<4xf32>) -> tensor<2xf32> {
  ^bb0(%source: tensor<4xf32>, %value: tensor<2xf32>, %gradient: tensor<2xf32>):
    net.yield %gradient : tensor<2xf32>
  }
  return
}

// -----

func.func @result_of_another_type(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a result for each value, of the value's type}}
  %y = net.custom_gradient %x of %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<2xf32> {
  ^bb0(%source: tensor<4xf32>, %value: tensor<4xf32>, %gradient: tensor<4xf32>):
    net.yield %gradient : tensor<4xf32>
  }
  return
}

// -----

func.func @weight_in_a_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = net.custom_gradient %x of %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%source: tensor<4xf32>, %value: tensor<4xf32>, %gradient: tensor<4xf32>):
    // expected-error @+1 {{cannot be inside a net.custom_gradient}}
    %w = net.weight "w" : tensor<4xf32>
    net.yield %w : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @no_gradient(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has no gradient, unless a net.custom_gradient gives one}}
  %y = net.custom_kernel %x entry "k" file "k.cu" grid [1] block [4] : (tensor<4xf32>) -> tensor<4xf32>
  // expected-note @+1 {{the gradient is asked for here}}
  %slope = net.gradient %y wrt %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %slope : tensor<4xf32>
}

// -----

func.func @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{is recursive}}
  %y = call @recursive(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func private @declared(tensor<4xf32>) -> tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{needs a function of one block that ends in a return}}
  %y = call @declared(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{must hold one net.custom_kernel of its arguments}}
plan.external @k {
^bb0(%x: tensor<4xf32>):
  %y = net.neg %x : tensor<4xf32>
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<4xf32>
    %0 = plan.launch @k writes(%b : memref<4xf32>)
    // expected-error @+1 {{is serial, so it cannot start early}}
    %1 = plan.launch @k writes(%b : memref<4xf32>) early(%0) {serial}
  }
}
