// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

!x = tensor<64x32xf16>
func.func @distance(%x: !x) {
  // expected-error @+1 {{needs a 'distance' of 1 or 8}}
  %y = net.swap %x distance 4 : !x
  return
}

// -----

func.func @half_a_pair(%x: tensor<24xf32>) {
  // expected-error @+1 {{needs a last axis of whole pairs of runs}}
  %y = net.swap %x distance 8 : tensor<24xf32>
  return
}

// -----

!x = tensor<64x32xf16>
!m = tensor<64x2x2xf32>
func.func @length(%x: !x) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'length' must divide the last axis}}
  %y = net.moments %x length 24 centered : (!x) -> !m
  return
}

// -----

!s = tensor<64x1xf32>
!f = tensor<64x32xf32>
func.func @no_moments(%x: !f) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{it takes the result of a net.moments}}
  %y:2 = net.merge_moments %x epsilon 1.0e-5 : (!f) -> (!s, !s)
  return
}

// -----

func.func @small_grid(%x: tensor<2x80x16xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'grid' must cover the positions}}
  %y = net.tile_moments %x grid [64] rows 64 columns 4 : (tensor<2x80x16xf16>) -> tensor<4x2x1x3xf32>
  return
}

// -----

func.func @huge_grid(%x: tensor<2x1x1x16xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'grid' is too large}}
  %y = net.tile_moments %x grid [2000000000, 2000000000] rows 64 columns 4 : (tensor<2x1x1x16xf16>) -> tensor<4x2x1x3xf32>
  return
}

// -----

func.func @broken_run(%x: tensor<2x64x16xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{'columns' must divide the channels}}
  %y = net.tile_moments %x grid [64] rows 64 columns 3 : (tensor<2x64x16xf16>) -> tensor<5x2x1x3xf32>
  return
}

// -----

func.func @three_images_in_a_tile(%x: tensor<4x24x16xf16>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{two images at most}}
  %y = net.tile_moments %x grid [24] rows 64 columns 4 : (tensor<4x24x16xf16>) -> tensor<4x2x2x3xf32>
  return
}

// -----

func.func @merges_the_three_numbers(%x: tensor<4x6x3xf32>) {
  // expected-error @+2 {{failed to infer returned types}}
  // expected-error @+1 {{three numbers of f32 for a tile}}
  %y = net.merge_tile_moments %x axes [2] : (tensor<4x6x3xf32>) -> tensor<4x6x1xf32>
  return
}

// -----

!x = tensor<64x32xf16>
func.func @strides(%x: !x) {
  // expected-error @+1 {{needs a stride for each axis}}
  %y = net.place %x at 0 strides [1] : (!x) -> tensor<4096xf16>
  return
}

// -----

!x = tensor<64x32xf16>
func.func @overlap(%x: !x) {
  // expected-error @+1 {{needs strides that keep the elements in order}}
  %y = net.place %x at 0 strides [16, 1] : (!x) -> tensor<4096xf16>
  return
}

// -----

!x = tensor<64x32xf16>
func.func @beyond(%x: !x) {
  // expected-error @+1 {{reaches beyond its result}}
  %y = net.place %x at 33 strides [64, 1] : (!x) -> tensor<4096xf16>
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
func.func @read_place(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> tensor<2048xf16> {
  ^bb0(%a: !x, %b: !w, %c: !m):
    // expected-error @+1 {{can only be a result of the kernel}}
    %0 = net.place %a at 0 strides [32, 1] : (!x) -> tensor<2048xf16>
    %1 = net.exp %0 : tensor<2048xf16>
    net.yield %1 : tensor<2048xf16>
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @moments_alone(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> !m {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    // expected-error @+1 {{can only be one further result}}
    %1 = net.moments %0 length 16 centered : (!x) -> !m
    net.yield %1 : !m
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @moments_twice(%x: !x, %w: !w, %m: !m) {
  %y:3 = net.fusion %x, %w, %m : (!x, !w, !m) -> (!x, !m, !m) {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    // expected-error @+1 {{can be in a kernel only once}}
    %1 = net.moments %0 length 16 centered : (!x) -> !m
    %2 = net.moments %0 length 16 centered : (!x) -> !m
    net.yield %0, %1, %2 : !x, !m, !m
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @moments_of_an_input(%x: !x, %w: !w, %m: !m) {
  %y:2 = net.fusion %x, %w, %m : (!x, !w, !m) -> (!x, !m) {
  ^bb0(%a: !x, %b: !w, %c: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    // expected-error @+1 {{cannot follow the anchor}}
    %1 = net.moments %a length 16 centered : (!x) -> !m
    net.yield %0, %1 : !x, !m
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
!s = tensor<64x1xf32>
func.func @stored_statistics(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> !s {
  ^bb0(%a: !x, %b: !w, %c: !m):
    // expected-error @+1 {{cannot be a result of the kernel}}
    %scale, %mean = net.merge_moments %c epsilon 1.0e-5 : (!m) -> (!s, !s)
    net.yield %scale : !s
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
!s = tensor<64x1xf32>
func.func @statistics_with_no_product(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> !s {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %scale, %mean = net.merge_moments %c epsilon 1.0e-5 : (!m) -> (!s, !s)
    // expected-error @+1 {{must follow a contraction}}
    %0 = net.exp %scale : !s
    net.yield %0 : !s
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
!s = tensor<64x1xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @statistics_of_another_shape(%x: !x, %w: !w, %m: !m) {
  %y:2 = net.fusion %x, %w, %m : (!x, !w, !m) -> (!x, !s) {
  ^bb0(%a: !x, %b: !w, %c: !m):
    %scale, %mean = net.merge_moments %c epsilon 1.0e-5 : (!m) -> (!s, !s)
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    // expected-error @+1 {{cannot follow the anchor}}
    %1 = net.exp %scale : !s
    net.yield %0, %1 : !x, !s
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @two_swaps(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> !x {
  ^bb0(%a: !x, %b: !w, %c: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.swap %0 distance 1 : !x
    // expected-error @+1 {{cannot follow the anchor}}
    %2 = net.swap %1 distance 8 : !x
    net.yield %2 : !x
  }
  return
}

// -----

!x = tensor<64x32xf16>
!w = tensor<32x32xf16>
!m = tensor<64x2x2xf32>
#lhs = affine_map<(m, n, k) -> (m, k)>
#rhs = affine_map<(m, n, k) -> (n, k)>
func.func @bypass(%x: !x, %w: !w, %m: !m) {
  %y = net.fusion %x, %w, %m : (!x, !w, !m) -> !x {
  ^bb0(%a: !x, %b: !w, %c: !m):
    // expected-note @+1 {{the anchor is here}}
    %0 = net.contract %a by #lhs, %b by #rhs over [32] : (!x, !w) -> !x
    %1 = net.exp %0 : !x
    // expected-error @+1 {{cannot follow the anchor}}
    %2 = net.swap %1 distance 8 : !x
    %3 = net.add %0, %2 : (!x, !x) -> !x
    net.yield %3 : !x
  }
  return
}
