// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

plan.program {
  // expected-error @+1 {{must hold integers or floats}}
  %b = plan.buffer prepared : memref<2xindex>
}

// -----

plan.program {
  // expected-error @+1 {{of storage 'input' must have a name}}
  %b = plan.buffer input : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{of storage 'prepared' must not have a name}}
  %b = plan.buffer prepared "p" : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{of storage 'constant' must hold a value}}
  %b = plan.buffer constant : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{of storage 'weight' must not hold a value}}
  %b = plan.buffer weight "w" holds(dense<1.0> : tensor<2xf32>) : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{of storage 'temporary' must be inside a sequence}}
  %b = plan.buffer temporary : memref<2xf32>
}

// -----

plan.program {
  plan.sequence run {
    // expected-error @+1 {{of storage 'prepared' must not be inside a sequence}}
    %b = plan.buffer prepared : memref<2xf32>
  }
}

// -----

// expected-error @+1 {{expects parent op to be one of 'plan.program, plan.sequence'}}
%b = plan.buffer prepared : memref<2xf32>

// -----

// expected-error @+1 {{expects parent op 'plan.program'}}
plan.sequence run {
^bb0:
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer prepared : memref<2xf32>
  // expected-error @+1 {{expects parent op to be one of 'plan.sequence, plan.loop'}}
  %0 = plan.launch @k writes(%b : memref<2xf32>)
}

// -----

func.func private @k()
plan.program {
  %b = builtin.unrealized_conversion_cast to memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{takes only the results of plan.buffer}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer input "x" : memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{in the run sequence must not write a buffer of storage 'input'}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer prepared : memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{in the run sequence must not write a buffer of storage 'prepared'}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer weight "w" : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not write a buffer of storage 'weight'}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer output "y" : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not write a buffer of storage 'output'}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

plan.program {
  %b = plan.buffer output "y" : memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{names the unknown kernel @k}}
    %0 = plan.launch @k writes(%b : memref<2xf32>)
  }
}

// -----

plan.program {
  // expected-error @+1 {{attribute 'offset' failed to satisfy constraint}}
  %b = plan.buffer prepared at -3 : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{is a 'memref<2xf32>', but holds a 'tensor<9xf32>'}}
  %b = plan.buffer constant holds(dense<1.0> : tensor<9xf32>) : memref<2xf32>
}

// -----

plan.program {
  // expected-error @+1 {{is a 'memref<2xf32>', but holds a 'tensor<2xf16>'}}
  %b = plan.buffer constant holds(dense<1.0> : tensor<2xf16>) : memref<2xf32>
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer input "b" : memref<2xf32>
  %p = plan.buffer prepared : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not read an input, an output or a state}}
    %0 = plan.launch @k reads(%b : memref<2xf32>) writes(%p : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %b = plan.buffer output "b" : memref<2xf32>
  %p = plan.buffer prepared : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not read an input, an output or a state}}
    %0 = plan.launch @k reads(%b : memref<2xf32>) writes(%p : memref<2xf32>)
  }
}

// -----

tile.func @k "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%y: memref<8xf32, 1>):
  tile.grid_wait
}
plan.program {
  %y = plan.buffer output "y" : memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{has no buffer of the right size for argument 0 of its kernel}}
    %0 = plan.launch @k writes(%y : memref<2xf32>)
  }
}

// -----

tile.func @k "generic" blocks 1 threads 32 cluster 1 shared 0 {
^bb0(%x: memref<2xf32, 1>, %y: memref<2xf32, 1>):
  tile.grid_wait
}
plan.program {
  %y = plan.buffer output "y" : memref<2xf32>
  plan.sequence run {
    // expected-error @+1 {{has no buffer of the right size for argument 1 of its kernel}}
    %0 = plan.launch @k writes(%y : memref<2xf32>)
  }
}

// -----

plan.program {
  // expected-error @+1 {{can be 'changing' only if it is a weight}}
  %b = plan.buffer input "x" changing : memref<2xf32>
}

// -----

func.func private @k()
plan.program {
  %s = plan.buffer weight "s" changing : memref<2xf32>
  %p = plan.buffer prepared : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not read an input, an output or a state}}
    %0 = plan.launch @k reads(%s : memref<2xf32>) writes(%p : memref<2xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  %s = plan.buffer weight "s" changing : memref<2xf32>
  plan.sequence prepare {
    // expected-error @+1 {{in the prepare sequence must not write a buffer of storage 'weight'}}
    %0 = plan.launch @k writes(%s : memref<2xf32>)
  }
}

// -----

plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    // expected-error @+1 {{takes only a plan.buffer of its own size}}
    %p = plan.part %b : memref<2x4xf32> -> memref<4xf32>
  }
}
