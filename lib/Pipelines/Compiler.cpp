//===- Compiler.cpp - From a model to an artifact -------------------------===//

#include "ferrule/Pipelines/Compiler.h"

#include "dialects/Net/Model.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Pipelines/Tunings.h"
#include "ferrule/Target/Toolkit.h"
#include "ferrule/Target/Translate.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace ferrule;
using GpuCode = CompileOptions::GpuCode;

Cache::Key CompileOptions::getKey(Cache::Kind kind, StringRef toolkit,
                                  StringRef subject) const {
  return {
      kind,
      {toolkit, target->name, schema::EnumNamePrecision(precision), subject}};
}

LogicalResult ferrule::runStages(ModuleOp module, Stage first, Stage last,
                                 const CompileOptions &options) {
  PassManager passes(module.getContext());
  buildPipeline(passes, first, last, options.getPipelineOptions());
  return passes.run(module);
}

OwningOpRef<ModuleOp> ferrule::cloneFor(ModuleOp model, const Gpu &target) {
  OwningOpRef<ModuleOp> module = model.clone();
  if (&net::getTarget(model) != &target)
    module.get()->setAttr(net::targetAttribute,
                          StringAttr::get(model.getContext(), target.name));
  return module;
}

OwningOpRef<ModuleOp> ferrule::lower(ModuleOp model, Stage stage,
                                     const CompileOptions &options) {
  if (failed(net::getModel(model)))
    return nullptr;
  loadDialects(*model.getContext());
  OwningOpRef<ModuleOp> module = cloneFor(model, *options.target);
  if (failed(runStages(*module, Stage::Net, std::min(stage, Stage::Fused),
                       options)))
    return nullptr;
  if (stage <= Stage::Fused)
    return module;
  if (options.tune)
    options.tune(*module, options);
  if (options.cache)
    applyTunings(*module, options);
  if (failed(runStages(*module, Stage::Tile, stage, options)))
    return nullptr;
  return module;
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
static OwningOpRef<ModuleOp> lowerAlone(tile::FuncOp func, const Gpu &target,
                                        std::unique_ptr<Pass> pass) {
  OwningOpRef<ModuleOp> empty = ModuleOp::create(func.getLoc());
  OwningOpRef<ModuleOp> module = cloneFor(*empty, target);
  module->push_back(func.clone());
  PassManager passes(func.getContext());
  passes.addPass(std::move(pass));
  if (failed(passes.run(*module)))
    return nullptr;
  return module;
}

static FailureOr<std::string> emitPTX(tile::FuncOp func, const Gpu &target) {
  OwningOpRef<ModuleOp> module = lowerAlone(func, target, createTileToNVVM());
  if (!module)
    return failure();
  return translateToPTX(*module, target);
}

/// The figures of ptxas, the length of the PTX, that PTX if later GPUs can use
/// it, and then the machine code, as the cache keeps them.
static FailureOr<std::string> emitCubin(tile::FuncOp func, const Gpu &target) {
  FailureOr<std::string> ptx = emitPTX(func, target);
  if (failed(ptx))
    return failure();
  llvm::Expected<Cubin> cubin = assemble(*ptx, target);
  if (!cubin)
    return emitError(UnknownLoc::get(func.getContext()),
                     llvm::toString(cubin.takeError()));
  StringRef portable = target.isHopper ? StringRef() : *ptx;
  return (Twine(cubin->registers) + " " + Twine(cubin->spillBytes) + " " +
          Twine(portable.size()) + " " + portable +
          llvm::toStringRef(cubin->bytes))
      .str();
}

/// `toolkit` identifies ptxas, if there is a cache.
static LogicalResult compileForGpu(tile::FuncOp numbered,
                                   const CompileOptions &options,
                                   StringRef toolkit, schema::KernelT &kernel) {
  if (options.gpuCode == GpuCode::PTX) {
    FailureOr<std::string> ptx = emitPTX(numbered, *options.target);
    if (succeeded(ptx))
      kernel.ptx = std::move(*ptx);
    return ptx;
  }

  // Without its number in this program, other programs can share the kernel.
  OwningOpRef<tile::FuncOp> func = numbered.clone();
  kernel.entry = numbered.getSymName().rsplit('_').first;
  func->setSymName(kernel.entry);
  std::optional<Cache::Key> key;
  std::optional<std::string> code;
  if (options.cache) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    func->print(stream, OpPrintingFlags().printGenericOpForm());
    key = options.getKey(Cache::Kind::Kernel, toolkit, text);
    code = options.cache->find(*key);
  }
  if (!code) {
    code = emitCubin(*func, *options.target);
    if (!code)
      return failure();
    if (key)
      options.cache->store(*key, *code);
  }

  StringRef rest = *code;
  uint32_t ptxBytes = 0;
  for (uint32_t *figure : {&kernel.registers, &kernel.spill_bytes, &ptxBytes}) {
    rest.consumeInteger(10, *figure);
    rest = rest.drop_front();
  }
  kernel.ptx = rest.take_front(ptxBytes);
  llvm::append_range(kernel.cubin, rest.substr(ptxBytes));
  return success();
}

static LogicalResult compileForSimulator(tile::FuncOp func,
                                         schema::KernelT &kernel) {
  OwningOpRef<ModuleOp> module =
      lowerAlone(func, net::getTarget(func), createTileToSimulator());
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

FailureOr<Artifact> ferrule::emitArtifact(ModuleOp module,
                                          const CompileOptions &options) {
  Artifact artifact = translatePlan(module);
  Program &program = *artifact.getProgram();
  program.target = options.target->name;
  program.capability = options.target->capability;
  program.precision = options.precision;

  std::string toolkit;
  if (options.cache && options.gpuCode == GpuCode::Cubin)
    if (llvm::Error error = identifyToolkit().moveInto(toolkit))
      return emitError(UnknownLoc::get(module.getContext()),
                       llvm::toString(std::move(error)));
  auto funcs = llvm::to_vector(module.getOps<tile::FuncOp>());
  auto compileKernel = [&](size_t index) {
    schema::KernelT &kernel = *program.kernels[index];
    if (options.gpuCode != GpuCode::None &&
        failed(compileForGpu(funcs[index], options, toolkit, kernel)))
      return failure();
    return options.forSimulator ? compileForSimulator(funcs[index], kernel)
                                : success();
  };
  if (failed(failableParallelForEachN(module.getContext(), 0, funcs.size(),
                                      compileKernel)))
    return failure();
  if (options.cache && options.cache->countStored(Cache::Kind::Kernel) > 0)
    options.cache->trim();
  return artifact;
}

FailureOr<Artifact> ferrule::compile(ModuleOp model,
                                     const CompileOptions &options) {
  OwningOpRef<ModuleOp> module = lower(model, Stage::Thread, options);
  if (!module)
    return failure();
  return emitArtifact(*module, options);
}
