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

static Scalar fromStored(KernelBuilder &b, Value stored) {
  if (stored.getType().isInteger(8))
    stored = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                                   arith::ConstantIntOp::create(b, 0, 8));
  else if (stored.getType().isFloat(16))
    stored = arith::ExtFOp::create(b, b.getF32Type(), stored);
  return {b, stored};
}

static Value toStored(KernelBuilder &b, Scalar scalar, Type element) {
  if (element.isInteger(8))
    return arith::ExtUIOp::create(b, element, scalar.getValue());
  if (element.isFloat(16))
    return arith::TruncFOp::create(b, element, scalar.getValue());
  return scalar.getValue();
}

Scalar Reader::read(AffineExpr offset, ArrayRef<Scalar> conditions) {
  IndexSpace::Sum start = builder.getSpace().decompose(offset);
  int64_t width = widestAccess(buffer, start);
  int64_t lane = llvm::mod(start.constant, width);
  start.constant -= lane;
  AffineExpr first = builder.getSpace().compose(start);
  SmallVector<const void *, 4> key{first.getAsOpaquePointer()};
  for (Scalar condition : conditions)
    key.push_back(condition.getValue().getAsOpaquePointer());

  Value &loaded = vectors[key];
  if (!builder.isVisible(loaded)) {
    Type type = width > 1 ? VectorType::get(width, elementOf(buffer))
                          : elementOf(buffer);
    Value index = builder.materialize(first);
    if (Scalar all = std::accumulate(conditions.begin(), conditions.end(),
                                     Scalar(), both))
      loaded =
          tile::LoadIfOp::create(builder, type, all.getValue(), buffer, index);
    else
      loaded = tile::LoadOp::create(builder, type, buffer, index, invariant);
  }
  return fromStored(builder,
                    width > 1 ? vector::ExtractOp::create(builder, loaded, lane)
                              : loaded);
}

Scalar ferrule::load(KernelBuilder &b, Value buffer, AffineExpr offset) {
  return fromStored(b, tile::LoadOp::create(b, elementOf(buffer), buffer,
                                            b.materialize(offset)));
}

static void storeVector(KernelBuilder &b, Value buffer, AffineExpr offset,
                        ArrayRef<Scalar> scalars) {
  Type element = elementOf(buffer);
  SmallVector<Value> values = llvm::map_to_vector(
      scalars, [&](Scalar scalar) { return toStored(b, scalar, element); });
  Value value = values.front();
  if (values.size() > 1)
    value = vector::FromElementsOp::create(
        b, VectorType::get(std::ssize(values), element), values);
  tile::StoreOp::create(b, value, buffer, b.materialize(offset));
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
