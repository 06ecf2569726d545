//===- Schedules.cpp - Choosing and checking schedules --------------------===//

#include "ferrule/Families/Schedules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static bool isFaster(const Candidate &a, const Candidate &b) {
  return a.time < b.time;
}

static SmallVector<const Family *> listFamiliesAt(Fit::Level level,
                                                  const Anchors &anchors) {
  return llvm::filter_to_vector(getFamilies(), [&](const Family *family) {
    return family->applies(anchors).level == level;
  });
}

SmallVector<const Family *> ferrule::listFamilies(const Anchors &anchors) {
  SmallVector<const Family *> families = listFamiliesAt(Fit::Applies, anchors);
  return families.empty() ? listFamiliesAt(Fit::LastResort, anchors) : families;
}

Candidates ferrule::listSchedules(const Family &family, const Anchors &anchors,
                                  bool strict) {
  Candidates candidates = family.enumerate(anchors, strict);
  family.price(anchors, getPrices(getTarget(anchors.getOwner())), candidates);
  return candidates;
}

/// A family may apply and still have no schedule that fits, so the last resorts
/// come in whenever the others give nothing.
static Candidates listAll(const Anchors &anchors, bool strict) {
  Candidates candidates;
  for (Fit::Level level : {Fit::Applies, Fit::LastResort})
    if (candidates.empty())
      for (const Family *family : listFamiliesAt(level, anchors))
        candidates.append(listSchedules(*family, anchors, strict));
  return candidates;
}

/// The family that was chosen for the contraction, unless the fusion has turned
/// out to be another than the one that was priced.
static const Family *findChosenFamily(const Anchors &anchors) {
  std::optional<Choice> choice =
      anchors.contraction ? Choice::find(anchors.contraction) : std::nullopt;
  if (choice && choice->fusesRowOp == static_cast<bool>(anchors.rowOp))
    for (const Family *family : listFamilies(anchors))
      if (family->getName() == choice->family)
        return family;
  return nullptr;
}

Candidates ferrule::listSchedules(Block &body, bool strict) {
  Anchors anchors(body);
  Candidates candidates = listAll(anchors, strict);
  llvm::stable_sort(candidates, isFaster);
  if (const Family *chosen = findChosenFamily(anchors))
    if (auto *first = llvm::find_if(candidates,
                                    [&](const Candidate &candidate) {
                                      return chosen->owns(candidate.schedule);
                                    });
        first != candidates.end())
      std::rotate(candidates.begin(), first, first + 1);
  return candidates;
}

std::optional<Candidate> ferrule::chooseSchedule(Block &body, bool strict) {
  Anchors anchors(body);
  Candidates candidates;
  if (const Family *chosen = findChosenFamily(anchors))
    candidates = listSchedules(*chosen, anchors, strict);
  if (candidates.empty())
    candidates = listAll(anchors, strict);
  if (candidates.empty())
    return std::nullopt;
  return *llvm::min_element(candidates, isFaster);
}

std::optional<StringRef> ferrule::findScheduleFault(const Anchors &anchors,
                                                    Attribute schedule) {
  const Family *family = findFamily(schedule);
  return family ? family->verify(anchors, schedule) : "it is not a schedule";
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
  return findFamily(schedule)->getScratch(Anchors(body), schedule);
}
