//===- Rows.cpp - The schedule of a row op that has its own kernel --------===//

#include "Generic.h"

#include "ferrule/Analysis/Strides.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;
using llvm::divideCeilSigned;

static int64_t ceilToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(count));
}

namespace {

/// How a row op's elements lie in memory, and the schedules that suit that.
class RowPlanner {
public:
  explicit RowPlanner(RowOp op);

  RowsAttr planSort() const;
  RowsAttr planScan() const;
  RowsAttr planTileMoments() const;
  /// Whether adjacent threads should take adjacent rows of a long reduction.
  bool isLongAndInterleaved() const;
  RowsAttr planInterleaved() const;
  RowsAttr planRows() const;

private:
  /// The blocks that should share the work of each of so many `teams`, if a
  /// multiprocessor holds `resident` of them.
  int64_t chooseSplit(int64_t teams, int64_t elementsPerTeam,
                      int64_t resident) const;
  RowsAttr get(int64_t threads, int64_t lanes, int64_t vector, bool across,
               int64_t each = 1, int64_t split = 1) const {
    return RowsAttr::get(input.getContext(), threads, lanes, vector, across,
                         stacked * each, split);
  }

  RowOp op;
  /// What the operand is mainly made of, whose type decides a vector's width.
  Value input;
  /// Rows that a thread takes together count as one.
  int64_t stacked, rows, columns;
  /// So many elements of a row are adjacent, and so many rows follow those.
  int64_t run = 1, neighbours = 1;
};

} // namespace

/// How many elements the fastest of `dims` hold, as far as they are dense and
/// start at `step`.
static int64_t measureDense(const FlatDims &dims, ShapeRef strides,
                            int64_t step) {
  int64_t count = 1;
  for (auto [dim, extent] :
       llvm::reverse(llvm::zip_equal(dims.getDims(), dims.getExtents())))
    if (strides[dim] == count * step)
      count *= extent;
    else if (extent > 1 && (strides[dim] != 0 || count > 1))
      break;
  return count;
}

RowPlanner::RowPlanner(RowOp op)
    : op(op), input(op->getOperand(0)), stacked(reducesPairs(op) ? 2 : 1) {
  ShapeRef extents = shapeOf(input);
  IndexSpace space(op.getContext());
  if (Value source = traceElement(space, input, space.addDims(extents)).tensor;
      bytesOf(elementOf(source)) < bytesOf(elementOf(input)))
    input = source;
  RowShape shape = orderRows(op);
  rows = llvm::divideCeilSigned(shape.rows.expectSize(op), stacked);
  columns = shape.columns.expectSize(op);
  Shape strides = measureRowStrides(op);
  std::optional<unsigned> axis = findAdjacentAxis(strides);
  if (!axis)
    return;
  if (!llvm::is_contained(shape.columns.getDims(), *axis)) {
    neighbours = std::max(extents[*axis],
                          measureDense(shape.rows, strides, strides[*axis]));
    return;
  }
  run = std::max(extents[*axis],
                 measureDense(shape.columns, strides, strides[*axis]));
  neighbours = measureDense(shape.rows, strides, run * strides[*axis]);
}

RowsAttr RowPlanner::planSort() const {
  int64_t length = std::min(ceilToPowerOfTwo(columns), SortOp::maxLength);
  // Keys in one thread need no shuffle, but few rows need all the threads they
  // can get.
  int64_t vector =
      std::min<int64_t>(length, rows * length >= 8 * enoughThreads ? 8
                                : length >= 1024                   ? 4
                                                                   : 2);
  int64_t lanes = length / vector;
  return get(std::max(lanes, blockSizeFor(rows * lanes)), lanes, vector, false);
}

RowsAttr RowPlanner::planScan() const {
  bool across = run == 1 && neighbours >= 8;
  int64_t vector =
      std::min<int64_t>(ceilToPowerOfTwo(columns), columns > 512 ? 8 : 4);
  // A warp reads a contiguous row best, and further lanes need barriers.
  int64_t lanes = 1;
  while (lanes * vector < columns && lanes < (across ? warpSize : maxThreads) &&
         (rows * lanes < 4 * enoughThreads || (!across && lanes < warpSize)))
    lanes *= 2;
  return get(std::max(lanes * (across ? 16 : 1), blockSizeFor(rows * lanes)),
             lanes, vector, across);
}

/// A thread takes the three numbers of a few tiles, so that all its loads are
/// under way at once.
RowsAttr RowPlanner::planTileMoments() const {
  int64_t lanes = 1;
  while (lanes < maxThreads / 2 && 4 * lanes < columns &&
         (lanes < warpSize || rows / 3 * lanes < 4 * enoughThreads))
    lanes *= 2;
  return get(std::max(lanes, blockSizeFor(rows / 3 * lanes)), lanes,
             /*vector=*/1, /*across=*/false, /*each=*/3,
             chooseSplit(rows / 3, 3 * columns, /*resident=*/2));
}

int64_t RowPlanner::chooseSplit(int64_t teams, int64_t elementsPerTeam,
                                int64_t resident) const {
  // Joining the parts takes about as long as a block does over twice this many.
  constexpr int64_t leastElements = 16384;
  if (!isReduction(op) || elementsPerTeam <= 2 * leastElements)
    return 1;
  int64_t blocks = resident * getTarget(op).multiprocessors;
  return std::clamp<int64_t>(
      std::min(blocks / teams, elementsPerTeam / leastElements), 1, 1024);
}

bool RowPlanner::isLongAndInterleaved() const {
  constexpr int64_t lineBytes = 128;
  return isReduction(op) && columns >= 256 * run && neighbours > 1 &&
         run <= 64 && run * bytesOf(elementOf(input)) <= lineBytes;
}

/// A thread takes whole runs, of as many rows as make whole vectors.
RowsAttr RowPlanner::planInterleaved() const {
  constexpr int64_t threads = 512;
  int64_t widest = widestVector(input, run * neighbours);
  int64_t each = std::gcd(neighbours, widest / std::gcd(widest, run));
  while (each * run > 64)
    each /= 2;
  int64_t slots = std::min(ceilToPowerOfTwo(neighbours / each), warpSize);
  // Narrower teams leave each last block less to join, and L2 serves one line
  // as well as a run of them.
  int64_t bytes = bytesOf(elementOf(input));
  while (rows * columns * bytes <= 32 << 20 && slots > 4 &&
         slots * each * run * bytes >= 256)
    slots /= 2;
  int64_t teams = divideCeilSigned(rows, each * slots);
  // The numbers of many rows take too many registers for a second block.
  return get(threads, threads / slots, run, /*across=*/true, each,
             chooseSplit(teams, slots * each * columns,
                         /*resident=*/each > 2 ? 1 : 2));
}

RowsAttr RowPlanner::planRows() const {
  int64_t vector = widestVector(input, run);
  // Adjacent threads should read adjacent elements, even if those lie in
  // different rows. Eight rows fill a sector.
  bool across = run == 1 && neighbours >= 8;

  // More lanes, until registers hold a thread's share and the GPU is full.
  // Beyond a warp they need a barrier, so that share is larger.
  auto getShare = [&](int64_t lanes) {
    return lanes == warpSize && !across ? 24 : 16;
  };
  int64_t lanes = 1;
  int64_t mostAcross = rows * warpSize < enoughThreads ? 128 : warpSize;
  while (lanes < (across ? mostAcross : maxThreads) &&
         columns >= std::max(2 * lanes * vector, 4 * lanes + 1) &&
         (columns > getShare(lanes) * lanes || rows * lanes < enoughThreads))
    lanes *= 2;
  // Threads to spare are better spent on wide loads.
  int64_t each =
      across && isReduction(op) ? widestVector(input, neighbours) : 1;
  while (each > 1 &&
         (each * lanes > warpSize || rows / each * lanes < enoughThreads))
    each /= 2;
  int64_t threads = std::clamp<int64_t>(
      lanes * (across ? 16 : 1), blockSizeFor(rows / each * lanes), maxThreads);
  int64_t split =
      lanes == maxThreads ? chooseSplit(rows, columns, /*resident=*/2) : 1;
  if (split > 1)
    threads = lanes = maxThreads / 2;
  return get(threads, lanes, vector, across, each, split);
}

RowsAttr ferrule::chooseRows(RowOp op) {
  RowPlanner planner(op);
  if (isa<SortOp>(op))
    return planner.planSort();
  if (isa<ScanOp>(op))
    return planner.planScan();
  if (isa<MergeTileMomentsOp>(op))
    return planner.planTileMoments();
  return planner.isLongAndInterleaved() ? planner.planInterleaved()
                                        : planner.planRows();
}

Fault ferrule::findFault(const Anchors &anchors, RowsAttr schedule) {
  if (anchors.contraction || !anchors.rowOp)
    return "it is for a row op alone";
  RowShape shape(anchors.rowOp);
  if (schedule.getRows() > 1 &&
      (!isReduction(shape.op) ||
       shape.rows.getSize() % schedule.getRows() != 0))
    return "'rows' is for a reduction, and must divide its results";
  if (isa<MergeTileMomentsOp>(shape.op) && schedule.getRows() != 3)
    return "a thread needs the 3 'rows' that hold a tile's moments";
  if (schedule.getSplit() > 1 && !isReduction(shape.op))
    return "'split' is for a reduction";
  int64_t held = schedule.getLanes() * schedule.getVector();
  if (isa<SortOp>(shape.op) &&
      (held != ceilToPowerOfTwo(shape.columns.getSize()) ||
       schedule.getThreads() * schedule.getVector() > SortOp::maxLength))
    return "a sort's lanes must hold the least power of two that its row fits "
           "in, and its block at most 4096 keys";
  return std::nullopt;
}

SmallVector<Scratch> ferrule::listScratch(RowOp op, RowsAttr schedule) {
  if (schedule.getSplit() == 1)
    return {};
  // No summary has more numbers than this for a row.
  constexpr int64_t numbers = 3;
  int64_t rowsPerTeam =
      schedule.getThreads() / schedule.getLanes() * schedule.getRows();
  int64_t teams = divideCeilSigned(RowShape(op).rows.getSize(), rowsPerTeam);
  Type element = getComputeType(elementOf(op->getResult(0)));
  return {{MemRefType::get(teams * schedule.getSplit() * rowsPerTeam * numbers,
                           element),
           /*isState=*/false},
          {MemRefType::get(teams, IntegerType::get(op.getContext(), 32)),
           /*isState=*/true}};
}
