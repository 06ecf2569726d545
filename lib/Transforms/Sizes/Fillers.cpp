//===- Fillers.cpp - Where a padded tensor is known to hold one number ----===//

#include "Fillers.h"

#include "ferrule/Analysis/Demand.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

bool ferrule::hasDigitsOf(ArrayRef<Box> others, ArrayRef<Box> boxes) {
  return llvm::all_of_zip(others, boxes, [](const Box &other, const Box &box) {
    return llvm::all_of(box.getParts(), [&](const Box::Part &part) {
      return llvm::is_contained(other.getParts(), part);
    });
  });
}

/// Tries each digit of the operand as the first and the last of each axis.
Boxes Fillers::find(Value value, double filler, AffineMap map,
                    ShapeRef domain) {
  Boxes own = find(value, filler);
  Boxes found = getWholeBoxes(domain);
  auto passes = [&](size_t axis, const Box::Part &part) {
    Boxes probe = getWholeBoxes(domain);
    probe[axis] = Box::of(domain[axis], part);
    Boxes read = pullDigits(probe, map, shapeOf(value));
    return !Box::join(read).isWhole() && hasDigitsOf(own, read);
  };
  for (auto [axis, extent] : llvm::enumerate(domain)) {
    SmallVector<Box::Part> parts;
    for (Box::Part part : Box::join(own).getParts())
      for (int64_t stride : {extent / part.capacity, int64_t{1}})
        if (part.stride = stride; extent % part.capacity == 0 &&
                                  !llvm::is_contained(parts, part) &&
                                  passes(axis, part))
          parts.push_back(part);
    found[axis] = Box::of(extent, parts);
  }
  return found;
}

Boxes Fillers::find(Value value, double filler) {
  Operation *op = value.getDefiningOp();
  if (auto dense = stored.find(value); dense != stored.end()) {
    if (filler != 0)
      return getWholeBoxes(shapeOf(value));
    consulted.insert(value);
    return dense->second;
  }
  if (std::optional<Mask> mask = Mask::find(value);
      mask && mask->filler == filler &&
      (filler != 0 || mask->fillsWithZero())) {
    for (auto [kept, earlier] :
         llvm::zip_equal(mask->kept, find(mask->input, filler)))
      kept = kept.isWhole() ? earlier : kept;
    return mask->kept;
  }
  if (auto view = dyn_cast_if_present<View>(op);
      view && view.getOutsideValue().value_or(filler) == filler)
    return find(op->getOperand(0), filler, view.getIndexMap(), shapeOf(value));
  if (isa_and_present<StoredOp>(op) ||
      (isa_and_present<CastOp>(op) &&
       (filler == 0 || (isWideFloat(elementOf(value)) &&
                        isWideFloat(elementOf(op->getOperand(0)))))))
    return find(op->getOperand(0), filler);
  if (isa_and_present<FusionOp>(op))
    return find(getYielded(cast<OpResult>(value)), filler);
  if (auto fusion = dyn_cast<FusionOp>(value.getParentBlock()->getParentOp());
      fusion && !op)
    return find(fusion.getOperand(cast<BlockArgument>(value).getArgNumber()),
                filler);
  return getWholeBoxes(shapeOf(value));
}
