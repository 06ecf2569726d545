//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "ferrule/Pipelines/Pipelines.h"

#include "dialects/Tile/Tile.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/KernelGen/Passes.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;

void ferrule::registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, net::NetDialect, plan::PlanDialect,
                  tile::TileDialect>();
  // All that lowered kernels are written in.
  registry.insert<arith::ArithDialect, math::MathDialect>();
  createTileToNVVM()->getDependentDialects(registry);
}

void ferrule::buildPipeline(OpPassManager &passes, Stage stage, bool fuse) {
  OpPassManager &model = passes.nest<func::FuncOp>();
  model.addPass(createNetSimplify());
  model.addPass(createNetFoldBatchNorm());
  model.addPass(createNetGeneralize());
  model.addPass(createNetSimplify());
  model.addPass(createNetSplitRows());
  model.addPass(createNetHoistWeights());
  if (stage >= Stage::Fused)
    model.addPass(createNetFuse({.isolate = !fuse}));
  if (stage >= Stage::Tile) {
    model.addPass(createTileSchedule());
    model.addPass(createTilePackWeights());
    // Layers that share a weight may have packed it alike.
    model.addPass(createCSEPass());
    passes.addPass(createNetToPlan());
  }
  if (stage >= Stage::Plan) {
    passes.addNestedPass<plan::ProgramOp>(createPlanAllocate());
    passes.addNestedPass<plan::ProgramOp>(createPlanOrder());
  }
  if (stage >= Stage::Thread)
    passes.addPass(createTileGenerate());
  if (stage >= Stage::NVVM)
    passes.addPass(createTileToNVVM());
}

namespace {
struct LowerOptions : PassPipelineOptions<LowerOptions> {
  Option<Stage> stage{
      *this, "to", llvm::cl::desc("The last stage"),
      llvm::cl::init(Stage::Thread),
      llvm::cl::values(clEnumValN(Stage::Net, "net", "General forms"),
                       clEnumValN(Stage::Fused, "fused", "Fusions"),
                       clEnumValN(Stage::Tile, "tile", "Scheduled kernels"),
                       clEnumValN(Stage::Plan, "plan", "Offsets and edges"),
                       clEnumValN(Stage::Thread, "thread", "Per-thread IR"),
                       clEnumValN(Stage::NVVM, "nvvm", "NVVM kernels"))};
};
} // namespace

void ferrule::registerPasses() {
  registerTransformsPasses();
  registerSchedulePasses();
  registerKernelGenPasses();
  registerConversionPasses();
  registerPass([] { return createCanonicalizerPass(); });
  registerPass([] { return createCSEPass(); });
  PassPipelineRegistration<LowerOptions>(
      "ferrule-lower", "Runs the compiler's passes up to a stage",
      [](OpPassManager &passes, const LowerOptions &options) {
        buildPipeline(passes, options.stage);
      });
}
