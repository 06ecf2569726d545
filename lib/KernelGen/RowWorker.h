//===- RowWorker.h - Threads that work through a row together -------------===//

#ifndef FERRULE_LIB_KERNELGEN_ROWWORKER_H
#define FERRULE_LIB_KERNELGEN_ROWWORKER_H

#include "FusionEmitter.h"

namespace ferrule {

/// Computes a row op and its epilogue. `lanes` threads take one row, as
/// `#tile.rows` describes, and the whole block must take part.
class RowWorker {
public:
  /// A thread keeps up to this many elements of its row in registers. It reads
  /// a longer share again for each pass.
  static constexpr int64_t maxHeldElements = 16;

  /// Gives the element of the op's operand at a row and a column.
  using Source = llvm::function_ref<Scalar(AffineExpr row, AffineExpr column)>;

  RowWorker(KernelBuilder &builder, FusionEmitter &emitter,
            const RowShape &shape, int64_t lanes, int64_t vector,
            bool across = false, int64_t rows = 1);

  /// How many rows a block works on at once, and which of them is this
  /// thread's.
  int64_t getSlotCount() const { return slotCount; }
  const Bounded &getSlot() const { return slot; }

  /// Loads what the epilogue will need beside the row, if a thread's share
  /// of that has at most `mostElements`.
  void prefetch(AffineExpr row, int64_t mostElements = 4);
  /// Finishes the `rows` that start at `row`. Threads for which it is not
  /// inside store nothing.
  void run(Bounded row, Source source);

private:
  /// What to accumulate from an element.
  using Terms = llvm::function_ref<Scalars(Scalar)>;

  /// Gives `count` totals for each of the thread's rows.
  Scalars reduce(net::ReduceKind kind, size_t count, Terms terms);
  Scalars reduceAdjacentLanes(net::ReduceKind kind, Scalars values);
  Scalars reduceSpreadLanes(net::ReduceKind kind, Scalars values);
  void map(llvm::function_ref<Scalar(Scalar)> function);
  Bounded getVectorStart(AffineExpr iteration);

  void build(net::ReduceOp op);
  void build(net::SoftmaxOp op);
  void build(net::NormalizeOp op);

  KernelBuilder &builder;
  FusionEmitter &emitter;
  const RowShape &shape;
  int64_t lanes, vector, rows, columns, iterations, unrollLimit, slotCount;
  bool across;
  Bounded slot;
  AffineExpr lane;
  /// The arguments of the current `run`.
  Bounded row;
  Source source;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_ROWWORKER_H
