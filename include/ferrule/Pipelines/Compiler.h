//===- Compiler.h - From a model to an artifact ---------------------------===//

#ifndef FERRULE_PIPELINES_COMPILER_H
#define FERRULE_PIPELINES_COMPILER_H

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Pipelines/Pipelines.h"
#include "ferrule/Support/Gpu.h"
#include "ferrule/Target/Cache.h"
#include "mlir/IR/BuiltinOps.h"

namespace ferrule {

struct CompileOptions {
  PipelineOptions getPipelineOptions() const {
    PipelineOptions options{fuse, precision, tf32, sizes, usesBodies};
    if (cache)
      options.tunings = {.cache = cache, .findGpuName = getGpuName};
    return options;
  }

  /// The key of `subject`, with all else that shapes a kernel.
  Cache::Key getKey(Cache::Kind kind, llvm::StringRef toolkit,
                    llvm::StringRef subject) const;

  /// Counts the time until the result ends under `name`.
  mlir::TimingScope startTimer(llvm::StringRef name) const;
  llvm::LogicalResult runPasses(mlir::PassManager &passes,
                                mlir::ModuleOp module) const;

  schema::Precision precision = schema::Precision::Auto;
  TF32Use tf32 = TF32Use::Convs;
  bool fuse = true;
  const Gpu *target = &hopper;
  /// Whether a model file's own `net.target` goes before `target`.
  bool isTargetDefault = false;
  /// The default sizes of named dimensions, each as NAME=SIZE.
  std::vector<std::string> sizes = {};
  /// Without it, only the variant that those sizes run is compiled.
  bool forAllSizes = true;

  enum class GpuCode : uint8_t { None, PTX, Cubin };
  GpuCode gpuCode = GpuCode::Cubin;
  bool forSimulator = true;
  /// Whether the body of each custom kernel runs in its place.
  bool usesBodies = false;
  /// Where kernels, artifacts and tuned schedules are kept, if anywhere.
  Cache *cache = nullptr;
  /// Names the GPU that tunings must come from. With no name, any will do.
  std::function<std::string()> getGpuName = [] { return ""; };
  /// Gets the fused model, and may add schedules for it to the cache.
  std::function<void(mlir::ModuleOp, const CompileOptions &)> tune = {};
  /// Sees each pass manager before it runs, so that it can print IR.
  std::function<llvm::LogicalResult(mlir::PassManager &)> instrument = {};
  /// Hears how many of all the kernels have machine code, from any thread.
  std::function<void(size_t, size_t)> onKernel = {};
  /// Hears that the whole artifact has come from the cache.
  std::function<void()> onCachedArtifact = {};
  /// Where the time of passes and of code generation is added up, if anywhere.
  mlir::TimingScope *timing = nullptr;
};

/// A copy of `model` that passes will compile for `target`.
mlir::OwningOpRef<mlir::ModuleOp> cloneFor(mlir::ModuleOp model,
                                           const Gpu &target);

/// A copy of `model`, or of the variant that the default sizes run, at `stage`.
/// Errors are diagnostics.
mlir::OwningOpRef<mlir::ModuleOp> lower(mlir::ModuleOp model, Stage stage,
                                        const CompileOptions &options);

/// A copy of `model` as the reference needs it: at fixed `sizes`, and with its
/// gradients as ordinary ops.
mlir::OwningOpRef<mlir::ModuleOp>
makePlain(mlir::ModuleOp model, llvm::ArrayRef<std::string> sizes = {});

/// Takes `module` from the stage before `first` to `last`.
llvm::LogicalResult runStages(mlir::ModuleOp module, Stage first, Stage last,
                              const CompileOptions &options);

/// Loads all that compiling needs, so that threads may then compile side by
/// side in `context`.
void loadDialects(mlir::MLIRContext &context);

/// Compiles the kernels of a module at `Stage::Thread`, and adds its plan. The
/// dialects must be loaded.
mlir::FailureOr<Artifact> emitArtifact(mlir::ModuleOp module,
                                       const CompileOptions &options);

/// Compiles `model`. The artifact has its constants, and weights of zero.
mlir::FailureOr<Artifact> compile(mlir::ModuleOp model,
                                  const CompileOptions &options);

} // namespace ferrule

#endif // FERRULE_PIPELINES_COMPILER_H
