//===- Passes.td - The pass that writes each thread's program -------------===//

include "mlir/Pass/PassBase.td"

def TileLowerBlocks : Pass<"tile-lower-blocks", "::mlir::ModuleOp"> {
  let summary = "Turns each block-level tile.func into the program of one thread";
  let description = [{
    Layouts become addresses, swizzles and descriptors. A pipeline gets its
    barriers, and the fences and waits that its users need. A product becomes the
    target's instructions. Shared memory is laid out in the order of the ops.
  }];
  let dependentDialects = ["::ferrule::tile::TileDialect"];
}
