//===- Compiler.cpp - From a model to an artifact -------------------------===//

#include "ferrule/Pipelines/Compiler.h"

#include "dialects/Net/Model.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Target/Toolkit.h"
#include "ferrule/Target/Translate.h"

#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace ferrule;
using GpuCode = CompileOptions::GpuCode;

OwningOpRef<ModuleOp> ferrule::lower(ModuleOp model, Stage stage,
                                     const CompileOptions &options) {
  if (failed(net::getModel(model)))
    return nullptr;
  OwningOpRef<ModuleOp> module = model.clone();
  PassManager passes(model.getContext());
  buildPipeline(passes, stage, options.fuse);
  if (failed(passes.run(*module)))
    return nullptr;
  return module;
}

/// Runs `pass` on a module of its own with a copy of `func`.
static OwningOpRef<ModuleOp> lowerAlone(tile::FuncOp func,
                                        std::unique_ptr<Pass> pass) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(func.getLoc());
  module->push_back(func.clone());
  PassManager passes(func.getContext());
  passes.addPass(std::move(pass));
  if (failed(passes.run(*module)))
    return nullptr;
  return module;
}

static LogicalResult compileForGpu(tile::FuncOp func, GpuCode code,
                                   schema::KernelT &kernel) {
  OwningOpRef<ModuleOp> module = lowerAlone(func, createTileToNVVM());
  if (!module)
    return failure();
  FailureOr<std::string> ptx = translateToPTX(*module, hopper);
  if (failed(ptx))
    return failure();
  if (code == GpuCode::PTX) {
    kernel.ptx = std::move(*ptx);
    return success();
  }
  llvm::Expected<Cubin> cubin = assemble(*ptx, hopper);
  if (!cubin)
    return emitError(UnknownLoc::get(func.getContext()),
                     llvm::toString(cubin.takeError()));
  kernel.cubin = std::move(cubin->bytes);
  kernel.registers = cubin->registers;
  kernel.spill_bytes = cubin->spillBytes;
  return success();
}

static LogicalResult compileForSimulator(tile::FuncOp func,
                                         schema::KernelT &kernel) {
  OwningOpRef<ModuleOp> module = lowerAlone(func, createTileToSimulator());
  if (!module)
    return failure();
  FailureOr<std::vector<uint8_t>> bitcode = translateToBitcode(*module);
  if (succeeded(bitcode))
    kernel.bitcode = std::move(*bitcode);
  return bitcode;
}

/// Loads what the kernels' lowerings need. Threads may not do that.
static void loadKernelDialects(MLIRContext &context) {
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
  program.target = hopper.name;
  program.capability = hopper.capability;
  program.precision = options.precision;

  loadKernelDialects(*module.getContext());
  auto funcs = llvm::to_vector(module.getOps<tile::FuncOp>());
  auto compileKernel = [&](size_t index) {
    schema::KernelT &kernel = *program.kernels[index];
    if (options.gpuCode != GpuCode::None &&
        failed(compileForGpu(funcs[index], options.gpuCode, kernel)))
      return failure();
    return options.forSimulator ? compileForSimulator(funcs[index], kernel)
                                : success();
  };
  if (failed(failableParallelForEachN(module.getContext(), 0, funcs.size(),
                                      compileKernel)))
    return failure();
  return artifact;
}

FailureOr<Artifact> ferrule::compile(ModuleOp model,
                                     const CompileOptions &options) {
  OwningOpRef<ModuleOp> module = lower(model, Stage::Thread, options);
  if (!module)
    return failure();
  return emitArtifact(*module, options);
}
