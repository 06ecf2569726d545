//===- TileEpilogue.cpp - The ops after a product, on its tiles -----------===//

#include "TileEpilogue.h"

#include "dialects/Net/Epilogue.h"
#include "ferrule/Analysis/Dependents.h"

#include <numbers>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

Value ferrule::viewByAnchor(BlockBuilder &b, Value anchor, Value member,
                            Value tensor, ShapeRef shape,
                            function_ref<Index(IndexRef)> indexOf) {
  // From the tensor backwards, with a masked view for each slice on the way.
  SmallVector<OpOperand *> path = findPath(anchor, member);
  ArrayRef<OpOperand *> rest = path;
  ArrayRef<OpOperand *> span;
  ShapeRef own = shapeOf(tensor);
  bool isLast = true;
  auto takeSpan = [&] {
    const auto *slice = llvm::find_if(llvm::reverse(rest), [](OpOperand *use) {
                          return isa<net::SliceOp>(use->getOwner());
                        }).base();
    span = {slice, rest.end()};
    rest = rest.drop_back(span.size());
  };
  auto follow = [&](IndexSpace &space, IndexRef first) {
    Index index = space.simplify(first);
    for (OpOperand *use : span)
      index = passThrough(space, *use, index);
    return isLast ? unbroadcast(index, own) : index;
  };
  for (takeSpan(); !rest.empty(); takeSpan(), isLast = false) {
    auto slice = cast<net::SliceOp>(rest.consume_back()->getOwner());
    tensor = b.view(tensor, shapeOf(slice), Outside::Never, follow);
    tensor = b.view(tensor, shapeOf(slice.getInput()), Outside::Masked,
                    [&](IndexSpace &, IndexRef at) {
                      Index index(at);
                      for (auto [position, first] :
                           llvm::zip_equal(index, slice.getStart()))
                        position = position - first;
                      return index;
                    });
  }
  return b.view(tensor, shape, Outside::Never,
                [&](IndexSpace &space, IndexRef at) {
                  return follow(space, indexOf(at));
                });
}

Value ferrule::viewByProduct(BlockBuilder &b, const GemmOperands &product,
                             Value member, Value tensor) {
  Value result = product.shape.op->getResult(0);
  if (!product.patches)
    return b.compact(
        viewByAnchor(b, result, member, tensor,
                     {product.batches, product.rows, product.columns},
                     [&](IndexRef at) {
                       return product.getResultIndex(at[0], at[1], at[2]);
                     }),
        1, product.liveRows);
  // The rows of patches include their margins, which are no positions.
  ShapeRef positions = product.shape.positions.getExtents();
  Shape image{product.batches, product.columns};
  image.append(positions.begin(), positions.end());
  tensor = viewByAnchor(b, result, member, tensor, image, [&](IndexRef at) {
    AffineExpr row = linearize(b.getContext(), at.drop_front(2), positions);
    return product.getResultIndex(at[0], row, at[1]);
  });
  return b.view(tensor, {product.batches, product.rows, product.columns},
                Outside::Masked, [&](IndexSpace &, IndexRef at) {
                  Index index{at[0], at[2]};
                  index.append(delinearize(at[1], product.patches->grid));
                  return index;
                });
}

TileEpilogue::TileEpilogue(BlockBuilder &builder, ValueRange starts,
                           ValueRange ends,
                           function_ref<Value(Value, Value)> viewBy)
    : b(builder), starts(starts), ends(ends) {
  Block &body = *starts.front().getParentBlock();
  DenseSet<Value> members = findDependents(body, starts);
  DenseSet<Value> needed(llvm::from_range, ends);
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (Value result = op.getResult(0); !llvm::is_contained(starts, result) &&
                                        members.contains(result) &&
                                        needed.contains(result)) {
      needed.insert_range(op.getOperands());
      ops.insert(ops.begin(), &op);
    }
  for (Operation *op : ops)
    for (OpOperand &use : op->getOpOperands())
      if (!members.contains(use.get()) && !isSplat(use.get().getDefiningOp()))
        inputs[&use] = viewBy(op->getResult(0), b.getTensor(use.get()));
}

SmallVector<Value> TileEpilogue::loadInputs(IndexRef corner,
                                            RegistersType like) {
  return llvm::map_to_vector(llvm::make_second_range(inputs), [&](Value view) {
    return b.load(view, corner, like);
  });
}

/// The product that makes `value` for one reader, with no rounding in between.
static MulOp findFactors(Value value) {
  if (auto cast = value.getDefiningOp<CastOp>(); cast && cast.getRelaxed() &&
                                                 cast->hasOneUse() &&
                                                 isWideFloat(elementOf(cast)))
    value = cast.getInput();
  return value.hasOneUse() ? value.getDefiningOp<MulOp>() : nullptr;
}

Scalars TileEpilogue::compute(const Scalars &elements) {
  DenseMap<Value, Scalar> values;
  for (auto [start, element] : llvm::zip(starts, elements))
    values[start] = element;
  auto isGiven = [&](OpOperand &use) {
    return inputs.contains(&use) || use.get().getDefiningOp<MergeMomentsOp>();
  };
  auto get = [&](OpOperand &use) {
    if (const auto *input = inputs.find(&use); input != inputs.end())
      return elements[starts.size() + (input - inputs.begin())];
    if (auto splat = use.get().getDefiningOp<ConstantOp>())
      return Scalar::constant(b,
                              splat.getElements().getSplatValue<Attribute>());
    return values.at(use.get());
  };
  Location outer = b.getLoc();
  for (Operation *op : ops) {
    b.setLoc(op->getLoc());
    Scalars operands = llvm::map_to_vector(op->getOpOperands(), get);
    Scalar value = operands.front();
    // A scale and a shift, such as a batch norm's, make one FMA.
    auto scale = isa<AddOp>(op) ? findFactors(op->getOperand(0)) : nullptr;
    if (scale && llvm::is_contained(ops, scale) && value.isFloat() &&
        isGiven(scale.getRhsMutable()) &&
        (isGiven(op->getOpOperand(1)) || readsStatistics(scale)))
      value = fma(get(scale.getLhsMutable()), get(scale.getRhsMutable()),
                  operands[1]);
    else if (isApproximate && isa<ExpOp>(op))
      value = quickExp2(value * std::numbers::log2e);
    else if (auto elementwise = dyn_cast<Elementwise>(op))
      value = elementwise.compute(operands);
    values[op->getResult(0)] = value;
  }
  b.setLoc(outer);
  return llvm::map_to_vector(ends, [&](Value end) { return values.at(end); });
}

SmallVector<Value> TileEpilogue::apply(ValueRange tiles, ValueRange loaded) {
  if (starts.size() == 1 && llvm::none_of(ops, llvm::IsaPred<Elementwise>))
    return SmallVector<Value>(ends.size(), tiles.front());
  SmallVector<Value> all(tiles);
  llvm::append_range(all, loaded);
  return b.mapAll(all, [&](IndexRef, const Scalars &elements) {
    return compute(elements);
  });
}
