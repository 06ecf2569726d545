//===- PrintPrices.cpp - Estimates, for fitting the prices ----------------===//

#include "ferrule/Families/Passes.h"
#include "ferrule/Families/Schedules.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
namespace json = llvm::json;

namespace ferrule {
#define GEN_PASS_DEF_TILEPRINTPRICES
#include "ferrule/Families/Passes.h.inc"
} // namespace ferrule

using Price = double Prices::*;

constexpr std::pair<StringLiteral, Price> namedPrices[] = {
#define PRICE(name, value) {#name, &Prices::name},
#include "ferrule/Families/Prices.def"
#undef PRICE
};

static FailureOr<Price> findPrice(StringRef name, Location loc) {
  for (auto [known, price] : namedPrices)
    if (known == name)
      return price;
  return emitError(loc, "there is no price named '") << name << "'";
}

/// The schedules of `family` that are to be priced for `fusion`.
static Candidates listOwn(const Family &family, FusionOp fusion,
                          ArrayAttr given) {
  Anchors anchors(*fusion.getBody());
  if (!given)
    return family.applies(anchors).level == Fit::Never
               ? Candidates()
               : family.enumerate(anchors, /*strict=*/false);
  Candidates candidates;
  for (Attribute schedule : given)
    if (family.owns(schedule))
      candidates.push_back({schedule});
  return candidates;
}

static void addEstimates(const Family &family, const Anchors &anchors,
                         Candidates candidates, const Prices &prices,
                         ArrayRef<Price> varied, json::Array &out) {
  family.price(anchors, prices, candidates);
  std::vector<std::vector<double>> slopes(candidates.size());
  for (Price price : varied) {
    Prices nudged = prices;
    double step = 1e-4 * std::max(prices.*price, 1e-6);
    nudged.*price += step;
    Candidates moved = candidates;
    family.price(anchors, nudged, moved);
    for (auto [own, from, to] : llvm::zip_equal(slopes, candidates, moved))
      own.push_back(((to.time - to.unseen) - (from.time - from.unseen)) / step);
  }
  for (auto [candidate, own] : llvm::zip_equal(candidates, slopes))
    out.push_back(json::Object{
        {"family", family.getName()},
        {"schedule", llvm::formatv("{0}", candidate.schedule).str()},
        {"ns", candidate.time},
        {"unseen", candidate.unseen},
        {"slopes", own}});
}

static LogicalResult print(FusionOp fusion, const Prices &prices,
                           ArrayRef<Price> varied) {
  auto given = fusion->getAttrOfType<ArrayAttr>("tile.schedules");
  for (Attribute schedule : given ? given.getValue() : ArrayRef<Attribute>())
    if (failed(verifySchedule(fusion, *fusion.getBody(), schedule)))
      return failure();
  json::Array estimates;
  for (const Family *family : getFamilies())
    if (Candidates own = listOwn(*family, fusion, given); !own.empty())
      addEstimates(*family, Anchors(*fusion.getBody()), std::move(own), prices,
                   varied, estimates);
  json::Object table;
  for (auto [name, price] : namedPrices)
    table[name] = prices.*price;
  llvm::outs() << json::Value(json::Object{{"prices", std::move(table)},
                                           {"estimates", std::move(estimates)}})
               << "\n";
  return success();
}

namespace {
struct TilePrintPrices : ferrule::impl::TilePrintPricesBase<TilePrintPrices> {
  using TilePrintPricesBase::TilePrintPricesBase;

  LogicalResult printAll(func::FuncOp model) {
    Prices prices = getPrices(getTarget(model));
    for (StringRef change : changes) {
      auto [name, value] = change.split('=');
      FailureOr<Price> price = findPrice(name, model.getLoc());
      if (failed(price))
        return failure();
      if (value.getAsDouble(prices.**price))
        return emitError(model.getLoc(), "expected NAME=NUMBER, got '")
               << change << "'";
    }
    SmallVector<Price> varied;
    for (StringRef name : slopes) {
      FailureOr<Price> price = findPrice(name, model.getLoc());
      if (failed(price))
        return failure();
      varied.push_back(*price);
    }
    for (FusionOp fusion : model.getOps<FusionOp>())
      if (failed(print(fusion, prices, varied)))
        return failure();
    return success();
  }

  void runOnOperation() override {
    for (func::FuncOp model : getOperation().getOps<func::FuncOp>())
      if (failed(printAll(model)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
