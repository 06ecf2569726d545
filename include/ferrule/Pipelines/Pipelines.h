//===- Pipelines.h - The order of the passes ------------------------------===//

#ifndef FERRULE_PIPELINES_PIPELINES_H
#define FERRULE_PIPELINES_PIPELINES_H

#include "ferrule/Artifact/Artifact_generated.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/CommandLine.h"

namespace ferrule {

class Cache;

/// How far a model has been lowered.
enum class Stage : uint8_t {
  Net,    ///< General forms, with weight-only work marked.
  Fused,  ///< Fusions.
  Tile,   ///< Kernels with schedules, and their launches.
  Plan,   ///< The same, with offsets and edges.
  Block,  ///< Kernels in block-level ops, if their family uses those.
  Thread, ///< Each kernel as the program of one thread.
  NVVM,   ///< Each kernel in the LLVM and NVVM dialects.
  PTX,    ///< No longer IR: passes stop at NVVM.
};

void registerDialects(mlir::DialectRegistry &registry);
/// Makes every pass, and the pipeline `ferrule-lower`, known by name.
void registerPasses();

/// The values of a flag that chooses the precision.
llvm::cl::ValuesClass listPrecisions();

/// The f32 contractions that may use TF32 under `Precision::Auto`.
enum class TF32Use : uint8_t { None, Convs, Products, All };
llvm::cl::ValuesClass listTF32Uses();

/// Where a pipeline finds tuned schedules.
struct TuningSource {
  /// With none, it opens the cache that the environment describes.
  Cache *cache = nullptr;
  /// The GPU that they must come from. With no name, any will do.
  std::string gpu = {};
  /// Gives the name, if `gpu` does not.
  std::function<std::string()> findGpuName = {};
};

struct PipelineOptions {
  /// Whether f32 is never multiplied in TF32. That goes for what is left in f32
  /// under a 16-bit precision too.
  bool isStrict() const {
    return precision != schema::Precision::TF32 &&
           precision != schema::Precision::Auto;
  }

  bool fuse = true;
  schema::Precision precision = schema::Precision::Auto;
  TF32Use tf32 = TF32Use::Convs;
  /// The default sizes of named dimensions, each as NAME=SIZE.
  std::vector<std::string> sizes = {};
  /// Whether the body of each custom kernel runs in its place.
  bool usesBodies = false;
  /// With none, the cost models choose every schedule.
  std::optional<TuningSource> tunings = std::nullopt;
};

/// Adds the passes of the stages from `first` to `last`.
void buildPipeline(mlir::OpPassManager &passes, Stage first, Stage last,
                   const PipelineOptions &options = {});

} // namespace ferrule

#endif // FERRULE_PIPELINES_PIPELINES_H
