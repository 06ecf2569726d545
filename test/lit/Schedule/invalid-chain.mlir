// RUN: ferrule-opt %s --tile-schedule --split-input-file --verify-diagnostics

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @one_product(%x: !m) {
  // expected-error @+1 {{it is for two contractions alone}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 32, columns = 32, depth = 16, stages = 2>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.neg %a : !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @other_family(%x: !m) {
  // expected-error @+1 {{it is for a contraction alone}}
  %y = net.fusion %x schedule(#tile.direct<threads = 32, channels = 1, positions = 1>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @over_rows(%x: !m) {
  // expected-error @+1 {{does not sum over just the columns of the first}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 32, columns = 32, depth = 16, stages = 2>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by affine_map<(m, n, k) -> (k, m)>, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @short_step(%x: !m) {
  // expected-error @+1 {{'depth' must come to 32, 64 or 128 bytes}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 32, columns = 32, depth = 8, stages = 2>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @strict_f16(%x: !m) {
  // expected-error @+1 {{'strict' is for f32}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 32, columns = 32, depth = 16, stages = 2, strict = true>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @idle_producers(%x: !m) {
  // expected-error @+1 {{it needs 'producers' exactly if threads gather}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 32, columns = 32, depth = 16, stages = 2, producers = 1>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @shared_memory(%x: !m) {
  // expected-error @+1 {{it needs too much shared memory}}
  %y = net.fusion %x schedule(#tile.chain<rows = 128, middle = 128, columns = 32, depth = 64, stages = 16>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
!m = tensor<64x64xf16>
func.func @registers(%x: !m) {
  // expected-error @+1 {{it needs too many registers}}
  %y = net.fusion %x schedule(#tile.chain<rows = 64, middle = 128, columns = 256, depth = 16, stages = 2>) : (!m) -> !m {
  ^bb0(%a: !m):
    %0 = net.contract %a by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    %1 = net.contract %0 by #lhs, %a by #rhs over [64] : (!m, !m) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

// expected-error @+1 {{'rows' must be a multiple of 64, and 'middle' and 'columns' of 16}}
#ragged = #tile.chain<rows = 64, middle = 24, columns = 32, depth = 16, stages = 2>
