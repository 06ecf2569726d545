//===- BlockLowering.h - From a block's program to one thread's -----------===//
//
// Lowering walks a block-level function once, from top to bottom, and writes
// what one thread does for each op. It keeps indices as affine expressions, so
// that layouts, views and loop counters cancel before any address is built.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_LIB_KERNELGEN_LOWERING_BLOCKLOWERING_H
#define FERRULE_LIB_KERNELGEN_LOWERING_BLOCKLOWERING_H

#include "../ElementEmitter.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace ferrule {

/// The threads that run block-level ops together, as one of them sees it.
struct Team {
  int64_t threads;
  /// The numbers of this thread and of its warp, within the team.
  AffineExpr thread, warp;
  /// The team's named barrier, or null if the team is the whole block.
  AffineExpr barrier;
};

/// Conditions that must all hold.
using Conditions = llvm::SmallVector<mlir::Value, 2>;

/// An index that has been forced into range, and whether it was there already.
struct SafeIndex {
  net::Index index;
  Conditions inside = {};
};

/// `corner`, moved on by `steps` along its last dimensions.
net::Index shift(net::IndexRef corner, net::IndexRef steps);

/// A thread's part of a register tile. Products add to theirs in place, so
/// those lie in a `tile.accumulator`.
struct RegisterTile {
  Scalars values;
  mlir::Value buffer = {};
};

/// A window into an allocation of shared memory.
struct SharedTile {
  mlir::Value buffer;
  tile::SharedType whole;
  net::Index corner;
};

/// A pipeline's memory, and what its users ask of its barriers.
struct PipelineState {
  /// Whether one thread arrives at a full barrier, and not all that write.
  bool hasLoneArrival() const { return !hasStores && !hasAsyncCopies; }

  tile::PipelineOp op;
  /// For each tile of a stage, a buffer that has it for all stages.
  llvm::SmallVector<mlir::Value> tiles = {};
  mlir::Value barriers = {};
  /// Which of TMA, `cp.async` and ordinary stores fill a stage.
  bool hasBulkCopies = false, hasAsyncCopies = false, hasStores = false;
  /// Whether consumers load from a stage, rather than only `wgmma`.
  bool isReadByThreads = false;
  /// The blocks of the cluster that write to each other's stages.
  int64_t blocks = 1;
  /// Where `tile.block.cluster_reduce` has its sums, and its barrier.
  mlir::Value partials = {}, arrivals = {};
};

/// Asynchronous products that were committed together.
struct ProductGroup {
  llvm::SmallVector<mlir::Value, 2> accumulators;
  /// The iterations whose stages are free once they have ended.
  llvm::SmallVector<std::pair<const PipelineState *, AffineExpr>, 1> stages =
      {};
};

class BlockLowering {
public:
  /// `target` has the attributes of `source`, and a buffer for each argument.
  BlockLowering(tile::FuncOp source, tile::FuncOp target);
  llvm::LogicalResult run();

private:
  // BlockLowering.cpp: indices, scalars and control flow.

  /// Reports an error, after which no further op is lowered.
  mlir::InFlightDiagnostic fail(mlir::Operation *op);
  /// Lays out shared memory, and sets up the barriers in it.
  void lowerDeclarations();
  void lowerBody(mlir::Block &body);
  void lowerOp(mlir::Operation *op);
  bool checkOp(mlir::Operation *op);
  bool raiseToIndex(mlir::Operation *op);
  void lowerScalar(mlir::Operation *op);
  void lower(tile::AssumeOp op);
  void lower(mlir::scf::IfOp op);
  void lower(mlir::scf::ForOp op);
  Scalars lowerSide(mlir::Block &side);
  /// Runs `body` `count` times, with the number of the iteration.
  Scalars repeat(AffineExpr count, Scalars carried,
                 KernelBuilder::LoopBody body);

  AffineExpr getIndex(mlir::Value value);
  net::Index getIndex(mlir::ValueRange values);
  Scalar getScalar(mlir::Value value);
  /// Forces `position` below `extent`, and notes the condition in `inside`.
  AffineExpr bound(AffineExpr position, int64_t extent, Conditions &inside);
  /// The conjunction of `conditions`, which is null if there are none.
  Scalar join(const Conditions &conditions);
  void syncTeam();
  /// Runs `body` in one thread of a team of producers.
  void inOneThread(llvm::function_ref<void()> body);

  // LowerRegisters.cpp: tiles in registers.

  /// The element of the tile that each of this thread's registers holds.
  llvm::ArrayRef<SafeIndex> listElements(tile::RegistersType type);
  Scalar read(mlir::Value tile, int64_t number);
  Scalars read(mlir::Value tile);
  /// The elements of `source` at `wanted`, which `user` needs this thread to
  /// hold.
  Scalars pick(mlir::Operation *user, mlir::Value source,
               llvm::ArrayRef<net::Index> wanted);
  /// A buffer that holds the tile of `use`, and that its op may overwrite.
  mlir::Value takeBuffer(mlir::OpOperand &use);
  /// Gives a loop's `arguments` and `results` a buffer for each of `initial`.
  void startCarrying(llvm::MutableArrayRef<mlir::OpOperand> initial,
                     mlir::ValueRange arguments, mlir::ValueRange results);
  /// Puts the tiles that end an iteration into the buffers of `arguments`.
  void carry(mlir::ValueRange next, mlir::ValueRange arguments);
  void fill(mlir::Value buffer, llvm::ArrayRef<Scalar> values);
  void lower(tile::BlockZerosOp op);
  void lower(tile::BlockPackOp op);
  void lower(tile::BlockMapOp op);
  void lower(tile::BlockReduceOp op);
  void lower(tile::BlockExtractOp op);
  void lower(tile::BlockPermuteOp op);

  // LowerShared.cpp: tiles in shared memory.

  SharedTile wrap(mlir::Value buffer, tile::SharedType type);
  /// Where an element lies in its allocation, before and after any swizzle.
  AffineExpr place(const SharedTile &tile, net::IndexRef index);
  AffineExpr locate(const SharedTile &tile, net::IndexRef index);
  /// The matrix of `staging` that its `use` takes.
  SharedTile getStaging(mlir::Value staging, AffineExpr use);
  Scalars loadShared(const SharedTile &tile, net::ShapeRef shape,
                     tile::RegistersType type, Reader &reader);
  void storeShared(const SharedTile &tile, tile::RegistersType type,
                   llvm::ArrayRef<Scalar> values);
  void lower(tile::BlockAllocOp op);
  void lower(tile::BlockWindowOp op);
  void lower(tile::BlockTransposeOp op);
  void lower(tile::BlockSyncOp op);
  void lower(tile::BlockConvertOp op);

  // LowerGlobal.cpp: threads' accesses to global memory.

  /// The index in `tensor` of a tile's `element`, if it can lie within.
  std::optional<SafeIndex> offset(mlir::Value tensor, net::IndexRef corner,
                                  net::IndexRef element);
  /// Follows `at` from `tensor` back through views, short of one that pads.
  mlir::Value followViews(mlir::Value tensor, SafeIndex &at);
  Scalars loadGlobal(mlir::Value tensor, net::IndexRef corner,
                     tile::RegistersType type, bool padded);
  void storeGlobal(tile::BlockStoreOp op);
  void copyAsync(tile::BlockCopyOp op, tile::RegistersType spread);
  void lower(tile::BlockLoadOp op);
  void lower(tile::BlockReadOp op);
  void lower(tile::BlockStoreOp op);
  void lower(tile::BlockCopyOp op);
  void lower(tile::BlockPrefetchOp op);

  // LowerBulk.cpp: TMA.

  /// The number of the tensor map for boxes of `lines` lines of `tile`.
  uint32_t getMap(mlir::Operation *user, tile::DescriptorOp descriptor,
                  tile::SharedType tile, int64_t lines);
  void copyBulk(tile::BlockCopyOp op);
  void lower(tile::BlockBulkStoreOp op);

  // LowerMma.cpp: products.

  bool isAsync(tile::BlockMmaOp op) const;
  llvm::SmallVector<mlir::Value, 4> readFragment(tile::BlockMmaOp op,
                                                 int64_t slab, int64_t k);
  llvm::SmallVector<mlir::Value, 4> loadFragments(mlir::Value operand,
                                                  AffineExpr row, AffineExpr k);
  void multiplyInWarpgroups(tile::BlockMmaOp op, mlir::Value accumulators,
                            bool overwrites);
  void multiplyInWarps(tile::BlockMmaOp op, mlir::Value accumulators);
  void multiplyWithFmas(tile::BlockMmaOp op, mlir::Value accumulators);
  void lower(tile::BlockMmaOp op);

  // LowerWaits.cpp: asynchronous products.

  void commitProducts();
  /// Waits for all but the last `pending` groups, and releases their stages.
  void waitForProducts(size_t pending);
  void settle() { waitForProducts(0); }
  /// Waits until no product adds to `accumulators`.
  void await(mlir::Value accumulators);

  // LowerPipelines.cpp: roles, stages and their barriers.

  void enterStage(const PipelineState &pipeline, AffineExpr iteration,
                  mlir::ValueRange tiles);
  void awaitStage(const PipelineState &pipeline, AffineExpr iteration,
                  mlir::ValueRange tiles);
  void fillStage(tile::ProduceOp op);
  void release(const PipelineState &pipeline, AffineExpr iteration);
  void lowerConsumers(tile::SpecializeOp op);
  void lowerProducers(tile::SpecializeOp op);
  void lower(tile::PipelineOp op);
  void lower(tile::SpecializeOp op);
  void lower(tile::ProduceOp op);
  void lower(tile::ConsumeOp op);
  void lower(tile::TakeOp op);

  // LowerSummaries.cpp: the moments of columns.

  void lower(tile::BlockSummarizeOp op);

  // LowerClusterReduce.cpp: split-K.

  void reserve(tile::BlockClusterReduceOp op, PipelineState &pipeline,
               int64_t start);
  void lower(tile::BlockClusterReduceOp op);

  tile::FuncOp source;
  const Gpu &gpu;
  KernelBuilder b;
  ElementEmitter emitter;
  bool hasFailed = false;
  /// Whether the launches before this one have been waited for.
  bool hasWaited;
  /// The warp's number in the block.
  AffineExpr warp;
  Team team;

  // What each value of `source` has become.
  llvm::DenseMap<mlir::Value, AffineExpr> indices;
  llvm::DenseMap<mlir::Value, mlir::Value> scalars;
  llvm::DenseMap<mlir::Value, RegisterTile> registerTiles;
  llvm::DenseMap<mlir::Value, SharedTile> sharedTiles;
  llvm::DenseMap<mlir::Value, PipelineState> pipelines;

  /// For each block that is being built, what `listElements` has given there.
  std::map<std::pair<mlir::Block *, const void *>, std::vector<SafeIndex>>
      elements;
  /// What has been loaded from each shared buffer since it could last change.
  llvm::DenseMap<mlir::Value, std::unique_ptr<Reader>> readers;
  /// The groups of `wgmma`s that may not have ended, from the oldest on, and
  /// the accumulators of those that are in no group yet.
  llvm::SmallVector<ProductGroup, 2> inFlight;
  llvm::SmallSetVector<mlir::Value, 2> uncommitted;
  /// In a `tile.produce`: its full barrier, and the bytes that its arrival is
  /// to announce.
  mlir::Value fullBarrier;
  int64_t bytesToAnnounce = 0;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_LOWERING_BLOCKLOWERING_H
