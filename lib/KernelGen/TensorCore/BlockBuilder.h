//===- BlockBuilder.h - A builder of a block's program --------------------===//

#ifndef FERRULE_LIB_KERNELGEN_TENSORCORE_BLOCKBUILDER_H
#define FERRULE_LIB_KERNELGEN_TENSORCORE_BLOCKBUILDER_H

#include "../KernelBuilder.h"
#include "ferrule/Schedule/BulkAccess.h"
#include "ferrule/Schedule/WarpRoles.h"
#include "mlir/IR/IRMapping.h"

namespace ferrule {

/// Builds a block-level `tile.func` for a kernel. Its methods are the ops of
/// the same names, with affine expressions for indices and lambdas for regions.
class BlockBuilder : public KernelBuilder {
public:
  /// Gives `func` tensors for arguments, and a copy of each op of `kernel` that
  /// depends on no anchor and on no scores.
  BlockBuilder(tile::FuncOp func, tile::KernelOp kernel);

  /// The copy of a value of the kernel that depends on no anchor.
  mlir::Value getTensor(mlir::Value fused) const {
    return copies.lookup(fused);
  }
  /// Where the kernel's result of that number goes.
  mlir::Value getResult(size_t number) const { return results[number]; }
  /// Whether a value of the kernel may be read before `tile.block.wait`.
  bool isInvariant(mlir::Value fused) const { return !variant.contains(fused); }

  /// One row of f32 values, which adjacent `threads` hold.
  tile::RegistersType getRowType(int64_t columns, int64_t threads);

  /// A view of `shape`, whose element `index` is `source`'s `indexOf(index)`.
  mlir::Value
  view(mlir::Value source, net::ShapeRef shape, tile::Outside outside,
       llvm::function_ref<net::Index(IndexSpace &, net::IndexRef)> indexOf);
  /// `tensor` with the places of `box` along `axis`.
  mlir::Value compact(mlir::Value tensor, int64_t axis, const net::Box &box);
  /// `domain` takes the index of a tile's corner to the domain of `access`.
  mlir::Value descriptor(mlir::Value tensor, const BulkAccess &access,
                         net::IndexRef domain, unsigned rank);

  mlir::Value alloc(tile::SharedType type) {
    return tile::BlockAllocOp::create(*this, type);
  }
  mlir::Value window(mlir::Value shared, net::IndexRef corner,
                     net::ShapeRef shape);
  mlir::Value transpose(mlir::Value shared) {
    return tile::BlockTransposeOp::create(
        *this, llvm::cast<tile::SharedType>(shared.getType()).transpose(),
        shared);
  }
  mlir::Value extract(mlir::Value tile, net::ShapeRef corner,
                      net::ShapeRef shape);
  /// A tile of so many `columns`, each of which is one of `tile`'s.
  mlir::Value permute(mlir::Value tile, int64_t columns,
                      llvm::function_ref<AffineExpr(AffineExpr)> sourceOf);
  /// Loads a tile of the shape and layout of `like`.
  mlir::Value load(mlir::Value source, net::IndexRef corner,
                   tile::RegistersType like, bool padded = false);
  void store(mlir::Value tile, mlir::Value target, net::IndexRef corner = {}) {
    tile::BlockStoreOp::create(*this, tile, target, materialize(corner));
  }
  Scalar read(mlir::Value tensor, net::IndexRef index);
  /// TMA's view of the result of that `number`, by [batch, row, column].
  mlir::Value describeResult(size_t number, const BulkAccess &access);
  /// Shared memory of `shape`, through which TMA stores.
  mlir::Value allocStaging(const BulkAccess &access, net::ShapeRef shape);
  void bulkStore(mlir::Value tile, mlir::Value descriptor, net::IndexRef corner,
                 mlir::Value staging, AffineExpr use);
  void sync() { tile::BlockSyncOp::create(*this); }

  /// Accumulators of zero, by default in f32.
  mlir::Value zeros(int64_t rows, int64_t columns, int64_t warpgroups,
                    mlir::Type element = {});
  mlir::Value mma(mlir::Value lhs, mlir::Value rhs, mlir::Value addend,
                  bool strict, int64_t groups = 1) {
    return tile::BlockMmaOp::create(*this, lhs, rhs, addend, strict, groups);
  }
  mlir::Value pack(mlir::Value tile, mlir::Type element);
  /// The results are laid out like the first input.
  llvm::SmallVector<mlir::Value>
  mapAll(mlir::ValueRange inputs,
         llvm::function_ref<Scalars(net::IndexRef, const Scalars &)> body);
  mlir::Value map(mlir::ValueRange inputs,
                  llvm::function_ref<Scalar(const Scalars &)> body);
  /// `tile` with `filler` wherever `first` plus the column is not below `end`.
  mlir::Value maskColumns(mlir::Value tile, AffineExpr first, const Extent &end,
                          double filler);
  mlir::Value reduce(tile::Combiner combiner, mlir::Value tile, int64_t axis);

  mlir::Value pipeline(int64_t stages, llvm::ArrayRef<mlir::Type> tiles,
                       bool once);
  /// `producers` gets the number of its team. Registers are shared out only in
  /// the `main` part of a kernel.
  void specialize(const WarpRoles &roles, bool main,
                  llvm::function_ref<void()> consumers,
                  llvm::function_ref<void(AffineExpr)> producers);
  void produce(mlir::Value pipeline, AffineExpr iteration,
               llvm::function_ref<void(mlir::ValueRange stage)> body,
               bool early = false);
  mlir::Value
  consume(mlir::Value pipeline, AffineExpr first, AffineExpr count,
          mlir::Value carried,
          llvm::function_ref<mlir::Value(mlir::ValueRange stage, mlir::Value)>
              body);
  using Tiles = llvm::SmallVector<mlir::Value>;
  Tiles takeAll(mlir::Value pipeline, AffineExpr iteration,
                llvm::function_ref<Tiles(mlir::ValueRange stage)> body);
  /// The same for a stage of one tile, and for one result.
  mlir::Value take(mlir::Value pipeline, AffineExpr iteration,
                   llvm::function_ref<mlir::Value(mlir::Value)> body);

  /// A loop of `count` iterations that carries tiles.
  Tiles fold(AffineExpr count, mlir::ValueRange carried,
             llvm::function_ref<Tiles(AffineExpr, mlir::ValueRange)> body);
  /// `tiles`, which have one type, if `condition` holds for the team, and else
  /// what `otherwise` builds.
  Tiles choose(Scalar condition, mlir::ValueRange tiles,
               llvm::function_ref<Tiles()> otherwise);

private:
  void copyOps(mlir::Block &block, const llvm::DenseSet<mlir::Value> &except);
  /// Starts a block with `types` for arguments, and builds in it.
  mlir::ValueRange enter(mlir::Region &region, mlir::TypeRange types);

  mlir::IRMapping copies;
  /// Each result, and the whole tensor that it is or is placed in.
  llvm::SmallVector<mlir::Value> results, wholes;
  llvm::DenseSet<mlir::Value> variant;
};

inline tile::RegistersType registersOf(mlir::Value tile) {
  return llvm::cast<tile::RegistersType>(tile.getType());
}

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_TENSORCORE_BLOCKBUILDER_H
