//===- Passes.td - Passes that ask the kernel families --------------------===//

include "mlir/Pass/PassBase.td"

class FamilyPass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}

def TileChooseFamilies : FamilyPass<"tile-choose-families"> {
  let summary = "Chooses the kernel family of each contraction by price";
  let description = [{
    Where several families apply, each is priced as if it had the layouts that it
    asks for. If a row op follows, one kernel for both competes with two launches.
    The result is recorded in the op's `tile.choice`, which merging, layout, fusion
    and scheduling read. A choice that is already there is kept. A pass that
    finds none asks the families itself.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">,
    Option<"isolate", "isolate", "bool", "false", "No row op will be fused">
  ];
}

def TileSplitOperands : FamilyPass<"tile-split-operands"> {
  let summary = "Has the tensor cores do large contractions of `precision f32`";
  let description = [{
    Each operand becomes three planes of `net.tf32_part`, so K triples. That is
    done where it is estimated to beat FMAs, with the launches that split
    activations counted. Weights are split at load.
  }];
  let options = [
    Option<"always", "always", "bool", "false", "Split whatever the prices say">,
    Option<"maxWeightBytes", "max-weight-bytes", "int64_t", "int64_t{4} << 30", "The most memory for split weights">
  ];
}

def TileChainProducts : FamilyPass<"tile-chain-products"> {
  let summary = "Joins a product's fusion to that of the product which reads it";
  let description = [{
    The first result must have no other reader. The two are joined if a family
    runs both, and is estimated to take less time than the two launches.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">
  ];
}

def TileSplitKeys : FamilyPass<"tile-split-keys"> {
  let summary = "Spreads an attention with few queries over more blocks";
  let description = [{
    One fusion attends to each part of the keys on its own. A second weighs the
    parts' results by their sums of exponentials, and runs the epilogue. The two
    replace the one if they are estimated to take less time.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">
  ];
}

def TileFusePrologues : FamilyPass<"tile-fuse-prologues"> {
  let summary = "Has gemv kernels compute their first operand for themselves";
  let description = [{
    A fusion with no anchor, or with only a norm along its last axis, joins its
    readers if all are products of the gemv family. Each block then computes the whole
    result again, so this is done only where it is estimated to be faster. The norm
    becomes a `net.prenormalize`.
  }];
}

def TileFoldNorms : FamilyPass<"tile-fold-norms"> {
  let summary = "Shares a layer or RMS norm among the products around it";
  let description = [{
    The product that makes the norm's input also stores its `net.moments`. Each
    reader takes that input as it is, and applies the statistics in its epilogue.
    The gain and the shift go into its weights, at load. All this is done only
    where it is estimated to be faster.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">
  ];
}

def TileShareStatistics : FamilyPass<"tile-share-statistics"> {
  let summary = "Takes an image's statistics from the product that makes it";
  let description = [{
    The product also stores its `net.tile_moments`, and the `net.norm_statistics`
    becomes a merge of those, so the image is read once less. That is done only
    where it is estimated to be faster.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">,
    Option<"always", "always", "bool", "false", "Do it at any price, for tests">
  ];
}

def TileHintCaches : FamilyPass<"tile-hint-caches"> {
  let summary = "Tells scheduled fusions how to keep in L2 what is read again soon";
  let description = [{
    A fusion gets `tile.backwards` if the last launch to touch one of its large
    inputs runs forwards, and moves more than L2 holds. Its blocks then take their
    work in reverse order, and start on what is still in L2.

    Where the weights of a run, or of a loop's iteration, are more than L2 holds,
    `tile.evict_first` lists those of each product with few rows. They are loaded
    with that eviction priority.
  }];
}

def TilePaceBranches : FamilyPass<"tile-pace-branches"> {
  let summary = "Lets a product run beside a chain of small launches";
  let description = [{
    A product of up to four rows and large weights, whose result is needed only
    several launches later, gets a `stream` schedule of few and small blocks.
    It then takes longer, but leaves room for those launches.
  }];
}

def TileSchedule : FamilyPass<"tile-schedule"> {
  let summary = "Gives each fusion a schedule";
  let description = [{
    A schedule that is already there is checked and kept.
  }];
  let options = [
    Option<"strict", "strict", "bool", "false", "Never multiply f32 in TF32">
  ];
}

def TilePackWeights : FamilyPass<"tile-pack-weights"> {
  let summary = "Stores weights in the order in which threads read them";
  let description = [{
    Adds a fusion to the prepare plan that remaps the weight, and gives the
    contraction the inverse map. A warp then reads from consecutive addresses,
    whatever the weight's own layout was. It serves streaming kernels, and direct
    ones whose activations have their groups last.
  }];
}

def TilePrintPrices : Pass<"tile-print-prices", "::mlir::ModuleOp"> {
  let summary = "Prints the estimated times of each fusion's schedules";
  let description = [{
    It prints a line of JSON for each fusion, with the table of prices and with
    the schedules in the fusion's `tile.schedules` or, if it has none, those of
    every family that could run it. Slopes are those of a time less its `unseen`
    part. `bench/prices.py` fits the prices with this.
  }];
  let options = [
    ListOption<"changes", "prices", "std::string", "Prices to replace, each as NAME=VALUE">,
    ListOption<"slopes", "slopes", "std::string", "Prices to differentiate each time by">
  ];
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}

def TileGenerate : Pass<"tile-generate", "::mlir::ModuleOp"> {
  let summary = "Turns each tile.kernel into a tile.func";
  let description = [{
    The families with tensor cores write block-level ops, and the others one
    thread's program. Every kernel waits for the launches before it. Until then,
    it writes no global memory and reads only invariant buffers.
  }];
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}
