//===- Tunings.cpp - Schedules that were measured, in the cache -----------===//

#include "ferrule/Pipelines/Tunings.h"
#include "dialects/Net/Box.h"
#include "ferrule/Schedule/GemmProblem.h"
#include "ferrule/Schedule/StreamLayout.h"
#include "ferrule/Target/Toolkit.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The choice of a family is left out, since tuning may overrule it.
static DictionaryAttr describeAttributes(Operation *op) {
  NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase(choiceAttribute);
  return attributes.getDictionary(op->getContext());
}

static void describeTree(Value value, DenseSet<Value> &seen, raw_ostream &out) {
  out << value.getType();
  Operation *op = value.getDefiningOp();
  if (!op || !seen.insert(value).second)
    return;
  out << op->getName() << describeAttributes(op) << "(";
  for (Value operand : op->getOperands())
    describeTree(operand, seen, out);
  out << ")";
}

/// All about a fusion that bears on which schedules are good.
static std::string describeProblem(const Anchors &anchors) {
  std::string text;
  llvm::raw_string_ostream out(text);
  DenseSet<Value> seen;
  Value product = anchors.contraction->getResult(0);
  describeTree(anchors.rowOp ? anchors.result : product, seen, out);
  if (StreamProblem(anchors).isOverlapped &&
      llvm::is_contained(listFamilies(anchors), &getStreamFamily()))
    out << " overlapped";
  if (anchors.rowOp)
    return text;
  if (anchors.needsTiles())
    out << " with " << bool(anchors.swap) << bool(anchors.moments)
        << bool(anchors.statistics);
  if (anchors.tileMoments)
    out << describeAttributes(anchors.tileMoments);
  IndexSpace space(product.getContext());
  out << elementOf(anchors.result)
      << traceResult(space, product, space.addDims(shapeOf(product))) << " "
      << GemmProblem(anchors).epilogueBytes << " " << anchors.results.size();
  return text;
}

SmallVector<Tunable> ferrule::listTunables(ModuleOp module,
                                           const CompileOptions &options) {
  SmallVector<FusionOp> fusions;
  module.walk([&](FusionOp fusion) {
    // An overwrite cannot run apart from its state.
    if (Anchors anchors(*fusion.getBody());
        !fusion.getScheduleAttr() && anchors.contraction && !anchors.overwrites)
      fusions.push_back(fusion);
  });
  std::optional<std::string> toolkit =
      fusions.empty() ? std::nullopt
                      : llvm::expectedToOptional(identifyToolkit());
  if (!toolkit)
    return {};
  return llvm::map_to_vector(fusions, [&](FusionOp fusion) {
    Anchors anchors(*fusion.getBody());
    std::string shared = describeProblem(anchors);
    if (Attribute boxes = fusion->getAttr(boxesAttribute))
      llvm::raw_string_ostream(shared)
          << boxes << module->getAttr(sizesAttribute);
    std::string own = shared;
    llvm::raw_string_ostream out(own);
    DenseSet<Value> seen;
    for (Value result : anchors.results)
      describeTree(result, seen, out);
    return Tunable{fusion, options.getKey(Cache::Kind::Tuning, *toolkit, own),
                   options.getKey(Cache::Kind::Tuning, *toolkit, shared)};
  });
}

std::optional<std::string> ferrule::findTuning(const CompileOptions &options,
                                               const Cache::Key &key) {
  // Asking for the GPU's name starts the driver, so that waits for a hit.
  std::optional<std::string> entry = options.cache->find(key);
  if (!entry)
    return std::nullopt;
  std::string own = options.getGpuName();
  for (StringRef paragraph : llvm::split(*entry, "\n\n"))
    if (auto [gpu, schedules] = paragraph.split('\n');
        own.empty() || gpu == own)
      return schedules.str();
  return std::nullopt;
}

bool ferrule::storeTuning(const CompileOptions &options, const Cache::Key &key,
                          StringRef schedules) {
  std::string entry = options.getGpuName() + "\n" + schedules.str();
  if (std::optional<std::string> others = options.cache->find(key))
    entry += "\n\n" + *others;
  return options.cache->store(key, entry);
}

void ferrule::applyTunings(ModuleOp module, const CompileOptions &options) {
  for (auto [fusion, own, shared] : listTunables(module, options)) {
    std::optional<std::string> entry = findTuning(options, own);
    if (!entry)
      entry = findTuning(options, shared);
    if (!entry)
      continue;
    Candidates candidates = listSchedules(
        *fusion.getBody(), options.getPipelineOptions().isStrict());
    StringRef winner = StringRef(*entry).split('\n').first;
    if (!candidates.empty())
      fusion.setScheduleAttr(
          candidates[findNearest(candidates, winner)].schedule);
  }
}

std::string ferrule::spell(Attribute schedule) {
  std::string text;
  llvm::raw_string_ostream(text) << schedule;
  return text;
}

/// Schedules of different kinds are further apart than any two of one kind.
constexpr size_t unrelatedDistance = 1000;

size_t ferrule::measureDistance(StringRef a, StringRef b) {
  if (a.split('<').first != b.split('<').first)
    return unrelatedDistance;
  std::array<SmallVector<StringRef, 12>, 2> choices;
  for (auto [text, own] : llvm::zip_equal(std::array{a, b}, choices))
    text.split('<').second.rtrim('>').split(own, ", ");
  // A choice that is left at its default is not spelt.
  llvm::StringSet<> names;
  for (size_t side : {0, 1})
    for (StringRef choice : choices[side])
      if (!llvm::is_contained(choices[1 - side], choice))
        names.insert(choice.split(' ').first);
  // The stages follow from the rest, so they only break ties.
  return size_t{2} * names.size() - names.count("stages");
}

size_t ferrule::findNearest(ArrayRef<Candidate> candidates,
                            StringRef schedule) {
  size_t nearest = 0;
  size_t least = SIZE_MAX;
  for (size_t place = 0; place < candidates.size() && least > 0; ++place)
    if (size_t distance =
            measureDistance(spell(candidates[place].schedule), schedule);
        distance < least)
      std::tie(nearest, least) = std::pair(place, distance);
  return nearest;
}
