// RUN: ferrule-opt %s --net-to-plan --split-input-file --verify-diagnostics

// The rules for a whole model are checked by the passes that rely on them.

// expected-error @+1 {{a model is one func.func, or with 'net.ranges' up to 8, with nothing beside but tile.funcs below, got 0 top-level ops}}
module {}

// -----

// expected-error @+1 {{got 2 top-level ops}}
module {
  func.func private @first()
  func.func private @second()
}

// -----

// expected-error @+1 {{a model is one func.func}}
module {
  plan.program {}
}

// -----

// expected-error @+1 {{a model's body is one block that ends in a return}}
func.func private @no_body() -> tensor<8xf32>

// -----

// expected-error @+1 {{a model's body is one block that ends in a return}}
func.func @no_return(%x: tensor<8xf32>) -> tensor<8xf32> {
  net.yield %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{a model needs at least one output}}
func.func @no_output() {
  return
}

// -----

// expected-error @+1 {{unknown attribute "net.label"}}
func.func @unknown_attribute(%x: tensor<8xf32> {net.label = "x"}) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{'net.name' must be a non-empty string, got ""}}
func.func @empty_name(%x: tensor<8xf32> {net.name = ""}) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{'net.name' must be a non-empty string, got 1}}
func.func @number_as_name(%x: tensor<8xf32>) -> (tensor<8xf32> {net.name = 1}) {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{two inputs are named 'input1'}}
func.func @name_meets_default(%x: tensor<8xf32> {net.name = "input1"}, %y: tensor<8xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{two outputs are named 'y'}}
func.func @same_outputs(%x: tensor<8xf32>) -> (tensor<8xf32> {net.name = "y"}, tensor<8xf32> {net.name = "y"}) {
  return %x, %x : tensor<8xf32>, tensor<8xf32>
}

// -----

// expected-error @+1 {{input 'input1' must be a statically shaped, non-empty tensor of f32, f16, bf16, i32, i64, bytes or i1, got 'tensor<?xf32>'}}
func.func @dynamic_input(%x: tensor<8xf32>, %y: tensor<?xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}

// -----

// expected-error @+1 {{output 'output0' must be a statically shaped}}
func.func @integer_output() -> tensor<8xi16> {
  %0 = builtin.unrealized_conversion_cast to tensor<8xi16>
  return %0 : tensor<8xi16>
}

// -----

func.func @foreign_op(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{is not a net op, so it cannot be in a model}}
  %0 = builtin.unrealized_conversion_cast %x : tensor<8xf32> to tensor<4xf32>
  return %x : tensor<8xf32>
}

// -----

func.func @prepared_input(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = net.exp %x : tensor<8xf32>
  // expected-error @+1 {{must not depend on an input}}
  %1 = net.prepared %0 : tensor<8xf32>
  return %x : tensor<8xf32>
}

// -----

func.func @unnamed_weight(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{needs a name}}
  %0 = net.weight "" : tensor<8xf32>
  return %x : tensor<8xf32>
}

// -----

func.func @weight_of_two_types(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-note @+1 {{but 'tensor<8xf32>' here}}
  %0 = net.weight "w" : tensor<8xf32>
  // expected-error @+1 {{weight 'w' is 'tensor<4xf32>' here}}
  %1 = net.weight "w" : tensor<4xf32>
  return %x : tensor<8xf32>
}
