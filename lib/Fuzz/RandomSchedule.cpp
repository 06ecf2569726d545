//===- RandomSchedule.cpp - Legal schedules that no cost model would pick -===//

#include "RandomSchedule.h"

#include "ferrule/Families/Schedules.h"
#include "ferrule/Schedule/GemmLayout.h"
#include "ferrule/Schedule/GemvLayout.h"
#include "ferrule/Schedule/StreamLayout.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::tile;

static Attribute drawForContraction(const Anchors &anchors, Dice &dice) {
  MLIRContext *context = anchors.result.getContext();
  Contraction shape(anchors.contraction);
  int64_t channels = dice.divisorOf(shape.siblings, 6);
  int64_t positions = dice.divisorOf(shape.positions.getSize(), 8);
  if (!anchors.rowOp && dice.oneIn(3))
    return DirectAttr::get(context, dice.among({32, 96, 128}),
                           dice.divisorOf(shape.channels.getSize(), 8),
                           positions, dice.among({1, 1, 2, 3}));

  int64_t lanes = dice.among({1, 2, 4, 8, 32, 64, 128});
  int64_t groups = dice.among({1, 1, 2, 3, 8});
  int64_t steps = llvm::divideCeilSigned(shape.depth.getSize(), lanes);
  int64_t stashed = std::min(steps - 1, dice.among({0, 1, 3}));
  int64_t unroll = dice.divisorOf(steps - stashed, 3);
  Exchange exchange = Exchange::None;
  if (anchors.rowOp)
    exchange = dice.oneIn(2) ? Exchange::Cluster : Exchange::Global;
  return StreamAttr::get(context, channels, positions, lanes, groups, unroll,
                         exchange, stashed);
}

static Attribute drawOnce(const Anchors &anchors, Dice &dice) {
  if (anchors.contraction)
    return drawForContraction(anchors, dice);
  MLIRContext *context = anchors.result.getContext();
  int64_t vector = dice.among({1, 2, 4, 8});
  if (!anchors.rowOp && dice.oneIn(2))
    return TransposingAttr::get(context, dice.between(0, 3), vector);
  if (!anchors.rowOp)
    return PointwiseAttr::get(context, dice.among({32, 96, 256}), vector,
                              dice.among({1, 1, 2, 3}));
  int64_t threads = dice.among({32, 64, 128, 512});
  bool across = dice.oneIn(3);
  int64_t lanes = dice.divisorOf(threads, threads);
  if (isa<net::SortOp>(anchors.rowOp)) {
    auto length = static_cast<int64_t>(
        llvm::PowerOf2Ceil(RowShape(anchors.rowOp).columns.getSize()));
    lanes = std::clamp<int64_t>(length / vector, 1, threads);
  } else if (dice.oneIn(4)) {
    vector = dice.among({3, 5, 10});
  }
  int64_t rows = isa<net::MergeTileMomentsOp>(anchors.rowOp)
                     ? 3
                     : dice.among({1, 1, 2, 4});
  return RowsAttr::get(context, threads, lanes, vector, across, rows,
                       dice.among({1, 1, 2, 3}));
}

/// Threads beyond this only make the simulator slow.
static bool isAffordable(const Anchors &anchors, Attribute schedule) {
  constexpr int64_t maxThreads = 20000;
  if (auto rows = dyn_cast<RowsAttr>(schedule))
    return RowShape(anchors.rowOp).rows.getSize() * rows.getLanes() *
               rows.getSplit() <=
           maxThreads;
  if (auto transposing = dyn_cast<TransposingAttr>(schedule)) {
    net::ShapeRef shape = net::shapeOf(anchors.result);
    return llvm::product_of(shape.drop_back()) / shape[transposing.getDim()] *
               256 <=
           maxThreads;
  }
  auto stream = dyn_cast<StreamAttr>(schedule);
  if (!stream)
    return true;
  StreamProblem problem(anchors);
  StreamLayout layout(problem, stream);
  return layout.blocks * layout.threads <= maxThreads;
}

/// Most draws do not fit, so this makes many. Null if none does.
static Attribute drawGemm(const GemmProblem &problem, bool strict, Dice &dice) {
  for (int attempt = 0; attempt < 64; ++attempt) {
    int64_t consumers = dice.among({1, 1, 1, 2, 3});
    int64_t rows =
        consumers * wgmmaRows * (consumers < 3 && dice.oneIn(4) ? 2 : 1);
    int64_t columns = dice.among({8, 16, 16, 24, 32, 48, 64, 128});
    int64_t depth =
        dice.among({8, 16, 32, 64}) * (net::isByte(problem.element) ? 2 : 1);
    if (problem.bundle > 1)
      std::tie(columns, depth) = std::pair(problem.columns, problem.inner);
    int64_t stages = dice.between(1, 4);
    auto epilogue =
        dice.among(std::array{Drain::Direct, Drain::Staged, Drain::Bulk});
    int64_t producers = !problem.gpu.has(Feature::TMA) || dice.oneIn(3)
                            ? dice.between(1, stages)
                            : 0;
    int64_t split = dice.among({1, 1, 2, 3, 4});
    int64_t multicast = split == 1 ? dice.between(1, 2) : 1;
    // With few blocks, each has many tiles even in a small problem.
    int64_t limit = dice.between(0, 3);
    bool gather = producers > 0 && dice.oneIn(6);
    GemmLayout layout(problem, GemmAttr::get(problem.element.getContext(), rows,
                                             columns, depth, stages, consumers,
                                             epilogue, producers, 1, multicast,
                                             split, gather, strict, limit,
                                             problem.patches.has_value()));
    if (!layout.findFault() &&
        layout.tasks * layout.cluster * layout.steps * rows * columns * depth <=
            1 << 24 &&
        layout.blocks * layout.threads <= 40000)
      return layout.schedule;
  }
  return nullptr;
}

static Attribute drawChain(const Anchors &anchors, bool strict, Dice &dice) {
  strict = avoidsTF32(anchors.earlier, strict) ||
           avoidsTF32(anchors.contraction, strict);
  for (int attempt = 0; attempt < 64; ++attempt) {
    int64_t rows = dice.among({64, 64, 128});
    int64_t middle = dice.among({16, 16, 32, 48, 128});
    int64_t columns = dice.among({16, 32, 48, 80});
    int64_t depth = dice.among({8, 16, 32, 64});
    int64_t stages = dice.between(1, 4);
    auto schedule =
        ChainAttr::get(anchors.result.getContext(), rows, middle, columns,
                       depth, stages, dice.between(0, 1), strict);
    if (!findScheduleFault(anchors, schedule))
      return schedule;
  }
  return nullptr;
}

static Attribute drawAttention(const Anchors &anchors, bool strict,
                               Dice &dice) {
  strict = avoidsTF32(anchors.attention, strict);
  for (int attempt = 0; attempt < 64; ++attempt) {
    int64_t rows = dice.among({64, 64, 128});
    int64_t keys = dice.among({8, 16, 32, 48, 64, 144});
    int64_t stages = dice.between(1, 3);
    Drain drain = dice.oneIn(2) ? Drain::Bulk : Drain::Direct;
    int64_t producers = dice.between(0, 1);
    auto schedule = AttentionAttr::get(anchors.result.getContext(), rows, keys,
                                       stages, drain, producers, /*resident=*/1,
                                       strict, /*limit=*/dice.between(0, 3));
    if (!findScheduleFault(anchors, schedule))
      return schedule;
  }
  return nullptr;
}

static Attribute drawGemv(const Anchors &anchors, Dice &dice) {
  for (int attempt = 0; attempt < 16; ++attempt) {
    int64_t channels = dice.among({1, 2, 3, 8});
    int64_t lanes = dice.among({1, 4, 16, 32, 64, 96});
    auto schedule = GemvAttr::get(anchors.result.getContext(), channels, lanes,
                                  dice.among({1, 2, 8, 32}));
    if (!findScheduleFault(anchors, schedule) &&
        Contraction(anchors.contraction).channels.getSize() / channels *
                lanes <=
            20000)
      return schedule;
  }
  return nullptr;
}

Attribute fuzz::drawSchedule(Block &body, bool strict, Dice &dice) {
  Anchors anchors(body);
  if (anchors.attention)
    return drawAttention(anchors, strict, dice);
  if (anchors.earlier)
    return drawChain(anchors, strict, dice);
  if (!GemvProblem::findFault(anchors) &&
      (Choice::of(anchors.contraction).reading == Reading::Lines ||
       dice.oneIn(4)))
    return drawGemv(anchors, dice);
  if (anchors.contraction && !anchors.needsThreads() &&
      (Choice::of(anchors.contraction).reading == Reading::Tiled ||
       dice.oneIn(3)))
    if (Attribute schedule =
            drawGemm(GemmProblem(anchors, /*slide=*/dice.oneIn(2)),
                     avoidsTF32(anchors.contraction, strict), dice))
      return schedule;
  for (int attempt = 0; attempt < 16 && !anchors.needsTiles(); ++attempt) {
    Attribute schedule = drawOnce(anchors, dice);
    if (!findScheduleFault(anchors, schedule) &&
        isAffordable(anchors, schedule))
      return schedule;
  }
  return nullptr;
}
