//===- RowWorker.h - Threads that work through a row together -------------===//

#ifndef FERRULE_LIB_KERNELGEN_ROWWORKER_H
#define FERRULE_LIB_KERNELGEN_ROWWORKER_H

#include "FusionEmitter.h"
#include "Lanes.h"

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
            bool across = false, int64_t rows = 1, int64_t split = 1);

  /// How many rows a block works on at once, and which of them is this
  /// thread's.
  int64_t getSlotCount() const { return lanes.getSlotCount(); }
  const Bounded &getSlot() const { return lanes.getSlot(); }

  /// Loads what the epilogue will need beside the row, if a thread's share
  /// of that has at most `mostElements`.
  void prefetch(AffineExpr row, int64_t mostElements = 4);
  /// Finishes the `rows` that start at `row`. Threads for which it is not
  /// inside store nothing.
  void run(Bounded row, Source source);

private:
  using Columns = llvm::SmallVector<Bounded, 8>;
  /// The columns that the thread has in so many iterations, `vector` in each.
  Columns listColumns(AffineExpr first, int64_t count = 1);
  using Step = llvm::function_ref<Scalars(const Columns &, const Scalars &)>;
  /// Threads `carried` through all of the thread's columns, some at a time.
  Scalars forEachStep(Scalars carried, Step step);
  bool holdsRow() const { return iterations <= unrollLimit; }

  /// The numbers of the thread's own share of its rows.
  Scalars summarizeShare(const Summary &summary);
  /// Those of the whole rows, for every lane.
  Scalars summarize(const Summary &summary) {
    return lanes.merge(summary, summarizeShare(summary), /*forAll=*/true);
  }
  /// Those of all blocks that split the rows, given this block's.
  void joinBlocks(const Summary &summary, const Scalars &numbers,
                  llvm::function_ref<void(const Scalars &)> finish);
  /// Stores a reduction's `results` for each of the thread's rows.
  void
  reduce(const Summary &summary,
         llvm::function_ref<Scalars(const Scalars &, int64_t row)> results);
  Spread getSpread();

  /// Stores the elements of a result that is shaped like the operand.
  void finish(const Columns &at, const Scalars &values);
  void map(llvm::function_ref<Scalar(Scalar)> function);

  void build(net::ReduceOp op);
  void build(net::NormStatisticsOp op);
  void build(net::MergeTileMomentsOp op);
  void build(net::SoftmaxStatisticsOp op);
  void build(net::SoftmaxOp op);
  void build(net::NormalizeOp op);
  void build(net::ScanOp op);
  void build(net::SortOp op);

  KernelBuilder &builder;
  FusionEmitter &emitter;
  const RowShape &shape;
  Lanes lanes;
  int64_t vector, rows, split, columns, iterations, unrollLimit;
  /// The part of each row that is present.
  net::Box runs;
  /// The arguments of the current `run`.
  Bounded row;
  Source source;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_ROWWORKER_H
