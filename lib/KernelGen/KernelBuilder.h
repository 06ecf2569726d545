//===- KernelBuilder.h - A typed builder of a kernel's program ------------===//

#ifndef FERRULE_LIB_KERNELGEN_KERNELBUILDER_H
#define FERRULE_LIB_KERNELGEN_KERNELBUILDER_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

using mlir::AffineExpr;
using net::Scalar;
using Scalars = llvm::SmallVector<Scalar>;

/// An index forced into a range, so that it is always safe to load from, and
/// whether it was there to begin with. A null condition is always true.
struct Bounded {
  AffineExpr index;
  Scalar inside;
};

inline bool fitsWord(Interval range) {
  return llvm::isInt<32>(range.min) && llvm::isInt<32>(range.max);
}

inline Scalar divideUnsigned(Scalar a, Scalar b) {
  return a.apply<mlir::arith::DivUIOp>(b);
}

/// The conjunction of two conditions, either of which may be null.
Scalar both(Scalar a, Scalar b);
/// `select`, for a condition that may be null.
Scalar selectIf(Scalar condition, Scalar onTrue, double otherwise);

/// Builds the body of a `tile.func`, from top to bottom.
///
/// Indices are affine expressions over the thread's ids and loop counters. They
/// become code only when something needs their value, and then only once.
class KernelBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit KernelBuilder(tile::FuncOp func);

  IndexSpace &getSpace() { return space; }
  /// Removes what has turned out to be dead, and checks that all indices fit.
  llvm::LogicalResult finish();

  AffineExpr index(int64_t value) { return getAffineConstantExpr(value); }
  Scalar number(double value) {
    return Scalar::constant(*this, getF32Type(), value);
  }

  /// Sets the size of the grid, and with it the ranges of the ids.
  void setGrid(int64_t blocks, int64_t threads, int64_t cluster = 1);
  int64_t getThreadCount() { return func.getThreads(); }
  AffineExpr getThreadId() const { return thread; }
  AffineExpr getBlockId() const { return block; }

  /// Runs only so many of the blocks.
  void shrinkGrid(const Extent &blocks);
  /// The present value of `extent`: an i32, or an i64 if its range needs that.
  Scalar getSize(const Extent &extent);
  /// `box` with each of its sizes at least 1.
  net::Box avoidEmpty(const net::Box &box) const;
  /// The place of `index` in `box`, if it lies there.
  Bounded findPlace(const net::Box &box, AffineExpr index);
  /// The reverse. In a box with no holes, any place below the capacity will do.
  Bounded findIndex(const net::Box &box, AffineExpr place);

  /// An i32 that the code generator may not put off until its first use. The
  /// whole warp takes part.
  Scalar computeNow(Scalar number);

  /// Lets the next launches start, before the wait would.
  void trigger();
  /// Waits for the launches before this one, and then triggers.
  void waitForInputs();
  mlir::Value allocateShared(int64_t size, mlir::Type element,
                             int64_t alignment = tile::vectorBytes);
  /// The `size` elements of `buffer` from `start` on.
  mlir::Value slice(mlir::Value buffer, AffineExpr start, int64_t size);
  /// A shared buffer as it is in the cluster's block of `rank`.
  mlir::Value inBlock(mlir::Value buffer, AffineExpr rank);
  /// The number of a tensor map, which the kernel is given if it is new.
  uint32_t addMap(tile::TensorMapAttr map);
  tile::FuncOp getFunc() const { return func; }

  /// The index as an i32.
  mlir::Value materialize(AffineExpr expr);
  /// A buffer, and an i32 in it, for `count` elements at an offset of any size.
  std::pair<mlir::Value, mlir::Value> reach(mlir::Value buffer,
                                            AffineExpr offset, int64_t count);
  llvm::SmallVector<mlir::Value> materialize(net::IndexRef index);
  Scalar compute(AffineExpr expr) { return {*this, materialize(expr)}; }
  /// An index for `value`, which is known to lie below `extent`.
  AffineExpr bind(mlir::Value value, int64_t extent);
  /// The XOR of two indices below `extent`, a power of two.
  AffineExpr exclusiveOr(AffineExpr a, AffineExpr b, int64_t extent);
  Bounded bound(AffineExpr expr, int64_t extent);
  /// Whether `expr`, which is never negative, is less than `limit`.
  Scalar isBelow(AffineExpr expr, int64_t limit);
  Scalar isAtLeast(AffineExpr expr, int64_t least);

  /// Whether `value` can be used at the insertion point.
  bool isVisible(mlir::Value value);

  using LoopBody = llvm::function_ref<Scalars(AffineExpr, const Scalars &)>;
  /// Threads `carried` through `count` iterations of `body`, which are written
  /// out one after another if there are at most `unrollLimit`.
  Scalars loop(int64_t count, int64_t unrollLimit, Scalars carried,
               LoopBody body);
  void loop(int64_t count, int64_t unrollLimit,
            llvm::function_ref<void(AffineExpr)> body);
  /// The same for a `count` that may be known only as the kernel runs.
  void loop(AffineExpr count, int64_t unrollLimit,
            llvm::function_ref<void(AffineExpr)> body);
  Scalars loop(AffineExpr count, Scalars carried, LoopBody body);
  void when(Scalar condition, llvm::function_ref<void()> body,
            llvm::function_ref<void()> otherwise = {});
  /// Runs `body` in one lane of the warp, always the same.
  void inOneLane(llvm::function_ref<void()> body) {
    when({*this, tile::ElectOp::create(*this)}, body);
  }
  /// Each side gives `count` values of `type`.
  Scalars branch(Scalar condition, mlir::Type type, size_t count,
                 llvm::function_ref<Scalars()> onTrue,
                 llvm::function_ref<Scalars()> onFalse);

  /// The number in lane `lane xor mask`. The whole warp takes part.
  Scalar shuffle(Scalar value, int64_t mask);
  /// Has the loads so far go out together, rather than each before its use.
  void pinLoads() { tile::PinOp::create(*this); }
  void barrier() { tile::BarrierOp::create(*this); }
  /// Waits for the whole cluster, without ordering any memory.
  void clusterBarrier() {
    tile::WarpBarrierOp::create(*this);
    tile::ClusterArriveOp::create(*this);
    tile::ClusterWaitOp::create(*this);
  }

protected:
  /// `bind`, for a value whose range follows from the op that defines it.
  AffineExpr track(mlir::Value value, int64_t extent);
  Scalars wrap(mlir::ValueRange raw);
  static llvm::SmallVector<mlir::Value> unwrap(llvm::ArrayRef<Scalar> scalars);

private:
  // These give an i32, or an i64 if the range of the result needs that.
  mlir::Value integer(int64_t value);
  mlir::Value evaluate(const IndexSpace::Atom &atom);
  mlir::Value evaluate(IndexSpace::Sum sum);
  template <typename Op, typename... Flags>
  mlir::Value calculate(Interval range, mlir::Value a, mlir::Value b,
                        Flags... flags);
  mlir::Value resize(mlir::Value value, bool isWide);
  Scalar buildSize(const Extent &extent);
  Scalar buildSize(const Extent::Atom &atom);
  /// Where the place is kept that an index has, given that of its slower
  /// digits.
  Bounded &recallPlace(AffineExpr slower, AffineExpr position,
                       const net::Box::Digit &digit);

  tile::FuncOp func;
  IndexSpace space;
  AffineExpr thread, block;
  llvm::DenseMap<AffineExpr, mlir::Value> values;
  llvm::DenseMap<std::pair<AffineExpr, int64_t>, Bounded> bounds;
  llvm::DenseMap<std::pair<AffineExpr, AffineExpr>, AffineExpr> exclusiveOrs;
  net::Dims dims;
  llvm::StringMap<mlir::Value> sizes;
  llvm::DenseMap<std::tuple<AffineExpr, AffineExpr, mlir::Value, int64_t>,
                 Bounded>
      places;
  llvm::DenseMap<std::pair<AffineExpr, mlir::Attribute>, Bounded> indices;
  bool overflowed = false, hasTriggered = false;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_KERNELBUILDER_H
