//===- ViewRules.cpp - The gradients of ops that move elements ------------===//

#include "Inversion.h"
#include "Rules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The most pairs of elements that are compared to invert an irregular map.
constexpr int64_t maxComparedPairs = 1 << 28;

/// Adds up `gradient`, which is [before, indices, after], into `extent` places
/// along its middle. The indices are never negative where they count.
static Value scatter(TensorBuilder &b, Value gradient, Value indices,
                     int64_t extent) {
  Value places = b.convert(b.count({extent, 1}), elementOf(indices));
  Value hits = b.convert(b.make<CompareOp>(Comparison::Eq, places,
                                           b.reshape(indices, sizeOf(indices))),
                         elementOf(gradient));
  Index at = identityIndex(b.getContext(), 4);
  auto mapOf = [&](IndexRef index) {
    return AffineMap::get(4, 0, index, b.getContext());
  };
  ShapeRef shape = shapeOf(gradient);
  return b.make<ContractOp>(
      typeOf(gradient).clone({shape[0], extent, shape[2]}), hits, gradient,
      mapOf({at[1], at[3]}), mapOf({at[0], at[3], at[2]}), shape[1],
      /*precision=*/nullptr);
}

Pulled ferrule::pullThrough(TensorBuilder &b, Value gradient, AffineMap map,
                            Value operand) {
  ShapeRef domain = shapeOf(gradient);
  if (auto inverse =
          Inversion::of(map, domain, shapeOf(operand), domain.size())) {
    // A guard indexes a dimension of size 1, so only zero lies within it.
    Shape guarded(domain);
    guarded.append(inverse->guards.size(), 1);
    Shape spread = inverse->shape;
    spread.append(inverse->free);
    inverse->index.append(inverse->guards);
    if (isWithinLimits(guarded) && isWithinLimits(spread)) {
      Value terms = b.make<RemapOp>(
          typeOf(gradient).clone(spread), b.reshape(gradient, guarded),
          AffineMap::get(spread.size(), 0, inverse->index, b.getContext()),
          APFloat(0.0));
      if (!inverse->free.empty())
        terms = b.make<ReduceOp>(
            ReduceKind::Sum, terms,
            llvm::to_vector(
                llvm::seq(std::ssize(inverse->shape), std::ssize(spread))));
      return b.reshape(terms, shapeOf(operand));
    }
  }

  if (sizeOf(gradient) > maxComparedPairs / sizeOf(operand))
    return failure();
  Value counting = b.count(shapeOf(operand));
  Value sources = b.make<RemapOp>(typeOf(counting).clone(domain), counting, map,
                                  APFloat(-1.0));
  return b.reshape(scatter(b, b.reshape(gradient, {1, sizeOf(gradient), 1}),
                           sources, sizeOf(operand)),
                   shapeOf(operand));
}

static Pulled pullGather(GatherOp op, Pull pull) {
  TensorBuilder &b = pull.b;
  ShapeRef shape = shapeOf(op.getTable());
  int64_t axis =
      resolveAxis(static_cast<int64_t>(op.getAxis()), std::ssize(shape));
  Value indices = op.getIndices();
  if (!llvm::isInt<32>(shape[axis]))
    return failure();
  auto integer = [&](int64_t number) -> Value {
    RankedTensorType type = typeOf(indices).clone(ShapeRef());
    return ConstantOp::create(
        b, type,
        DenseElementsAttr::get(
            type, Attribute(b.getIntegerAttr(elementOf(indices), number))));
  };
  indices =
      b.make<SelectOp>(b.make<CompareOp>(Comparison::Lt, indices, integer(0)),
                       b.make<AddOp>(indices, integer(shape[axis])), indices);
  Value gradient = b.reshape(
      pull.gradient, {llvm::product_of(shape.take_front(axis)), sizeOf(indices),
                      llvm::product_of(shape.drop_front(axis + 1))});
  return b.reshape(scatter(b, gradient, indices, shape[axis]), shape);
}

static Pulled pullConcat(ConcatOp op, Pull pull) {
  int64_t axis = resolveAxis(static_cast<int64_t>(op.getAxis()), rankOf(op));
  Shape start(rankOf(op));
  for (Value input : op.getInputs().take_front(pull.operand))
    start[axis] += shapeOf(input)[axis];
  return pull.b.make<SliceOp>(op.getInputs()[pull.operand].getType(),
                              pull.gradient, start, nullptr);
}

void ferrule::attachViewRules(MLIRContext &context) {
  attachRule<ReshapeOp>(context, [](ReshapeOp op, Pull pull) -> Pulled {
    return pull.b.reshape(pull.gradient, shapeOf(op.getInput()));
  });
  attachRule<TransposeOp>(context, [](TransposeOp op, Pull pull) -> Pulled {
    Shape order(rankOf(op));
    for (auto [place, axis] : llvm::enumerate(op.getOrder()))
      order[resolveAxis(axis, rankOf(op))] = static_cast<int64_t>(place);
    return pull.b.make<TransposeOp>(pull.gradient, order);
  });
  attachRule<BroadcastOp>(context, [](BroadcastOp op, Pull pull) -> Pulled {
    return sumTo(pull.b, pull.gradient, op.getInput());
  });
  attachRule<SliceOp, PadOp, RemapOp>(context, [](View op, Pull pull) {
    return pullThrough(pull.b, pull.gradient, op.getIndexMap(),
                       op->getOperand(0));
  });
  attachRule<ConcatOp>(
      context, [](ConcatOp op, Pull pull) { return pullConcat(op, pull); });
  attachRule<GatherOp>(
      context, [](GatherOp op, Pull pull) { return pullGather(op, pull); });
  attachRule<StoredOp, PreparedOp>(
      context, [](Operation *, Pull pull) -> Pulled { return pull.gradient; });
}
