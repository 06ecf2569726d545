//===- InlinePTX.cpp - Instructions that NVVM lacks -----------------------===//

#include "InlinePTX.h"

using namespace mlir;

Operation *ferrule::updateAccumulators(ImplicitLocOpBuilder &b,
                                       Value accumulators, MemRefType type,
                                       const Twine &text, ValueRange others,
                                       bool overwrites) {
  size_t count = type.getNumElements();
  Type element = type.getElementType();
  assert(count > 1 && "LLVM returns a struct only for several results");
  SmallVector<Value> places;
  SmallVector<Value> arguments;
  std::string constraints =
      repeat(element.isF32() ? ",=f" : ",=r", count).substr(1);
  for (int64_t number : llvm::seq(static_cast<int64_t>(count))) {
    places.push_back(
        LLVM::GEPOp::create(b, accumulators.getType(), element, accumulators,
                            ValueRange(ThreadLowering::integer(b, number))));
    if (overwrites)
      continue;
    arguments.push_back(LLVM::LoadOp::create(b, element, places.back()));
    constraints += "," + std::to_string(number);
  }
  for (Value other : others) {
    arguments.push_back(other);
    constraints += other.getType().isInteger(64) ? ",l" : ",r";
  }
  Type all = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, element));
  Value updated = inlinePTX(b, all, text, constraints, arguments)->getResult(0);
  Operation *last = nullptr;
  for (auto [number, place] : llvm::enumerate(places))
    last = LLVM::StoreOp::create(
        b,
        LLVM::ExtractValueOp::create(b, updated, static_cast<int64_t>(number)),
        place);
  return last;
}

const char *ferrule::nameFactor(Type element) {
  if (element.isInteger())
    return element.isUnsignedInteger() ? "u8" : "s8";
  if (element.isFloat(8))
    return isa<Float8E5M2Type>(element) ? "e5m2" : "e4m3";
  if (element.isF32())
    return "tf32";
  return element.isF16() ? "f16" : "bf16";
}

void ferrule::requirePTX84(Operation *op) {
  op->getParentOfType<LLVM::LLVMFuncOp>().setTargetFeaturesAttr(
      LLVM::TargetFeaturesAttr::get(op->getContext(), "+ptx84"));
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
