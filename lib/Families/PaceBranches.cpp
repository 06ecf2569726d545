//===- PaceBranches.cpp - Products that run beside a chain of launches ----===//
//
// A chain of small launches leaves memory idle, so a product whose result is
// needed only later could read its weights for free. But its fastest kernel
// fills the GPU with blocks, and the chain then waits for room.
//
//===----------------------------------------------------------------------===//

#include "dialects/Net/Target.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

#include <numeric>
#include <set>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

namespace ferrule {
#define GEN_PASS_DEF_TILEPACEBRANCHES
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

/// A smaller product is over before it has held anything up.
constexpr int64_t minWeightBytes = 8 << 20;
/// The shortest chain that is worth running beside.
constexpr int64_t minSlack = 6;
/// Each step along K waits for memory, and so many last as long as a launch.
constexpr int64_t stepsPerLaunch = 5;
/// A block within these limits leaves most of its multiprocessor's registers.
constexpr int64_t maxRows = 4, maxChannels = 16, maxThreads = 256;

/// Whether its blocks need a multiprocessor to themselves.
static bool needsRoom(FusionOp fusion) {
  return llvm::any_of(*fusion.getBody(), [](Operation &op) {
    auto product = dyn_cast<ContractOp>(op);
    return product ? Choice::of(product).reading == Reading::Tiled
                   : isa<Attending>(op);
  });
}

namespace {

/// Counts time in launches, as if each ran as soon as its operands are there.
class Timeline {
public:
  explicit Timeline(func::FuncOp model);

  /// How many launches in a row run between the end of `fusion` and its first
  /// reader. It is 0 unless all that run meanwhile can share the GPU.
  int64_t measureSlack(FusionOp fusion) const;

private:
  DenseMap<Operation *, int64_t> starts;
  std::set<int64_t> crowded;
};

} // namespace

Timeline::Timeline(func::FuncOp model) {
  DenseSet<Value> dependent = findInputDependent(model);
  for (Operation &op : model.front()) {
    int64_t start = 0;
    for (Value operand : op.getOperands())
      if (Operation *maker = operand.getDefiningOp();
          maker && dependent.contains(operand))
        start = std::max(start, starts.at(maker) + isa<FusionOp>(maker));
    starts[&op] = start;
    if (auto fusion = dyn_cast<FusionOp>(op);
        fusion && dependent.contains(fusion.getResult(0)) && needsRoom(fusion))
      crowded.insert(start);
  }
}

int64_t Timeline::measureSlack(FusionOp fusion) const {
  int64_t start = starts.at(fusion), needed = INT64_MAX;
  for (Operation *reader : fusion->getUsers())
    needed = std::min(
        needed, starts.at(fusion->getBlock()->findAncestorOpInBlock(*reader)));
  auto next = crowded.lower_bound(start);
  return next != crowded.end() && *next < needed ? 0 : needed - start - 1;
}

/// At most a block for each multiprocessor, which loads just fast enough to be
/// done within `slack` launches. Null if such blocks would be large.
static tile::StreamAttr pace(const Contraction &shape, int64_t slack) {
  int64_t channels = std::gcd(shape.siblings, maxChannels);
  int64_t lanes = llvm::bit_ceil<uint64_t>(
      std::max(divideCeilSigned(shape.depth.getSize() / stepsPerLaunch, slack),
               tile::warpSize));
  int64_t groups = divideCeilSigned(shape.channels.getSize() / channels,
                                    shape.getTarget().multiprocessors);
  if (lanes * groups > maxThreads)
    return nullptr;
  return tile::StreamAttr::get(shape.op->getContext(), channels,
                               shape.positions.getSize(), lanes, groups,
                               /*unroll=*/1, tile::Exchange::None,
                               /*stashed=*/0);
}

/// Whether `op` does little but read large float weights of its own.
static bool onlyReadsWeights(ContractOp op) {
  Contraction shape(op);
  return findStoredWeights(op) && !sharesWeights(op) &&
         isWideFloat(elementOf(op.getRhs())) &&
         sizeInBytes(op.getRhs()) >= minWeightBytes &&
         shape.positions.getSize() <= maxRows && shape.taps.getSize() == 1;
}

namespace {
struct TilePaceBranches
    : ModelPass<ferrule::impl::TilePaceBranchesBase<TilePaceBranches>> {
  void runOnModel(func::FuncOp model) override {
    Timeline timeline(model);
    for (FusionOp fusion : model.getOps<FusionOp>()) {
      Anchors anchors(*fusion.getBody());
      if (fusion.getScheduleAttr() || !anchors.contraction ||
          !onlyReadsWeights(anchors.contraction))
        continue;
      int64_t slack = timeline.measureSlack(fusion);
      if (slack < minSlack)
        continue;
      tile::StreamAttr schedule = pace(Contraction(anchors.contraction), slack);
      if (!schedule || findScheduleFault(anchors, schedule))
        continue;
      remark::passed(fusion.getLoc(), aboutSchedule) << remark::add(
          "this product gets few blocks, so that it runs beside the {0} "
          "launches before its first reader",
          slack);
      fusion.setScheduleAttr(schedule);
    }
  }
};
} // namespace
