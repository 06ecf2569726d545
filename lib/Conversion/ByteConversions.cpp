//===- ByteConversions.cpp - Floats to bytes and back, in PTX -------------===//
//
// `Scalar::saturateTo` spells a quantisation out, so that it folds and the
// simulator can run it. The GPU saturates, rounds and packs two numbers in one
// instruction. LLVM has no 8-bit floats at all.
//
//===----------------------------------------------------------------------===//

#include "ByteConversions.h"

#include "InlinePTX.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::formatv;
using Emitter = ImplicitLocOpBuilder;

namespace {
/// A float, and the byte's type that it is quantised to.
struct Saturation {
  static std::optional<Saturation> find(Value rounded);

  Value input;
  Type element;
};
} // namespace

/// The `x` of `min(max(x, least), most)` with the limits of `element`, or null.
static Value findUnclamped(Value clamped, Type element) {
  auto isNumber = [](Value value, double number) {
    APFloat own(0.0F);
    return matchPattern(value, m_ConstantFloat(&own)) &&
           own.isExactlyValue(number);
  };
  auto [least, most] = getByteLimits(element);
  auto high = clamped.getDefiningOp<arith::MinimumFOp>();
  auto low = high ? high.getLhs().getDefiningOp<arith::MaximumFOp>() : nullptr;
  return low && isNumber(high.getRhs(), most) && isNumber(low.getRhs(), least)
             ? low.getLhs()
             : nullptr;
}

/// The `x` of `isnan(x) ? 0 : x`, or null.
static Value findWithNaN(Value number) {
  auto choice = number.getDefiningOp<arith::SelectOp>();
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  return test && test.getPredicate() == arith::CmpFPredicate::UNO &&
                 test.getLhs() == choice.getFalseValue() &&
                 test.getRhs() == test.getLhs() &&
                 matchPattern(choice.getTrueValue(), m_AnyZeroFloat())
             ? test.getLhs()
             : nullptr;
}

std::optional<Saturation> Saturation::find(Value rounded) {
  if (auto narrowing = rounded.getDefiningOp<arith::TruncFOp>();
      narrowing && rounded.getType().isFloat(8))
    if (Value input = findUnclamped(narrowing.getIn(), rounded.getType()))
      return Saturation{input, rounded.getType()};
  if (auto narrowing = rounded.getDefiningOp<arith::TruncIOp>();
      narrowing && rounded.getType().isInteger(8))
    rounded = narrowing.getIn();
  auto conversion = rounded.getDefiningOp<arith::FPToSIOp>();
  auto whole = conversion && rounded.getType().isInteger(32)
                   ? conversion.getIn().getDefiningOp<math::RoundEvenOp>()
                   : nullptr;
  if (!whole)
    return std::nullopt;
  for (auto sign : {IntegerType::Signless, IntegerType::Unsigned}) {
    Type element = IntegerType::get(rounded.getContext(), 8, sign);
    Value number = findUnclamped(whole.getOperand(), element);
    if (Value input = number ? findWithNaN(number) : nullptr)
      return Saturation{input, element};
  }
  return std::nullopt;
}

/// The bytes of two floats, as an i16 with the first in its low bits.
static Value saturatePair(Emitter &b, Type element, Value first, Value second) {
  if (!element.isInteger())
    return applyInstruction(
        b, b.getI16Type(),
        formatv("cvt.rn.satfinite.{0}x2.f32 $0, $2, $1;", nameFactor(element)),
        "=h,f,f", {first, second});
  return arith::TruncIOp::create(
      b, b.getI16Type(),
      applyInstruction(
          b, b.getI32Type(),
          formatv("{{ .reg .s32 a, b; cvt.rni.s32.f32 a, $1; cvt.rni.s32.f32 "
                  "b, $2; cvt.pack.sat.{0}.s32.b32 $0, b, a, 0; }",
                  nameFactor(element)),
          "=r,f,f", {first, second}));
}

/// Between f32 and a float of 16 or 32 bits.
static Value convert(Emitter &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return type.isF32() ? Value(arith::ExtFOp::create(b, type, value))
                      : arith::TruncFOp::create(b, type, value);
}

static Value reinterpret(Emitter &b, Type type, Value value) {
  return b.createOrFold<arith::BitcastOp>(type, value);
}

/// A vector of quantised floats is made of pairs.
static void saturateVector(vector::FromElementsOp op) {
  SmallVector<Saturation> all;
  for (Value element : op.getElements())
    if (std::optional<Saturation> own = Saturation::find(element);
        own && (all.empty() || own->element == all.front().element))
      all.push_back(*own);
  if (all.size() < op->getNumOperands() || all.size() % 2 != 0 ||
      op.getType().getElementTypeBitWidth() != 8)
    return;
  Emitter b(op.getLoc(), op);
  SmallVector<Value> pairs;
  for (size_t lane = 0; lane < all.size(); lane += 2)
    pairs.push_back(saturatePair(b, all[lane].element, all[lane].input,
                                 all[lane + 1].input));
  op.replaceAllUsesWith(b.createOrFold<vector::BitCastOp>(
      op.getType(),
      vector::FromElementsOp::create(
          b, VectorType::get(std::ssize(pairs), b.getI16Type()), pairs)));
}

static void saturateInteger(arith::FPToSIOp op) {
  Emitter b(op.getLoc(), op);
  if (std::optional<Saturation> own = Saturation::find(op))
    op.replaceAllUsesWith(applyInstruction(
        b, b.getI32Type(),
        formatv("cvt.rni.sat.{0}.f32 $0, $1;", nameFactor(own->element)),
        "=r,f", own->input));
}

/// The instruction always saturates, so a plain cast sees to its own overflow.
static void narrowFloat(arith::TruncFOp op) {
  Emitter b(op.getLoc(), op);
  Type element = op.getType();
  std::optional<Saturation> own = Saturation::find(op);
  Scalar x(b, convert(b, own ? own->input : op.getIn(), b.getF32Type()));
  Scalar code(b, arith::TruncIOp::create(
                     b, b.getI8Type(),
                     saturatePair(b, element, x.getValue(), x.getValue())));
  if (!own) {
    // The code after the largest number's is that of an overflow. Half way
    // there, a tie goes to the even one.
    Scalar size = x.apply<math::AbsFOp>();
    Scalar overflows =
        isa<Float8E5M2Type>(element)
            ? size.compare(arith::CmpFPredicate::OGE, x.like(61440))
            : size > 464;
    code = code + Scalar(b, arith::ExtUIOp::create(b, b.getI8Type(),
                                                   overflows.getValue()));
  }
  op.replaceAllUsesWith(reinterpret(b, element, code.getValue()));
}

/// A pair of neighbours in a vector is converted once, for both.
static void widenFloat(arith::ExtFOp op) {
  Emitter b(op.getLoc(), op);
  Value pair;
  int64_t lane = 0;
  if (auto element = op.getIn().getDefiningOp<vector::ExtractOp>()) {
    Value source = element.getSource();
    int64_t count = cast<VectorType>(source.getType()).getNumElements();
    lane = element.getStaticPosition().front();
    pair = vector::ExtractOp::create(
        b,
        vector::BitCastOp::create(b, VectorType::get(count / 2, b.getI16Type()),
                                  source),
        lane / 2);
  } else {
    pair = arith::ExtUIOp::create(b, b.getI16Type(),
                                  reinterpret(b, b.getI8Type(), op.getIn()));
  }
  Value halves = applyInstruction(
      b, VectorType::get(2, b.getF16Type()),
      formatv("cvt.rn.f16x2.{0}x2 $0, $1;", nameFactor(op.getIn().getType())),
      "=r,h", pair);
  Value half = vector::ExtractOp::create(b, halves, lane % 2);
  op.replaceAllUsesWith(
      convert(b, convert(b, half, b.getF32Type()), op.getType()));
  op.erase();
}

/// A `net.unpack` masks a field into a constant. That is one instruction if a
/// register holds one of the two constants, which ptxas does not think of.
static void mergeField(arith::BitcastOp op) {
  auto merged = op.getIn().getDefiningOp<arith::OrIOp>();
  auto field =
      merged ? merged.getLhs().getDefiningOp<arith::AndIOp>() : nullptr;
  if (!field || !op.getType().isF32() ||
      !matchPattern(field.getRhs(), m_Constant()) ||
      !matchPattern(merged.getRhs(), m_Constant()))
    return;
  Emitter b(op.getLoc(), op);
  op.getInMutable().assign(applyInstruction(
      b, b.getI32Type(), "lop3.b32 $0, $1, $2, $3, 0xea;", "=r,r,r,r",
      {field.getLhs(), field.getRhs(), merged.getRhs()}));
}

void ferrule::selectByteConversions(Operation *root) {
  root->walk(mergeField);
  root->walk(saturateVector);
  root->walk(saturateInteger);
  root->walk([](arith::ExtFOp op) {
    if (op.getIn().getType().isFloat(8))
      widenFloat(op);
  });
  root->walk([](arith::TruncFOp op) {
    if (!op.getType().isFloat(8))
      return;
    narrowFloat(op);
    op.erase();
  });
}
