// A kernel that is written by hand in block-level ops: softmax(x Wᵀ + b).
//
//   ferrule run examples/handwritten_kernel.mlir --check
//
// The fusion says what is to be computed, and its schedule names the kernel.
// Threads gather the operands, so the kernel runs on every target.

func.func @main(%x: tensor<200x96xf16> {net.name = "x"})
    -> (tensor<200x64xf16> {net.name = "y"}) {
  %w = net.weight "weight" : tensor<64x96xf16>
  %b = net.weight "bias" : tensor<1x64xf16>
  %y = net.fusion %x, %w, %b schedule(#tile.handwritten<@classify>)
      : (tensor<200x96xf16>, tensor<64x96xf16>, tensor<1x64xf16>) -> tensor<200x64xf16> {
  ^bb0(%rows: tensor<200x96xf16>, %weight: tensor<64x96xf16>, %bias: tensor<1x64xf16>):
    %0 = net.contract %rows by affine_map<(m, n, k) -> (m, k)>,
                      %weight by affine_map<(m, n, k) -> (n, k)> over [96]
        : (tensor<200x96xf16>, tensor<64x96xf16>) -> tensor<200x64xf16>
    %1 = net.add %0, %bias : (tensor<200x64xf16>, tensor<1x64xf16>) -> tensor<200x64xf16>
    %2 = net.softmax %1 axes [1] : (tensor<200x64xf16>) -> tensor<200x64xf16>
    net.yield %2 : tensor<200x64xf16>
  }
  return %y : tensor<200x64xf16>
}

// A stage holds 32 terms of 64 rows of x, and of all the weights.
!operand = !tile.shared<64x32xf16, #tile.swizzled<bytes = 64>>
!stages = !tile.pipeline<2 of !operand, !operand>
// Accumulators, and one number for each of their rows or columns.
!scores = !tile.registers<64x64xf32, #tile.mma_layout<warpgroups = 1>>
!per_row = !tile.registers<64x1xf32, #tile.mma_layout<warpgroups = 1>>
!per_column = !tile.registers<1x64xf32, #tile.mma_layout<warpgroups = 1>>

// Each block takes 64 rows. The last has only 8, and stores no others.
tile.func @classify "handwritten" blocks 4 threads 256 cluster 1 shared 0 {
^bb0(%x: tensor<200x96xf16>, %w: tensor<64x96xf16>, %b: tensor<1x64xf16>,
     %y: tensor<200x64xf16>):
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %steps = arith.constant 3 : i32
  %depth = arith.constant 32 : i32
  %height = arith.constant 64 : i32
  %block = tile.block_id
  %row = arith.muli %block, %height : i32
  %pipeline = tile.pipeline : !stages

  tile.specialize consumers 1 {
    %bias = tile.block.load %b[%zero, %zero] : tensor<1x64xf16> -> !per_column
    %zeros = tile.block.zeros : !scores
    %product = tile.consume %pipeline[%zero] count %steps carrying %zeros
        : !stages, !scores -> !scores {
    ^bb0(%step: i32, %lhs: !operand, %rhs: !operand, %sum: !scores):
      %next = tile.block.mma %lhs, %rhs, %sum : !operand, !operand -> !scores
      tile.yield %next : !scores
    }

    %scores = tile.block.map %product, %bias : (!scores, !per_column) -> !scores {
    ^bb0(%i: i32, %j: i32, %p: f32, %q: f32):
      %0 = arith.addf %p, %q : f32
      tile.yield %0 : f32
    }
    %peak = tile.block.reduce max %scores along 1 : !scores -> !per_row
    %powers = tile.block.map %scores, %peak : (!scores, !per_row) -> !scores {
    ^bb0(%i: i32, %j: i32, %score: f32, %most: f32):
      %0 = arith.subf %score, %most : f32
      %1 = math.exp %0 : f32
      tile.yield %1 : f32
    }
    %total = tile.block.reduce sum %powers along 1 : !scores -> !per_row
    %shares = tile.block.map %powers, %total : (!scores, !per_row) -> !scores {
    ^bb0(%i: i32, %j: i32, %power: f32, %all: f32):
      %0 = arith.divf %power, %all : f32
      tile.yield %0 : f32
    }
    tile.block.store %shares to %y[%row, %zero] : !scores -> tensor<200x64xf16>
  } producers 1 {
  ^bb0(%team: i32):
    scf.for %step = %zero to %steps step %one : i32 {
      %k = arith.muli %step, %depth : i32
      tile.produce %pipeline[%step] : !stages {
      ^bb0(%lhs: !operand, %rhs: !operand):
        tile.block.copy %x[%row, %k] to %lhs : tensor<200x96xf16> -> !operand
        tile.block.copy %w[%zero, %k] to %rhs : tensor<64x96xf16> -> !operand
      }
    }
  }
}
