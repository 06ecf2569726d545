//===- Compiler.cpp - From a model to an artifact -------------------------===//

#include "ferrule/Pipelines/Compiler.h"

#include "ArtifactCache.h"
#include "KernelCode.h"
#include "Variants.h"
#include "dialects/Net/Model.h"
#include "dialects/Net/Target.h"
#include "ferrule/Target/Translate.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/Threading.h"
#include "mlir/Support/Timing.h"

using namespace mlir;
using namespace ferrule;

Cache::Key CompileOptions::getKey(Cache::Kind kind, StringRef toolkit,
                                  StringRef subject) const {
  return {kind,
          {toolkit, net::spell(*target), schema::EnumNamePrecision(precision),
           subject}};
}

TimingScope CompileOptions::startTimer(StringRef name) const {
  return timing ? timing->nest(name) : TimingScope();
}

LogicalResult CompileOptions::runPasses(PassManager &passes,
                                        ModuleOp module) const {
  if (instrument && failed(instrument(passes)))
    return failure();
  return passes.run(module);
}

/// Whether something measures, prints or explains the passes.
static bool isWatched(MLIRContext *context, const CompileOptions &options) {
  return options.tune || options.instrument || options.timing ||
         context->getRemarkEngine();
}

LogicalResult ferrule::runStages(ModuleOp module, Stage first, Stage last,
                                 const CompileOptions &options) {
  // A timer knows its pass by address, which a later pipeline may use again.
  TimingScope timing =
      options.startTimer(first == Stage::Net ? "Passes" : "Later passes");
  PassManager passes(module.getContext());
  passes.enableTiming(timing);
  buildPipeline(passes, first, last, options.getPipelineOptions());
  return options.runPasses(passes, module);
}

OwningOpRef<ModuleOp> ferrule::cloneFor(ModuleOp model, const Gpu &target) {
  OwningOpRef<ModuleOp> module = model.clone();
  net::setTarget(*module, target);
  return module;
}

static void runTuner(ModuleOp module, CompileOptions options) {
  // The tuner compiles hundreds of candidates, which are not the user's model.
  TimingScope timing = options.startTimer("Tuning");
  options.instrument = nullptr;
  options.timing = nullptr;
  options.tune(module, options);
}

static LogicalResult lowerInPlace(ModuleOp module, Stage stage,
                                  const CompileOptions &options) {
  net::setTarget(module, *options.target);
  Stage next = Stage::Net;
  if (options.tune && stage > Stage::Fused) {
    if (failed(runStages(module, next, Stage::Fused, options)))
      return failure();
    runTuner(module, options);
    next = Stage::Tile;
  }
  return runStages(module, next, stage, options);
}

/// A model without named dimensions comes back as one variant with none.
static FailureOr<Variants> lowerVariants(ModuleOp model, Stage stage,
                                         const CompileOptions &options,
                                         bool forAllSizes) {
  MLIRContext *context = model.getContext();
  if (failed(net::getModel(model)))
    return failure();
  loadDialects(*context);
  FailureOr<Variants> variants = Variants::find(model, options.sizes);
  if (failed(variants))
    return failure();
  if (variants->list.empty())
    variants->list.emplace_back().module = model.clone();
  else if (!forAllSizes)
    variants->keepDefault();
  auto lowerOne = [&](Variant &variant) {
    CompileOptions own = options;
    own.sizes = variant.dims.listSizes();
    return variant.module ? lowerInPlace(*variant.module, stage, own)
                          : success();
  };
  // A watcher sees one variant after another.
  if (isWatched(context, options)
          ? !llvm::all_of(
                variants->list,
                [&](Variant &variant) { return succeeded(lowerOne(variant)); })
          : failed(failableParallelForEach(context, variants->list, lowerOne)))
    return failure();
  return variants;
}

OwningOpRef<ModuleOp> ferrule::lower(ModuleOp model, Stage stage,
                                     const CompileOptions &options) {
  FailureOr<Variants> variants =
      lowerVariants(model, stage, options, /*forAllSizes=*/false);
  if (failed(variants))
    return nullptr;
  return std::move(variants->list.back().module);
}

OwningOpRef<ModuleOp> ferrule::makePlain(ModuleOp model,
                                         ArrayRef<std::string> sizes) {
  OwningOpRef<ModuleOp> module = model.clone();
  PassManager passes(model.getContext());
  passes.addPass(createNetResize(
      {.sizes = llvm::to_vector_of<std::string>(sizes), .fix = true}));
  passes.addNestedPass<func::FuncOp>(createNetDifferentiate());
  if (failed(passes.run(*module)))
    return nullptr;
  return module;
}

void ferrule::loadDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerTranslations(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
}

FailureOr<Artifact> ferrule::emitArtifact(ModuleOp module,
                                          const CompileOptions &options) {
  return addCode(translatePlan(module), listKernels(module),
                 module.getContext(), options);
}

static FailureOr<Artifact> compileAnew(ModuleOp model,
                                       const CompileOptions &options) {
  FailureOr<Variants> variants =
      lowerVariants(model, Stage::Thread, options, options.forAllSizes);
  if (failed(variants))
    return failure();
  if (variants->signature.dims.empty())
    return emitArtifact(*variants->list.front().module, options);
  SmallVector<Operation *> kernels;
  Artifact artifact = link(variants->signature, variants->list, kernels);
  return addCode(std::move(artifact), kernels, model.getContext(), options);
}

static FailureOr<Artifact> compileOnce(ModuleOp model, Cache &cache,
                                       const CompileOptions &options) {
  FailureOr<Cache::Key> key = identifyArtifact(model, options);
  if (failed(key))
    return failure();
  if (std::optional<Artifact> known = findArtifact(cache, *key)) {
    if (options.onCachedArtifact)
      options.onCachedArtifact();
    return std::move(*known);
  }
  FailureOr<Artifact> artifact = compileAnew(model, options);
  if (succeeded(artifact))
    storeArtifact(cache, *key, *artifact);
  return artifact;
}

FailureOr<Artifact> ferrule::compile(ModuleOp model,
                                     const CompileOptions &options) {
  Cache *cache = options.cache;
  if (!cache || options.gpuCode != CompileOptions::GpuCode::Cubin)
    return compileAnew(model, options);
  FailureOr<Artifact> artifact = isWatched(model.getContext(), options)
                                     ? compileAnew(model, options)
                                     : compileOnce(model, *cache, options);
  if (cache->countStored(Cache::Kind::Kernel) +
          cache->countStored(Cache::Kind::Artifact) >
      0)
    cache->trim();
  return artifact;
}
