//===- Describe.cpp - IR in the terms that users and the runtime know -----===//

#include "ferrule/Analysis/Describe.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/Path.h"

#include <set>

using namespace mlir;

std::string ferrule::describe(Location loc) {
  llvm::SmallSetVector<StringRef, 4> names;
  std::set<unsigned> lines;
  StringRef file;
  loc->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part))
      names.insert(name.getName());
    if (auto place = dyn_cast<FileLineColRange>(part)) {
      file = llvm::sys::path::filename(place.getFilename());
      lines.insert(place.getStartLine());
    }
    return WalkResult::advance();
  });
  if (!names.empty())
    return llvm::interleaved(names).str();
  if (lines.empty())
    return "an unknown place";
  return (file + ":" + llvm::interleaved(lines, ",").str()).str();
}

ferrule::DType ferrule::toDType(Type element) {
  if (element.isF32())
    return DType::F32;
  if (element.isF16())
    return DType::F16;
  if (element.isBF16())
    return DType::BF16;
  if (element.isFloat(8))
    return isa<Float8E5M2Type>(element) ? DType::F8E5M2 : DType::F8E4M3;
  if (element.isInteger(8))
    return element.isUnsignedInteger() ? DType::U8 : DType::I8;
  if (element.isInteger(64))
    return DType::I64;
  return element.isInteger(32) ? DType::I32 : DType::Bool;
}

ferrule::TensorType ferrule::toTensorType(Type type) {
  auto shaped = cast<ShapedType>(type);
  return {toDType(shaped.getElementType()), shaped.getShape().vec()};
}

ferrule::Tensor ferrule::toTensor(ElementsAttr constant) {
  Tensor tensor(toTensorType(constant.getType()));
  auto next = tensor.data.begin();
  for (Attribute element : constant.getValues<Attribute>()) {
    auto number = dyn_cast<FloatAttr>(element);
    uint64_t bits = (number ? number.getValue().bitcastToAPInt()
                            : cast<IntegerAttr>(element).getValue())
                        .getZExtValue();
    next = llvm::copy(
        std::as_bytes(std::span(&bits, 1)).first(getBytes(tensor.type.element)),
        next);
  }
  return tensor;
}

StringRef ferrule::findPhase(Location loc) {
  StringRef phase = "forward";
  loc->walk([&](Location part) {
    auto name = dyn_cast<NameLoc>(part);
    if (!name || !llvm::is_contained<StringRef>(
                     {"backward", "optimiser", "loss"}, name.getName()))
      return WalkResult::advance();
    phase = name.getName();
    return WalkResult::interrupt();
  });
  return phase;
}
