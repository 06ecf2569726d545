//===- HoistPasses.cpp - A loop's work for all iterations at once ---------===//

#include "dialects/Net/Loops.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETHOISTPASSES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// A table costs memory, and an iteration that large gains little by it.
constexpr int64_t maxTableElements = 1 << 23;
constexpr int64_t maxTableRank = 12;

namespace {

/// A value's *table* holds it for all iterations, along a new first dimension.
class IterationHoister {
public:
  explicit IterationHoister(EnterOp loop)
      : loop(loop), nest(*loop->getBlock()),
        count(static_cast<int64_t>(loop.getCount())),
        ahead{loop.getIteration()} {}
  void run();

private:
  bool isOutside(Value value) const { return nest.getLoop(value) != loop; }
  bool hasTable(Operation *op) const;
  Value findIndexedTable(Operation *op) const;
  bool isFreeInLoop(Operation *op) const;

  Value getTable(Value value);
  Value getSpread(TensorBuilder &b, Value value);
  AffineMap widenMap(AffineMap map, bool isTable) const;
  Value tabulate(TensorBuilder &b, Operation *op, RankedTensorType type);
  Value takeRow(Operation *op);

  EnterOp loop;
  LoopNest nest;
  int64_t count;
  /// The values in the loop that can be known before it starts.
  DenseSet<Value> ahead;
  DenseMap<Value, Value> tables;
};

} // namespace

/// The table from outside whose row of this iteration `op` picks, or null.
Value IterationHoister::findIndexedTable(Operation *op) const {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || getLoopOf(gather.getIndices()) != loop)
    return nullptr;
  Value table = gather.getTable();
  return isOutside(table) && axisOf(gather) == 0 && shapeOf(table)[0] >= count
             ? table
             : nullptr;
}

bool IterationHoister::hasTable(Operation *op) const {
  if (findIndexedTable(op))
    return true;
  auto isKnown = [&](Value value) {
    return isOutside(value) ||
           (ahead.contains(value) && rankOf(value) < maxTableRank);
  };
  if (!(isPointwise(op) || isAnchor(op)) ||
      isa<RandomOp, Attending, SearchOp, ReduceBagsOp>(op) ||
      !llvm::all_of(op->getOperands(), isKnown) ||
      (isa<GatherOp>(op) && !isOutside(op->getOperand(0)) &&
       !isOutside(op->getOperand(1))))
    return false;
  Value result = op->getResult(0);
  return sizeOf(result) <= maxTableElements / count &&
         rankOf(result) < maxTableRank;
}

/// Whether `op` only spreads what changes with the iteration, which its readers
/// can do as they load it.
bool IterationHoister::isFreeInLoop(Operation *op) const {
  return isa<View>(op) ||
         (isa<Elementwise, ConcatOp>(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return isOutside(operand) ||
                   (isa<Elementwise>(op) &&
                    sizeOf(operand) < sizeOf(op->getResult(0)));
          }));
}

static Shape withRows(int64_t count, ShapeRef shape) {
  Shape result{count};
  llvm::append_range(result, shape);
  return result;
}

/// The table of any value, even one that is the same in each iteration.
Value IterationHoister::getSpread(TensorBuilder &b, Value value) {
  if (!isOutside(value))
    return tables.at(value);
  return b.make<BroadcastOp>(
      typeOf(value).clone(withRows(count, shapeOf(value))), value);
}

/// `map` with the iteration as its first dimension, and as its first result if
/// it indexes a table.
AffineMap IterationHoister::widenMap(AffineMap map, bool isTable) const {
  map = map.shiftDims(1);
  return isTable ? map.insertResult(getAffineDimExpr(0, map.getContext()), 0)
                 : map;
}

Value IterationHoister::tabulate(TensorBuilder &b, Operation *op,
                                 RankedTensorType type) {
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return tables.lookup_or(operand, operand);
      });
  auto shiftAxis = [&](auto axis) {
    return resolveAxis(static_cast<int64_t>(axis), rankOf(op->getOperand(0))) +
           1;
  };
  auto cloneOnTables = [&] {
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return copy;
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](Elementwise) {
        for (auto [operand, own] : llvm::zip_equal(operands, op->getOperands()))
          if (!isOutside(own)) {
            Shape shape(type.getRank() - 1 - rankOf(own), 1);
            llvm::append_range(shape, shapeOf(own));
            operand = b.reshape(operand, withRows(count, shape));
          }
        return cloneOnTables()->getResult(0);
      })
      .Case([&](ReshapeOp) { return b.reshape(operands[0], type.getShape()); })
      .Case([&](TransposeOp transpose) {
        return b.make<TransposeOp>(
            operands[0],
            withRows(0, llvm::map_to_vector(transpose.getOrder(), shiftAxis)));
      })
      .Case([&](View view) {
        return b.make<RemapOp>(type, operands[0],
                               widenMap(view.getIndexMap(), true),
                               APFloat(view.getOutsideValue().value_or(0)));
      })
      .Case([&](ConcatOp concat) {
        return b.make<ConcatOp>(llvm::map_to_vector(concat.getInputs(),
                                                    [&](Value input) {
                                                      return getSpread(b,
                                                                       input);
                                                    }),
                                shiftAxis(concat.getAxis()));
      })
      .Case([&](GatherOp gather) {
        int64_t axis = shiftAxis(gather.getAxis());
        if (isOutside(gather.getIndices()))
          return b.make<GatherOp>(operands[0], operands[1], axis);
        // The iteration comes out where the indices go.
        auto order = llvm::to_vector(llvm::seq(type.getRank()));
        std::rotate(order.begin(), order.begin() + axis - 1,
                    order.begin() + axis);
        return b.make<TransposeOp>(
            b.make<GatherOp>(operands[0], operands[1], axis - 1), order);
      })
      .Case([&](ContractOp product) {
        return b.make<ContractOp>(
            type, operands[0], operands[1],
            widenMap(product.getLhsMap(), !isOutside(product.getLhs())),
            widenMap(product.getRhsMap(), !isOutside(product.getRhs())),
            product.getOver(), product.getPrecisionAttr());
      })
      .Case([&](RowOp row) {
        Operation *copy = cloneOnTables();
        copy->setAttr("axes", b.getDenseI64ArrayAttr(llvm::map_to_vector(
                                  row.getAxes(), shiftAxis)));
        return copy->getResult(0);
      });
}

/// Builds the table of `value`, whose operands have theirs.
Value IterationHoister::getTable(Value value) {
  Operation *op = value.getDefiningOp();
  TensorBuilder b(op);
  RankedTensorType type = typeOf(value).clone(withRows(count, shapeOf(value)));
  if (op == loop)
    return ConstantOp::create(
        b, type,
        DenseElementsAttr::get(type,
                               ArrayRef(llvm::to_vector(llvm::seq(count)))));
  if (Value table = findIndexedTable(op))
    return b.make<SliceOp>(type, table, Shape(type.getRank()), nullptr);
  return tabulate(b, op, type);
}

/// What an iteration can read in place of `op`'s result.
Value IterationHoister::takeRow(Operation *op) {
  TensorBuilder b(op);
  Value value = op->getResult(0);
  Value table = findIndexedTable(op) ? op->getOperand(0) : tables.at(value);
  int64_t pitch = getTableType(loop, typeOf(value)).getDimSize(1);
  if (pitch != sizeOf(value))
    table = b.make<PadOp>(b.reshape(tables.at(value), {count, sizeOf(value)}),
                          ShapeRef{0, 0}, ShapeRef{0, pitch - sizeOf(value)},
                          APFloat(0.0));
  return EachOp::create(b, value.getType(), StoredOp::create(b, table),
                        loop.getIteration());
}

void IterationHoister::run() {
  SmallVector<Operation *> ops;
  for (Operation &op : loop->getBlock()->without_terminator())
    // An op that reads an inner loop's values is in that loop, not in this one.
    if (nest.getLoop(&op) == loop && &op != loop && hasTable(&op)) {
      ahead.insert(op.getResult(0));
      ops.push_back(&op);
    }
  // The tables that no iteration needs are dead, and go later.
  tables[loop.getIteration()] = getTable(loop.getIteration());
  for (Operation *op : ops) {
    Value table = getTable(op->getResult(0));
    tables[op->getResult(0)] = table;
  }
  SmallVector<std::pair<Operation *, Value>> rows;
  for (Operation *op : ops)
    if (!isFreeInLoop(op))
      rows.emplace_back(op, takeRow(op));
  for (auto [op, row] : rows)
    op->getResult(0).replaceAllUsesWith(row);
}

namespace {
struct NetHoistPasses
    : ModelPass<ferrule::impl::NetHoistPassesBase<NetHoistPasses>> {
  void runOnModel(func::FuncOp model) override {
    // Inner loops go first: their tables may have tables in turn.
    auto loops = llvm::to_vector(model.getOps<EnterOp>());
    for (EnterOp loop : llvm::reverse(loops))
      IterationHoister(loop).run();
    eraseDeadOps(model.front());
  }
};
} // namespace
