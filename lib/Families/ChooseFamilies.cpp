//===- ChooseFamilies.cpp - The family of each contraction ----------------===//
//
// This is the one place where families compete before there are fusions.
// Layouts and fusions are then made to suit the winner.
//
//===----------------------------------------------------------------------===//

#include "Trial.h"
#include "dialects/Net/Epilogue.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_TILECHOOSEFAMILIES
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

constexpr double never = std::numeric_limits<double>::infinity();

/// `op` and its epilogue up to the first row op, or nothing if none could join.
static SmallVector<Operation *> findEpilogueToRowOp(ContractOp op) {
  // Fusion takes no longer epilogue than this.
  constexpr size_t maxOps = 64;
  Epilogue epilogue(op);
  SetVector<Operation *> readers;
  while (epilogue.getOps().size() <= maxOps) {
    readers.insert_range(epilogue.getOps().back()->getUsers());
    if (readers.empty())
      break;
    Operation *next =
        *llvm::min_element(readers, [](Operation *a, Operation *b) {
          return a->isBeforeInBlock(b);
        });
    readers.remove(next);
    if (isa<SliceOp, SwapOp>(next) || !epilogue.accepts(next))
      break;
    epilogue.append(next);
    if (isa<RowOp>(next))
      return llvm::to_vector(epilogue.getOps());
  }
  return {};
}

/// "tensor: N is below 8", for each family of single contractions that does not
/// apply.
static SmallVector<std::string> listObstacles(const Trial &trial) {
  SmallVector<std::string> obstacles;
  for (const Family *family : getFamilies())
    if (Fit fit = family->applies(trial.getAnchors());
        fit.level != Fit::Applies && !fit.isObvious)
      obstacles.push_back((family->getName() + ": " + fit.reason).str());
  return obstacles;
}

namespace {

/// One way to run a contraction, and the row op after it if there is one.
struct Option {
  const Family *family;
  bool fusesRowOp;
  double time = 0;
};

class Chooser {
public:
  Chooser(func::FuncOp model, bool strict, bool isolate)
      : dependent(findInputDependent(model)), strict(strict), isolate(isolate) {
  }
  Choice choose(ContractOp op, bool explains);

private:
  double price(const Family &family, const Trial &trial);

  DenseSet<Value> dependent;
  bool strict, isolate;
  /// A network repeats its shapes, and pricing one means enumerating schedules.
  llvm::StringMap<double> times;
};

} // namespace

/// The time of the schedule that `family` would take. What it loses for weights
/// that arrive late is left out, since every family loses that, but only one
/// models it.
double Chooser::price(const Family &family, const Trial &trial) {
  auto [known, isNew] =
      times.try_emplace((family.getName() + trial.getKey()).str(), never);
  if (!isNew)
    return known->second;
  Candidate best{nullptr, never};
  for (Candidate each : listSchedules(family, trial.getAnchors(), strict))
    if (each.time < best.time)
      best = each;
  return known->second = best.time - best.unseen;
}

static void explainFamily(ContractOp op, const Trial &alone,
                          ArrayRef<Option> options, bool hasRowOp) {
  auto remark = remark::analysis(op.getLoc(), aboutFamily);
  if (!remark)
    return;
  Contraction shape(op);
  SmallVector<std::string> parts;
  for (Option option : options) {
    std::string part = option.family->getName().str();
    if (options.size() > 1 && hasRowOp)
      part += option.fusesRowOp ? " with the row op" : " and then the row op";
    if (options.size() > 1)
      part += option.time == never ? " has no schedule"
                                   : " at " + spellTime(option.time);
    parts.push_back(part);
  }
  std::string others =
      options.size() > 1
          ? "over " + llvm::join(ArrayRef(parts).drop_front(), " and ")
          : "alone (" + llvm::join(listObstacles(alone), "; ") + ")";
  remark << remark::add("M = {0}, N = {1}, K = {2} goes to {3} {4}",
                        shape.positions.getSize(), shape.siblings,
                        llvm::product_of(op.getOver()), parts.front(), others);
}

Choice Chooser::choose(ContractOp op, bool explains) {
  bool hasWeights = isa<FusionOp>(op->getParentOp())
                        ? findStoredWeights(op) != nullptr
                        : !dependent.contains(op.getRhs());
  Trial alone(op.getOperation(), hasWeights);
  SmallVector<Option> options;
  for (const Family *family : listFamilies(alone.getAnchors()))
    options.push_back({family, /*fusesRowOp=*/false});
  assert(!options.empty() && "the generic family takes any contraction");

  SmallVector<Operation *> epilogue;
  if (!isolate)
    epilogue = findEpilogueToRowOp(op);
  std::optional<Trial> joined;
  if (!epilogue.empty()) {
    joined.emplace(epilogue, hasWeights);
    for (const Family *family : getFamilies())
      if (family->applies(joined->getAnchors()).level == Fit::Applies)
        options.push_back({family, /*fusesRowOp=*/true});
  }

  // Most contractions have one candidate, and so need no price yet.
  if (options.size() > 1) {
    double rowOp =
        joined ? price(getGenericFamily(), Trial(epilogue.back(), false)) : 0;
    for (auto &[family, fusesRowOp, time] : options)
      if (fusesRowOp)
        time = price(*family, *joined);
      else if (family->getReading() == Reading::Tiled ||
               family->getReading() == Reading::Lines)
        time = price(*family, Trial::asMatrices(op, hasWeights)) + rowOp;
      else
        time = price(*family, alone) + rowOp;
    llvm::stable_sort(options,
                      [](Option a, Option b) { return a.time < b.time; });
  }

  Option best = options.front();
  if (explains)
    explainFamily(op, alone, options, joined.has_value());
  if (explains && joined && !best.fusesRowOp)
    if (auto remark = remark::missed(epilogue.back()->getLoc(), aboutFusion))
      remark << remark::add(
          "{0} is not fused with the contraction before it, since {1}",
          epilogue.back()->getName().stripDialect(),
          llvm::any_of(options, std::mem_fn(&Option::fusesRowOp))
              ? "two launches are estimated to be faster"
              : "no family takes both (" +
                    llvm::join(listObstacles(*joined), "; ") + ")");
  return {best.family->getName(), best.family->getReading(), best.fusesRowOp,
          llvm::any_of(options, [](Option option) {
            return llvm::is_contained({Reading::Streamed, Reading::Lines},
                                      option.family->getReading());
          })};
}

namespace {

struct TileChooseFamilies
    : ModelPass<ferrule::impl::TileChooseFamiliesBase<TileChooseFamilies>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    Chooser chooser(model, strict, isolate);
    for (ContractOp op : model.getOps<ContractOp>())
      if (!Choice::find(op))
        chooser.choose(op, /*explains=*/true).record(op);
  }
};

struct OnDemandChooser : FamilyChooser {
  using FamilyChooser::FamilyChooser;

  Choice choose(ContractOp op) const override {
    return Chooser(op->getParentOfType<func::FuncOp>(), /*strict=*/false,
                   /*isolate=*/false)
        .choose(op, /*explains=*/false);
  }
};

} // namespace

void ferrule::registerFamilies(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, NetDialect *dialect) {
    // Prices are those of schedules, which are attributes of this dialect.
    context->loadDialect<tile::TileDialect>();
    dialect->addInterfaces<OnDemandChooser>();
  });
}
