//===- Parts.cpp - Ops that share one op's work among kernels -------------===//

#include "dialects/Net/Net.h"

using namespace mlir;
using namespace ferrule::net;

//===----------------------------------------------------------------------===//
// Moments
//===----------------------------------------------------------------------===//

LogicalResult MomentsOp::inferReturnTypes(MLIRContext *context, ErrorLoc loc,
                                          Adaptor op,
                                          SmallVectorImpl<Type> &types) {
  Shape shape(shapeOf(op.getInput()));
  auto length = static_cast<int64_t>(op.getLength());
  if (shape.empty() || shape.back() % length != 0)
    return emitOptionalError(loc, "'length' must divide the last axis");
  shape.back() /= length;
  shape.push_back(op.getCentered() ? 2 : 1);
  return inferTensor(loc, shape, Float32Type::get(context), types);
}

LogicalResult MergeMomentsOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  Value moments = op.getMoments();
  Shape shape(shapeOf(moments));
  if (shape.size() < 2 || shape.pop_back_val() > 2 ||
      !elementOf(moments).isF32())
    return emitOptionalError(loc, "it takes the result of a net.moments");
  shape.back() = 1;
  types.append(2, typeOf(moments).clone(shape));
  return verifyEpsilon(loc, op.getEpsilon());
}

static Value buildMean(ImplicitLocOpBuilder &b, Value x) {
  return ReduceOp::create(b, ReduceKind::Mean, x, ShapeRef{-1},
                          /*keep_dims=*/true);
}

static Value buildMeanSquare(ImplicitLocOpBuilder &b, Value x) {
  return buildMean(b, MulOp::create(b, x, x));
}

SmallVector<Value> MomentsOp::decompose(ImplicitLocOpBuilder &b,
                                        ValueRange operands) {
  Shape shape(shapeOf(*this));
  shape.back() = static_cast<int64_t>(getLength());
  Value x = ReshapeOp::create(b, typeOf(getInput()).clone(shape), operands[0]);
  x = CastOp::create(b, x.getType(), x, /*relaxed=*/false);
  x = CastOp::create(b, getType().clone(shape), x, /*relaxed=*/false);
  if (!getCentered())
    return {buildMeanSquare(b, x)};
  Value mean = buildMean(b, x);
  Value variance = buildMeanSquare(b, SubOp::create(b, x, mean));
  return {ConcatOp::create(b, ValueRange{mean, variance}, shape.size() - 1)};
}

SmallVector<Value> MergeMomentsOp::decompose(ImplicitLocOpBuilder &b,
                                             ValueRange operands) {
  RankedTensorType type = typeOf(getMoments());
  auto takeMoment = [&](int64_t number) -> Value {
    Shape shape(type.getShape());
    Shape start(shape.size());
    shape.back() = 1;
    start.back() = number;
    return ReshapeOp::create(
        b, type.clone(type.getShape().drop_back()),
        SliceOp::create(b, type.clone(shape), operands[0], start, nullptr));
  };
  Value variance = buildMean(b, takeMoment(type.getShape().back() - 1));
  Value mean = BroadcastOp::create(b, variance.getType(),
                                   buildNumber(b, b.getF32Type(), 0));
  if (type.getShape().back() == 2) {
    Value means = takeMoment(0);
    mean = buildMean(b, means);
    variance = AddOp::create(b, variance,
                             buildMeanSquare(b, SubOp::create(b, means, mean)));
  }
  auto number = [&](double value) {
    return buildNumber(b, b.getF32Type(), value);
  };
  Value scale = RsqrtOp::create(
      b, AddOp::create(b, variance, number(getEpsilon().convertToDouble())));
  if (type.getShape().back() == 1)
    return {scale, mean};
  Value least =
      MulOp::create(b, MulOp::create(b, mean, number(flatness)), mean);
  Value isFlat = CompareOp::create(b, Comparison::Le, variance, least);
  return {SelectOp::create(b, isFlat, number(0), scale), mean};
}

//===----------------------------------------------------------------------===//
// Moments of tiles
//===----------------------------------------------------------------------===//

LogicalResult TileMomentsOp::inferReturnTypes(MLIRContext *context,
                                              ErrorLoc loc, Adaptor op,
                                              SmallVectorImpl<Type> &types) {
  ShapeRef shape = shapeOf(op.getInput());
  ShapeRef grid = op.getGrid();
  if (shape.size() != grid.size() + 2 ||
      !llvm::all_of_zip(shape.drop_front().drop_back(), grid,
                        std::less_equal()))
    return emitOptionalError(loc, "'grid' must cover the positions");
  auto rows = static_cast<int64_t>(op.getRows());
  auto columns = static_cast<int64_t>(op.getColumns());
  if (shape.back() % columns != 0)
    return emitOptionalError(loc, "'columns' must divide the channels");
  Shape padded{shape.front()};
  llvm::append_range(padded, grid);
  if (!isWithinLimits(padded))
    return emitOptionalError(loc, "'grid' is too large");
  int64_t imageRows = llvm::product_of(grid);
  if (shape.front() > 1 && imageRows < rows)
    return emitOptionalError(loc, "a tile may reach into two images at most");
  return inferTensor(loc,
                     {shape.back() / columns,
                      llvm::divideCeilSigned(shape.front() * imageRows, rows),
                      shape.front() > 1 && imageRows % rows != 0 ? 2 : 1, 3},
                     Float32Type::get(context), types);
}

int64_t TileMomentsOp::getSideCount() { return shapeOf(*this)[2]; }

LogicalResult
MergeTileMomentsOp::inferReturnTypes(MLIRContext *context, ErrorLoc loc,
                                     Adaptor op, SmallVectorImpl<Type> &types) {
  Shape shape(shapeOf(op.getMoments()));
  int64_t rank = std::ssize(shape);
  if (failed(verifyAxes(loc, op.getAxes(), rank)))
    return failure();
  for (int64_t axis : op.getAxes())
    shape[resolveAxis(axis, rank)] = 1;
  if (shape.empty() || shape.back() != 3 || !elementOf(op.getMoments()).isF32())
    return emitOptionalError(loc, "it takes three numbers of f32 for a tile");
  return inferTensor(loc, shape, Float32Type::get(context), types);
}

/// The sum along `axes` of `x`, with `weights`.
static Value buildWeightedSum(ImplicitLocOpBuilder &b, Value x, Value weights,
                              ShapeRef axes) {
  return ReduceOp::create(b, ReduceKind::Sum, MulOp::create(b, x, weights),
                          axes, /*keep_dims=*/true);
}

SmallVector<Value> TileMomentsOp::decompose(ImplicitLocOpBuilder &b,
                                            ValueRange operands) {
  Index at = identityIndex(b.getContext(), 4);
  AffineExpr first = at[1] * getTileRows();
  AffineExpr image = first.floorDiv(getImageRows()) + at[2];
  AffineExpr row = first + at[3].floorDiv(getTileColumns());
  AffineExpr channel = at[0] * getTileColumns() + at[3] % getTileColumns();
  auto remap = [&](Value x, ShapeRef shape, IndexRef index) -> Value {
    return RemapOp::create(
        b, getType().clone(shape), x,
        AffineMap::get(shape.size(), 0, index, b.getContext()), APFloat(0.0));
  };
  auto cutIntoTiles = [&](Value x) {
    Index padded = delinearize(at[1], getGrid());
    padded.insert(padded.begin(), at[0]);
    padded.push_back(at[2]);
    x = remap(x, {shapeOf(x).front(), getImageRows(), shapeOf(x).back()},
              padded);
    Shape tiles(shapeOf(*this));
    tiles.back() = getTileRows() * getTileColumns();
    return remap(x, tiles, {image, row - image * getImageRows(), channel});
  };
  RankedTensorType wide = getType().clone(shapeOf(getInput()));
  Value one = buildNumber(b, b.getF32Type(), 1);
  Value x = CastOp::create(b, getInput().getType(), operands[0], false);
  x = cutIntoTiles(CastOp::create(b, wide, x, /*relaxed=*/false));
  Value mask = cutIntoTiles(BroadcastOp::create(b, wide, one));

  Value count = buildWeightedSum(b, one, mask, {3});
  auto average = [&](Value terms) -> Value {
    return DivOp::create(b, buildWeightedSum(b, terms, mask, {3}),
                         MaxOp::create(b, count, one));
  };
  Value mean = average(x);
  Value deviations = SubOp::create(b, x, mean);
  Value variance = average(MulOp::create(b, deviations, deviations));
  return {ConcatOp::create(b, ValueRange{count, mean, variance}, 3)};
}

SmallVector<Value> MergeTileMomentsOp::decompose(ImplicitLocOpBuilder &b,
                                                 ValueRange operands) {
  auto takeMoment = [&](int64_t number) -> Value {
    Shape shape(shapeOf(getMoments()));
    Shape start(shape.size());
    shape.back() = 1;
    start.back() = number;
    return SliceOp::create(b, getType().clone(shape), operands[0], start,
                           nullptr);
  };
  Value counts = takeMoment(0);
  Value total = ReduceOp::create(b, ReduceKind::Sum, counts, getAxes(),
                                 /*keep_dims=*/true);
  auto average = [&](Value terms) -> Value {
    return DivOp::create(b, buildWeightedSum(b, terms, counts, getAxes()),
                         total);
  };
  Value mean = average(takeMoment(1));
  Value gaps = SubOp::create(b, takeMoment(1), mean);
  Value variance =
      average(AddOp::create(b, takeMoment(2), MulOp::create(b, gaps, gaps)));
  return {ConcatOp::create(b, ValueRange{mean, average(gaps), variance},
                           rankOf(mean) - 1)};
}

LogicalResult PrenormalizeOp::inferReturnTypes(MLIRContext *, ErrorLoc loc,
                                               Adaptor op,
                                               SmallVectorImpl<Type> &types) {
  types.push_back(op.getInput().getType());
  return success(succeeded(verifyAxes(loc, -1, rankOf(op.getInput()))) &&
                 succeeded(verifyEpsilon(loc, op.getEpsilon())));
}

SmallVector<Value> PrenormalizeOp::decompose(ImplicitLocOpBuilder &b,
                                             ValueRange operands) {
  return {NormalizeOp::create(b, operands[0], ShapeRef{-1}, getEpsilon(),
                              getCentered())};
}

//===----------------------------------------------------------------------===//
// Parts of one buffer
//===----------------------------------------------------------------------===//

AffineExpr PlaceOp::locate(IndexRef index) {
  AffineExpr offset = getAffineConstantExpr(getAt(), getContext());
  for (auto [position, stride] : llvm::zip_equal(index, getStrides()))
    offset = offset + position * stride;
  return offset;
}

LogicalResult PlaceOp::verify() {
  if (rankOf(*this) != 1 || std::ssize(getStrides()) != rankOf(getInput()))
    return emitOpError("needs a stride for each axis, and a result of rank 1");
  int64_t span = 1;
  for (auto [extent, stride] :
       llvm::reverse(llvm::zip_equal(shapeOf(getInput()), getStrides()))) {
    if (extent > 1 && (stride < span || !llvm::isInt<32>(extent)))
      return emitOpError("needs strides that keep the elements in order");
    span += (extent - 1) * stride;
  }
  if (getAt() + span > sizeOf(*this))
    return emitOpError("reaches beyond its result");
  return success();
}

PlaceOp ferrule::net::findPlace(Value value) {
  return value.getDefiningOp<FusionOp>()
             ? getYielded(cast<OpResult>(value)).getDefiningOp<PlaceOp>()
             : nullptr;
}

/// How many elements `op` writes in a row, if it does so at every `pitch`.
static std::optional<int64_t> countColumns(PlaceOp op, int64_t pitch) {
  int64_t run = 1;
  int64_t rows = 1;
  for (auto [extent, stride] :
       llvm::reverse(llvm::zip_equal(shapeOf(op.getInput()), op.getStrides())))
    if (extent == 1 || (rows == 1 && stride == run && run < pitch))
      run *= extent;
    else if (stride == rows * pitch)
      rows *= extent;
    else
      return std::nullopt;
  return rows * pitch == sizeOf(op) ? std::optional(run) : std::nullopt;
}

LogicalResult OverlayOp::verifyParts() {
  SmallVector<PlaceOp> places;
  for (Value part : getParts()) {
    places.push_back(findPlace(part));
    if (!places.back() || sizeOf(part) != sizeOf(*this))
      return emitOpError(
          "takes only what fusions place in a tensor of its size");
  }
  // The first part ends its row where the second starts.
  int64_t rows = places.size() < 2 || places[1].getAt() == 0
                     ? 1
                     : sizeOf(places[0].getInput()) / places[1].getAt();
  int64_t pitch = sizeOf(*this) / std::max<int64_t>(rows, 1);
  int64_t end = 0;
  bool follows = llvm::all_of(places, [&](PlaceOp place) {
    std::optional<int64_t> run = countColumns(place, pitch);
    return run && std::exchange(end, end + *run) == place.getAt();
  });
  if (!follows || end != pitch)
    return emitOpError("needs parts that lie side by side, and fill it");
  return success();
}
