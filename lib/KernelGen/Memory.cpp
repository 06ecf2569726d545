//===- Memory.cpp - Loads and stores, as wide as alignment allows ---------===//

#include "Memory.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;

static Type elementOf(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getElementType();
}

/// The most elements in a vector whose start, for every thread, is a fixed
/// distance before `offset`.
static int64_t widestAccess(Value buffer, const IndexSpace::Sum &offset) {
  int64_t size = cast<MemRefType>(buffer.getType()).getNumElements();
  int64_t width = tile::vectorBytes / net::bytesOf(elementOf(buffer));
  while (!offset.stepsBy(width) || size % width != 0)
    width /= 2;
  return width;
}

/// `meaning` tells the kinds of bytes apart. By default they are conditions.
static Scalar fromStored(KernelBuilder &b, Value stored, Type meaning = {}) {
  if (stored.getType().isFloat(16) || stored.getType().isFloat(8))
    return {b, arith::ExtFOp::create(b, b.getF32Type(), stored)};
  if (!stored.getType().isInteger(8))
    return {b, stored};
  if (!meaning || meaning.isInteger(1))
    return {b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                                     arith::ConstantIntOp::create(b, 0, 8))};
  if (meaning.isUnsignedInteger())
    return {b, arith::ExtUIOp::create(b, b.getI32Type(), stored)};
  return {b, arith::ExtSIOp::create(b, b.getI32Type(), stored)};
}

static Value toStored(KernelBuilder &b, Value value, Type element) {
  if (value.getType().isInteger(1))
    return arith::ExtUIOp::create(b, element, value);
  if (element.isInteger(8))
    return arith::TruncIOp::create(b, element, value);
  if (element.isFloat(8))
    return b.createOrFold<arith::TruncFOp>(element, value);
  if (element.isFloat(16))
    return arith::TruncFOp::create(b, element, value);
  return value;
}

Reader::Lane Reader::locate(AffineExpr offset) {
  IndexSpace::Sum start = builder.getSpace().decompose(offset);
  int64_t width = widestAccess(buffer, start);
  int64_t number = llvm::mod(start.constant, width);
  start.constant -= number;
  return {builder.getSpace().compose(start), width, number};
}

Value Reader::loadVector(Lane lane, Scalar condition) {
  Type type = lane.width > 1 ? VectorType::get(lane.width, elementOf(buffer))
                             : elementOf(buffer);
  if (condition)
    return tile::LoadIfOp::create(builder, type, condition.getValue(), buffer,
                                  builder.materialize(lane.first));
  if (auto [copy, offset] = stashed.lookup(lane.first); copy)
    return tile::LoadOp::create(builder, type, copy,
                                builder.materialize(offset));
  auto [part, index] = builder.reach(buffer, lane.first, lane.width);
  return tile::LoadOp::create(builder, type, part, index, invariant);
}

Scalar Reader::read(AffineExpr offset, ArrayRef<Scalar> conditions) {
  Lane lane = locate(offset);
  SmallVector<const void *, 4> key{lane.first.getAsOpaquePointer()};
  for (Scalar condition : conditions)
    key.push_back(condition.getValue().getAsOpaquePointer());

  Value &loaded = vectors[key];
  if (!builder.isVisible(loaded))
    loaded =
        loadVector(lane, std::accumulate(conditions.begin(), conditions.end(),
                                         Scalar(), both));
  return fromStored(
      builder,
      lane.width > 1 ? vector::ExtractOp::create(builder, loaded, lane.number)
                     : loaded,
      meaning);
}

void Reader::stash(ArrayRef<AffineExpr> offsets) {
  int64_t width = tile::vectorBytes / net::bytesOf(elementOf(buffer));
  SetVector<AffineExpr> firsts;
  for (AffineExpr offset : offsets)
    if (Lane lane = locate(offset); lane.width == width)
      firsts.insert(lane.first);
  if (std::ssize(firsts) * width != std::ssize(offsets))
    return;

  // The threads' vectors lie side by side, and so in different banks.
  int64_t threads = builder.getThreadCount();
  Value copy =
      builder.allocateShared(std::ssize(offsets) * threads, elementOf(buffer));
  Scalar always = Scalar::constant(builder, builder.getI1Type(), 1);
  AffineExpr to = builder.getThreadId() * width;
  for (AffineExpr first : firsts) {
    auto [part, from] = builder.reach(buffer, first, width);
    tile::CopyAsyncOp::create(builder, always.getValue(), part, from, copy,
                              builder.materialize(to));
    stashed[first] = {copy, to};
    to = to + threads * width;
  }
}

Scalar ferrule::load(KernelBuilder &b, Value buffer, AffineExpr offset) {
  return fromStored(b, tile::LoadOp::create(b, elementOf(buffer), buffer,
                                            b.materialize(offset)));
}

static void storeVector(KernelBuilder &b, Value buffer, AffineExpr offset,
                        ArrayRef<Scalar> scalars) {
  Type element = elementOf(buffer);
  SmallVector<Value> values = llvm::map_to_vector(scalars, [&](Scalar scalar) {
    return toStored(b, scalar.getValue(), element);
  });
  Value value = values.front();
  if (values.size() > 1)
    value = vector::FromElementsOp::create(
        b, VectorType::get(std::ssize(values), element), values);
  auto [part, index] = b.reach(buffer, offset, std::ssize(values));
  tile::StoreOp::create(b, value, part, index);
}

void ferrule::store(KernelBuilder &b, Value buffer, ArrayRef<Write> writes,
                    Scalar condition) {
  IndexSpace &space = b.getSpace();
  DenseMap<AffineExpr, Scalar> pending;
  for (const Write &write : writes)
    pending[space.simplify(write.offset)] = write.value;

  b.when(condition, [&] {
    for (const Write &write : writes) {
      IndexSpace::Sum sum = space.decompose(write.offset);
      // Take the widest aligned vector around it that is all still to write.
      for (int64_t width = widestAccess(buffer, sum); width > 0; width /= 2) {
        auto offsets = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
          return space.compose(
              {sum.terms,
               sum.constant - llvm::mod(sum.constant, width) + lane});
        });
        if (!llvm::all_of(offsets,
                          [&](AffineExpr at) { return pending.contains(at); }))
          continue;
        Scalars values;
        for (AffineExpr at : offsets) {
          values.push_back(pending.at(at));
          pending.erase(at);
        }
        storeVector(b, buffer, offsets.front(), values);
      }
    }
  });
}

Scalar ferrule::isLastToArrive(KernelBuilder &b, Value counters,
                               AffineExpr team, int64_t count) {
  // The barriers extend one thread's release and acquire to its block.
  Value verdict = b.allocateShared(1, b.getI1Type());
  b.barrier();
  b.when(b.isBelow(b.getThreadId(), 1), [&] {
    Scalar ticket(
        b, tile::TicketOp::create(b, counters, b.materialize(team), count));
    store(b, verdict,
          Write{b.index(0), ticket.compare(arith::CmpFPredicate::OEQ,
                                           b.compute(b.index(count - 1)))});
  });
  b.barrier();
  return load(b, verdict, b.index(0));
}
