//===- LowerRegisters.cpp - Tiles in registers ----------------------------===//

#include "BlockLowering.h"

#include "../Summary.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

ArrayRef<SafeIndex> BlockLowering::listElements(RegistersType type) {
  auto [entry, isNew] =
      elements.try_emplace({b.getInsertionBlock(), type.getAsOpaquePointer()});
  AffineMap distribution = type.getDistribution();
  for (int64_t number : llvm::seq(isNew ? type.getRegisterCount() : 0)) {
    SafeIndex at{
        b.getSpace().apply(distribution, {team.thread, b.index(number)})};
    for (auto [position, extent] : llvm::zip_equal(at.index, type.getShape()))
      position = bound(position, extent, at.inside);
    entry->second.push_back(std::move(at));
  }
  return entry->second;
}

Scalar BlockLowering::read(Value tile, int64_t number) {
  const RegisterTile &held = registerTiles.at(tile);
  if (!held.buffer)
    return held.values[number];
  await(held.buffer);
  return load(b, held.buffer, b.index(number));
}

Scalars BlockLowering::read(Value tile) {
  return llvm::map_to_vector(
      llvm::seq(cast<RegistersType>(tile.getType()).getRegisterCount()),
      [&](int64_t number) { return read(tile, number); });
}

Scalars BlockLowering::pick(Operation *user, Value source,
                            ArrayRef<Index> wanted) {
  // Simplified expressions are unique, so equal elements have equal indices.
  DenseMap<std::pair<AffineExpr, AffineExpr>, int64_t> numbers;
  for (auto [number, at] :
       llvm::enumerate(listElements(cast<RegistersType>(source.getType()))))
    numbers.try_emplace({at.index[0], at.index[1]}, number);
  Scalars values;
  for (const Index &index : wanted) {
    Index simple = b.getSpace().simplify(index);
    auto found = numbers.find({simple[0], simple[1]});
    if (found == numbers.end()) {
      fail(user) << "needs elements that other threads hold; use "
                    "tile.block.convert";
      return {};
    }
    values.push_back(read(source, found->second));
  }
  return values;
}

//===----------------------------------------------------------------------===//
// Tiles that change in place
//===----------------------------------------------------------------------===//

void BlockLowering::fill(Value buffer, ArrayRef<Scalar> values) {
  for (auto [number, value] : llvm::enumerate(values))
    store(b, buffer, Write{b.index(number), value});
}

/// Whether `use` is the only one of its tile, and runs once each time that the
/// tile is made.
static bool isLastUse(OpOperand &use) {
  Operation *user = use.getOwner();
  Block *home = use.get().getParentBlock();
  while (user->getBlock() != home && isa<TakeOp>(user->getParentOp()))
    user = user->getParentOp();
  return use.get().hasOneUse() && user->getBlock() == home;
}

Value BlockLowering::takeBuffer(OpOperand &use) {
  Value tile = use.get();
  Value buffer = registerTiles.at(tile).buffer;
  if (buffer && isLastUse(use))
    return buffer;
  Scalars values = read(tile);
  buffer = AccumulatorOp::create(
      b, getBufferType(std::ssize(values), values.front().getValue().getType(),
                       Registers));
  fill(buffer, values);
  return buffer;
}

void BlockLowering::startCarrying(MutableArrayRef<OpOperand> initial,
                                  ValueRange arguments, ValueRange results) {
  for (auto [use, argument, result] :
       llvm::zip_equal(initial, arguments, results)) {
    auto type = dyn_cast<RegistersType>(result.getType());
    if (!type)
      continue;
    if (!isa<FloatType>(type.getElement()) &&
        !type.getElement().isInteger(32)) {
      fail(use.getOwner()) << "can carry only tiles of floats or of i32";
      return;
    }
    Value buffer = takeBuffer(use);
    registerTiles[argument] = {{}, buffer};
    registerTiles[result] = {{}, buffer};
  }
}

void BlockLowering::carry(ValueRange next, ValueRange arguments) {
  // All are read before any is written, since tiles may trade places.
  SmallVector<std::pair<Value, Scalars>> moves;
  for (auto [tile, argument] : llvm::zip_equal(next, arguments))
    if (Value buffer = registerTiles.lookup(argument).buffer;
        buffer && buffer != registerTiles.at(tile).buffer)
      moves.emplace_back(buffer, read(tile));
  for (auto &[buffer, values] : moves) {
    await(buffer);
    fill(buffer, values);
  }
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

void BlockLowering::lower(BlockZerosOp op) {
  registerTiles[op] = {
      Scalars(op.getType().getRegisterCount(),
              Scalar::constant(b, op.getType().getElement(), 0))};
}

/// A register's two elements are neighbours in the accumulators too. Its bits
/// pass for an f32, so that loops carry it like any other.
void BlockLowering::lower(BlockPackOp op) {
  Type element = op.getType().getElement();
  Scalars values = read(op.getInput());
  Scalars words;
  for (size_t first = 0; first < values.size(); first += 2) {
    SmallVector<Value, 2> pair;
    for (Scalar value : ArrayRef(values).slice(first, 2))
      pair.push_back(arith::TruncFOp::create(b, element, value.getValue()));
    Value word = vector::BitCastOp::create(
        b, VectorType::get(1, b.getF32Type()),
        vector::FromElementsOp::create(b, VectorType::get(2, element), pair));
    words.emplace_back(b, vector::ExtractOp::create(b, word, 0));
  }
  registerTiles[op] = {words};
}

void BlockLowering::lower(BlockExtractOp op) {
  SmallVector<Index> wanted;
  for (const SafeIndex &at : listElements(op.getType()))
    wanted.push_back(
        {at.index[0] + op.getCorner()[0], at.index[1] + op.getCorner()[1]});
  Scalars values = pick(op, op.getSource(), wanted);
  registerTiles[op] = {std::move(values)};
}

void BlockLowering::lower(BlockPermuteOp op) {
  SmallVector<Index> wanted;
  for (const SafeIndex &at : listElements(op.getType()))
    wanted.push_back(
        {at.index[0], b.getSpace().apply(op.getMap(), at.index[1]).front()});
  Scalars values = pick(op, op.getSource(), wanted);
  registerTiles[op] = {std::move(values)};
}

void BlockLowering::lower(BlockMapOp op) {
  ArrayRef<SafeIndex> own = listElements(cast<RegistersType>(op.getType(0)));
  SmallVector<Scalars> inputs;
  for (Value input : op.getInputs())
    inputs.push_back(
        pick(op, input, llvm::map_to_vector(own, [&](const SafeIndex &at) {
               return unbroadcast(
                   at.index, cast<RegistersType>(input.getType()).getShape());
             })));

  Block &body = *op.getBody();
  SmallVector<Scalars> results(op.getNumResults());
  for (auto [number, at] : llvm::enumerate(own)) {
    if (hasFailed)
      return;
    for (auto [argument, position] : llvm::zip(body.getArguments(), at.index))
      indices[argument] = position;
    for (auto [argument, input] :
         llvm::zip_equal(body.getArguments().drop_front(2), inputs))
      scalars[argument] = input[number].getValue();
    lowerBody(body);
    for (auto [result, yielded] :
         llvm::zip_equal(results, body.back().getOperands()))
      result.push_back(getScalar(yielded));
  }
  for (auto [result, values] : llvm::zip_equal(op.getResults(), results))
    registerTiles[result] = {values};
}

static Scalar combine(Combiner combiner, Scalar a, Scalar b) {
  if (combiner == Combiner::Sum)
    return a + b;
  return combiner == Combiner::Max ? maximum(a, b) : minimum(a, b);
}

void BlockLowering::lower(BlockReduceOp op) {
  Combiner combiner = op.getCombiner();
  int64_t axis = op.getAxis();
  // First a thread's own elements.
  DenseMap<AffineExpr, Scalars> parts;
  for (auto [at, value] : llvm::zip_equal(listElements(op.getInput().getType()),
                                          read(op.getInput())))
    parts[at.index[1 - axis]].push_back(value);
  Scalars totals;
  ArrayRef<SafeIndex> own = listElements(op.getType());
  for (const SafeIndex &at : own)
    totals.push_back(
        mergeInPairs(parts[at.index[1 - axis]], [&](Scalar x, Scalar y) {
          return combine(combiner, x, y);
        }));

  // Then the lanes that differ in a bit on which the other coordinate does not
  // depend.
  AffineMap distribution = op.getType().getDistribution();
  for (int64_t mask = 1; mask < warpSize; mask *= 2)
    if (distribution.compose({mask, 0}) == distribution.compose({0, 0}))
      for (Scalar &total : totals)
        total = combine(combiner, total, b.shuffle(total, mask));

  // A row lies within one warp, but a column crosses them all.
  if (axis == 0) {
    int64_t warps = team.threads / warpSize;
    int64_t columns = op.getType().getColumns();
    Value shared = b.allocateShared(warps * columns, b.getF32Type());
    SmallVector<Write> writes;
    for (auto [at, total] : llvm::zip_equal(own, totals))
      writes.push_back({team.warp * columns + at.index[1], total});
    syncTeam(); // An earlier iteration may still be reading.
    store(b, shared, writes, b.isBelow(team.thread % warpSize, 4));
    syncTeam();
    Reader reader(b, shared, false);
    for (auto [at, total] : llvm::zip_equal(own, totals)) {
      total = reader.read(at.index[1]);
      for (int64_t other : llvm::seq<int64_t>(1, warps))
        total = combine(combiner, total,
                        reader.read(at.index[1] + other * columns));
    }
  }
  registerTiles[op] = {totals};
}
