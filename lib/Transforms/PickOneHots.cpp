//===- PickOneHots.cpp - Sums of which only one term counts ---------------===//

#include "Recomputation.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETPICKONEHOTS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

/// Terms that are selected where their index along an axis equals a target.
class OneHot {
public:
  OneHot(SelectOp choice, int64_t axis)
      : choice(choice), shape(shapeOf(choice)), axis(axis) {}

  /// Splits `condition` into a target, and conditions on whole rows.
  bool analyze(Value condition);
  /// The sum along the axis, which stays.
  Value pick(TensorBuilder &b);

private:
  /// How many values `operand`, which broadcasts to the terms, has in a row.
  int64_t measure(Value operand) const;
  bool isIndex(Value operand) const;
  Value gather(TensorBuilder &b, Value terms, Value place) const;

  SelectOp choice;
  ShapeRef shape;
  int64_t axis;
  Value target;
  SmallVector<Value> conditions;
};

} // namespace

int64_t OneHot::measure(Value operand) const {
  int64_t own = axis - std::ssize(shape) + rankOf(operand);
  return own < 0 ? 1 : shapeOf(operand)[own];
}

bool OneHot::isIndex(Value operand) const {
  if (measure(operand) != shape[axis] || sizeOf(operand) != shape[axis])
    return false;
  while (auto reshape = operand.getDefiningOp<ReshapeOp>())
    operand = reshape.getInput();
  auto iota = operand.getDefiningOp<IotaOp>();
  return iota && iota.getFrom() == 0 && elementOf(iota).isInteger() &&
         shapeOf(iota)[resolveAxis(static_cast<int64_t>(iota.getAxis()),
                                   rankOf(iota))] == shape[axis];
}

bool OneHot::analyze(Value condition) {
  if (auto both = condition.getDefiningOp<AndOp>())
    return analyze(both.getLhs()) && analyze(both.getRhs());
  if (measure(condition) == 1) {
    conditions.push_back(condition);
    return true;
  }
  auto test = condition.getDefiningOp<CompareOp>();
  if (!test || test.getComparison() != Comparison::Eq || target)
    return false;
  bool isFirst = isIndex(test.getLhs());
  target = isFirst ? test.getRhs() : test.getLhs();
  return (isFirst || isIndex(test.getRhs())) && measure(target) == 1;
}

Value OneHot::gather(TensorBuilder &b, Value terms, Value place) const {
  int64_t inner = llvm::product_of(shape.drop_front(axis + 1));
  Value rows =
      b.alongAxis(b.count(shape.take_front(axis)), 0, std::ssize(shape));
  place = b.make<AddOp>(b.apply<MulOp>(rows, shape[axis]),
                        b.convert(place, b.getI32Type()));
  place = b.make<AddOp>(b.apply<MulOp>(place, inner),
                        b.count(shape.drop_front(axis + 1)));
  terms = b.make<BroadcastOp>(choice->getResult(0).getType(), terms);
  return b.make<GatherOp>(b.reshape(terms, sizeOf(terms)), place, 0);
}

Value OneHot::pick(TensorBuilder &b) {
  if (!target)
    return nullptr;
  Value counts = b.make<AndOp>(
      b.compare(Comparison::Ge, target, b.like(target, 0)),
      b.compare(Comparison::Lt, target, b.like(target, shape[axis])));
  Value terms = choice.getOnTrue();
  if (auto spread = terms.getDefiningOp<BroadcastOp>())
    terms = spread.getInput();
  if (measure(terms) > 1)
    terms =
        gather(b, terms, b.make<SelectOp>(counts, target, b.like(target, 0)));
  for (Value condition : conditions)
    counts = b.make<AndOp>(counts, condition);
  Shape kept(shape);
  kept[axis] = 1;
  return b.make<BroadcastOp>(typeOf(choice).clone(kept),
                             b.make<SelectOp>(counts, terms, b.like(terms, 0)));
}

namespace {
struct NetPickOneHots
    : ModelPass<ferrule::impl::NetPickOneHotsBase<NetPickOneHots>> {
  void runOnModel(func::FuncOp model) override {
    if (sizesVary(model))
      return;
    for (ReduceOp op : llvm::to_vector(model.getOps<ReduceOp>())) {
      auto choice = op.getInput().getDefiningOp<SelectOp>();
      if (!choice || op.getKind() != ReduceKind::Sum ||
          op.getAxes().size() != 1 || getNumber(choice.getOnFalse()) != 0 ||
          !isLarge(choice) || !llvm::isInt<32>(sizeOf(choice)))
        continue;
      OneHot terms(choice, resolveAxis(op.getAxes().front(), rankOf(choice)));
      TensorBuilder b(op);
      if (Value sum =
              terms.analyze(choice.getCondition()) ? terms.pick(b) : Value())
        replaceOp(op, b.reshape(sum, shapeOf(op)));
    }
    eraseDeadOps(model.front());
  }
};
} // namespace
