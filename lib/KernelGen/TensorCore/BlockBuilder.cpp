//===- BlockBuilder.cpp - A builder of a block's program ------------------===//

#include "BlockBuilder.h"

#include "ferrule/Analysis/Dependents.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

BlockBuilder::BlockBuilder(FuncOp func, KernelOp kernel)
    : KernelBuilder(func),
      variant(findVariant(*kernel.getBody(), kernel.getInvariant())) {
  Block &fused = *kernel.getBody();
  ValueRange arguments = func.getBody()->getArguments();
  func.setInvariant(kernel.getInvariant());
  for (auto [input, argument] : llvm::zip(fused.getArguments(), arguments)) {
    Value(argument).setType(input.getType());
    copies.map(input, argument);
  }
  for (auto [result, argument] :
       llvm::zip_equal(fused.back().getOperands(),
                       arguments.drop_front(fused.getNumArguments()))) {
    Value(argument).setType(result.getType());
    Value stored = argument;
    wholes.push_back(stored);
    if (auto place = result.getDefiningOp<PlaceOp>())
      stored = view(
          stored, shapeOf(place.getInput()), Outside::Never,
          [&](IndexSpace &, IndexRef at) { return Index{place.locate(at)}; });
    results.push_back(stored);
  }
  copyOps(fused, findEpilogue(fused));
  Anchors anchors(fused);
  if (Attending op = anchors.attention) {
    Block &region = *op.getBody();
    for (auto [argument, capture] :
         llvm::zip_equal(op.getCaptureArguments(), op.getCaptures()))
      copies.map(argument, copies.lookup(capture));
    copyOps(region, findDependents(region, region.getArguments().drop_back(
                                               op.getCaptures().size())));
  }
  // What a generator builds, it builds for its anchor.
  setLoc(anchors.attention ? anchors.attention.getLoc()
                           : anchors.contraction.getLoc());
}

void BlockBuilder::copyOps(Block &block, const DenseSet<Value> &except) {
  for (Operation &op : block.without_terminator())
    if (!except.contains(op.getResult(0)))
      clone(op, copies);
}

ValueRange BlockBuilder::enter(Region &region, TypeRange types) {
  return createBlock(&region, {}, types,
                     SmallVector<Location>(types.size(), getLoc()))
      ->getArguments();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

tile::RegistersType BlockBuilder::getRowType(int64_t columns, int64_t threads) {
  Shape shape{1, columns};
  return tile::RegistersType::get(
      shape, getF32Type(),
      tile::spreadInRuns(getContext(), shape, threads,
                         {.length = 1, .axis = 1, .threadAxis = 1}));
}

Value BlockBuilder::view(Value source, ShapeRef shape, Outside outside,
                         function_ref<Index(IndexSpace &, IndexRef)> indexOf) {
  IndexSpace space(getContext());
  Index dims = space.addDims(shape);
  Index renamed = IndexSpace::listAxes(dims);
  Index index = space.simplify(indexOf(space, dims));
  for (AffineExpr &position : index)
    position = position.replaceDims(renamed);
  return tile::ViewOp::create(
      *this, typeOf(source).clone(shape), source,
      AffineMap::get(shape.size(), 0, index, getContext()), outside);
}

Value BlockBuilder::compact(Value tensor, int64_t axis, const Box &box) {
  return box.isPrefix() ? tensor
                        : CompactOp::create(*this, tensor, axis,
                                            box.toAttribute(getContext()));
}

Value BlockBuilder::descriptor(Value tensor, const BulkAccess &access,
                               IndexRef domain, unsigned rank) {
  ArrayAttr formulas;
  if (!access.formulas.empty())
    formulas = getArrayAttr(llvm::map_to_vector(
        access.formulas, [&](const Extent &each) -> Attribute {
          return getStringAttr(each.spell());
        }));
  return DescriptorOp::create(
      *this, tensor,
      access.coordinates.compose(AffineMap::get(rank, 0, domain, getContext())),
      access.extents, access.strides, access.offset, access.first, access.last,
      access.steps, formulas);
}

Value BlockBuilder::window(Value shared, IndexRef corner, ShapeRef shape) {
  auto type = cast<SharedType>(shared.getType());
  if (type.getShape() == shape)
    return shared;
  return BlockWindowOp::create(
      *this, SharedType::get(shape, type.getElement(), type.getLayout()),
      shared, materialize(corner));
}

Value BlockBuilder::extract(Value tile, ShapeRef corner, ShapeRef shape) {
  RegistersType type = registersOf(tile);
  if (type.getShape() == shape)
    return tile;
  return BlockExtractOp::create(
      *this, RegistersType::get(shape, type.getElement(), type.getLayout()),
      tile, corner);
}

Value BlockBuilder::permute(Value tile, int64_t columns,
                            function_ref<AffineExpr(AffineExpr)> sourceOf) {
  RegistersType type = registersOf(tile);
  return BlockPermuteOp::create(
      *this,
      RegistersType::get({type.getRows(), columns}, type.getElement(),
                         type.getLayout()),
      tile, AffineMap::get(1, 0, sourceOf(getAffineDimExpr(0))));
}

Value BlockBuilder::load(Value source, IndexRef corner, RegistersType like,
                         bool padded) {
  auto shared = dyn_cast<SharedType>(source.getType());
  Type element =
      getComputeType(shared ? shared.getStorage() : elementOf(source));
  return BlockLoadOp::create(*this, like.withElement(element), source,
                             materialize(corner), padded);
}

Scalar BlockBuilder::read(Value tensor, IndexRef index) {
  return {*this, BlockReadOp::create(*this, getComputeType(elementOf(tensor)),
                                     tensor, materialize(index))};
}

Value BlockBuilder::describeResult(size_t number, const BulkAccess &access) {
  Index at = identityIndex(getContext(), 3);
  return descriptor(wholes[number], access, {at[0], at[1], index(0), at[2]}, 3);
}

Value BlockBuilder::allocStaging(const BulkAccess &access, ShapeRef shape) {
  Type element = elementOf(access.tensor);
  return alloc(SharedType::get(
      shape, element,
      SwizzledAttr::get(getContext(), shape.back() * bytesOf(element), false)));
}

void BlockBuilder::bulkStore(Value tile, Value descriptor, IndexRef corner,
                             Value staging, AffineExpr use) {
  SmallVector<Value> at = materialize(corner);
  BlockBulkStoreOp::create(*this, tile, descriptor, at, staging,
                           materialize(use));
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Value BlockBuilder::zeros(int64_t rows, int64_t columns, int64_t warpgroups,
                          Type element) {
  return BlockZerosOp::create(
      *this,
      RegistersType::get({rows, columns}, element ? element : getF32Type(),
                         MmaLayoutAttr::get(getContext(), warpgroups)));
}

Value BlockBuilder::pack(Value tile, Type element) {
  return BlockPackOp::create(*this, registersOf(tile).withElement(element),
                             tile);
}

SmallVector<Value>
BlockBuilder::mapAll(ValueRange inputs,
                     function_ref<Scalars(IndexRef, const Scalars &)> body) {
  // The results' types are known only from the body, so that is built first, in
  // an op that has none.
  RegistersType like = registersOf(inputs.front());
  auto draft = BlockMapOp::create(*this, TypeRange(), inputs);
  SmallVector<Type> types(2, getI32Type());
  for (Value input : inputs)
    types.push_back(registersOf(input).getElement());
  ValueRange arguments = enter(draft.getRegion(), types);
  Index at{track(arguments[0], like.getRows()),
           track(arguments[1], like.getColumns())};
  SmallVector<Value> values = unwrap(body(at, wrap(arguments.drop_front(2))));
  tile::YieldOp::create(*this, values);

  setInsertionPointAfter(draft);
  auto op = BlockMapOp::create(*this,
                               llvm::map_to_vector(values,
                                                   [&](Value value) -> Type {
                                                     return like.withElement(
                                                         value.getType());
                                                   }),
                               inputs);
  op.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return op.getResults();
}

Value BlockBuilder::map(ValueRange inputs,
                        function_ref<Scalar(const Scalars &)> body) {
  return mapAll(inputs,
                [&](IndexRef, const Scalars &elements) {
                  return Scalars{body(elements)};
                })
      .front();
}

Value BlockBuilder::maskColumns(Value tile, AffineExpr first, const Extent &end,
                                double filler) {
  std::optional<int64_t> fixed = end.getConstant();
  if (getSpace().getRange(first).max + registersOf(tile).getColumns() <= fixed)
    return tile;
  // One subtraction serves all of a thread's columns.
  Scalar left = fixed ? Scalar() : getSize(end) - compute(first);
  return mapAll(tile,
                [&](IndexRef at, const Scalars &elements) {
                  return Scalars{selectIf(fixed ? isBelow(first + at[1], *fixed)
                                                : compute(at[1]) < left,
                                          elements[0], filler)};
                })
      .front();
}

Value BlockBuilder::reduce(Combiner combiner, Value tile, int64_t axis) {
  RegistersType type = registersOf(tile);
  Shape shape(type.getShape());
  shape[axis] = 1;
  return BlockReduceOp::create(
      *this, RegistersType::get(shape, type.getElement(), type.getLayout()),
      combiner, tile, axis);
}

//===----------------------------------------------------------------------===//
// Pipelines
//===----------------------------------------------------------------------===//

Value BlockBuilder::pipeline(int64_t stages, ArrayRef<Type> tiles, bool once) {
  return PipelineOp::create(
      *this, PipelineType::get(getContext(), stages, tiles), once);
}

void BlockBuilder::specialize(const WarpRoles &roles, bool main,
                              function_ref<void()> consumers,
                              function_ref<void(AffineExpr)> producers) {
  auto op =
      SpecializeOp::create(*this, roles.consumers, roles.producers,
                           main && roles.sharesRegisters()
                               ? getDenseI64ArrayAttr({roles.consumerRegisters,
                                                       roles.producerRegisters})
                               : nullptr);
  InsertionGuard guard(*this);
  enter(op.getConsumerRole(), {});
  consumers();
  Value team = enter(op.getProducerRole(), getI32Type()).front();
  producers(track(team, std::max<int64_t>(roles.producers, 1)));
}

void BlockBuilder::produce(Value pipeline, AffineExpr iteration,
                           function_ref<void(ValueRange)> body, bool early) {
  auto op = ProduceOp::create(*this, pipeline, materialize(iteration), early);
  InsertionGuard guard(*this);
  body(enter(op.getRegion(), op.getPipeline().getType().getTiles()));
}

Value BlockBuilder::consume(Value pipeline, AffineExpr first, AffineExpr count,
                            Value carried,
                            function_ref<Value(ValueRange, Value)> body) {
  Value start = materialize(first);
  auto op = ConsumeOp::create(*this, carried.getType(), pipeline, start,
                              materialize(count), carried);
  SmallVector<Type> types{getI32Type()};
  llvm::append_range(types, op.getPipeline().getType().getTiles());
  types.push_back(carried.getType());
  InsertionGuard guard(*this);
  ValueRange arguments = enter(op.getRegion(), types).drop_front();
  tile::YieldOp::create(*this, body(arguments.drop_back(), arguments.back()));
  return op.getResult(0);
}

BlockBuilder::Tiles
BlockBuilder::takeAll(Value pipeline, AffineExpr iteration,
                      function_ref<Tiles(ValueRange)> body) {
  // As for a map, the results' types are known only from the body.
  Value number = materialize(iteration);
  auto draft = TakeOp::create(*this, TypeRange(), pipeline, number);
  Tiles tiles =
      body(enter(draft.getRegion(), draft.getPipeline().getType().getTiles()));
  tile::YieldOp::create(*this, tiles);
  setInsertionPointAfter(draft);
  auto op =
      TakeOp::create(*this, ValueRange(tiles).getTypes(), pipeline, number);
  op.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return op.getResults();
}

Value BlockBuilder::take(Value pipeline, AffineExpr iteration,
                         function_ref<Value(Value)> body) {
  return takeAll(pipeline, iteration,
                 [&](ValueRange stage) { return Tiles{body(stage.front())}; })
      .front();
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

BlockBuilder::Tiles
BlockBuilder::fold(AffineExpr count, ValueRange carried,
                   function_ref<Tiles(AffineExpr, ValueRange)> body) {
  return unwrap(
      loop(count, wrap(carried), [&](AffineExpr number, const Scalars &own) {
        return wrap(body(number, unwrap(own)));
      }));
}

BlockBuilder::Tiles BlockBuilder::choose(Scalar condition, ValueRange tiles,
                                         function_ref<Tiles()> otherwise) {
  return unwrap(branch(
      condition, tiles.front().getType(), tiles.size(),
      [&] { return wrap(tiles); }, [&] { return wrap(otherwise()); }));
}
