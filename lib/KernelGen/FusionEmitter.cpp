//===- FusionEmitter.cpp - A fusion's epilogue, element by element --------===//

#include "FusionEmitter.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

FusionEmitter::FusionEmitter(KernelBuilder &builder, tile::KernelOp kernel)
    : ElementEmitter(builder, *kernel.getBody(), kernel.getInvariant()),
      anchors(*kernel.getBody()),
      outputs(builder.getFunc().getBody()->getArguments().drop_front(
          kernel.getBody()->getNumArguments())) {
  // What a generator builds, it builds for its anchor.
  if (anchors.contraction)
    builder.setLoc(anchors.contraction.getLoc());
}

void FusionEmitter::loadEarly(function_ref<void()> body) {
  llvm::SaveAndRestore early(isEarly, true);
  body();
}

FusionEmitter::Element FusionEmitter::advance(Operation *anchor,
                                              const Element &element,
                                              Value target) {
  llvm::SaveAndRestore hold(anchorValue, element.value);
  partnerValue = element.partner;
  Index index = pushIndex(builder.getSpace(), anchor->getResult(0),
                          element.index, target);
  Element reached{index, emit(target, index)};
  if (target != anchors.result)
    return reached;
  for (auto [number, result] : llvm::enumerate(anchors.results))
    if (number > 0 || result != target)
      if (auto outlet = reach(number, anchor->getResult(0), element.index))
        reached.others.push_back(*outlet);
  return reached;
}

Bounded FusionEmitter::locateResult(size_t result, IndexRef index) {
  Value stored = anchors.getStored(result);
  if (auto place = stored.getDefiningOp<PlaceOp>())
    return {place.locate(index), {}};
  if (auto write = stored.getDefiningOp<OverwriteOp>()) {
    Index at(index);
    AffineExpr &position = at[write.getAxis()];
    Bounded place{position, {}};
    // Before the wait there may be no place yet, and nothing is stored.
    if (Scalar given = emit(write.getPlaces(), position))
      place = resolve(given, write.getSeenShape()[write.getAxis()],
                      /*wraps=*/false);
    position = place.index;
    return {anchors.locate(result, at), place.inside};
  }
  return offsetOf(cast<BlockArgument>(outputs[result]).getArgNumber(), stored,
                  index);
}

/// What becomes of `anchor`'s element in a result, unless a slice is known to
/// leave it out.
std::optional<FusionEmitter::Outlet>
FusionEmitter::reach(size_t result, Value anchor, IndexRef start) {
  IndexSpace &space = builder.getSpace();
  Value target = anchors.results[result];
  Index index = space.simplify(start);
  Scalar inside;
  for (OpOperand *use : findPath(anchor, target)) {
    auto slice = dyn_cast<SliceOp>(use->getOwner());
    if (!slice) {
      index = passThrough(space, *use, index);
      continue;
    }
    for (auto [position, first, extent] :
         llvm::zip_equal(index, slice.getStart(), shapeOf(slice))) {
      if (space.getRange(position - first).isOutside(extent))
        return std::nullopt;
      Bounded bounded = builder.bound(position - first, extent);
      position = bounded.index;
      inside = both(inside, bounded.inside);
    }
  }
  Bounded offset = locateResult(result, index);
  return Outlet{
      result, {offset.index, emit(target, index)}, both(inside, offset.inside)};
}

void FusionEmitter::finish(Operation *anchor, ArrayRef<Element> elements,
                           Scalar condition) {
  storeResults(llvm::map_to_vector<4>(elements,
                                      [&](const Element &element) {
                                        return advance(anchor, element,
                                                       anchors.result);
                                      }),
               condition);
}

void FusionEmitter::storeResults(ArrayRef<Element> elements, Scalar condition) {
  SmallVector<Outlet> outlets;
  if (anchors.result == anchors.results.front())
    for (const Element &element : elements) {
      Bounded offset = locateResult(0, element.index);
      outlets.push_back({0, {offset.index, element.value}, offset.inside});
    }
  store(outlets, condition);
  outlets.clear();
  for (const Element &element : elements)
    outlets.append(element.others);
  store(outlets, condition);
}

void FusionEmitter::store(ArrayRef<Outlet> outlets, Scalar condition) {
  // Elements of one result that share their condition can share a store.
  llvm::MapVector<std::pair<size_t, Value>, SmallVector<Write>> groups;
  for (const Outlet &outlet : outlets)
    groups[{outlet.result, outlet.inside.getValue()}].push_back(outlet.write);
  for (auto &[key, writes] : groups)
    ferrule::store(builder, outputs[key.first], writes,
                   both(condition, Scalar(builder, key.second)));
}
