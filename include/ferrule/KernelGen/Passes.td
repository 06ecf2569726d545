//===- Passes.td - The pass that writes each thread's program -------------===//

include "mlir/Pass/PassBase.td"

def TileGenerate : Pass<"tile-generate", "::mlir::ModuleOp"> {
  let summary = "Turns each tile.kernel into a tile.func";
  let description = [{
    Every thread of a generated kernel runs `tile.grid_wait`. Before that, it
    writes no global memory and reads only invariant buffers.
  }];
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}
