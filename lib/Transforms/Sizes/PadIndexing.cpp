//===- PadIndexing.cpp - Indices into and out of padded tensors -----------===//

#include "Padder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A negative index counts from the present end, and one beyond that goes
/// beyond the padding too. The mask only says how much of the table is needed.
void Padder::wrap(OpOperand &use, OpOperand &table, int64_t axis) {
  if (listPadded(table.get(), axis).empty())
    return;
  Value index = use.get();
  Value end = size(getExtents(table.get())[axis], elementOf(index));
  auto isNegative = [&] {
    return b.compare(Comparison::Lt, index, b.like(index, 0));
  };
  index = b.make<SelectOp>(isNegative(), b.make<AddOp>(index, end), index);
  Value isOutside =
      b.make<OrOp>(isNegative(), b.compare(Comparison::Ge, index, end));
  index = b.make<SelectOp>(isOutside, b.like(index, shapeOf(table.get())[axis]),
                           index);
  use.set(with(index, getExtents(use.get())));
  mask(table, axis, 0);
}

Value Padder::rewriteIndexing(Operation *op) {
  auto operand = [&](unsigned number) -> OpOperand & {
    return op->getOpOperand(number);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](GatherOp gather) {
        wrap(operand(1), operand(0), axisOf(gather));
        return nullptr;
      })
      .Case([&](ScatterOp scatter) {
        int64_t axis = axisOf(scatter);
        wrap(operand(1), operand(0), axis);
        mask(operand(1), 0,
             static_cast<double>(shapeOf(scatter.getTable())[axis]));
        mask(operand(2), axis, 0);
        return nullptr;
      })
      .Case([&](ArgmaxOp argmax) -> Value {
        int64_t axis = axisOf(argmax);
        bool mayTie =
            argmax.getLast() && !listPadded(argmax.getInput(), axis).empty();
        mask(operand(0), axis, argmax.getSmallest() ? infinity : -infinity);
        // The padding wins only a tie with all, whose last is the right one.
        if (!mayTie)
          return nullptr;
        Extent last = getExtents(argmax.getInput())[axis] - 1;
        return b.make<MinOp>(reinfer(op), size(last, elementOf(argmax)));
      })
      .Case([&](ArgsortOp sort) {
        // The sort is stable, so the padding stays behind what equals it.
        double largest =
            isa<FloatType>(elementOf(sort.getInput())) ? NAN : infinity;
        mask(operand(0), axisOf(sort),
             sort.getDescending() ? -infinity : largest);
        return nullptr;
      })
      .Case([&](SearchOp) {
        mask(operand(0), 0, infinity);
        return nullptr;
      })
      .Case([&](ReduceBagsOp bags) {
        wrap(operand(1), operand(0), axisOf(bags));
        if (!listPadded(bags.getIndices()).empty())
          operand(3).set(
              with(b.make<MinOp>(bags.getEnds(),
                                 size(getExtents(bags.getIndices())[0])),
                   getExtents(bags.getEnds())));
        return nullptr;
      })
      .Default(Value());
}
