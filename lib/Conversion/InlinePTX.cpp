//===- InlinePTX.cpp - Instructions that NVVM lacks -----------------------===//

#include "InlinePTX.h"

using namespace mlir;

Operation *ferrule::updateAccumulators(ImplicitLocOpBuilder &b,
                                       Value accumulators, size_t count,
                                       const Twine &text, ValueRange others,
                                       bool overwrites) {
  assert(count > 1 && "LLVM returns a struct only for several results");
  SmallVector<Value> places;
  SmallVector<Value> arguments;
  std::string constraints = "=f" + repeat(",=f", count - 1);
  for (int64_t number : llvm::seq(static_cast<int64_t>(count))) {
    places.push_back(LLVM::GEPOp::create(
        b, accumulators.getType(), b.getF32Type(), accumulators,
        ValueRange(ThreadLowering::integer(b, number))));
    if (overwrites)
      continue;
    arguments.push_back(LLVM::LoadOp::create(b, b.getF32Type(), places.back()));
    constraints += "," + std::to_string(number);
  }
  for (Value other : others) {
    arguments.push_back(other);
    constraints += other.getType().isInteger(64) ? ",l" : ",r";
  }
  Type all = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, b.getF32Type()));
  Value updated = inlinePTX(b, all, text, constraints, arguments)->getResult(0);
  Operation *last = nullptr;
  for (auto [number, place] : llvm::enumerate(places))
    last = LLVM::StoreOp::create(
        b,
        LLVM::ExtractValueOp::create(b, updated, static_cast<int64_t>(number)),
        place);
  return last;
}

Value ferrule::toVector(ImplicitLocOpBuilder &b, Value words) {
  ArrayRef<Type> types = cast<LLVM::LLVMStructType>(words.getType()).getBody();
  Value vector =
      LLVM::PoisonOp::create(b, VectorType::get(std::ssize(types), types[0]));
  for (int64_t number : llvm::seq(std::ssize(types)))
    vector = LLVM::InsertElementOp::create(
        b, vector, LLVM::ExtractValueOp::create(b, words, number),
        ThreadLowering::integer(b, number));
  return vector;
}
