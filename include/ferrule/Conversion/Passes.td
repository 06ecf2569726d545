//===- Passes.td - Passes from one dialect to the next --------------------===//

include "mlir/Pass/PassBase.td"

def NetToPlan : Pass<"net-to-plan", "::mlir::ModuleOp"> {
  let summary = "Turns a fused, scheduled model into kernels and a plan";
  let description = [{
    Fusions that are alike share one `tile.kernel`. Those that lead to a
    `net.prepared` are launched by the prepare sequence. Buffers have no offsets
    yet, and launches no edges.
  }];
}

def TileToNVVM : Pass<"tile-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lowers each tile.func to an NVVM kernel";
}

def TileToSimulator : Pass<"tile-to-simulator", "::mlir::ModuleOp"> {
  let summary = "Lowers each tile.func to a host function for the simulator";
  let description = [{
    The function runs one thread, and takes an array of buffer addresses. Each
    hardware op becomes a call, and each access is checked first.
  }];
}
