//===- DimFlow.cpp - Where the dimensions that vary go --------------------===//

#include "ferrule/Analysis/DimFlow.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

static void normalize(Digits &digits) {
  llvm::sort(digits);
  digits.erase(llvm::unique(digits), digits.end());
}

void DimFlow::set(Value value, Digits own) {
  assert(llvm::all_of(own,
                      [&](Digit digit) {
                        return digit.axis < rankOf(value) && digit.stride > 0;
                      }) &&
         "a digit is a part of one of the value's axes");
  normalize(own);
  digits[value] = std::move(own);
}

/// Adds the digits of `operands`, which the work reads through `maps`.
void DimFlow::read(Work &work, ValueRange operands,
                   ArrayRef<AffineMap> maps) const {
  SmallVector<Digits> passed(operands.size());
  for (auto [operand, map, own] : llvm::zip_equal(operands, maps, passed))
    for (Digit digit : get(operand)) {
      auto axis = dyn_cast<AffineDimExpr>(map.getResult(digit.axis));
      if (axis &&
          work.shape[axis.getPosition()] == shapeOf(operand)[digit.axis])
        own.push_back({digit.dim, axis.getPosition(), digit.stride});
      else
        work.broken = digit.dim;
    }
  for (const Digits &own : passed)
    work.digits.append(own);
  normalize(work.digits);
  // Each index that moves with a digit must have that digit.
  for (auto [map, own] : llvm::zip_equal(maps, passed))
    for (Digit digit : work.digits)
      if (llvm::count_if(map.getResults(), [&](AffineExpr index) {
            return index.isFunctionOfDim(digit.axis);
          }) != llvm::count(own, digit))
        work.broken = digit.dim;
}

void DimFlow::followReshape(ReshapeOp op, Work &work) const {
  for (Digit digit : get(op.getInput())) {
    int64_t stride =
        digit.stride *
        llvm::product_of(shapeOf(op.getInput()).drop_front(digit.axis + 1));
    int64_t axis = rankOf(op) - 1;
    for (; axis > 0 && stride % work.shape[axis] == 0; --axis)
      stride /= work.shape[axis];
    if (axis >= 0 && work.shape[axis] % (stride * sizes[digit.dim]) == 0)
      work.digits.push_back({digit.dim, axis, stride});
    else
      work.broken = digit.dim;
  }
}

DimFlow::Work DimFlow::follow(Operation *op) {
  MLIRContext *context = op->getContext();
  Value result = op->getResult(0);
  Work work{Shape(shapeOf(isa<RowOp>(op) ? op->getOperand(0) : result)), {}};
  Index at = identityIndex(context, std::ssize(work.shape));
  auto mapOf = [&](IndexRef index) {
    return AffineMap::get(at.size(), 0, index, context);
  };
  // What an op picks along an axis has nothing to do with the index there.
  auto picking = [&](IndexRef before, IndexRef after) {
    Index index(before);
    index.push_back(getAffineConstantExpr(0, context));
    llvm::append_range(index, after);
    return mapOf(index);
  };

  TypeSwitch<Operation *>(op)
      .Case([&](ReshapeOp reshape) { followReshape(reshape, work); })
      .Case(
          [&](View view) { read(work, op->getOperands(), view.getIndexMap()); })
      .Case<Elementwise, RowOp>([&](auto) {
        read(work, op->getOperands(),
             llvm::map_to_vector(op->getOperands(), [&](Value operand) {
               return mapOf(unbroadcast(at, shapeOf(operand)));
             }));
      })
      .Case([&](ContractOp product) {
        llvm::append_range(work.shape, product.getOver());
        read(work, op->getOperands(),
             {product.getLhsMap(), product.getRhsMap()});
      })
      .Case([&](ConcatOp concat) {
        int64_t axis = axisOf(concat);
        read(
            work, op->getOperands(),
            SmallVector<AffineMap>(op->getNumOperands(),
                                   picking(IndexRef(at).take_front(axis),
                                           IndexRef(at).drop_front(axis + 1))));
      })
      .Case([&](GatherOp gather) {
        int64_t axis = axisOf(gather);
        int64_t count = rankOf(gather.getIndices());
        read(work, op->getOperands(),
             {picking(IndexRef(at).take_front(axis),
                      IndexRef(at).drop_front(axis + count)),
              mapOf(IndexRef(at).slice(axis, count))});
      })
      .Case([&](ReduceBagsOp bags) {
        int64_t axis = axisOf(bags);
        AffineMap list = picking({}, {});
        read(work, op->getOperands(),
             {picking(IndexRef(at).take_front(axis),
                      IndexRef(at).drop_front(axis + 1)),
              list, list, list});
      })
      .Default([&](Operation *) {
        for (Value operand : op->getOperands())
          for (Digit digit : get(operand))
            work.broken = digit.dim;
      });

  Digits kept;
  for (Digit digit : work.digits) {
    if (isReduction(op)) {
      auto axes =
          llvm::map_to_vector(cast<RowOp>(op).getAxes(), [&](int64_t axis) {
            return resolveAxis(axis, std::ssize(work.shape));
          });
      if (llvm::is_contained(axes, digit.axis))
        continue;
      if (rankOf(result) < std::ssize(work.shape))
        digit.axis -= llvm::count_if(
            axes, [&](int64_t axis) { return axis < digit.axis; });
    }
    if (digit.axis < rankOf(result))
      kept.push_back(digit);
  }
  set(result, kept);
  return work;
}
