//===- RandomSchedule.cpp - Legal schedules that no cost model would pick -===//

#include "RandomSchedule.h"

#include "ferrule/Schedule/Schedules.h"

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
    return DirectAttr::get(context, dice.among({32, 96, 128}), channels,
                           positions);

  int64_t lanes = dice.among({1, 2, 4, 8, 32, 64, 128});
  int64_t groups = dice.among({1, 1, 2, 3, 8});
  int64_t unroll =
      dice.divisorOf(llvm::divideCeilSigned(shape.depth.getSize(), lanes), 3);
  Exchange exchange = Exchange::None;
  if (anchors.rowOp)
    exchange = dice.oneIn(2) ? Exchange::Cluster : Exchange::Global;
  return StreamAttr::get(context, channels, positions, lanes, groups, unroll,
                         exchange);
}

static Attribute drawOnce(const Anchors &anchors, Dice &dice) {
  if (anchors.contraction)
    return drawForContraction(anchors, dice);
  MLIRContext *context = anchors.result.getContext();
  int64_t vector = dice.among({1, 2, 4, 8});
  if (!anchors.rowOp && dice.oneIn(2))
    return TransposingAttr::get(context, dice.between(0, 3), vector);
  if (!anchors.rowOp)
    return PointwiseAttr::get(context, dice.among({32, 96, 256}), vector);
  int64_t threads = dice.among({32, 64, 128, 512});
  bool across = dice.oneIn(3);
  int64_t lanes = dice.divisorOf(threads, across ? warpSize : threads);
  return RowsAttr::get(context, threads, lanes, vector, across);
}

/// Threads beyond this only make the simulator slow.
static bool isAffordable(const Anchors &anchors, Attribute schedule) {
  constexpr int64_t maxThreads = 20000;
  if (auto rows = dyn_cast<RowsAttr>(schedule))
    return RowShape(anchors.rowOp).rows.getSize() * rows.getLanes() <=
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

Attribute fuzz::drawSchedule(Block &body, Dice &dice) {
  Anchors anchors(body);
  for (int attempt = 0; attempt < 16; ++attempt) {
    Attribute schedule = drawOnce(anchors, dice);
    if (!findScheduleFault(anchors, schedule) &&
        isAffordable(anchors, schedule))
      return schedule;
  }
  return nullptr;
}
