//===- Anchors.h - Contractions and row ops as flat iteration spaces ------===//

#ifndef FERRULE_ANALYSIS_ANCHORS_H
#define FERRULE_ANALYSIS_ANCHORS_H

#include "dialects/Net/Box.h"
#include "ferrule/Analysis/IndexSpace.h"

namespace ferrule {

/// The parts of a fusion's body that decide its schedule.
struct Anchors {
  explicit Anchors(mlir::Block &body);

  /// The fusion or the kernel.
  mlir::Operation *getOwner() const {
    return mlir::Value(result).getParentBlock()->getParentOp();
  }

  /// The anchor that the results come from, if there is one.
  mlir::Operation *getLast() const;

  /// The elements of the last anchor's domain that are worked on or, with no
  /// anchor, those of `result`.
  net::Boxes getWork() const;

  /// Whether the epilogue has ops that need more than a thread's own element.
  bool needsTiles() const { return swap || needsMoments(); }
  bool needsMoments() const { return moments || statistics || tileMoments; }
  /// Whether the fusion has ops that no block-level op can express.
  bool needsThreads() const { return prenorm || overwrites; }

  /// What the kernel's result of that `number` is stored as: itself, or the
  /// tensor that it is placed or written in.
  mlir::Value getStored(size_t number) const {
    return getOwner()->getRegion(0).front().back().getOperand(number);
  }
  /// The box that this is dense in, unless it is whole.
  std::optional<net::Box> findStoredBox(size_t number) const {
    return net::findBox(getOwner(),
                        getOwner()->getRegion(0).getNumArguments() + number);
  }
  /// Where the element `index` of that result lies in it. For an overwrite,
  /// `index` must have the place along the axis.
  mlir::AffineExpr locate(size_t number, net::IndexRef index) const;

  /// The last contraction and, if there are two, the one whose result it reads.
  net::ContractOp contraction, earlier;
  net::RowOp rowOp;
  net::Attending attention;
  net::PrenormalizeOp prenorm;
  /// These are in the epilogue.
  net::SwapOp swap;
  net::MomentsOp moments;
  net::MergeMomentsOp statistics;
  net::TileMomentsOp tileMoments;
  bool overwrites = false;
  /// The values whose elements are stored.
  llvm::SmallVector<mlir::Value, 2> results;
  /// The value whose layout a schedule follows: the first result or, if that
  /// takes a slice of the anchor, what is sliced.
  mlir::Value result;
};

/// Whether `op` needs true f32 products, by its own `precision` or because the
/// whole compile is `strict`.
template <typename Op>
bool avoidsTF32(Op op, bool strict) {
  return net::elementOf(op->getOperand(0)).isF32() &&
         (strict || op.getPrecision() == net::Precision::Strict ||
          op.getPrecision() == net::Precision::F32);
}

/// Uses that lead from `from` to `to`, through an epilogue. An op that reads
/// statistics lies like the anchor, and so may start the path instead.
llvm::SmallVector<mlir::OpOperand *> findPath(mlir::Value from, mlir::Value to);

/// The index of what `use`'s op, which is no slice, makes of element `index`.
net::Index passThrough(IndexSpace &space, mlir::OpOperand &use,
                       net::IndexRef index);

/// The index in `to` of the element that an epilogue computes from element
/// `index` of `from`.
net::Index pushIndex(IndexSpace &space, mlir::Value from, net::IndexRef index,
                     mlir::Value to);

/// The same for every value in the epilogue of `anchor`, up to any slice.
llvm::DenseMap<mlir::Value, net::Index>
mapEpilogue(IndexSpace &space, mlir::Value anchor, net::IndexRef index);

/// The places of `box` at the sizes that the module around `op` is scheduled
/// for, and at least 1.
int64_t expectSize(mlir::Operation *op, const net::Box &box);

/// Some of a tensor's dimensions, counted through as one.
class FlatDims {
public:
  void append(unsigned dim, int64_t extent);
  void append(const FlatDims &other);
  /// Makes `dim`, which is one of these, the slowest.
  void lead(unsigned dim);
  /// Makes the dimensions with the larger `strides` the slower ones.
  void sortBy(net::ShapeRef strides);

  int64_t getSize() const { return llvm::product_of(extents); }
  llvm::ArrayRef<unsigned> getDims() const { return dims; }
  net::ShapeRef getExtents() const { return extents; }
  /// The flat position of these dimensions in `index`.
  mlir::AffineExpr gather(mlir::MLIRContext *context,
                          net::IndexRef index) const;
  /// Sets these dimensions of `index` from a flat position.
  void scatter(mlir::AffineExpr position, net::Index &index) const;
  /// The flat positions that `anchor`, whose dimensions these are, works on.
  net::Box getWork(mlir::Operation *anchor) const;
  int64_t expectSize(mlir::Operation *anchor) const {
    return ferrule::expectSize(anchor, getWork(anchor));
  }

private:
  llvm::SmallVector<unsigned> dims;
  net::Shape extents;
};

/// The largest M for which weights are streamed. Beyond it, each is used so
/// often that reading them is no longer the main cost.
inline constexpr int64_t maxStreamedRows = 64;

/// A contraction as y[channel, position] = sum over depth and tap.
///
/// Channels are the result's dimensions that select weights, and positions the
/// rest. The taps are the last few summed dimensions, short enough to unroll.
struct Contraction {
  explicit Contraction(net::ContractOp op);

  /// The index for the op's maps. The result's index is its prefix.
  net::Index getIndex(mlir::AffineExpr channel, mlir::AffineExpr position,
                      mlir::AffineExpr deep, mlir::AffineExpr tap) const;
  net::Index getResultIndex(mlir::AffineExpr channel,
                            mlir::AffineExpr position) const;

  /// The positions in one line of an image: the last extent above 1.
  int64_t getLineLength() const;

  /// Whether tiles of `count` channels hold whole groups, or lie within one.
  bool isTiledBy(int64_t count) const {
    return siblings % count == 0 ||
           (count % siblings == 0 && channels.getSize() % count == 0);
  }

  const Gpu &getTarget() const { return net::getTarget(op); }

  net::ContractOp op;
  FlatDims channels, positions, depth, taps;
  /// How many consecutive channels read the same activations: those of one
  /// group or one batch.
  int64_t siblings;
};

/// A row op's operand as a matrix whose rows are independent.
struct RowShape {
  explicit RowShape(net::RowOp op);

  net::Index getOperandIndex(mlir::AffineExpr row,
                             mlir::AffineExpr column) const;
  /// The index of a reduction's result.
  net::Index getReducedIndex(mlir::AffineExpr row) const;

  net::RowOp op;
  FlatDims rows, columns;
};

/// Returns the length of the runs of `contraction`'s channels that make up
/// whole rows of a row op in its epilogue, and reorders the rows to follow
/// those runs. For a group norm, that is the channels of one group.
int64_t alignRowsWithChannels(const Contraction &contraction, RowShape &shape);

} // namespace ferrule

#endif // FERRULE_ANALYSIS_ANCHORS_H
