//===- Dequantized.cpp - Tensors that are made of 8-bit codes -------------===//

#include "Dequantized.h"

#include "dialects/Net/Box.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// A search gives up after this many ops.
constexpr int64_t maxSteps = 2048;
/// And at this depth, which bounds the stack.
constexpr int64_t maxDepth = 48;

//===----------------------------------------------------------------------===//
// The ranges of integers
//===----------------------------------------------------------------------===//

static Interval join(Interval a, Interval b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

static bool holds(Interval outer, Interval inner) {
  return outer.min <= inner.min && inner.max <= outer.max;
}

static Interval getLimits(Type integer) {
  unsigned bits = std::min(integer.getIntOrFloatBitWidth(), 62U);
  if (integer.isUnsignedInteger() || bits == 1)
    return {0, static_cast<int64_t>(llvm::maxUIntN(bits))};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

/// The range of a constant, if it holds only small whole numbers.
static std::optional<Interval> findWholeNumbers(ConstantOp op) {
  std::optional<Interval> range;
  DenseElementsAttr elements = op.getElements();
  for (Attribute element : elements.getValues<Attribute>()) {
    double number = toNumber(element);
    if (number != std::round(number) || std::abs(number) > INT32_MAX)
      return std::nullopt;
    Interval own{std::lround(number), std::lround(number)};
    range = join(range.value_or(own), own);
    if (elements.isSplat())
      break;
  }
  return range;
}

/// What the masks, shifts and clamps that make some integers say of them.
static Interval findRange(Value value, int64_t depth = 12) {
  Interval limits = getLimits(elementOf(value));
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return limits;
  auto ofOperand = [&](unsigned number) {
    return findRange(op->getOperand(number), depth - 1);
  };
  auto toCode = [&](std::optional<APFloat> bound, int64_t otherwise) {
    return bound ? std::lrint(std::clamp<double>(bound->convertToDouble(),
                                                 limits.min, limits.max))
                 : otherwise;
  };
  Interval range =
      TypeSwitch<Operation *, Interval>(op)
          .Case([&](ConstantOp constant) {
            return findWholeNumbers(constant).value_or(limits);
          })
          .Case([&](View view) {
            return view.getOutsideValue().value_or(0) != 0
                       ? limits
                       : join(ofOperand(0), {0, 0});
          })
          .Case([&](ConcatOp) {
            return op->getNumOperands() == 2 ? join(ofOperand(0), ofOperand(1))
                                             : limits;
          })
          .Case([&](CastOp cast) {
            return elementOf(cast.getInput()).isInteger() ? ofOperand(0)
                                                          : limits;
          })
          .Case([&](QuantizeOp quantize) {
            auto clamp = quantize.getInput().getDefiningOp<ClampOp>();
            if (!clamp)
              return limits;
            int64_t most = toCode(clamp.getMax(), limits.max);
            return join(
                {std::min(toCode(clamp.getMin(), limits.min), most), most},
                {0, 0});
          })
          .Case([&](AndOp) {
            Interval mask = ofOperand(1);
            return mask.min < 0 ? limits : Interval{0, mask.max};
          })
          .Case([&](ShrOp) {
            Interval shifted = join(ofOperand(0), {0, 0});
            int64_t least = std::clamp<int64_t>(ofOperand(1).min, 0, 31);
            return Interval{shifted.min >> least, shifted.max >> least};
          })
          .Case([&](SubOp) {
            Interval first = ofOperand(0);
            Interval second = ofOperand(1);
            return Interval{first.min - second.max, first.max - second.min};
          })
          .Default(limits);
  return holds(limits, range) ? range : limits;
}

/// The type of byte that holds `range`, or null.
static Type findByte(MLIRContext *context, Interval range) {
  for (auto sign : {IntegerType::Signless, IntegerType::Unsigned})
    if (Type byte = IntegerType::get(context, 8, sign);
        holds(getLimits(byte), range))
      return byte;
  return nullptr;
}

//===----------------------------------------------------------------------===//
// Finding the parts
//===----------------------------------------------------------------------===//

namespace {

class Finder {
public:
  using Found = std::optional<Dequantized>;

  Finder(TensorBuilder &builder, Type element) : b(builder), element(element) {}
  Found find(Value value);

private:
  Found takeApart(Value value);
  Found findCodes(Value value);
  Found findIn(CastOp op);
  Found findIn(SubOp op);
  Found findScaled(Operation *op, unsigned number);
  Found findIn(View op);
  Found findIn(ConcatOp op);
  Found findMasked(SelectOp op);

  Value broadcast(Value part, Value whole) {
    return b.make<BroadcastOp>(typeOf(part).clone(shapeOf(whole)), part);
  }

  TensorBuilder &b;
  Type element;
  int64_t steps = 0, depth = 0;
};

} // namespace

Finder::Found Finder::find(Value value) {
  if (++steps > maxSteps || depth == maxDepth)
    return std::nullopt;
  ++depth;
  Found found = isByte(elementOf(value)) ? std::nullopt : takeApart(value);
  --depth;
  return found ? found : findCodes(value);
}

Finder::Found Finder::takeApart(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return std::nullopt;
  return TypeSwitch<Operation *, Found>(op)
      .Case<CastOp, SubOp, View, ConcatOp>(
          [&](auto known) { return findIn(known); })
      .Case([&](MulOp) {
        Found found = findScaled(op, 0);
        return found ? found : findScaled(op, 1);
      })
      .Case([&](DivOp) { return findScaled(op, 0); })
      .Case([&](SelectOp choice) { return findMasked(choice); })
      .Default(std::nullopt);
}

Finder::Found Finder::findCodes(Value value) {
  Type own = elementOf(value);
  if (own.isFloat(8))
    return Dequantized{value};
  if (!own.isInteger() || own.isInteger(1))
    return std::nullopt;
  Interval range = findRange(value);
  Type byte = isByte(own) ? own : findByte(b.getContext(), range);
  if (!byte)
    return std::nullopt;
  return Dequantized{.codes = b.convert(value, byte), .range = range};
}

Finder::Found Finder::findIn(CastOp op) {
  Type from = elementOf(op.getInput());
  Type to = elementOf(op);
  Found found = to.isInteger() && (!from.isInteger() || to.isInteger(1))
                    ? std::nullopt
                    : find(op.getInput());
  // Every wide float holds the difference of two codes.
  bool rounds = found && found->scale && to.isFloat(16) && to != element &&
                !op.getRelaxed();
  return rounds ? std::nullopt : found;
}

Finder::Found Finder::findIn(SubOp op) {
  auto isPlain = [](const Found &found) {
    return found && found->hasIntegers() && !found->zero && !found->scale;
  };
  Found found =
      op.getLhs().getType() == op.getType() ? find(op.getLhs()) : std::nullopt;
  if (!isPlain(found))
    return std::nullopt;
  auto constant = op.getRhs().getDefiningOp<ConstantOp>();
  if (auto range = constant ? findWholeNumbers(constant) : std::nullopt) {
    found->zero = b.convert(constant, b.getI32Type());
    found->zeroRange = *range;
  } else if (Found zero = find(op.getRhs()); isPlain(zero)) {
    found->zero = b.convert(zero->codes, b.getI32Type());
    found->zeroRange = zero->range;
  }
  constexpr int64_t maxReach = 255;
  return found->zero && found->getReach() <= maxReach ? found : std::nullopt;
}

/// A product or a quotient whose operand `number` has the codes.
Finder::Found Finder::findScaled(Operation *op, unsigned number) {
  Value whole = op->getOperand(number);
  Found found = isWideFloat(elementOf(whole)) &&
                        whole.getType() == op->getResult(0).getType()
                    ? find(whole)
                    : std::nullopt;
  if (!found)
    return std::nullopt;
  Value factor = op->getOperand(1 - number);
  // A narrow scale is best kept so.
  if (auto cast = factor.getDefiningOp<CastOp>();
      cast && elementOf(cast.getInput()).isFloat(16) && elementOf(cast).isF32())
    factor = cast.getInput();
  if (isa<DivOp>(op))
    factor = b.make<ReciprocalOp>(b.widen(factor));
  found->scale = found->scale
                     ? b.make<MulOp>(b.widen(found->scale), b.widen(factor))
                     : factor;
  return found;
}

/// Whether `op` has elements that are none of its operand's.
static bool pads(View op) {
  IndexSpace space(op.getContext());
  return op.getOutsideValue() &&
         !space.isWithin(space.apply(op.getIndexMap(),
                                     space.addDims(shapeOf(op->getResult(0)))),
                         shapeOf(op->getOperand(0)));
}

Finder::Found Finder::findIn(View op) {
  Value input = op->getOperand(0);
  bool isPadded = pads(op);
  Found found =
      isPadded && op.getOutsideValue() != 0 ? std::nullopt : find(input);
  if (!found)
    return std::nullopt;
  auto viewAlike = [&](Value part) {
    part = broadcast(part, input);
    return b.copy(op, part, typeOf(part).clone(shapeOf(op->getResult(0))));
  };
  found->codes = viewAlike(found->codes);
  // In the padding, both the code and the zero point are 0.
  if (Value &zero = found->zero)
    zero = sizeOf(zero) > 1 || isPadded ? viewAlike(zero) : b.reshape(zero, {});
  if (Value &scale = found->scale)
    scale = sizeOf(scale) > 1 ? viewAlike(scale) : b.reshape(scale, {});
  if (isPadded) {
    found->range = join(found->range, {0, 0});
    found->zeroRange = join(found->zeroRange, {0, 0});
  }
  return found;
}

Finder::Found Finder::findIn(ConcatOp op) {
  SmallVector<Dequantized> all;
  for (Value input : op.getInputs()) {
    Found found = find(input);
    if (!found || (!all.empty() &&
                   elementOf(found->codes) != elementOf(all.front().codes)))
      return std::nullopt;
    all.push_back(*found);
  }
  auto concatenate = [&](Value Dequantized::*member, double neutral) -> Value {
    auto parts = llvm::map_to_vector(all, std::mem_fn(member));
    if (llvm::all_equal(parts) && member != &Dequantized::codes &&
        (!parts.front() || sizeOf(parts.front()) == 1))
      return parts.front();
    Type type = elementOf(*llvm::find_if(parts, std::identity()));
    if (llvm::any_of(
            parts, [&](Value part) { return part && elementOf(part) != type; }))
      type = b.getF32Type();
    for (auto [part, input] : llvm::zip_equal(parts, op.getInputs()))
      part = broadcast(part ? b.convert(part, type) : b.number(type, neutral),
                       input);
    return b.make<ConcatOp>(parts, op.getAxis());
  };
  Dequantized joined = all.front();
  joined.codes = concatenate(&Dequantized::codes, 0);
  joined.zero = concatenate(&Dequantized::zero, 0);
  joined.scale = concatenate(&Dequantized::scale, 1);
  for (const Dequantized &each : all) {
    joined.range = join(joined.range, each.range);
    joined.zeroRange = join(joined.zeroRange, each.zeroRange);
  }
  return joined;
}

/// What hides the padding of a named dimension can hide codes as well.
Finder::Found Finder::findMasked(SelectOp op) {
  std::optional<Mask> mask = Mask::find(op);
  Found found =
      mask && mask->fillsWithZero() ? find(mask->input) : std::nullopt;
  if (!found || found->zero || (found->scale && sizeOf(found->scale) > 1))
    return std::nullopt;
  found->codes = b.make<SelectOp>(op.getCondition(), found->codes,
                                  b.number(elementOf(found->codes), 0));
  found->range = join(found->range, {0, 0});
  return found;
}

std::optional<Dequantized> Dequantized::find(TensorBuilder &b, Value value) {
  return Finder(b, elementOf(value)).find(value);
}

/// The type of the codes of `value`, or null, and whether they have four bits.
static std::pair<Type, bool> getCoding(Value value) {
  Block scratch;
  TensorBuilder b(ImplicitLocOpBuilder(value.getLoc(), value.getContext()));
  b.setInsertionPointToEnd(&scratch);
  std::optional<Dequantized> found = Dequantized::find(b, value);
  return {found ? elementOf(found->codes) : Type(),
          found && found->hasFourBits()};
}

bool ferrule::hasCodes(Value value) {
  return getCoding(value).first != nullptr;
}

bool ferrule::areCodedAlike(Value first, Value second) {
  return getCoding(first) == getCoding(second);
}

//===----------------------------------------------------------------------===//
// Scales and zero points
//===----------------------------------------------------------------------===//

namespace {

/// Whether an element is the same wherever some dimensions are in their ranges.
class Uniformity {
public:
  Uniformity(IndexSpace &space, IndexRef dims) : space(space), dims(dims) {}

  bool holds(Value value, IndexRef index, int64_t depth = 0);

private:
  bool isFixed(AffineExpr position) {
    position = space.simplify(position);
    return llvm::none_of(dims, [&](AffineExpr dim) {
      auto own = dyn_cast<AffineDimExpr>(dim);
      return own && position.isFunctionOfDim(own.getPosition());
    });
  }
  bool holds(ConcatOp op, IndexRef index, int64_t depth);

  IndexSpace &space;
  IndexRef dims;
  int64_t steps = 0;
};

} // namespace

bool Uniformity::holds(Value value, IndexRef index, int64_t depth) {
  if (llvm::all_of(index, [&](AffineExpr each) { return isFixed(each); }))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || ++steps > maxSteps || depth++ == maxDepth ||
      !space.isWithin(index, shapeOf(value)))
    return false;
  if (auto view = dyn_cast<View>(op))
    return holds(op->getOperand(0), space.apply(view.getIndexMap(), index),
                 depth);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return holds(concat, index, depth);
  return isSplat(op) ||
         (isa<Elementwise>(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return holds(operand, unbroadcast(index, shapeOf(operand)), depth);
          }));
}

/// The choice of the input must be fixed. Each is then taken to repeat.
bool Uniformity::holds(ConcatOp op, IndexRef index, int64_t depth) {
  int64_t axis = axisOf(op);
  int64_t unit = 0;
  for (Value input : op.getInputs())
    unit = std::gcd(unit, shapeOf(input)[axis]);
  int64_t start = 0;
  return isFixed(index[axis].floorDiv(unit)) &&
         llvm::all_of(op.getInputs(), [&](Value input) {
           int64_t extent = shapeOf(input)[axis];
           Index own(index);
           own[axis] =
               space.simplify((own[axis] + llvm::mod(-start, extent)) % extent);
           start += extent;
           return holds(input, own, depth);
         });
}

bool Dequantized::isUniform(IndexSpace &space, IndexRef index,
                            IndexRef dims) const {
  return llvm::all_of(std::array{zero, scale}, [&](Value part) {
    return !part || Uniformity(space, dims)
                        .holds(part, unbroadcast(index, shapeOf(part)));
  });
}

Value ferrule::gatherPart(TensorBuilder &b, Value part, AffineMap map,
                          ShapeRef shape) {
  if (sizeOf(part) == 1)
    return b.reshape(part, {});
  auto own = AffineMap::get(map.getNumDims(), 0,
                            unbroadcast(map.getResults(), shapeOf(part)),
                            b.getContext());
  Shape least(shape);
  for (auto [dim, extent] : llvm::enumerate(least))
    extent = own.isFunctionOfDim(dim) ? extent : 1;
  return b.make<RemapOp>(typeOf(part).clone(least), part, own, APFloat(0.0));
}
