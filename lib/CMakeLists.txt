# The runtime, which links no LLVM.

ferrule_library(FerruleSupport
  SOURCES Support/Extent.cpp Support/ExtentRange.cpp Support/ExtentText.cpp Support/File.cpp
          Support/Nesting.cpp Support/Process.cpp Support/Tensor.cpp)

set(schema_folder "${PROJECT_BINARY_DIR}/generated/ferrule/Artifact")
add_custom_command(OUTPUT "${schema_folder}/Artifact_generated.h"
  COMMAND "${FERRULE_FLATC}" --cpp --gen-object-api --scoped-enums -o "${schema_folder}"
          "${CMAKE_CURRENT_SOURCE_DIR}/Artifact/Artifact.fbs"
  DEPENDS Artifact/Artifact.fbs)
ferrule_library(FerruleArtifact
  SOURCES "${schema_folder}/Artifact_generated.h" Artifact/Artifact.cpp Artifact/Migration.cpp
          Artifact/Program.cpp Artifact/Sizes.cpp Artifact/Unroll.cpp
  LINKS FerruleSupport)
target_include_directories(FerruleArtifact SYSTEM
  PUBLIC "${FERRULE_FLATBUFFERS_INCLUDE}" PRIVATE "${FERRULE_XXHASH_INCLUDE}")

ferrule_library(FerruleRuntime
  SOURCES Runtime/Cuda.cpp Runtime/CudaDevice.cpp Runtime/GraphNodes.cpp Runtime/GraphOwner.cpp
          Runtime/Instance.cpp Runtime/Model.cpp Runtime/Runner.cpp Runtime/TensorMap.cpp
          Runtime/Weights.cpp
  LINKS FerruleArtifact ${CMAKE_DL_LIBS})
target_include_directories(FerruleRuntime SYSTEM PUBLIC "${FERRULE_CUDA_ROOT}/include")

add_library(ferrule_runtime SHARED Runtime/CApi.cpp Runtime/DLPack.cpp)
target_include_directories(ferrule_runtime SYSTEM PRIVATE "${FERRULE_DLPACK_INCLUDE}")
target_link_libraries(ferrule_runtime PRIVATE FerruleRuntime)
# The library is never unloaded, since the driver calls it when a graph ends.
target_link_options(ferrule_runtime PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,nodelete
  LINKER:--no-undefined "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Runtime/exports.map")

# The build has the layout of an installation, so one package serves both.
include(CMakePackageConfigHelpers)
set(package "${PROJECT_BINARY_DIR}/lib/cmake/Ferrule")
configure_file("${PROJECT_SOURCE_DIR}/cmake/FerruleConfig.cmake" "${package}/FerruleConfig.cmake"
  COPYONLY)
write_basic_package_version_file("${package}/FerruleConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)
configure_file("${PROJECT_SOURCE_DIR}/include/ferrule/runtime.h"
  "${PROJECT_BINARY_DIR}/include/ferrule/runtime.h" COPYONLY)
install(TARGETS ferrule_runtime DESTINATION lib)
install(DIRECTORY "${package}" DESTINATION lib/cmake)
install(DIRECTORY "${PROJECT_BINARY_DIR}/include" DESTINATION .)

if(FERRULE_RUNTIME_ONLY)
  return()
endif()

# The simulator, which needs LLVM but not MLIR.

ferrule_library(FerruleSimulator
  SOURCES Simulator/Cluster.cpp Simulator/Hardware.cpp Simulator/Jit.cpp Simulator/Machine.cpp
          Simulator/Simulator.cpp Simulator/TensorCores.cpp Simulator/Tma.cpp
          Simulator/WarpOps.cpp
  LINKS FerruleRuntime FerruleLLVM Boost::context)

# The compiler.

ferrule_library(FerruleAnalysis PRECOMPILED
  SOURCES Analysis/Anchors.cpp Analysis/Choice.cpp Analysis/Demand.cpp
          Analysis/Describe.cpp Analysis/Diagnostics.cpp Analysis/IndexSpace.cpp
          Analysis/Strides.cpp Analysis/SymbolicShapes.cpp
  LINKS FerruleNet FerruleSupport)

set(generated)
ferrule_passes(generated Transforms)
ferrule_library(FerruleTransforms PRECOMPILED
  SOURCES Transforms/AbsorbReaders.cpp Transforms/Allocate.cpp Transforms/ExpandScatters.cpp
          Transforms/Compared.cpp
          Transforms/Exponents.cpp Transforms/FlattenLoops.cpp Transforms/FoldBatchNorm.cpp
          Transforms/FoldUpsampling.cpp Transforms/Fuse.cpp Transforms/Fusions.cpp
          Transforms/Generalize.cpp Transforms/Gradients/AnchorRules.cpp
          Transforms/Gradients/AttentionRule.cpp Transforms/Gradients/Checkpoints.cpp
          Transforms/Gradients/Differentiate.cpp Transforms/Gradients/ElementwiseRules.cpp
          Transforms/Gradients/IndexingRules.cpp Transforms/Gradients/Inversion.cpp
          Transforms/Gradients/ViewRules.cpp Transforms/HoistPasses.cpp
          Transforms/HoistWeights.cpp Transforms/Inline.cpp Transforms/MergeGates.cpp
          Transforms/MergeProducts.cpp Transforms/MergeRotations.cpp Transforms/MergeSums.cpp
          Transforms/Narrow.cpp Transforms/Order.cpp Transforms/PairSums.cpp
          Transforms/PickOneHots.cpp
          Transforms/PlaceConcats.cpp Transforms/Projection.cpp
          Transforms/Quantized/Dequantized.cpp Transforms/Quantized/MultiplyBytes.cpp
          Transforms/Quantized/PackCodes.cpp Transforms/Quantized/Scaling.cpp
          Transforms/Ranking.cpp Transforms/Recognize.cpp Transforms/Recomputation.cpp
          Transforms/ResolveKernels.cpp Transforms/Rotation.cpp Transforms/SetPrecision.cpp
          Transforms/Simplify.cpp
          Transforms/Sizes/Fillers.cpp Transforms/Sizes/MarkWork.cpp
          Transforms/Sizes/PadIndexing.cpp Transforms/Sizes/PadLayers.cpp
          Transforms/Sizes/PadViews.cpp Transforms/Sizes/Padder.cpp Transforms/Sizes/Resize.cpp
          Transforms/Sizes/SinkMerges.cpp Transforms/SliceUpdates.cpp
          Transforms/SplitPhases.cpp Transforms/SplitRows.cpp Transforms/SplitSums.cpp
          Transforms/WidenScores.cpp Transforms/WritesInPlace.cpp ${generated}
  LINKS FerruleAnalysis FerrulePlan)

set(generated)
ferrule_passes(generated Schedule)
ferrule_library(FerruleSchedule PRECOMPILED
  SOURCES Schedule/AssignLayouts.cpp Schedule/AttentionLayout.cpp Schedule/AttentionPattern.cpp
          Schedule/AttentionProblem.cpp Schedule/BulkAccess.cpp Schedule/ChainLayout.cpp
          Schedule/DepthOrder.cpp Schedule/FoldedNorm.cpp Schedule/FollowReaders.cpp
          Schedule/FormAttention.cpp Schedule/GemmLayout.cpp Schedule/GemmProblem.cpp
          Schedule/GemvLayout.cpp Schedule/ImageStatistics.cpp
          Schedule/LayoutEditor.cpp Schedule/MatrixOperand.cpp Schedule/Packing.cpp
          Schedule/Patches.cpp Schedule/PixelSums.cpp Schedule/ScoreRegion.cpp Schedule/Spans.cpp
          Schedule/StagedOperand.cpp Schedule/StreamLayout.cpp Schedule/WarpRoles.cpp
          Schedule/Windows.cpp
          ${generated}
  LINKS FerruleTile FerruleTransforms)

set(generated)
ferrule_passes(generated KernelGen)
ferrule_library(FerruleKernelGen PRECOMPILED
  SOURCES KernelGen/ElementEmitter.cpp KernelGen/FusionEmitter.cpp KernelGen/Generic.cpp
          KernelGen/Indexing.cpp KernelGen/KernelBuilder.cpp KernelGen/Lanes.cpp
          KernelGen/Gemv.cpp KernelGen/PartialSums.cpp KernelGen/PresentSizes.cpp
          KernelGen/Lowering/BlockLowering.cpp KernelGen/Lowering/LowerBlocks.cpp
          KernelGen/Lowering/LowerBulk.cpp KernelGen/Lowering/LowerClusterReduce.cpp
          KernelGen/Lowering/LowerGlobal.cpp KernelGen/Lowering/LowerMma.cpp
          KernelGen/Lowering/LowerPipelines.cpp KernelGen/Lowering/LowerRegisters.cpp
          KernelGen/Lowering/LowerShared.cpp KernelGen/Lowering/LowerSummaries.cpp
          KernelGen/Lowering/LowerWaits.cpp
          KernelGen/Memory.cpp KernelGen/Philox.cpp KernelGen/Pool.cpp KernelGen/ProductTile.cpp
          KernelGen/RowWorker.cpp KernelGen/Stream.cpp KernelGen/Summary.cpp
          KernelGen/TensorCore/Attention.cpp KernelGen/TensorCore/AttentionGradient.cpp
          KernelGen/TensorCore/AttentionResults.cpp KernelGen/TensorCore/AttentionScores.cpp
          KernelGen/TensorCore/AttentionTasks.cpp
          KernelGen/TensorCore/BlockBuilder.cpp KernelGen/TensorCore/Chain.cpp
          KernelGen/TensorCore/Gemm.cpp KernelGen/TensorCore/GemmEpilogue.cpp
          KernelGen/TensorCore/Moments.cpp KernelGen/TensorCore/OperandTiles.cpp
          KernelGen/TensorCore/RowOps.cpp KernelGen/TensorCore/TileEpilogue.cpp
          KernelGen/TensorCore/TileMoments.cpp KernelGen/TensorCore/TileScheduler.cpp
          ${generated}
  LINKS FerruleSchedule)

set(generated)
ferrule_passes(generated Families)
ferrule_library(FerruleFamilies PRECOMPILED
  SOURCES Families/Attention.cpp Families/Chain.cpp Families/ChainProducts.cpp
          Families/ChooseFamilies.cpp Families/Family.cpp Families/FoldNorms.cpp
          Families/FusePrologues.cpp Families/Gemv.cpp
          Families/Generate.cpp Families/Generic.cpp Families/Handwritten.cpp
          Families/HintCaches.cpp Families/PaceBranches.cpp
          Families/PackWeights.cpp Families/Prices.cpp Families/PrintPrices.cpp
          Families/Rows.cpp Families/ScheduleFusions.cpp Families/Schedules.cpp
          Families/ShareStatistics.cpp
          Families/SplitKeys.cpp Families/SplitOperands.cpp Families/StageCost.cpp
          Families/Stream.cpp Families/TensorCore.cpp Families/Trial.cpp ${generated}
  LINKS FerruleKernelGen FerruleSchedule)

set(generated)
ferrule_passes(generated Conversion)
ferrule_library(FerruleConversion PRECOMPILED
  SOURCES Conversion/AmpereToNVVM.cpp Conversion/ByteConversions.cpp
          Conversion/EvictFirst.cpp Conversion/HopperToNVVM.cpp Conversion/InlinePTX.cpp
          Conversion/NetToPlan.cpp Conversion/OwnElements.cpp Conversion/PackedRelu.cpp Conversion/SequenceBuilder.cpp
          Conversion/TargetCheck.cpp Conversion/ThreadLowering.cpp Conversion/TileToNVVM.cpp
          Conversion/TileToSimulator.cpp Conversion/Updates.cpp
          Conversion/EarlyResults.cpp ${generated}
  LINKS FerruleFamilies)

ferrule_library(FerruleTarget PRECOMPILED
  SOURCES Target/Cache.cpp Target/Code.cpp Target/CustomKernels.cpp Target/Link.cpp
          Target/Nvrtc.cpp Target/Plan.cpp Target/Toolkit.cpp
  LINKS FerruleAnalysis FerruleArtifact FerrulePlan FerruleTile)
set_source_files_properties(Target/Cache.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(Target/Toolkit.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS FERRULE_CUDA_ROOT="${FERRULE_CUDA_ROOT}")

set(generated)
ferrule_passes(generated Pipelines)
ferrule_library(FerrulePipelines PRECOMPILED
  SOURCES Pipelines/ArtifactCache.cpp Pipelines/Compiler.cpp Pipelines/KernelCode.cpp
          Pipelines/Passes.cpp Pipelines/Pipelines.cpp Pipelines/Tunings.cpp Pipelines/Variants.cpp ${generated}
  LINKS FerruleConversion FerruleFamilies FerruleTarget)

ferrule_library(FerruleTuning PRECOMPILED
  SOURCES Tuning/Stopwatch.cpp Tuning/TestBench.cpp Tuning/Tracer.cpp Tuning/Tuner.cpp
  LINKS FerrulePipelines FerruleRuntime)

# What the driver checks and feeds a program with.

ferrule_library(FerruleReference PRECOMPILED
  SOURCES Reference/Elementwise.cpp Reference/Indexing.cpp Reference/Products.cpp
          Reference/Random.cpp Reference/Reference.cpp Reference/Rounding.cpp
          Reference/Statistics.cpp Reference/Views.cpp Reference/Windows.cpp
  LINKS FerruleAnalysis)

ferrule_library(FerruleQuantization PRECOMPILED
  SOURCES Quantization/Layers.cpp Quantization/Probe.cpp Quantization/Quantize.cpp
          Quantization/Range.cpp Quantization/Rounding.cpp
  LINKS FerruleTransforms)

ferrule_library(FerruleTensorIO
  SOURCES TensorIO/Npy.cpp TensorIO/Safetensors.cpp TensorIO/TensorFiles.cpp
  LINKS FerruleSupport FerruleLLVM)

ferrule_library(FerruleFuzz PRECOMPILED
  SOURCES Fuzz/AnchorOps.cpp Fuzz/AttentionOps.cpp Fuzz/Audit.cpp Fuzz/BlockOps.cpp
          Fuzz/ControlFlow.cpp Fuzz/Draft.cpp Fuzz/IndexingOps.cpp Fuzz/PointwiseOps.cpp
          Fuzz/QuantizedOps.cpp Fuzz/RandomSchedule.cpp Fuzz/TrainingOps.cpp
  LINKS FerrulePipelines FerruleReference FerruleRuntime)
