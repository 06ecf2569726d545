//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "ferrule/Pipelines/Pipelines.h"

#include "dialects/Tile/Tile.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/KernelGen/Passes.h"
#include "ferrule/Pipelines/Passes.h"
#include "ferrule/Schedule/Passes.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;

void ferrule::registerDialects(DialectRegistry &registry) {
  registry.insert<func::FuncDialect, net::NetDialect, plan::PlanDialect,
                  tile::TileDialect>();
  registerFamilies(registry);
  registry.insert<arith::ArithDialect, math::MathDialect>();
  // Whatever is missing, a pass manager adds as it starts, and it takes no lock
  // against those that run beside it.
  OpPassManager passes(ModuleOp::getOperationName());
  buildPipeline(passes, Stage::Net, Stage::NVVM);
  passes.getDependentDialects(registry);
}

/// Adds the passes that lead to `stage` from the one before.
static void buildStage(OpPassManager &passes, Stage stage,
                       const PipelineOptions &options) {
  auto onModel = [&](std::unique_ptr<Pass> pass) {
    passes.addNestedPass<func::FuncOp>(std::move(pass));
  };
  bool isBF16 = options.precision == schema::Precision::BF16;
  bool narrows = isBF16 || options.precision == schema::Precision::F16;
  bool allTF32 = options.tf32 == TF32Use::All;
  auto chooseFamilies = [&] {
    onModel(createNetMarkWork());
    onModel(createTileChooseFamilies(
        {.strict = options.isStrict(), .isolate = !options.fuse}));
  };
  switch (stage) {
  case Stage::Net:
    onModel(createNetResolveKernels({.bodies = options.usesBodies}));
    if (options.precision == schema::Precision::Auto)
      onModel(createNetSetPrecision(
          {.tf32Convs = allTF32 || options.tf32 == TF32Use::Convs,
           .tf32Products = allTF32 || options.tf32 == TF32Use::Products}));
    passes.addPass(createNetResize(
        {.sizes = llvm::to_vector_of<std::string>(options.sizes)}));
    onModel(createNetFlattenLoops());
    onModel(createNetSimplify());
    onModel(createNetRecognize());
    onModel(createNetFoldBatchNorm({.narrow = narrows && !isBF16}));
    onModel(createNetGeneralize());
    if (options.fuse)
      onModel(
          createNetFormAttention({.forGradient = true, .narrows = narrows}));
    onModel(createNetDifferentiate());
    onModel(createNetPickOneHots());
    onModel(createNetExpandScatters());
    onModel(createNetFoldUpsampling());
    onModel(createNetSplitPhases());
    onModel(createNetWidenScores());
    onModel(createNetSimplify());
    onModel(createNetHoistPasses());
    if (options.fuse)
      onModel(createNetPairSums());
    if (narrows)
      onModel(createNetNarrowProducts({.bf16 = isBF16}));
    if (options.fuse) {
      onModel(createNetFormAttention());
      onModel(createNetMergeSums());
      onModel(createNetOrderPixelSums());
      onModel(createNetSplitSums());
    }
    chooseFamilies();
    if (options.fuse) {
      onModel(createNetMergeGates());
      onModel(createNetMergeProducts());
    }
    chooseFamilies(); // A merged product is a new one.
    onModel(createNetSplitRows());
    if (options.fuse)
      onModel(createNetMergeRotations());
    onModel(createNetMultiplyBytes(
        {.strict = options.precision == schema::Precision::Strict}));
    chooseFamilies();
    if (options.fuse)
      onModel(createNetPackCodes());
    if (!options.isStrict()) {
      onModel(createTileSplitOperands());
      chooseFamilies();
    }
    onModel(createNetAssignLayouts(
        {.strict = options.precision == schema::Precision::Strict}));
    onModel(createCSEPass());
    return onModel(createNetHoistWeights());
  case Stage::Fused:
    onModel(createNetFuse({.isolate = !options.fuse}));
    if (options.fuse)
      onModel(createNetAbsorbReaders());
    if (narrows)
      onModel(createNetNarrowResults({.bf16 = isBF16}));
    onModel(createNetFollowReaders());
    if (options.fuse) {
      onModel(createNetMarkWork());
      onModel(createTileChainProducts({.strict = options.isStrict()}));
      onModel(createTileSplitKeys({.strict = options.isStrict()}));
      onModel(createTileFusePrologues());
      onModel(createTileFoldNorms({.strict = options.isStrict()}));
      onModel(createTileShareStatistics({.strict = options.isStrict()}));
      onModel(createNetPlaceConcats());
      onModel(createTilePaceBranches());
    }
    return onModel(createNetMarkWork({.store = true}));
  case Stage::Tile:
    if (options.tunings)
      passes.addPass(
          createTileApplyTunings(options.precision, *options.tunings));
    onModel(createTileSchedule({.strict = options.isStrict()}));
    onModel(createTilePackWeights());
    onModel(createTileHintCaches());
    return passes.addPass(createNetToPlan());
  case Stage::Plan:
    passes.addNestedPass<plan::ProgramOp>(createPlanAllocate());
    return passes.addNestedPass<plan::ProgramOp>(createPlanOrder());
  case Stage::Block:
    return passes.addPass(createTileGenerate());
  case Stage::Thread:
    return passes.addPass(createTileLowerBlocks());
  case Stage::NVVM:
    return passes.addPass(createTileToNVVM());
  case Stage::PTX:
    return;
  }
}

void ferrule::buildPipeline(OpPassManager &passes, Stage first, Stage last,
                            const PipelineOptions &options) {
  for (Stage stage : llvm::enum_seq_inclusive(
           first, last, llvm::force_iteration_on_noniterable_enum))
    buildStage(passes, stage, options);
}

llvm::cl::ValuesClass ferrule::listPrecisions() {
  using schema::Precision;
  return llvm::cl::values(
      clEnumValN(Precision::Auto, "auto",
                 "TF32 in convolutions, true f32 in products (default)"),
      clEnumValN(Precision::TF32, "tf32", "Contractions may use TF32"),
      clEnumValN(Precision::Strict, "strict", "True f32"),
      clEnumValN(Precision::F16, "f16", "Store and multiply in f16"),
      clEnumValN(Precision::BF16, "bf16", "Store and multiply in bf16"));
}

llvm::cl::ValuesClass ferrule::listTF32Uses() {
  return llvm::cl::values(
      clEnumValN(TF32Use::None, "none", "Nothing"),
      clEnumValN(TF32Use::Convs, "convs", "Convolutions (default)"),
      clEnumValN(TF32Use::Products, "products", "Matrix products"),
      clEnumValN(TF32Use::All, "all", "Both"));
}

namespace {
/// These follow the flags of `ferrule compile`.
struct LowerOptions : PassPipelineOptions<LowerOptions> {
  Option<Stage> stage{
      *this, "to", llvm::cl::desc("The last stage"),
      llvm::cl::init(Stage::Thread),
      llvm::cl::values(clEnumValN(Stage::Net, "net", "General forms"),
                       clEnumValN(Stage::Fused, "fused", "Fusions"),
                       clEnumValN(Stage::Tile, "tile", "Scheduled kernels"),
                       clEnumValN(Stage::Plan, "plan", "Offsets and edges"),
                       clEnumValN(Stage::Block, "block", "Block-level IR"),
                       clEnumValN(Stage::Thread, "thread", "Per-thread IR"),
                       clEnumValN(Stage::NVVM, "nvvm", "NVVM kernels"))};
  Option<schema::Precision> precision{
      *this, "precision", llvm::cl::desc("How f32 is multiplied"),
      llvm::cl::init(schema::Precision::Auto), listPrecisions()};
  Option<TF32Use> tf32{*this, "tf32",
                       llvm::cl::desc("What may use TF32 under precision=auto"),
                       llvm::cl::init(TF32Use::Convs), listTF32Uses()};
  Option<std::string> target{
      *this, "target",
      llvm::cl::desc("The target's name; by default, the module's own")};
  Option<bool> noFusion{*this, "no-fusion",
                        llvm::cl::desc("Give each op a kernel of its own")};
  ListOption<std::string> dims{
      *this, "dim",
      llvm::cl::desc("The sizes of named dimensions, each as NAME=SIZE")};
  Option<std::string> gpu{
      *this, "gpu",
      llvm::cl::desc("The GPU whose tunings apply; by default, the latest")};
};
} // namespace

static void buildLowering(OpPassManager &passes, const LowerOptions &options) {
  passes.addPass(createNetInline());
  if (!options.target.empty())
    passes.addPass(createNetSetTarget({.target = options.target}));
  passes.addPass(createNetKeepVariant(
      {.sizes = {options.dims.begin(), options.dims.end()}}));
  buildPipeline(passes, Stage::Net, options.stage,
                {.fuse = !options.noFusion,
                 .precision = options.precision,
                 .tf32 = options.tf32,
                 .sizes = {options.dims.begin(), options.dims.end()},
                 .tunings = TuningSource{.gpu = options.gpu}});
}

void ferrule::registerPasses() {
  registerTransformsPasses();
  registerSchedulePasses();
  registerFamiliesPasses();
  registerKernelGenPasses();
  registerConversionPasses();
  registerPipelinesPasses();
  registerPass([] { return createCanonicalizerPass(); });
  registerPass([] { return createCSEPass(); });
  PassPipelineRegistration<LowerOptions>(
      "ferrule-lower", "Runs the compiler's passes up to a stage",
      buildLowering);
}
