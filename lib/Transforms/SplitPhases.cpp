//===- SplitPhases.cpp - Transposed convolutions without zeros ------------===//
//
// Along an axis of stride s, position p and tap t read the input at (p + c + f
// t) / s, or zero if that leaves a remainder. With p = s q + r - shift, the
// *phase* r alone decides which taps read anything, and those read q plus a
// constant.
//
//===----------------------------------------------------------------------===//

#include "dialects/Net/Box.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETSPLITPHASES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// More convolutions than this would cost more in launches and in code than
/// their zeros do.
constexpr size_t maxConvolutions = 27;
/// The same, with the phases that have no taps.
constexpr size_t maxPieces = 64;
constexpr int64_t maxStride = 64;

namespace {

/// Adjacent phases that read the same inputs.
struct Phases {
  int64_t count, taps;
  /// The first phase's first tap, and how that changes from phase to phase.
  int64_t firstTap, nextPhase;
  /// What the first tap reads for q = 0.
  int64_t offset;
};

struct StridedAxis {
  /// The results of the first operand's map.
  unsigned quotient, remainder;
  /// The op's dimensions for p and, if there are several, for t.
  unsigned position;
  std::optional<unsigned> tap;
  int64_t stride, constant, factor = 1, taps = 1;
  int64_t shift = 0;
  SmallVector<Phases, 2> runs = {};

  /// The distance between a phase's taps, in the order of what they read.
  int64_t getTapStep() const {
    return stride / std::gcd(factor, stride) * (factor < 0 ? -1 : 1);
  }
  SmallVector<Phases, 2> listRuns(int64_t by) const;
  /// Takes the shift that leaves the fewest runs.
  void plan();
};

} // namespace

SmallVector<Phases, 2> StridedAxis::listRuns(int64_t by) const {
  SmallVector<Phases, 2> all;
  for (int64_t phase : llvm::seq(stride)) {
    Phases own{1, 0, 0, 0, 0};
    for (int64_t number : llvm::seq(taps)) {
      int64_t each = factor < 0 ? taps - 1 - number : number;
      int64_t read = phase - by + constant + factor * each;
      if (read % stride == 0 && own.taps++ == 0)
        std::tie(own.firstTap, own.offset) = std::pair(each, read / stride);
    }
    Phases *last = all.empty() ? nullptr : &all.back();
    if (last && last->count == 1)
      last->nextPhase = own.firstTap - last->firstTap;
    if (last && last->taps == own.taps && last->offset == own.offset &&
        last->firstTap + last->count * last->nextPhase == own.firstTap)
      ++last->count;
    else
      all.push_back(own);
  }
  return all;
}

void StridedAxis::plan() {
  runs = listRuns(0);
  for (int64_t by : llvm::seq<int64_t>(1, stride))
    if (SmallVector<Phases, 2> others = listRuns(by);
        others.size() < runs.size())
      std::tie(shift, runs) = std::pair(by, others);
}

/// The axis that two results of the first operand's map make, if they are the
/// quotient and the remainder of `p + c + f t`.
static std::optional<StridedAxis> matchAxis(ContractOp op, unsigned quotient,
                                            unsigned remainder) {
  Shape domain = getDomain(op);
  IndexSpace space(op.getContext());
  Index dims = space.addDims(domain);
  Index reads = space.apply(op.getLhsMap(), dims);
  StridedAxis axis{quotient, remainder, 0, {}, 0, 0};
  Interval rests = space.getRange(reads[remainder]);
  axis.stride = rests.max + 1;
  if (rests.min != 0 || axis.stride < 2 || axis.stride > maxStride)
    return std::nullopt;

  IndexSpace::Sum whole =
      space.decompose(reads[quotient] * axis.stride + reads[remainder]);
  axis.constant = whole.constant;
  int64_t positions = 0;
  for (auto [atom, factor] : whole.terms) {
    unsigned dim = llvm::find(dims, atom->expr) - dims.begin();
    if (dim == dims.size() ||
        llvm::any_of(
            llvm::enumerate(op.getLhsMap().getResults()), [&](auto each) {
              return each.index() != quotient && each.index() != remainder &&
                     each.value().isFunctionOfDim(dim);
            }))
      return std::nullopt;
    if (dim < rankOf(op) && factor == 1 &&
        !op.getRhsMap().isFunctionOfDim(dim)) {
      axis.position = dim;
      ++positions;
    } else if (dim >= rankOf(op) && !axis.tap) {
      std::tie(axis.tap, axis.factor, axis.taps) =
          std::tuple(dim, factor, domain[dim]);
    } else {
      return std::nullopt;
    }
  }
  if (positions != 1 ||
      reads[remainder] != space.simplify(space.compose(whole) % axis.stride))
    return std::nullopt;
  axis.plan();
  return axis;
}

/// A remainder indexes a dimension of size 1, so that only zero lies within it.
static SmallVector<StridedAxis> findAxes(ContractOp op) {
  SmallVector<StridedAxis> axes;
  for (auto [remainder, extent, read] :
       llvm::enumerate(shapeOf(op.getLhs()), op.getLhsMap().getResults()))
    if (extent == 1 && !isa<AffineConstantExpr, AffineDimExpr>(read))
      for (unsigned quotient : llvm::seq<unsigned>(remainder))
        if (std::optional<StridedAxis> axis =
                matchAxis(op, quotient, remainder)) {
          axes.push_back(*axis);
          break;
        }
  return axes;
}

namespace {

class PhaseSplitter {
public:
  PhaseSplitter(ContractOp op, ArrayRef<StridedAxis> axes, bool phasesLast);
  Value build();

private:
  /// The results for the `chosen` runs of the first axes, and all of the
  /// others. Each phase comes right after its position.
  Value buildRuns(SmallVector<Phases> chosen);
  Value buildConvolution(ArrayRef<Phases> chosen);

  ContractOp op;
  TensorBuilder b;
  ArrayRef<StridedAxis> axes;
  /// Whether phases are the fastest of the channels, or the slowest.
  bool phasesLast;
  /// The op's shape, with q for p.
  Shape grid;
  /// The first operand without the remainders' dimensions.
  Value input;
  llvm::SmallBitVector remainders;
};

} // namespace

PhaseSplitter::PhaseSplitter(ContractOp op, ArrayRef<StridedAxis> axes,
                             bool phasesLast)
    : op(op), b(op), axes(axes), phasesLast(phasesLast), grid(shapeOf(op)),
      remainders(rankOf(op.getLhs())) {
  Shape shape(shapeOf(op.getLhs()));
  for (const StridedAxis &axis : axes) {
    grid[axis.position] =
        llvm::divideCeilSigned(grid[axis.position] + axis.shift, axis.stride);
    remainders.set(axis.remainder);
    shape[axis.remainder] = 0;
  }
  llvm::erase(shape, 0);
  input = b.reshape(op.getLhs(), shape);
}

Value PhaseSplitter::buildConvolution(ArrayRef<Phases> chosen) {
  int64_t rank = rankOf(op);
  int64_t added = std::ssize(axes);
  int64_t firstPhase = phasesLast ? rank : 0;
  Shape shape = grid;
  Shape over(op.getOver());
  Index at = identityIndex(b.getContext(), rank + added + std::ssize(over));
  Index phases(IndexRef(at).slice(firstPhase, added));
  at.erase(at.begin() + firstPhase, at.begin() + firstPhase + added);
  auto order = llvm::to_vector(llvm::seq(rank));
  for (int64_t &dim : order)
    dim += phasesLast ? 0 : added;

  Index reads =
      llvm::map_to_vector<6>(op.getLhsMap().getResults(), [&](AffineExpr read) {
        return read.replaceDims(at);
      });
  Index original = at;
  for (auto [number, axis, run] : llvm::enumerate(axes, chosen)) {
    auto own = static_cast<int64_t>(number);
    shape.insert(shape.begin() + firstPhase + own, run.count);
    order.insert(order.begin() + axis.position + own + 1, firstPhase + own);
    reads[axis.quotient] = at[axis.position] + run.offset;
    if (!axis.tap)
      continue;
    AffineExpr step = run.taps > 1 ? at[*axis.tap] * axis.getTapStep()
                                   : b.getAffineConstantExpr(0);
    reads[axis.quotient] =
        reads[axis.quotient] + (step * axis.factor).floorDiv(axis.stride);
    original[*axis.tap] =
        step + run.firstTap + phases[own] * (run.count > 1 ? run.nextPhase : 0);
    over[*axis.tap - rank] = run.taps;
  }

  Value result;
  RankedTensorType type = typeOf(op).clone(shape);
  auto mapOf = [&](IndexRef index) {
    return AffineMap::get(shape.size() + over.size(), 0, index, b.getContext());
  };
  if (llvm::any_of(chosen, [](Phases run) { return run.taps == 0; }))
    result = b.make<BroadcastOp>(type, b.number(elementOf(op), 0));
  else
    result = b.make<ContractOp>(
        type, input, op.getRhs(), mapOf(reads).dropResults(remainders),
        op.getRhsMap().compose(mapOf(original)), over, op.getPrecisionAttr());
  return b.make<TransposeOp>(result, order);
}

Value PhaseSplitter::buildRuns(SmallVector<Phases> chosen) {
  if (chosen.size() == axes.size())
    return buildConvolution(chosen);
  const StridedAxis &axis = axes[chosen.size()];
  int64_t phaseAxis = axis.position + std::ssize(chosen) + 1;
  chosen.emplace_back();
  return b.make<ConcatOp>(llvm::map_to_vector(axis.runs,
                                              [&](Phases run) {
                                                chosen.back() = run;
                                                return buildRuns(chosen);
                                              }),
                          phaseAxis);
}

Value PhaseSplitter::build() {
  Shape whole = grid;
  Shape start(whole.size());
  for (const StridedAxis &axis : axes) {
    whole[axis.position] *= axis.stride;
    start[axis.position] = axis.shift;
  }
  return b.make<SliceOp>(op.getType(), b.reshape(buildRuns({}), whole), start,
                         nullptr);
}

namespace {
struct NetSplitPhases
    : ModelPass<ferrule::impl::NetSplitPhasesBase<NetSplitPhases>> {
  void runOnModel(func::FuncOp model) override {
    Block &body = model.front();
    // What leads to another contraction will be stored with its channels last.
    DenseSet<Operation *> leadOn;
    for (Operation &op : llvm::reverse(body))
      if (llvm::any_of(op.getUsers(), [&](Operation *user) {
            return isa<ContractOp>(user) || leadOn.contains(user);
          }))
        leadOn.insert(&op);

    for (ContractOp op : llvm::to_vector(body.getOps<ContractOp>())) {
      SmallVector<StridedAxis> axes = findAxes(op);
      llvm::sort(axes, [](const StridedAxis &a, const StridedAxis &b) {
        return a.position < b.position;
      });
      Shape larger(shapeOf(op));
      size_t convolutions = 1;
      size_t pieces = 1;
      for (const StridedAxis &axis : axes) {
        convolutions *=
            llvm::count_if(axis.runs, [](Phases run) { return run.taps > 0; });
        pieces *= axis.runs.size();
        larger.push_back(1);
      }
      // With few positions, the cost is in the weights and in the launches.
      bool isStreamed = Contraction(op).positions.getSize() <= maxStreamedRows;
      if (axes.empty() || isStreamed || convolutions > maxConvolutions ||
          pieces > maxPieces || !isWithinLimits(larger))
        continue;
      bool phasesLast =
          axes.back().position + 1 == rankOf(op) && !leadOn.contains(op);
      op.replaceAllUsesWith(PhaseSplitter(op, axes, phasesLast).build());
    }
    eraseDeadOps(body);
  }
};
} // namespace
