//===- Draft.cpp - A random program as it grows ---------------------------===//

#include "Draft.h"

#include "ferrule/Fuzz/Fuzz.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;
using namespace ferrule::net;

Draft::Draft(MLIRContext &context, uint64_t seed)
    : ImplicitLocOpBuilder(UnknownLoc::get(&context), &context), dice(seed),
      isOnIntegers(fuzz::isOnIntegers(seed)),
      module(ModuleOp::create(getLoc())) {
  setInsertionPointToEnd(module->getBody());
  model = func::FuncOp::create(*this, "main", getFunctionType({}, {}));
  setInsertionPointToEnd(model.addEntryBlock());
  mainType = dice.oneIn(2) ? getF32Type() : drawFloatType();

  bool hasLongRows = dice.oneIn(16);
  maxElements = hasLongRows ? 60000 : 8000;
  Shape shape = drawShape(dice.between(0, 5), dice.among({30, 300, 3000}));
  if (hasLongRows)
    shape = {dice.between(1, 2), 1, dice.between(16385, 24000)};
  makeInput(RankedTensorType::get(shape, mainType));
}

int64_t Draft::drawExtent(int64_t most) {
  int64_t extent =
      dice.among({1,  1,  2,  2,  3,  3,  4,  4,  5,  6,  7,  8,  8,   9,  11,
                  12, 13, 16, 17, 24, 31, 32, 33, 48, 64, 67, 96, 128, 257});
  return extent <= most ? extent : dice.between(1, std::max<int64_t>(most, 1));
}

Shape Draft::drawShape(int64_t rank, int64_t mostElements) {
  Shape shape;
  while (std::ssize(shape) < rank)
    shape.push_back(drawExtent(mostElements / llvm::product_of(shape)));
  dice.shuffle(shape);
  return shape;
}

Type Draft::drawFloatType() {
  return dice.among(
      std::array<Type, 3>{getF32Type(), getF16Type(), getBF16Type()});
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

Value Draft::makeInput(RankedTensorType type) {
  return values.emplace_back(model.front().addArgument(type, getLoc()));
}

Value Draft::makeWeight(RankedTensorType type) {
  if (dice.oneIn(3))
    for (WeightOp shared : model.getOps<WeightOp>())
      if (shared.getType() == type)
        return shared;
  std::string name = "weight" + std::to_string(weightCount++);
  if (dice.oneIn(6))
    return StateOp::create(*this, type, name, nullptr);
  return WeightOp::create(*this, type, name);
}

Value Draft::makeConstant(RankedTensorType type) {
  SmallVector<Attribute> elements(
      type.getNumElements() > 24 || dice.oneIn(2) ? 1 : type.getNumElements());
  for (Attribute &element : elements)
    element = toElement(type.getElementType(),
                        type.getElementType().isInteger(1)
                            ? static_cast<double>(dice.between(0, 1))
                            : static_cast<double>(dice.between(-8, 8)) /
                                  (isOnIntegers ? 1 : 4));
  return ConstantOp::create(*this, type,
                            DenseElementsAttr::get(type, elements));
}

Value Draft::makeParameter(ShapeRef shape, Type element) {
  auto type = RankedTensorType::get(shape, element);
  if (dice.oneIn(6))
    return model.front().addArgument(type, getLoc());
  return dice.oneIn(8) ? makeConstant(type) : makeWeight(type);
}

Value Draft::makeSource(ShapeRef shape, Type element) {
  auto type = RankedTensorType::get(shape, element);
  if (dice.oneIn(2))
    return makeInput(type);
  return values.emplace_back(dice.oneIn(2) ? makeConstant(type)
                                           : makeWeight(type));
}

Value Draft::pick() {
  auto floats = llvm::filter_to_vector(
      values, [](Value value) { return isWideFloat(elementOf(value)); });
  return dice.oneIn(4) ? dice.among(floats) : floats.back();
}

Value Draft::pickOfRank(int64_t least, int64_t most) {
  Value value = pick();
  if (rankOf(value) >= least && rankOf(value) <= most)
    return value;
  return reshapeToRank(value, dice.between(least, most));
}

Value Draft::pickPartner(Value other) {
  auto alike = llvm::filter_to_vector(values, [&](Value value) {
    return sizeOf(value) == sizeOf(other) ||
           succeeded(
               broadcastShapes(std::nullopt, shapeOf(value), shapeOf(other)));
  });
  if (!alike.empty() && dice.oneIn(2)) {
    Value old = convert(dice.among(alike), elementOf(other));
    return sizeOf(old) == sizeOf(other) ? reshape(old, shapeOf(other)) : old;
  }
  Shape shape(shapeOf(other).take_back(dice.between(0, rankOf(other))));
  for (int64_t &extent : shape)
    if (dice.oneIn(3))
      extent = extent == 1 ? drawExtent(5) : 1;
  return makeSource(shape, elementOf(other));
}

Value Draft::reshape(Value value, ShapeRef shape) {
  if (shapeOf(value) == shape)
    return value;
  return ReshapeOp::create(*this, typeOf(value).clone(shape), value);
}

Value Draft::reshapeToRank(Value value, int64_t rank) {
  Shape shape{sizeOf(value)};
  while (std::ssize(shape) < rank) {
    shape.push_back(dice.divisorOf(shape.front(), 16));
    shape.front() /= shape.back();
  }
  dice.shuffle(shape);
  return reshape(value, shape);
}

Value Draft::convert(Value value, Type element) {
  if (elementOf(value) == element)
    return value;
  return CastOp::create(*this, typeOf(value).clone(element), value);
}

Value Draft::makePositive(Value value) {
  RankedTensorType scalar = typeOf(value).clone(ShapeRef());
  Value half = ConstantOp::create(
      *this, scalar,
      DenseElementsAttr::get(scalar,
                             Attribute(getFloatAttr(elementOf(value), 0.5))));
  return AddOp::create(*this, AbsOp::create(*this, value), half);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

Value Draft::tryAdd(StringRef name, ArrayRef<Value> operands,
                    const Attributes &attributes, Type type) {
  OperationState state(getLoc(), ("net." + name).str());
  SmallVector<int32_t> counts;
  for (Value operand : operands) {
    counts.push_back(operand ? 1 : 0);
    if (operand)
      state.addOperands(operand);
  }
  if (state.name.hasTrait<OpTrait::AttrSizedOperandSegments>())
    state.addAttribute("operandSegmentSizes", getDenseI32ArrayAttr(counts));
  for (auto [key, value] : attributes)
    if (value)
      state.addAttribute(key, value);
  state.addTypes(type ? type : operands.front().getType());

  // The op's own rules decide whether the draw was valid.
  OwningOpRef<Operation *> op = Operation::create(state);
  if (auto inferring = dyn_cast<InferTypeOpInterface>(*op);
      inferring && !type) {
    SmallVector<Type> inferred;
    if (failed(inferring.inferReturnTypes(
            getContext(), std::nullopt, op->getOperands(),
            op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {},
            inferred)))
      return nullptr;
    op->getResult(0).setType(inferred.front());
  }
  if (sizeOf(op->getResult(0)) > maxElements)
    return nullptr;
  return values.emplace_back(insert(op.release())->getResult(0));
}

Value Draft::fitTo(Value value, RankedTensorType type) {
  value = convert(value, type.getElementType());
  if (sizeOf(value) == type.getNumElements())
    return reshape(value, type.getShape());
  AffineExpr offset =
      linearize(getContext(), identityIndex(getContext(), type.getRank()),
                type.getShape());
  return RemapOp::create(
      *this, type, reshape(value, sizeOf(value)),
      AffineMap::get(type.getRank(), 0, offset % sizeOf(value)), APFloat(0.0));
}

OwningOpRef<ModuleOp> Draft::finish() {
  SmallVector<Value> outputs;
  for (Value value : values)
    if (dice.oneIn(10) || (value.use_empty() && value.getDefiningOp()))
      outputs.push_back(value);
  if (outputs.empty() || dice.oneIn(6))
    outputs.push_back(dice.among(values));
  // A state gets some value, or moves by one.
  size_t firstUpdate = outputs.size();
  auto states = llvm::to_vector(model.getOps<StateOp>());
  for (StateOp state : states) {
    if (Value settled = updates.lookup(state)) {
      outputs.push_back(settled);
      continue;
    }
    Value next = fitTo(dice.oneIn(4) ? dice.among(states).getResult() : pick(),
                       state.getType());
    outputs.push_back(dice.oneIn(3) || bytesOf(elementOf(state)) == 1
                          ? next
                          : SubOp::create(*this, state, next));
  }
  func::ReturnOp::create(*this, outputs);
  model.setType(getFunctionType(model.front().getArgumentTypes(),
                                ValueRange(outputs).getTypes()));
  for (auto [number, state] : llvm::enumerate(states))
    model.setResultAttr(firstUpdate + number, updatesAttribute,
                        state.getNameAttr());
  return std::move(module);
}

std::string fuzz::generateProgram(MLIRContext &context, uint64_t seed,
                                  const Gpu &gpu) {
  context.loadDialect<func::FuncDialect, NetDialect>();
  Draft draft(context, seed);
  constexpr std::array exact{
      addUnary,      addUnary,       addUnary,    addBinary,  addBinary,
      addSelection,  addView,        addView,     addView,    addConcat,
      addConv,       addConv,        addProduct,  addPool,    addRowOp,
      addLargeLayer, addJoinedLayer, addGather,   addDropout, addGradient,
      addGradient,   addFeedForward, addBranches, addIndexing};
  std::function<void(int64_t, int)> grow;
  auto addRegions = [&](int depth, size_t kind) {
    constexpr std::array kinds{&Draft::addLoop, &Draft::addWhile,
                               &Draft::addIf};
    (draft.*kinds[kind])([&] { grow(draft.dice.between(0, 3), depth + 1); });
  };
  grow = [&](int64_t count, int depth) {
    for (; count > 0; --count)
      if (depth < 2 && draft.dice.oneIn(24))
        addRegions(depth, depth == 0 ? 0 : draft.dice.between(0, 2));
      else if (!draft.isOnIntegers && draft.dice.oneIn(6))
        (draft.dice.oneIn(6) ? addAttention : addNorm)(draft);
      else
        draft.dice.among(exact)(draft);
  };
  grow(draft.dice.between(2, 12), 0);
  if (!draft.isOnIntegers)
    addUnaryInTurn(draft, seed);
  if (seed % 4 == 1)
    addIndexingInTurn(draft, seed / 4);
  if (seed % 8 == 2 && !draft.isOnIntegers)
    addImageStatistics(draft);
  if (seed % 8 == 3)
    addRegions(0, 1 + seed / 8 % 2);
  if (seed % 8 == 4)
    draft.addCache();
  if (seed % 16 == 7)
    addDecoderLayer(draft);
  if (seed % 16 == 14 && !draft.isOnIntegers)
    addAttentionGradient(draft);
  if (seed % 5 == 0)
    addQuantizedLayer(draft, gpu.has(Feature::FP8));

  std::string text;
  llvm::raw_string_ostream stream(text);
  draft.finish()->print(stream, OpPrintingFlags().useLocalScope());
  return text + "\n";
}
