//===- Passes.td - Passes that bring in what a compile is given -----------===//

include "mlir/Pass/PassBase.td"

def NetSetTarget : Pass<"net-set-target", "::mlir::ModuleOp"> {
  let summary = "Makes a named target the module's";
  let description = [{
    This does what the `--target` of `ferrule compile` does. A module with no
    `net.target` is for `sm_90a` already.
  }];
  let dependentDialects = ["::ferrule::net::NetDialect"];
  let options = [Option<"target", "target", "std::string", "", "The target's name">];
}

def NetKeepVariant : Pass<"net-keep-variant", "::mlir::ModuleOp"> {
  let summary = "Narrows a model with named dimensions to one of its variants";
  let description = [{
    An artifact has kernels for a few ranges of sizes. This keeps the branch and
    the conditions of those that the given sizes run, as `--emit` does.
  }];
  let dependentDialects = ["::ferrule::net::NetDialect"];
  let options = [ListOption<"sizes", "sizes", "std::string", "The sizes, each as NAME=SIZE">];
}

def TileApplyTunings : Pass<"tile-apply-tunings", "::mlir::ModuleOp"> {
  let summary = "Gives fusions the schedules that tuning has left in the cache";
  let description = [{
    A fusion that has a schedule keeps it. The cache is the one that
    `ferrule compile` uses, and it is only read.
  }];
  let dependentDialects = ["::ferrule::tile::TileDialect"];
  let options = [
    Option<"precision", "precision", "::ferrule::schema::Precision",
           "::ferrule::schema::Precision::Auto",
           "The precision that the model was tuned with",
           "::ferrule::listPrecisions()">,
    Option<"gpu", "gpu", "std::string", "",
           "The name of the GPU that it was tuned on; by default, the latest">
  ];
}
