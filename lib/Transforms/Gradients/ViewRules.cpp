//===- ViewRules.cpp - The gradients of ops that move elements ------------===//

#include "Inversion.h"
#include "Rules.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Pulled ferrule::pullThrough(TensorBuilder &b, Value gradient, AffineMap map,
                            Value operand) {
  ShapeRef domain = shapeOf(gradient);
  if (auto inverse = Inversion::of(map, domain, shapeOf(operand), domain.size(),
                                   /*skipsTaps=*/true)) {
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

  // Whatever lies outside the operand goes to a place that it does not have.
  if (!llvm::isInt<31>(std::max(sizeOf(gradient), sizeOf(operand))))
    return failure();
  Value counting = b.count(shapeOf(operand));
  Value sources =
      b.make<RemapOp>(typeOf(counting).clone(domain), counting, map,
                      APFloat(static_cast<double>(sizeOf(operand))));
  return b.reshape(addUpAt(b, b.reshape(gradient, sizeOf(gradient)),
                           b.reshape(sources, sizeOf(sources)), 0,
                           sizeOf(operand)),
                   shapeOf(operand));
}

std::optional<Slicing> Slicing::of(Value whole) {
  constexpr size_t maxParts = 8;
  Slicing found{};
  for (Operation *user : whole.getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice || found.parts.size() == maxParts ||
        !llvm::all_of(slice.getStep().value_or(ShapeRef()),
                      [](int64_t step) { return step == 1; }))
      return std::nullopt;
    found.parts.push_back(slice);
  }
  if (found.parts.size() < 2)
    return std::nullopt;
  ShapeRef shape = shapeOf(whole);
  found.axis =
      llvm::mismatch(shape, shapeOf(found.parts.front())).first - shape.begin();
  if (found.axis == std::ssize(shape))
    return std::nullopt;
  std::ranges::sort(found.parts, {},
                    [&](SliceOp part) { return part.getStart()[found.axis]; });
  Shape next(shape.size());
  for (SliceOp part : found.parts) {
    Shape own(shapeOf(part));
    int64_t length = std::exchange(own[found.axis], shape[found.axis]);
    if (ShapeRef(own) != shape || part.getStart() != ShapeRef(next))
      return std::nullopt;
    next[found.axis] += length;
  }
  return next[found.axis] == shape[found.axis] ? std::optional(found)
                                               : std::nullopt;
}

static Pulled pullConcat(ConcatOp op, Pull pull) {
  int64_t axis = axisOf(op);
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
    // A concat is stored in the order in which it is written.
    auto concat = pull.gradient.getDefiningOp<ConcatOp>();
    if (!concat)
      return pull.b.make<TransposeOp>(pull.gradient, order);
    auto inputs = llvm::map_to_vector(concat.getInputs(), [&](Value input) {
      return pull.b.make<TransposeOp>(input, order);
    });
    return pull.b.make<ConcatOp>(inputs, llvm::find(order, axisOf(concat)) -
                                             order.begin());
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
  attachRule<StoredOp, PreparedOp>(
      context, [](Operation *, Pull pull) -> Pulled { return pull.gradient; });
}
