// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x3xf32>
    // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
    %s = plan.slot %b shift 0 : memref<2x3xf32> -> memref<3xf32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
    %s = plan.slot %b shift 0 : memref<2x4xf32> -> memref<5xf32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
    %s = plan.slot %b shift 0 : memref<2x4xf32> -> memref<4xi32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<f32>
    // expected-error @+1 {{needs rows of a multiple of 16 bytes that hold a}}
    %s = plan.slot %b shift 0 : memref<f32> -> memref<f32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = builtin.unrealized_conversion_cast to memref<2x4xf32>
    // expected-error @+1 {{takes only a plan.buffer, or a slot of one}}
    %s = plan.slot %b shift 0 : memref<2x4xf32> -> memref<4xf32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    %one = arith.constant 1 : index
    // expected-error @+1 {{needs the iteration that a plan.loop gives}}
    %s = plan.slot %b at %one shift 0 : memref<2x4xf32> -> memref<4xf32>
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    // expected-error @+1 {{attribute 'count' failed to satisfy constraint}}
    %0 = plan.loop 0 {
    ^bb0(%iteration: index):
      %1 = plan.launch @k writes(%b : memref<2x4xf32>)
    }
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    // expected-error @+1 {{needs one argument, the iteration as an index}}
    %0 = plan.loop 3 {
      %1 = plan.launch @k writes(%b : memref<2x4xf32>)
    }
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    // expected-error @+1 {{needs a launch}}
    %0 = plan.loop 3 {
    ^bb0(%iteration: index):
    }
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    %0 = plan.launch @k writes(%b : memref<2x4xf32>)
    %1 = plan.loop 3 {
    ^bb0(%iteration: index):
      // expected-error @+1 {{can follow only launches and loops beside it}}
      %2 = plan.launch @k writes(%b : memref<2x4xf32>) after(%0)
    }
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %b = plan.buffer temporary : memref<2x4xf32>
    %0 = plan.launch @k writes(%b : memref<2x4xf32>)
    %1 = plan.loop 3 {
    ^bb0(%iteration: index):
      // expected-error @+1 {{can follow only launches and loops beside it}}
      %2 = plan.loop 2 early(%0) {
      ^bb0(%inner: index):
        %3 = plan.launch @k writes(%b : memref<2x4xf32>)
      }
    }
  }
}

// -----

func.func private @k()
plan.program {
  %w = plan.buffer weight "w" : memref<2x4xf32>
  plan.sequence run {
    %s = plan.slot %w shift 1 : memref<2x4xf32> -> memref<4xf32>
    // expected-error @+1 {{must not write a buffer of storage 'weight'}}
    %0 = plan.launch @k writes(%s : memref<4xf32>)
  }
}

// -----

func.func private @k()
plan.program {
  plan.sequence run {
    %flag = plan.buffer temporary : memref<i1>
    %b = plan.buffer temporary : memref<4xf32>
    // expected-error @+1 {{with a condition needs a count of 1, and a launch that writes}}
    %0 = plan.loop 1 while %flag : memref<i1> {
    ^bb0(%iteration: index):
      %1 = plan.launch @k writes(%b : memref<4xf32>)
    }
  }
}
