//===- Passes.td - Passes that rewrite one dialect into itself ------------===//

include "mlir/Pass/PassBase.td"

class NetPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::ferrule::net::NetDialect"];
}

def NetInline : Pass<"net-inline", "::mlir::ModuleOp"> {
  let summary = "Replaces each `func.call` by the ops of its function";
  let description = [{
    The functions that were called, and any private ones, are then erased. The
    `ferrule` command does this as it reads a model.
  }];
}

def NetResolveKernels : NetPass<"net-resolve-kernels"> {
  let summary = "Keeps either the kernel of each `net.custom_kernel`, or its body";
  let options = [
    Option<"bodies", "bodies", "bool", "false",
           "Keep the bodies, which the simulator can run">
  ];
}

def NetSetPrecision : NetPass<"net-set-precision"> {
  let summary = "Says of each f32 convolution and product whether it may use TF32";
  let description = [{
    This is `--precision auto`: the op gets `precision tf32` or `f32`. A `net.contract` counts as a product. An op that
    has a `precision` keeps it, and a fusion's schedule speaks for its op.
  }];
  let options = [
    Option<"tf32Convs", "tf32-convs", "bool", "true", "Whether convolutions may use TF32">,
    Option<"tf32Products", "tf32-products", "bool", "false", "Whether matrix products may use TF32">
  ];
}

def NetResize : Pass<"net-resize", "::mlir::ModuleOp"> {
  let summary = "Takes a model with named dimensions to their largest sizes";
  let description = [{
    It keeps the branch that serves the given sizes, and infers each value's
    extents. Types then grow to the largest of those. What lies beyond the present
    extents is zero in an input and undefined elsewhere, so an op that could take
    it in gets a mask. With `fix`, the model becomes a static one of the given sizes
    instead, in which an empty tensor has one element that nothing reads.
  }];
  let dependentDialects = ["::ferrule::net::NetDialect"];
  let options = [
    ListOption<"sizes", "sizes", "std::string", "The sizes to schedule for, each as NAME=SIZE">,
    Option<"fix", "fix", "bool", "false", "Give the dimensions those sizes for good">
  ];
}

def NetFlattenLoops : NetPass<"net-flatten-loops"> {
  let summary = "Rewrites loops and branches as `net.enter` and `net.leave`";
  let description = [{
    Later passes then see one graph of ops, and what does not depend on a loop
    is outside it. A value that every iteration hands on unchanged is not carried.
    A branch of a `net.if` becomes a conditional loop of at most one iteration, unless
    it is so cheap that it may as well run in any case.
  }];
}

def NetSimplify : NetPass<"net-simplify"> {
  let summary = "Folds constants and identities, and drops repeated or dead ops";
  let description = [{
    No rewrite changes a result, for NaN, infinities and signed zeros included:
    `x * 1` goes, `x * 0` and `x + 0` stay. Work on large constants is left to
    the prepare plan.
  }];
}

def NetRecognize : NetPass<"net-recognize"> {
  let summary = "Finds activations and norms that an exporter has spelt out";
  let description = [{
    Mish, SiLU and both forms of GELU become one op each, whatever the order of
    their factors. A layer or RMS norm becomes a `net.normalize`, which takes
    one launch where its parts would take three. A group norm that is written
    as an instance norm between reshapes needs no help.
  }];
}

def NetFoldBatchNorm : NetPass<"net-fold-batch-norm"> {
  let summary = "Folds a batch norm into the conv or linear layer before it";
  let description = [{
    The layer gets a scaled weight and a new bias, as ops on the old ones. It
    must have no other user, and neither op's parameters may depend on an input.
    An f16 weight could overflow, so such a layer gets one multiplication and one
    addition after it instead.
  }];
  let options = [
    Option<"narrow", "narrow", "bool", "false", "Whether f32 weights become f16 later">
  ];
}

def NetGeneralize : NetPass<"net-generalize"> {
  let summary = "Rewrites layer ops into the general forms";
  let description = [{
    Afterwards there are only sources, elementwise ops, views, concats of at
    most 32 inputs, gathers, scatters, contractions and row ops. An argmax and an
    argsort work on integer keys, each of which holds an element and its index.
  }];
}

def NetExpandScatters : NetPass<"net-expand-scatters"> {
  let summary = "Has each element of a scatter's result look up what is written to it";
  let description = [{
    No two threads then write one element, and sums have a fixed order. A small
    scatter compares each place with each index. A larger one sorts its indices,
    so that its cost follows the table and the updates, and not their product.
    Scatters that lead from a state or a carried value to its next value become
    `net.overwrite`, whose cost follows the updates alone.
  }];
  let options = [
    Option<"maxPairs", "max-pairs", "int64_t", "1 << 23", "The most comparisons to make in place of a sort">
  ];
}

def NetFoldUpsampling : NetPass<"net-fold-upsampling"> {
  let summary = "Makes a transposed convolution of one whose input is repeated";
  let description = [{
    After a nearest-neighbour resize by a whole factor, several taps read the same
    element. Their weights are added up at load. For 3×3 taps and a factor of 2,
    `--net-split-phases` then leaves 4 products of the 9.
  }];
  let options = [
    Option<"minTerms", "min-terms", "int64_t", "1 << 28", "The fewest multiplications of a convolution that is changed">
  ];
}

def NetSplitPhases : NetPass<"net-split-phases"> {
  let summary = "Takes the inserted zeros out of transposed convolutions";
  let description = [{
    With a stride of s, every s-th position uses the same taps: it has the same
    *phase*. Phases that read the same inputs become further channels of one
    ordinary convolution, whose result is interleaved. There is one convolution if
    the stride divides the taps, and otherwise up to two for each axis. The
    gradient of a strided convolution is handled alike.
  }];
}

def NetDifferentiate : NetPass<"net-differentiate"> {
  let summary = "Replaces each `net.gradient` by the ops that compute it";
  let description = [{
    It works backwards from the loss, on general forms, and asks each op's
    `Differentiable` interface. So one rule serves every convolution and product,
    and one every norm. New ops are located at `backward`, and `net.detach` goes.
  }];
}

def NetWidenScores : NetPass<"net-widen-scores"> {
  let summary = "Keeps f32 from a contraction to the softmax or `exp` that it feeds";
  let description = [{
    Scales, masks, biases and reductions on the way are done in f32 too, so that
    no score is stored in 16 bits. A number that scales an operand moves behind
    the contraction. Only a plain `net.cast` still rounds.
  }];
}

def NetHoistPasses : NetPass<"net-hoist-passes"> {
  let summary = "Does a loop's work for all iterations at once, where it can";
  let description = [{
    What depends on the number of the iteration, but on no carried value, is computed
    before the loop with one more dimension. Each iteration takes its row with
    `net.each`. Work whose table would have more than 2^23 elements stays.
  }];
}

class NarrowingPass<string name> : NetPass<name> {
  let options = [Option<"bf16", "bf16", "bool", "false", "Use bf16, not f16">];
}

def NetNarrowProducts : NarrowingPass<"net-narrow-products"> {
  let summary = "Has f32 contractions multiply in 16 bits";
  let description = [{
    An activation is rounded where it is made, for all its readers. All other
    arithmetic stays in f32, as do contractions of integers.
  }];
}

def NetNarrowResults : NarrowingPass<"net-narrow-results"> {
  let summary = "Stores in 16 bits what 16-bit contractions pass to other fusions";
}

def NetMultiplyBytes : NetPass<"net-multiply-bytes"> {
  let summary = "Has contractions of dequantised operands multiply their bytes";
  let description = [{
    Scales that are the same along the sum move into the epilogue, and zero points
    become corrections in `i32`. Constant factors between such a product and the
    next `net.quantize` are multiplied together. 8-bit floats are an error if the
    target lacks them.
  }];
  let options = [Option<"strict", "strict", "bool", "false",
                        "Keep sums of 8-bit floats as accurate as f32">];
}

def NetPackCodes : NetPass<"net-pack-codes"> {
  let summary = "Keeps dequantised weights in 8 or 4 bits";
  let description = [{
    The integer codes of a matrix of weights are packed into words at load, and
    its contraction gets a `net.unpack`. Other weights are dequantised at load.
  }];
  let options = [Option<"minWeights", "min-weights", "int64_t", "1 << 14",
                        "The least size of a matrix that is packed">];
}

def NetMergeGates : NetPass<"net-merge-gates"> {
  let summary = "Makes a gate the epilogue of one tensor-core product";
  let description = [{
    In a gate, elementwise ops combine two products of one input, or the halves
    of one product. Their weights are interleaved in runs of 8 channels, so that
    a `net.swap` brings each pair together, and half of the result is stored.
  }];
}

def NetMergeRotations : NetPass<"net-merge-rotations"> {
  let summary = "Makes rotary positions the epilogue of an attention's projection";
  let description = [{
    The queries and the keys must be slices of one tensor-core product, and be
    rotated by the same tables. The two halves of each head are interleaved in
    the weights, so that a `net.swap` brings each pair together. A score does
    not depend on the order of a head's channels.
  }];
}

def NetMergeProducts : NetPass<"net-merge-products"> {
  let summary = "Makes one contraction of several that share an input";
  let description = [{
    Their weights and their biases are joined, and each takes a slice of the
    result. They must have no row op to finish. Those with many rows merge only
    if they have no other epilogue, as the projections of an attention do.
  }];
  let options = [
    Option<"maxBytes", "max-bytes", "int64_t", "16 << 20", "The most weights to join in an input's first launch, counted as f32">
  ];
}

def NetMergeSums : NetPass<"net-merge-sums"> {
  let summary = "Makes one contraction of the sum of two";
  let description = [{
    The inputs are joined, and so are the weights, with any gain of a channel
    folded in. Neither product is then stored. They must have constant weights and
    no window, and together no more inputs than outputs, as the last convolution
    of a bottleneck block and its shortcut have.
  }];
  let options = [
    Option<"minBytes", "min-bytes", "int64_t", "4 << 20", "The size of the smallest sum that is changed">
  ];
}

def NetPickOneHots : NetPass<"net-pick-one-hots"> {
  let summary = "Reads the one term of a sum whose other terms are selected away";
  let description = [{
    A classification loss picks its class by comparing each index with a target,
    since the gradient of that needs no scatter. After `--net-differentiate`, such a
    sum becomes a gather, and so no longer reads whole rows.
  }];
}

def NetPairSums : NetPass<"net-pair-sums"> {
  let summary = "Takes the sums of `g` and of `g * y` in one pass";
  let description = [{
    A norm's gradient has such pairs. The terms are stacked along a last axis, and
    each thread of the one reduction takes both of them.
  }];
}

def NetSplitSums : NetPass<"net-split-sums"> {
  let summary = "Spreads a contraction with few results and a long sum over many blocks";
  let description = [{
    A weight's gradient is one. Where even clusters would leave most of the GPU idle,
    it becomes a batch of parts of the sum, which a reduction adds up in `f32`.

    A large one that an optimiser with several states follows always gets that
    reduction, even of one part. Its threads suit the update better than tiles do.
  }];
  let options = [
    Option<"minTerms", "min-terms", "int64_t", "2048", "The fewest terms in a part">
  ];
}

def NetSplitRows : NetPass<"net-split-rows"> {
  let summary = "Spreads row ops with few, long rows over many blocks";
  let description = [{
    A reduction's own kernel can spread a row. So a softmax or a norm becomes its
    statistics and a pointwise op, as does a norm whose rows lie scattered in
    memory. A scan becomes scans of chunks and of their totals, and a sort becomes
    sorts of chunks and bitonic merges.
  }];
}

def NetHoistWeights : NetPass<"net-hoist-weights"> {
  let summary = "Marks the work that needs no input for the prepare plan";
  let description = [{
    Puts `net.prepared` where such work meets an op that does need an input.
    Views stay on the far side, where they cost nothing.
  }];
}

def NetFuse : NetPass<"net-fuse"> {
  let summary = "Groups general forms into fusions";
  let description = [{
    Each anchor first takes the longest epilogue that has one result. Then
    views are copied into all their readers, and an elementwise op joins its
    reader if that repeats little work. Afterwards there are only sources,
    fusions and `net.prepared`, and each output has a fusion of its own.
  }];
  let options = [
    Option<"isolate", "isolate", "bool", "false", "Give each op its own fusion">
  ];
}

def NetAbsorbReaders : NetPass<"net-absorb-readers"> {
  let summary = "Gives a fusion more results, in place of the fusions that read it";
  let description = [{
    A fusion with no anchor joins the epilogue of the one that makes its input,
    if it keeps elements apart and has nothing else to wait for.
  }];
}

def NetPlaceConcats : NetPass<"net-place-concats"> {
  let summary = "Has the kernels that make a stored concat's inputs write into it";
  let description = [{
    Each gets a `net.place` for a result, and a `net.overlay` stands for the
    concat. At most one input may be left to a launch of its own, which then
    need not wait for the others.
  }];
}

def NetMarkWork : NetPass<"net-mark-work"> {
  let summary = "Marks the work that each anchor and fusion has at the present sizes";
  let description = [{
    It goes backwards from the outputs, and finds a box that holds all needed
    elements of each value. Prices follow those marks. With `store`, the fusions
    are final: what passes between them becomes dense in its box, and masks that
    this makes needless are dropped.
  }];
  let dependentDialects = ["::ferrule::net::NetDialect"];
  let options = [
    Option<"store", "store", "bool", "false", "Also decide how tensors are stored">
  ];
}

def PlanAllocate : Pass<"plan-allocate", "::ferrule::plan::ProgramOp"> {
  let summary = "Gives each buffer an offset";
  let description = [{
    Temporary buffers whose lives do not overlap share memory. That orders their
    launches, so buffers of independent branches are kept apart while the
    workspace stays within 1.25 times the peak of the live ones.
  }];
}

def PlanOrder : Pass<"plan-order", "::ferrule::plan::ProgramOp"> {
  let summary = "Adds the edges that data flow and shared memory need";
  let description = [{
    A launch follows each earlier one with which it shares bytes that either
    writes, unless other edges imply that. Edges of the run sequence are early:
    every generated kernel waits before it touches what another launch does, so
    its end implies the end of all before it. A `serial` launch has full edges.

    A wide graph of heavy launches, such as a training step's, is also put into
    two lanes, in each of which a launch follows the one before.
  }];
  let options = [
    Option<"early", "early", "bool", "true", "Use programmatic edges">
  ];
}
