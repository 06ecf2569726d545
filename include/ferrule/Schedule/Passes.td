//===- Passes.td - Passes that decide how fusions run ---------------------===//

include "mlir/Pass/PassBase.td"

class SchedulePass<string name> : Pass<name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}

def TileSchedule : SchedulePass<"tile-schedule"> {
  let summary = "Gives each fusion a schedule";
  let description = [{
    A schedule that is already there is checked and kept.
  }];
}

def TilePackWeights : SchedulePass<"tile-pack-weights"> {
  let summary = "Stores streamed weights in the order in which threads read them";
  let description = [{
    Adds a fusion to the prepare plan that remaps the weight, and gives the
    contraction the inverse map. A warp then reads 16 bytes a thread from
    consecutive addresses, whatever the weight's own layout was.
  }];
}
