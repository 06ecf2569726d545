//===- Compiler.cpp - From a model to an artifact -------------------------===//

#include "ferrule/Pipelines/Compiler.h"

#include "Variants.h"
#include "dialects/Net/Model.h"
#include "dialects/Net/Target.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Target/Toolkit.h"
#include "ferrule/Target/Translate.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/Threading.h"
#include "mlir/Support/Timing.h"

using namespace mlir;
using namespace ferrule;
using GpuCode = CompileOptions::GpuCode;

Cache::Key CompileOptions::getKey(Cache::Kind kind, StringRef toolkit,
                                  StringRef subject) const {
  return {kind,
          {toolkit, net::spell(*target), schema::EnumNamePrecision(precision),
           subject}};
}

/// Counts the time until the result ends under `name`.
static TimingScope startTimer(const CompileOptions &options, StringRef name) {
  return options.timing ? options.timing->nest(name) : TimingScope();
}

static LogicalResult runPasses(PassManager &passes, ModuleOp module,
                               const CompileOptions &options) {
  if (options.instrument && failed(options.instrument(passes)))
    return failure();
  return passes.run(module);
}

LogicalResult ferrule::runStages(ModuleOp module, Stage first, Stage last,
                                 const CompileOptions &options) {
  // A timer knows its pass by address, which a later pipeline may use again.
  TimingScope timing =
      startTimer(options, first == Stage::Net ? "Passes" : "Later passes");
  PassManager passes(module.getContext());
  passes.enableTiming(timing);
  buildPipeline(passes, first, last, options.getPipelineOptions());
  return runPasses(passes, module, options);
}

OwningOpRef<ModuleOp> ferrule::cloneFor(ModuleOp model, const Gpu &target) {
  OwningOpRef<ModuleOp> module = model.clone();
  net::setTarget(*module, target);
  return module;
}

static void runTuner(ModuleOp module, CompileOptions options) {
  // The tuner compiles hundreds of candidates, which are not the user's model.
  TimingScope timing = startTimer(options, "Tuning");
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
  // What measures, prints or explains sees one variant after another.
  bool isWatched = options.tune || options.instrument || options.timing ||
                   context->getRemarkEngine();
  if (isWatched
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

/// Runs `pass` on a module of its own with a copy of `func`.
static OwningOpRef<ModuleOp> lowerAlone(tile::FuncOp func,
                                        const CompileOptions &options,
                                        std::unique_ptr<Pass> pass) {
  OwningOpRef<ModuleOp> empty = ModuleOp::create(func.getLoc());
  OwningOpRef<ModuleOp> module = cloneFor(*empty, *options.target);
  module->push_back(func.clone());
  PassManager passes(func.getContext());
  passes.addPass(std::move(pass));
  if (failed(runPasses(passes, *module, options)))
    return nullptr;
  return module;
}

static FailureOr<std::string> emitPTX(tile::FuncOp func,
                                      const CompileOptions &options) {
  TimingScope timing = startTimer(options, "Kernels to PTX");
  OwningOpRef<ModuleOp> module = lowerAlone(func, options, createTileToNVVM());
  if (!module)
    return failure();
  return translateToPTX(*module, *options.target);
}

/// The figures of ptxas, the length of the PTX, that PTX, and then the machine
/// code, as the cache keeps them.
static FailureOr<std::string> emitCubin(tile::FuncOp func,
                                        const CompileOptions &options) {
  FailureOr<std::string> ptx = emitPTX(func, options);
  if (failed(ptx))
    return failure();
  TimingScope timing = startTimer(options, "ptxas");
  llvm::Expected<Cubin> cubin = assemble(*ptx, *options.target);
  if (!cubin)
    return emitAsDiagnostic(func.getContext(), cubin.takeError());
  return (Twine(cubin->registers) + " " + Twine(cubin->spillBytes) + " " +
          Twine(ptx->size()) + " " + *ptx + llvm::toStringRef(cubin->bytes))
      .str();
}

static void unpackCubin(StringRef code, schema::KernelT &kernel) {
  uint32_t ptxBytes = 0;
  for (uint32_t *figure : {&kernel.registers, &kernel.spill_bytes, &ptxBytes}) {
    code.consumeInteger(10, *figure);
    code = code.drop_front();
  }
  kernel.ptx = code.take_front(ptxBytes);
  llvm::append_range(kernel.cubin, code.substr(ptxBytes));
}

namespace {
/// A kernel without its number in the program, so that others can share it.
struct Source {
  OwningOpRef<tile::FuncOp> func;
  std::string text;
  SmallVector<schema::KernelT *, 1> kernels;
};
} // namespace

/// Kernels that differ as fusions may still have the same code.
static std::vector<Source> listDistinctSources(ArrayRef<tile::FuncOp> funcs,
                                               MLIRContext *context,
                                               Program &program) {
  std::vector<Source> sources(funcs.size());
  parallelFor(context, 0, funcs.size(), [&](size_t index) {
    tile::FuncOp numbered = funcs[index];
    schema::KernelT &kernel = *program.kernels[index];
    Source &source = sources[index];
    kernel.entry = numbered.getSymName().rsplit('_').first;
    source.func = numbered.clone();
    source.func->setSymName(kernel.entry);
    llvm::raw_string_ostream stream(source.text);
    source.func->print(stream, OpPrintingFlags().printGenericOpForm());
  });
  DenseMap<StringRef, Source *> byText;
  for (auto [source, kernel] : llvm::zip_equal(sources, program.kernels))
    byText.try_emplace(source.text, &source)
        .first->second->kernels.push_back(kernel.get());
  std::erase_if(sources,
                [](const Source &source) { return source.kernels.empty(); });
  return sources;
}

static LogicalResult addCubins(ArrayRef<tile::FuncOp> funcs,
                               MLIRContext *context,
                               const CompileOptions &options,
                               Program &program) {
  Cache *cache = options.cache;
  std::string toolkit;
  if (cache)
    if (llvm::Error error = identifyToolkit().moveInto(toolkit))
      return emitAsDiagnostic(context, std::move(error));
  std::vector<Source> sources = listDistinctSources(funcs, context, program);
  std::atomic<size_t> done = 0;
  auto compileSource = [&](const Source &source) {
    Cache::Key key = options.getKey(Cache::Kind::Kernel, toolkit, source.text);
    std::optional<std::string> code = cache ? cache->find(key) : std::nullopt;
    if (!code) {
      code = emitCubin(*source.func, options);
      if (!code)
        return failure();
      if (cache)
        cache->store(key, *code);
    }
    for (schema::KernelT *kernel : source.kernels)
      unpackCubin(*code, *kernel);
    if (options.onKernel)
      options.onKernel(++done, sources.size());
    return success();
  };
  LogicalResult result =
      failableParallelForEach(context, sources, compileSource);
  if (cache && cache->countStored(Cache::Kind::Kernel) > 0)
    cache->trim();
  return result;
}

static LogicalResult addPTX(tile::FuncOp func, const CompileOptions &options,
                            schema::KernelT &kernel) {
  FailureOr<std::string> ptx = emitPTX(func, options);
  if (succeeded(ptx))
    kernel.ptx = std::move(*ptx);
  return ptx;
}

static LogicalResult addBitcode(tile::FuncOp func,
                                const CompileOptions &options,
                                schema::KernelT &kernel) {
  TimingScope timing = startTimer(options, "Kernels for the simulator");
  OwningOpRef<ModuleOp> module =
      lowerAlone(func, options, createTileToSimulator());
  if (!module)
    return failure();
  FailureOr<std::vector<uint8_t>> bitcode = translateToBitcode(*module);
  if (succeeded(bitcode))
    kernel.bitcode = std::move(*bitcode);
  return bitcode;
}

void ferrule::loadDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerTranslations(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
}

/// Compiles `funcs`, which are the kernels of `artifact`.
static FailureOr<Artifact> addCode(Artifact artifact,
                                   ArrayRef<tile::FuncOp> funcs,
                                   MLIRContext *context,
                                   const CompileOptions &options) {
  Program &program = *artifact.getProgram();
  program.target = options.target->name;
  program.capability = options.target->capability;
  program.precision = options.precision;

  if (options.gpuCode == GpuCode::Cubin &&
      failed(addCubins(funcs, context, options, program)))
    return failure();
  auto addOtherCode = [&](size_t index) {
    schema::KernelT &kernel = *program.kernels[index];
    if (options.gpuCode == GpuCode::PTX &&
        failed(addPTX(funcs[index], options, kernel)))
      return failure();
    return options.forSimulator ? addBitcode(funcs[index], options, kernel)
                                : success();
  };
  if (failed(failableParallelForEachN(context, 0, funcs.size(), addOtherCode)))
    return failure();
  return artifact;
}

FailureOr<Artifact> ferrule::emitArtifact(ModuleOp module,
                                          const CompileOptions &options) {
  return addCode(translatePlan(module),
                 llvm::to_vector(module.getOps<tile::FuncOp>()),
                 module.getContext(), options);
}

FailureOr<Artifact> ferrule::compile(ModuleOp model,
                                     const CompileOptions &options) {
  FailureOr<Variants> variants =
      lowerVariants(model, Stage::Thread, options, options.forAllSizes);
  if (failed(variants))
    return failure();
  if (variants->signature.dims.empty())
    return emitArtifact(*variants->list.front().module, options);
  SmallVector<tile::FuncOp> funcs;
  Artifact artifact = link(variants->signature, variants->list, funcs);
  return addCode(std::move(artifact), funcs, model.getContext(), options);
}
