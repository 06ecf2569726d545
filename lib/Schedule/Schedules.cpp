//===- Schedules.cpp - Choosing and checking schedules --------------------===//

#include "ferrule/Schedule/Schedules.h"

#include "ferrule/Schedule/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILESCHEDULE
#include "ferrule/Schedule/Passes.h.inc"
} // namespace ferrule

/// In true f32, a thread adds its terms one after another. The error of so many
/// is about 5e-6, and a longer sum is left to kernels that add it up in parts.
constexpr int64_t maxStrictTerms = 65536;

bool ferrule::avoidsTF32(ContractOp op, bool strict) {
  return elementOf(op).isF32() &&
         (strict || op.getPrecision() == Precision::Strict);
}

Candidates ferrule::listSchedules(Block &body, bool strict) {
  Anchors anchors(body);
  if (!anchors.contraction)
    return {{chooseGenericSchedule(anchors), 0}};

  Contraction shape(anchors.contraction);
  Candidates candidates;
  if (shape.isMatrixSized() && !anchors.rowOp) {
    GemmProblem problem(anchors);
    strict = avoidsTF32(anchors.contraction, strict);
    listGemmSchedules(problem, strict, candidates);
    if (GemmProblem sliding(anchors, /*slide=*/true);
        sliding.patches && sliding.rows <= 2 * problem.rows)
      listGemmSchedules(sliding, strict, candidates);
    llvm::erase_if(candidates, [&](Candidate candidate) {
      return strict &&
             problem.outer * problem.inner >
                 maxStrictTerms * cast<GemmAttr>(candidate.schedule).getSplit();
    });
  }
  if (candidates.empty() && (shape.hasFewPositions() || anchors.rowOp))
    listStreamSchedules(StreamProblem(anchors), candidates);
  if (candidates.empty())
    listDirectSchedules(shape, candidates);
  llvm::stable_sort(candidates,
                    [](Candidate a, Candidate b) { return a.time < b.time; });
  return candidates;
}

std::optional<StringRef> ferrule::findScheduleFault(const Anchors &anchors,
                                                    Attribute schedule) {
  using Fault = std::optional<StringRef>;
  return TypeSwitch<Attribute, Fault>(schedule)
      .Case([&](PointwiseAttr pointwise) -> Fault {
        if (anchors.contraction || anchors.rowOp)
          return "it is for fusions with no anchor";
        if (sizeOf(anchors.result) % pointwise.getVector() != 0)
          return "'vector' must divide the number of elements";
        return std::nullopt;
      })
      .Case([&](TransposingAttr transposing) -> Fault {
        ShapeRef shape = shapeOf(anchors.result);
        int64_t dim = transposing.getDim();
        if (anchors.contraction || anchors.rowOp)
          return "it is for fusions with no anchor";
        if (dim < 0 || dim + 1 >= std::ssize(shape))
          return "'dim' must be a dimension of the result before the last";
        if (shape.back() % transposing.getVector() != 0)
          return "'vector' must divide the last dimension";
        return std::nullopt;
      })
      .Case([&](RowsAttr rows) -> Fault {
        if (anchors.contraction || !anchors.rowOp)
          return "it is for a row op alone";
        RowShape shape(anchors.rowOp);
        if (shape.columns.getSize() % rows.getVector() != 0)
          return "'vector' must divide the length of a row";
        if (rows.getRows() > 1 && (!isa<ReduceOp>(shape.op) ||
                                   shape.rows.getSize() % rows.getRows() != 0))
          return "'rows' is for a reduction, and must divide its results";
        return std::nullopt;
      })
      .Case([&](DirectAttr direct) -> Fault {
        if (!anchors.contraction || anchors.rowOp)
          return "it is for a contraction alone";
        Contraction shape(anchors.contraction);
        if (!shape.isTiledBy(direct.getChannels()) ||
            shape.positions.getSize() % direct.getPositions() != 0 ||
            (direct.getLines() > 1 &&
             (shape.getLineLength() % direct.getPositions() != 0 ||
              shape.positions.getSize() / shape.getLineLength() %
                      direct.getLines() !=
                  0)))
          return "its tile must divide a group's channels and the positions";
        return std::nullopt;
      })
      .Case([&](StreamAttr stream) -> Fault {
        if (!anchors.contraction)
          return "it is for a contraction";
        return StreamLayout(StreamProblem(anchors), stream).findFault();
      })
      .Case([&](GemmAttr gemm) -> Fault {
        if (!anchors.contraction || anchors.rowOp)
          return "it is for a contraction alone";
        return GemmLayout(GemmProblem(anchors, gemm.getSlide()), gemm)
            .findFault();
      })
      .Default(Fault("it is not a schedule"));
}

LogicalResult ferrule::verifySchedule(Operation *owner, Block &body,
                                      Attribute schedule) {
  if (!schedule)
    return owner->emitOpError("has no schedule; run --tile-schedule first");
  if (std::optional<StringRef> fault =
          findScheduleFault(Anchors(body), schedule))
    return emitError(owner->getLoc(), "cannot use ")
           << schedule << " here: " << *fault;
  return success();
}

SmallVector<Scratch> ferrule::getScratch(Block &body, Attribute schedule) {
  auto stream = dyn_cast<StreamAttr>(schedule);
  if (!stream || stream.getExchange() != Exchange::Global)
    return {};
  StreamProblem problem{Anchors(body)};
  StreamLayout layout(problem, stream);
  int64_t teams = layout.blocks / layout.teamBlocks;
  Builder builder(schedule.getContext());
  return {{MemRefType::get(teams * layout.teamElements, builder.getF32Type()),
           false},
          {MemRefType::get(teams, builder.getI32Type()), true}};
}

namespace {
struct TileSchedule : ferrule::impl::TileScheduleBase<TileSchedule> {
  using TileScheduleBase::TileScheduleBase;

  void runOnOperation() override {
    for (FusionOp fusion : getOperation().getOps<FusionOp>()) {
      Block &body = *fusion.getBody();
      if (!fusion.getScheduleAttr())
        fusion.setScheduleAttr(listSchedules(body, strict).front().schedule);
      if (failed(verifySchedule(fusion, body, fusion.getScheduleAttr())))
        return signalPassFailure();
      auto gemm = dyn_cast<GemmAttr>(fusion.getScheduleAttr());
      if (gemm && !gemm.getStrict() &&
          avoidsTF32(Anchors(body).contraction, strict)) {
        emitError(fusion.getLoc(), "cannot use ")
            << gemm
            << " here: it multiplies in TF32, and the precision is strict";
        return signalPassFailure();
      }
    }
  }
};
} // namespace
