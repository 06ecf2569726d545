// RUN: ferrule-opt %s --net-fuse --split-input-file --verify-diagnostics

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @not_placed(%x: !x, %other: !flat) -> !flat {
  // expected-error @+1 {{takes only what fusions place}}
  %y = net.overlay %other : (!flat) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @twice(%x: !x, %other: !flat) -> !flat {
  // expected-error @+1 {{only one net.overlay and fusions can read}}
  %p = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 0 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  %y = net.overlay %p, %p : (!flat, !flat) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @gap(%x: !x, %other: !flat) -> !flat {
  %p = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 0 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  // expected-error @+1 {{needs parts that lie side by side}}
  %y = net.overlay %p : (!flat) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @overlap(%x: !x, %other: !flat) -> !flat {
  %p = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 0 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  %q = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 16 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  // expected-error @+1 {{needs parts that lie side by side}}
  %y = net.overlay %p, %q : (!flat, !flat) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @other_rows(%x: !x, %other: !flat) -> !flat {
  %p = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 0 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  %q = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 32 strides [32, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  // expected-error @+1 {{needs parts that lie side by side}}
  %y = net.overlay %p, %q : (!flat, !flat) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @unfused(%x: !x, %other: !flat) -> !flat {
  // expected-error @+1 {{can stand only in a net.fusion}}
  %y = net.place %x at 0 strides [64, 1] : (!x) -> !flat
  return %y : !flat
}

// -----

!x = tensor<64x32xf16>
!flat = tensor<4096xf16>
func.func @stray(%x: !x, %other: !flat) -> !flat {
  // expected-error @+1 {{only one net.overlay and fusions can read}}
  %p = net.fusion %x : (!x) -> !flat {
  ^bb0(%a: !x):
    %0 = net.place %a at 0 strides [64, 1] : (!x) -> !flat
    net.yield %0 : !flat
  }
  return %p : !flat
}
