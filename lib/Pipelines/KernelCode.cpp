//===- KernelCode.cpp - The code of an artifact's kernels -----------------===//

#include "KernelCode.h"

#include "dialects/Plan/Plan.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Target/CustomKernels.h"
#include "ferrule/Target/Translate.h"

#include "mlir/IR/Threading.h"
#include "mlir/Support/Timing.h"

using namespace mlir;
using namespace ferrule;
using GpuCode = CompileOptions::GpuCode;

/// Runs `pass` on a module of its own with a copy of `func`.
static OwningOpRef<ModuleOp> lowerAlone(tile::FuncOp func,
                                        const CompileOptions &options,
                                        std::unique_ptr<Pass> pass) {
  OwningOpRef<ModuleOp> empty = ModuleOp::create(func.getLoc());
  OwningOpRef<ModuleOp> module = cloneFor(*empty, *options.target);
  module->push_back(func.clone());
  PassManager passes(func.getContext());
  passes.addPass(std::move(pass));
  if (failed(options.runPasses(passes, *module)))
    return nullptr;
  return module;
}

static FailureOr<std::string> emitPTX(tile::FuncOp func,
                                      const CompileOptions &options) {
  TimingScope timing = options.startTimer("Kernels to PTX");
  OwningOpRef<ModuleOp> module = lowerAlone(func, options, createTileToNVVM());
  if (!module)
    return failure();
  return translateToPTX(*module, *options.target);
}

/// The figures of ptxas, the length of the PTX, that PTX, and then the machine
/// code, as the cache keeps them.
static llvm::Expected<std::string> emitCubin(StringRef ptx, StringRef entry,
                                             const CompileOptions &options) {
  TimingScope timing = options.startTimer("ptxas");
  llvm::Expected<Cubin> cubin = assemble(ptx, entry, *options.target);
  if (!cubin)
    return cubin.takeError();
  return (Twine(cubin->registers) + " " + Twine(cubin->spillBytes) + " " +
          Twine(ptx.size()) + " " + ptx + llvm::toStringRef(cubin->bytes))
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
  /// Null for a custom kernel.
  OwningOpRef<tile::FuncOp> func;
  net::CustomKernelOp custom;
  std::string text;
  SmallVector<schema::KernelT *, 1> kernels;
};
} // namespace

static Source getSource(Operation *op, schema::KernelT &kernel) {
  if (auto external = dyn_cast<plan::ExternalOp>(op))
    return {nullptr, external.getKernel(), kernel.entry + " " + kernel.ptx, {}};
  Source source{cast<tile::FuncOp>(op->clone()), nullptr, "", {}};
  kernel.entry = source.func->getSymName().rsplit('_').first;
  source.func->setSymName(kernel.entry);
  llvm::raw_string_ostream stream(source.text);
  source.func->print(stream, OpPrintingFlags().printGenericOpForm());
  return source;
}

/// Kernels that differ as fusions may still have the same code.
static std::vector<Source> listDistinctSources(ArrayRef<Operation *> kernels,
                                               MLIRContext *context,
                                               Program &program) {
  std::vector<Source> sources(kernels.size());
  parallelFor(context, 0, kernels.size(), [&](size_t index) {
    sources[index] = getSource(kernels[index], *program.kernels[index]);
  });
  DenseMap<StringRef, Source *> byText;
  for (auto [source, kernel] : llvm::zip_equal(sources, program.kernels))
    byText.try_emplace(source.text, &source)
        .first->second->kernels.push_back(kernel.get());
  std::erase_if(sources,
                [](const Source &source) { return source.kernels.empty(); });
  return sources;
}

static FailureOr<std::string> emitCubin(const Source &source,
                                        const CompileOptions &options) {
  const schema::KernelT &kernel = *source.kernels.front();
  FailureOr<std::string> ptx = source.custom
                                   ? FailureOr<std::string>(kernel.ptx)
                                   : emitPTX(*source.func, options);
  if (failed(ptx))
    return failure();
  llvm::Expected<std::string> code = emitCubin(*ptx, kernel.entry, options);
  if (code)
    return std::move(*code);
  return source.custom ? emitAbout(source.custom, code.takeError())
                       : emitAsDiagnostic(source.func.get().getContext(),
                                          code.takeError());
}

static LogicalResult addCubins(ArrayRef<Operation *> kernels,
                               MLIRContext *context,
                               const CompileOptions &options,
                               Program &program) {
  Cache *cache = options.cache;
  std::string toolkit;
  if (cache)
    if (llvm::Error error = identifyToolkit().moveInto(toolkit))
      return emitAsDiagnostic(context, std::move(error));
  std::vector<Source> sources = listDistinctSources(kernels, context, program);
  std::atomic<size_t> done = 0;
  return failableParallelForEach(context, sources, [&](const Source &source) {
    Cache::Key key = options.getKey(Cache::Kind::Kernel, toolkit, source.text);
    std::optional<std::string> code = cache ? cache->find(key) : std::nullopt;
    if (!code) {
      code = emitCubin(source, options);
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
  });
}

static LogicalResult addPTX(net::CustomKernelOp op,
                            const CompileOptions &options,
                            schema::KernelT &kernel) {
  TimingScope timing = options.startTimer("Custom kernels to PTX");
  FailureOr<KernelPTX> ptx = translateToPTX(op, *options.target);
  return failed(ptx) ? failure()
                     : bindParameters(op, *ptx, *options.target, kernel);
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
  TimingScope timing = options.startTimer("Kernels for the simulator");
  OwningOpRef<ModuleOp> module =
      lowerAlone(func, options, createTileToSimulator());
  if (!module)
    return failure();
  FailureOr<std::vector<uint8_t>> bitcode = translateToBitcode(*module);
  if (succeeded(bitcode))
    kernel.bitcode = std::move(*bitcode);
  return bitcode;
}

/// Adds all but machine code, and the PTX that only leads to that.
static LogicalResult addPortableCode(Operation *op,
                                     const CompileOptions &options,
                                     schema::KernelT &kernel) {
  if (auto external = dyn_cast<plan::ExternalOp>(op))
    return options.gpuCode == GpuCode::None
               ? success()
               : addPTX(external.getKernel(), options, kernel);
  auto func = cast<tile::FuncOp>(op);
  if (options.gpuCode == GpuCode::PTX && failed(addPTX(func, options, kernel)))
    return failure();
  return options.forSimulator ? addBitcode(func, options, kernel) : success();
}

FailureOr<Artifact> ferrule::addCode(Artifact artifact,
                                     ArrayRef<Operation *> kernels,
                                     MLIRContext *context,
                                     const CompileOptions &options) {
  Program &program = *artifact.getProgram();
  program.target = options.target->name;
  program.capability = options.target->capability;
  program.precision = options.precision;
  if (failed(failableParallelForEachN(context, 0, kernels.size(),
                                      [&](size_t index) {
                                        return addPortableCode(
                                            kernels[index], options,
                                            *program.kernels[index]);
                                      })) ||
      (options.gpuCode == GpuCode::Cubin &&
       failed(addCubins(kernels, context, options, program))))
    return failure();
  return artifact;
}
