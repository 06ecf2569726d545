//===- Rounding.cpp - How far rounding can move a result ------------------===//
//
// No op has a rule of its own. Each is evaluated again on changed operands, in
// a way that suits its kind: at the ends of their ranges, on their magnitudes,
// or with noise added.
//
//===----------------------------------------------------------------------===//

#include "Rounding.h"

#include "ferrule/Analysis/Describe.h"

#include <random>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::reference;

constexpr double infinity = std::numeric_limits<double>::infinity();
/// The relative error of one rounding to f32, and of a few.
constexpr double unit = 0x1p-24;
constexpr double fewUnits = 8 * unit;
/// Below this, f32 results may lose all their digits.
constexpr double tiny = 0x1p-120;

static double unitOf(Type element) {
  if (element.isF16())
    return 0x1p-11;
  return element.isBF16() ? 0x1p-8 : unit;
}

static void widenToStore(DType type, double relative, double value,
                         double &radius) {
  if (!std::isfinite(value) || (radius == 0 && roundTo(type, value) == value))
    return;
  double most = std::abs(value) + radius;
  radius += relative * most + (type == DType::F16 ? 0x1p-24 : tiny);
  if (std::isinf(roundTo(type, most * (1 + relative))))
    radius = infinity;
}

void reference::boundStorage(Type element, Array &array) {
  if (isWideFloat(element))
    for (auto [value, radius] : llvm::zip_equal(array.values, array.radii))
      widenToStore(toDType(element), unitOf(element), value, radius);
}

void reference::boundFactor(Type element, Array &array) {
  if (!element.isF32())
    return boundStorage(element, array);
  // TF32 has the digits of f16, and the range of f32.
  for (auto [value, radius] : llvm::zip_equal(array.values, array.radii)) {
    int exponent = 0;
    double digits = std::ldexp(std::frexp(value, &exponent), 11);
    if (std::isfinite(value) && (radius > 0 || digits != std::round(digits)))
      radius += 0x1p-11 * (std::abs(value) + radius) + tiny;
  }
}

namespace {

class Bounder {
public:
  Bounder(Operation *op, ArrayRef<Array> operands, Array &result,
          bool hasTensorCores)
      : op(op), operands(operands), result(result),
        hasTensorCores(hasTensorCores) {}

  void bound();

private:
  /// What becomes of an element of operand `number`.
  using Change =
      function_ref<double(size_t number, double value, double radius)>;

  std::vector<double> evaluateWith(Change change) const;
  /// Widens the radii to `gain` times the distance to a changed result.
  void cover(Change change, double gain = 1);
  /// Gives up on what depends on an element for which `isWild` is not zero.
  void excuse(Change isWild);
  void addRelative(double relative);

  double countTerms() const;
  /// Whether a product may read 8-bit floats for this operand.
  bool mayReadFloat8(Value factor) const;

  void boundView();
  void boundPicked();
  void boundElementwise();
  void boundIndexing();
  void boundStatistics();
  void boundSum();
  void boundSmooth();

  Operation *op;
  ArrayRef<Array> operands;
  Array &result;
  bool hasTensorCores;
};

} // namespace

std::vector<double> Bounder::evaluateWith(Change change) const {
  SmallVector<Array, 3> changed(operands);
  for (auto [number, array] : llvm::enumerate(changed))
    for (auto [value, radius] : llvm::zip_equal(array.values, array.radii))
      value = change(number, value, radius);
  // An op may take one value twice, and then both change alike.
  return evaluateOp(op,
                    [&](Value value) -> const Array * {
                      auto found = llvm::find(op->getOperands(), value);
                      return value ? &changed[found - op->operand_begin()]
                                   : nullptr;
                    })
      .values;
}

void Bounder::cover(Change change, double gain) {
  for (auto [value, radius, other] :
       llvm::zip_equal(result.values, result.radii, evaluateWith(change)))
    radius = std::max(radius, gain * distance(value, other));
}

void Bounder::excuse(Change isWild) {
  std::vector<double> reached =
      evaluateWith([&](size_t number, double x, double r) {
        return isWild(number, x, r) != 0 ? NAN : 1.0;
      });
  for (auto [radius, mark] : llvm::zip_equal(result.radii, reached))
    if (std::isnan(mark))
      radius = infinity;
}

void Bounder::addRelative(double relative) {
  for (auto [value, radius] : llvm::zip_equal(result.values, result.radii))
    if (std::isfinite(value))
      radius += relative * std::abs(value) + tiny;
}

/// At least as many terms as the op's longest sum has.
double Bounder::countTerms() const {
  const Array &input = operands.front();
  int64_t terms = std::ssize(input.values);
  if (auto contract = dyn_cast<ContractOp>(op)) {
    terms = llvm::product_of(contract.getOver());
  } else if (auto rowOp = dyn_cast<RowOp>(op)) {
    terms = 1;
    for (int64_t axis : rowOp.getAxes())
      terms *= input.shape[input.getDim(axis)];
  } else if (isa<ScatterOp, ReduceBagsOp>(op)) {
    terms = std::ssize(operands[1].values);
  } else if (isa<MatmulOp>(op)) {
    terms = *llvm::max_element(PointRef(input.shape).take_back(2));
  } else if (isa<ConvOp, LinearOp>(op)) {
    auto conv = dyn_cast<ConvOp>(op);
    terms = std::ssize(operands[1].values) /
            operands[1].shape[conv && conv.getTransposed() ? 1 : 0];
  } else if (auto pool = dyn_cast<AvgPoolOp>(op)) {
    terms = llvm::product_of(pool.getWindow());
  } else if (isa<BatchNormOp>(op)) {
    terms = 0;
  }
  return static_cast<double>(terms);
}

void Bounder::boundView() {
  // What lies outside is exact, whatever its value.
  std::vector<double> ones =
      evaluateWith([](size_t, double, double) { return 1.0; });
  std::vector<double> twos =
      evaluateWith([](size_t, double, double) { return 2.0; });
  result.radii = evaluateWith([](size_t, double, double r) { return r; });
  for (auto [radius, one, two] : llvm::zip_equal(result.radii, ones, twos))
    if (distance(one, two) == 0)
      radius = 0;
}

/// The second operand says which elements of the others make up the result.
void Bounder::boundPicked() {
  result.radii = evaluateWith(
      [](size_t number, double x, double r) { return number == 1 ? x : r; });
  bool isSure =
      llvm::all_of(operands[1].radii, [](double r) { return r == 0; });
  for (double &radius : result.radii)
    radius = isSure ? std::fmax(radius, 0) : infinity;
}

static bool holdsBits(Value value) {
  return elementOf(value).isInteger() && !elementOf(value).isInteger(1);
}

/// Integers and indices are exact if all operands are, and else anything. So
/// are the sums of a scatter and of bags, beside their own rounding.
void Bounder::boundIndexing() {
  bool isSure = llvm::all_of(operands, [](const Array &array) {
    return llvm::all_of(array.radii, [](double r) { return r == 0; });
  });
  Type element = elementOf(op->getResult(0));
  if (!isSure || element.isInteger())
    return llvm::fill(result.radii, isSure ? 0 : infinity);
  std::vector<double> most = evaluateWith([&](size_t number, double x, double) {
    return elementOf(op->getOperand(number)).isInteger() ? x : std::abs(x);
  });
  // Parts of a sum may be stored in the result's type.
  double relative = unit * countTerms() + 4 * unitOf(element);
  for (auto [radius, size] : llvm::zip_equal(result.radii, most))
    radius = std::isfinite(size) ? relative * size + tiny : infinity;
}

/// A mean and its rest are as exact as the row is wide, or as f32 is.
void Bounder::boundStatistics() {
  boundSmooth();
  // Equal elements round alike, and then their errors do not cancel.
  std::vector<double> ofRadii =
      evaluateWith([](size_t, double, double r) { return r; });
  for (size_t at = 0; at < result.values.size(); at += 3) {
    double typical = std::hypot(ofRadii[at], std::sqrt(ofRadii[at + 2]));
    result.radii[at + 2] =
        std::fmax(result.radii[at + 2],
                  typical * (2 * std::sqrt(result.values[at + 2]) + typical));
    double radius = std::fmax(result.radii[at], ofRadii[at]) +
                    fewUnits * std::abs(result.values[at]) +
                    unit * countTerms() * std::sqrt(result.values[at + 2]);
    result.radii[at] = result.radii[at + 1] =
        std::isnan(radius) ? infinity : radius;
  }
}

void Bounder::boundElementwise() {
  // These round correctly. The others are approximations, made of several
  // steps.
  bool isExact =
      isa<AddOp, SubOp, MulOp, DivOp, MaxOp, MinOp, NegOp, AbsOp, SignOp,
          CopysignOp, ReluOp, ClampOp, FloorOp, CeilOp, RoundOp, CastOp,
          CompareOp, SelectOp, AndOp, OrOp, XorOp, ShlOp, ShrOp, RemOp,
          OrdinalOp, TF32PartOp, QuantizeOp, UnpackOp>(op);
  auto reach = [&](double x, double r) {
    return isExact || !std::isfinite(x) ? r : r + fewUnits * std::abs(x);
  };

  // Try each operand at both ends of its range, and on both sides of zero if
  // that lies within: every pole and most jumps are there.
  for (unsigned choice = 0; choice < 1U << (2 * operands.size()); ++choice)
    cover([&](size_t number, double x, double r) {
      unsigned own = choice >> (2 * number);
      double side = (own & 1) != 0 ? 1 : -1;
      if (elementOf(op->getOperand(number)).isInteger(1))
        return r > 0 ? own & 1 : x;
      // Next to a whole exponent, a negative base would admit anything.
      if (isa<PowOp>(op) && number == 1 && r == 0 && x == std::round(x))
        return x;
      if ((own & 2) != 0 && std::abs(x) <= r)
        return std::copysign(0.0, side);
      return x + side * reach(x, r);
    });

  // The ends say nothing about a whole period, a point of equality, or a pole.
  auto rangeAt = [&](size_t number, PointRef at) {
    const Array &operand = operands[number];
    return std::pair(operand[at], operand.radii[operand.locate(at)]);
  };
  forEachPoint(result.shape, [&](PointRef at) {
    double &radius = result.radii[result.locate(at)];
    auto [x, r] = rangeAt(0, at);
    auto [y, s] = rangeAt(operands.size() - 1, at);
    if (isa<CompareOp>(op) && r + s > 0 && std::abs(x - y) <= r + s)
      radius = 1;
    if (isa<SinOp, CosOp, TanOp>(op) &&
        reach(x, r) > (isa<TanOp>(op) ? std::abs(std::cos(x)) / 2 : 0.1))
      radius = infinity;
    if (r + s > 0 &&
        (isa<RemOp, TF32PartOp, ShlOp, UnpackOp>(op) ||
         (isa<AndOp, OrOp, XorOp, CastOp>(op) && holdsBits(op->getOperand(0)) &&
          holdsBits(op->getResult(0)))))
      radius = infinity;
    // Processors differ in the sign of a NaN that they make.
    if (isa<CopysignOp>(op) && std::isnan(y))
      radius = infinity;
    // A negative base has a power only at whole exponents.
    if (isa<PowOp>(op) && x < r && s > 0 && std::abs(y - std::round(y)) <= s)
      radius = infinity;
    // A cheap sigmoid is zero below the least normal number.
    if (isa<SiluOp, GeluTanhOp>(op))
      radius += std::isfinite(x) ? tiny * std::abs(x) : 0;
    // The slope may turn within a wide range, but is never much above one.
    if (isa<SinOp, CosOp, MishOp, SiluOp, GeluOp, GeluTanhOp, GeluSlopeOp,
            GeluTanhSlopeOp, HardswishOp>(op) &&
        r > 0.01)
      radius = std::max(radius, 1.5 * r);
    for (size_t number : llvm::seq(operands.size()))
      if (std::isinf(rangeAt(number, at).second))
        radius = infinity;
  });
  if (!isExact)
    addRelative(fewUnits);
  if (isa<GeluOp>(op) && bytesOf(elementOf(op->getResult(0))) == 2) {
    addRelative(0x1p-13);
    for (double &radius : result.radii)
      radius += 0x1p-27;
  }
  // Each is a sum of two terms of up to about 1, which may cancel.
  if (isa<GeluSlopeOp, GeluTanhSlopeOp>(op))
    for (double &radius : result.radii)
      radius += bytesOf(elementOf(op->getResult(0))) == 2 ? 0x1p-13 : 0x1p-18;
}

bool Bounder::mayReadFloat8(Value factor) const {
  while (hasTensorCores && !elementOf(factor).isFloat(8) &&
         isa_and_present<CastOp, MulOp, View>(factor.getDefiningOp()))
    factor = factor.getDefiningOp()->getOperand(0);
  return elementOf(factor).isFloat(8);
}

/// For ops that add up products: the error scales with the sum of the
/// terms' magnitudes, however much of it cancels.
void Bounder::boundSum() {
  auto finite = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
  std::vector<double> exact =
      evaluateWith([&](size_t, double x, double) { return finite(x); });
  std::vector<double> most = evaluateWith(
      [&](size_t, double x, double r) { return finite(x) + finite(r); });
  auto reduce = dyn_cast<ReduceOp>(op);
  bool isMean =
      isa<AvgPoolOp>(op) || (reduce && reduce.getKind() == ReduceKind::Mean);
  bool isWhole = !isMean && llvm::all_of(operands, [](const Array &array) {
    return llvm::all_of(array.values,
                        [](double x) { return x == std::round(x); });
  });

  // A layer may store its sum before adding the bias, or be folded with a norm.
  bool isStoredEarly =
      isa<ConvOp, LinearOp>(op) &&
      (operands.size() > 2 ||
       llvm::any_of(op->getUsers(), llvm::IsaPred<BatchNormOp>));
  double coarsest = isStoredEarly ? unitOf(elementOf(op->getResult(0))) : unit;
  // Of a sum of 8-bit floats, the tensor cores keep 14 bits at each of their
  // steps.
  if (op->getNumOperands() > 1 && mayReadFloat8(op->getOperand(0)) &&
      mayReadFloat8(op->getOperand(1)))
    coarsest += 0x1p-13 * (32 + 4);
  double relative = fewUnits + unit * countTerms() + coarsest;
  for (auto [radius, low, high] : llvm::zip_equal(result.radii, exact, most)) {
    radius = high - low;
    if (!isWhole || radius > 0 || high * coarsest > 1)
      radius += relative * high + tiny;
    // A mean holds its whole sum before it divides.
    if (!(high * (isMean ? countTerms() : 1) <
          std::numeric_limits<float>::max()))
      radius = infinity;
  }
  // Whether padding times infinity is NaN is unspecified.
  excuse([&](size_t number, double x, double r) {
    return std::isinf(r) || std::isinf(x) || (number > 0 && std::isnan(x));
  });
}

/// For norms, softmax and products, whose elements all pull on one another.
void Bounder::boundSmooth() {
  // Layers also store the steps in between, in their own type.
  double stored = isa<RowOp>(op) ? 0 : unitOf(elementOf(op->getResult(0)));
  std::mt19937_64 random(result.values.size());
  std::uniform_real_distribution<double> noise(0.5, 1);
  for (int trial = 0; trial < 8; ++trial)
    cover(
        [&](size_t number, double x, double r) {
          if (!std::isfinite(x) || std::isinf(r))
            return x;
          double relative = fewUnits + (number > 0 ? stored : 0);
          double step = (r + relative * std::abs(x)) * noise(random);
          return random() % 2 == 0 ? x + step : x - step;
        },
        /*gain=*/6);

  // A mean, a shift or the logarithm of a sum may cancel a larger number, whose
  // error then remains.
  auto softmax = dyn_cast<SoftmaxOp>(op);
  double cancelled =
      isa<ReduceOp, ScanOp>(op) || (softmax && !softmax.getLog()) ? 0 : 1;
  for (const Array &parameter : operands.drop_front())
    for (double value : parameter.values)
      cancelled = std::max(cancelled, std::abs(value));
  double relative = 4 * fewUnits + unit * countTerms() + 2 * stored;
  addRelative(relative);
  for (double &radius : result.radii)
    radius += relative * cancelled;
  // Far from its operands, a slope is no guide; and squares overflow early.
  excuse([&](size_t, double x, double r) {
    return r > (isa<SoftmaxOp, SoftmaxStatisticsOp>(op) ? 1 : 1e15) ||
           std::abs(x) > 1e15;
  });
}

void Bounder::bound() {
  auto reduce = dyn_cast<ReduceOp>(op);
  ReduceKind kind = reduce ? reduce.getKind() : ReduceKind::Prod;
  if (auto scan = dyn_cast<ScanOp>(op))
    kind = scan.getKind();
  if (isa<View, ConcatOp>(op))
    return boundView();
  if (isa<GatherOp, OverwriteOp>(op))
    return boundPicked();
  if (isa<RandomOp>(op))
    return llvm::fill(result.radii,
                      *llvm::max_element(operands[0].radii) > 0 ? infinity : 0);
  if (isa<Elementwise>(op)) {
    boundElementwise();
  } else if (isa<ScatterOp, ReduceBagsOp>(op) ||
             elementOf(op->getResult(0)).isInteger()) {
    boundIndexing();
  } else if (isa<NormStatisticsOp>(op)) {
    boundStatistics();
  } else if (isa<MaxPoolOp>(op) || kind == ReduceKind::Max ||
             kind == ReduceKind::Min) {
    for (double side : {-1, 1})
      cover([&](size_t, double x, double r) { return x + side * r; });
    excuse([](size_t, double, double r) { return std::isinf(r); });
  } else if (isa<ContractOp, ConvOp, MatmulOp, LinearOp, AvgPoolOp>(op) ||
             kind == ReduceKind::Sum || kind == ReduceKind::Mean) {
    boundSum();
  } else {
    boundSmooth();
  }
  if (!elementOf(op->getResult(0)).isInteger())
    boundStorage(Float32Type::get(op->getContext()), result);
}

void reference::boundArithmetic(Operation *op, ArrayRef<Array> operands,
                                Array &result, bool hasTensorCores) {
  result.radii.assign(result.values.size(), 0);
  Bounder(op, operands, result, hasTensorCores).bound();
}
