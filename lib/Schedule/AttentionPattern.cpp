//===- AttentionPattern.cpp - An attention that is spelt out --------------===//

#include "AttentionPattern.h"

#include "ferrule/Analysis/IndexSpace.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The most ops between the first product and the softmax.
constexpr size_t maxScoreOps = 48;

/// Whether `op` is a view that lists its operand's elements as they are.
static bool keepsOrder(Operation *op) {
  auto view = dyn_cast_if_present<View>(op);
  if (!view || sizeOf(op->getOperand(0)) != sizeOf(op->getResult(0)))
    return false;
  if (isa<ReshapeOp, BroadcastOp>(op))
    return true;
  auto transpose = dyn_cast<TransposeOp>(op);
  if (!transpose)
    return false;
  Shape moved;
  for (auto [axis, extent] :
       llvm::zip_equal(transpose.getOrder(), shapeOf(transpose)))
    if (extent > 1)
      moved.push_back(resolveAxis(axis, rankOf(transpose)));
  return llvm::is_sorted(moved);
}

/// Whether `use` gives each element of its op's result its counterpart.
static bool isOneToOne(OpOperand &use) {
  Operation *user = use.getOwner();
  return keepsOrder(user) || (isa<Elementwise>(user) &&
                              sizeOf(use.get()) == sizeOf(user->getResult(0)));
}

/// The last product that reaches `softmax` element by element.
static ContractOp findFirstProduct(SoftmaxOp softmax) {
  ContractOp found;
  SetVector<Value> reached;
  reached.insert(softmax.getInput());
  for (size_t next = 0; next < reached.size() && next < 4 * maxScoreOps;
       ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (auto product = dyn_cast_if_present<ContractOp>(op)) {
      if (!found || found->isBeforeInBlock(product))
        found = product;
    } else if (op) {
      for (OpOperand &use : op->getOpOperands())
        if (isOneToOne(use))
          reached.insert(use.get());
    }
  }
  return found && isWideFloat(elementOf(found.getLhs())) ? found : nullptr;
}

/// Finds all that follows from the first product up to the softmax.
static bool collectScoreOps(AttentionPattern &pattern) {
  SetVector<Operation *> ops;
  ops.insert(pattern.first);
  for (size_t next = 0; next < ops.size(); ++next)
    for (OpOperand &use : ops[next]->getUses()) {
      if (use.getOwner() == pattern.softmax)
        continue;
      if (!isOneToOne(use) || ops.size() > maxScoreOps)
        return false;
      ops.insert(use.getOwner());
    }
  pattern.scoreOps.assign(ops.begin() + 1, ops.end());
  sortInProgramOrder(pattern.scoreOps);
  return true;
}

std::optional<Box> ferrule::findKept(Value value, int64_t axis, double filler) {
  std::optional<Mask> mask = Mask::find(value);
  if (!mask || mask->filler != filler)
    return std::nullopt;
  Box kept = std::exchange(mask->kept[resolveAxis(axis, rankOf(value))], Box());
  return Box::join(mask->kept).isWhole() ? std::optional(kept) : std::nullopt;
}

/// The `y` in `y = x != x ? 0 : x`, if that is all that reads `x`.
static Value findWithoutNan(Value x) {
  for (Operation *user : x.getUsers())
    if (auto choice = dyn_cast<SelectOp>(user);
        choice && x.getNumUses() == 3 && choice.getOnFalse() == x &&
        choice.getType() == x.getType() && getNumber(choice.getOnTrue()) == 0)
      if (auto test = choice.getCondition().getDefiningOp<CompareOp>();
          test && test->hasOneUse() && test.getComparison() == Comparison::Ne &&
          test.getLhs() == x && test.getRhs() == x)
        return choice;
  return nullptr;
}

/// The operand of a product that the probabilities become, if nothing else
/// reads them.
static OpOperand *findSecondProduct(AttentionPattern &pattern) {
  Value shares = pattern.softmax;
  Type rounded;
  while (true) {
    if (Value cleared = pattern.dropout ? Value() : findWithoutNan(shares)) {
      pattern.clearsNan = true;
      shares = cleared;
      continue;
    }
    if (!shares.hasOneUse())
      return nullptr;
    OpOperand &use = *shares.use_begin();
    Operation *user = use.getOwner();
    // The kernel rounds them to the type of the values, and to no other.
    if (isa<ContractOp>(user))
      return !rounded || rounded == elementOf(shares) ? &use : nullptr;
    auto cast = dyn_cast<CastOp>(user);
    bool hidesAbsent =
        pattern.presentKeys && isa<SelectOp>(user) &&
        findKept(user->getResult(0), -1, 0) == pattern.presentKeys;
    auto dropout = dyn_cast<DropoutOp>(user);
    if (dropout && !pattern.dropout && use.getOperandNumber() == 0 &&
        dropout.getRate().convertToDouble() < 1 && !sizesVary(user))
      pattern.dropout = dropout;
    else if (cast ? !isWideFloat(elementOf(cast))
                  : !keepsOrder(user) && !hidesAbsent)
      return nullptr;
    shares = user->getResult(0);
    if (cast && !cast.getRelaxed() && !elementOf(cast).isF32() &&
        std::exchange(rounded, elementOf(cast)))
      return nullptr;
  }
}

static AffineMap getMap(ContractOp op, unsigned operand) {
  return operand == 0 ? op.getLhsMap() : op.getRhsMap();
}

/// Operand `number` of `product` as one of `shape`. `indexOf` takes an index of
/// that to one for the product's maps, along with a further index below
/// `unused` that must make no difference.
static std::optional<AttentionPattern::Operand>
describeOperand(ContractOp product, unsigned number, ShapeRef shape,
                int64_t unused,
                function_ref<Index(IndexRef, AffineExpr)> indexOf) {
  MLIRContext *context = product.getContext();
  IndexSpace space(context);
  AffineExpr further = space.addDim(std::max<int64_t>(unused, 2));
  if (unused == 1)
    further = getAffineConstantExpr(0, context);
  Index at = space.addDims(shape);
  Index index = space.apply(getMap(product, number), indexOf(at, further));
  if (llvm::any_of(index, [](AffineExpr position) {
        return position.isFunctionOfDim(0);
      }))
    return std::nullopt;

  Index renamed{further};
  renamed.append(IndexSpace::listAxes(at));
  for (AffineExpr &position : index)
    position = position.replaceDims(renamed);
  return AttentionPattern::Operand{
      product->getOperand(number), Shape(shape),
      AffineMap::get(shape.size(), 0, index, context)};
}

template <typename T>
static SmallVector<T, 6> join(ArrayRef<T> front,
                              std::initializer_list<T> back) {
  SmallVector<T, 6> all(front);
  all.append(back);
  return all;
}

/// The first product's last dimension is the keys, and the one before it the
/// queries.
static bool findOperands(AttentionPattern &pattern, unsigned sharesOperand) {
  ContractOp first = pattern.first;
  ContractOp second = pattern.second;
  MLIRContext *context = first.getContext();
  if (rankOf(first) < 2 || rankOf(second) < 1 || first.getOver().size() != 1 ||
      second.getOver().size() != 1)
    return false;
  ShapeRef batch = shapeOf(first).drop_back(2);
  int64_t queries = shapeOf(first).end()[-2];
  int64_t keys = shapeOf(first).back();
  int64_t depth = first.getOver().front();
  int64_t width = shapeOf(second).back();
  int64_t rows = sizeOf(first) / keys;
  if (shapeOf(pattern.softmax).back() != keys ||
      second.getOver().front() != keys || sizeOf(second) != rows * width)
    return false;

  // The second product must sum each row of probabilities into its own row.
  auto secondIndex = [&](AffineExpr row, AffineExpr column, AffineExpr key) {
    return join<AffineExpr>(delinearize(row, shapeOf(second).drop_back()),
                            {column, key});
  };
  IndexSpace space(context);
  Index at = space.addDims({rows, width, keys});
  Index read = space.apply(getMap(second, sharesOperand),
                           secondIndex(at[0], at[1], at[2]));
  ShapeRef shares = shapeOf(second->getOperand(sharesOperand));
  if (!space.isWithin(read, shares) ||
      space.simplify(linearize(context, read, shares)) !=
          space.simplify(at[0] * keys + at[2]))
    return false;
  auto value = describeOperand(
      second, 1 - sharesOperand, join(batch, {keys, width}), queries,
      [&](IndexRef own, AffineExpr query) {
        return secondIndex(
            linearize(context, own.drop_back(2), batch) * queries + query,
            own.back(), own.end()[-2]);
      });

  for (unsigned side : {0, 1}) {
    auto query =
        describeOperand(first, side, join(batch, {queries, depth}), keys,
                        [](IndexRef own, AffineExpr key) {
                          return join(own.drop_back(), {key, own.back()});
                        });
    auto key = describeOperand(
        first, 1 - side, join(batch, {keys, depth}), queries,
        [](IndexRef own, AffineExpr query) {
          return join(own.drop_back(2), {query, own.end()[-2], own.back()});
        });
    if (query && key && value) {
      std::tie(pattern.query, pattern.key, pattern.value) =
          std::tie(*query, *key, *value);
      return true;
    }
  }
  return false;
}

std::optional<AttentionPattern> AttentionPattern::find(SoftmaxOp softmax,
                                                       StringRef &obstacle) {
  AttentionPattern pattern{findFirstProduct(softmax), nullptr, softmax};
  if (!pattern.first || softmax.getLog())
    return std::nullopt;
  pattern.presentKeys =
      findKept(softmax.getInput(), -1, getNeutralValue(ReduceKind::Max));
  OpOperand *shares = findSecondProduct(pattern);
  if (!shares)
    return std::nullopt;
  pattern.second = cast<ContractOp>(shares->getOwner());
  if (!collectScoreOps(pattern))
    obstacle = "its scores are also read elsewhere, or in another order";
  else if (softmax.getAxes().size() != 1 ||
           resolveAxis(softmax.getAxes().front(), rankOf(softmax)) + 1 !=
               rankOf(softmax) ||
           !findOperands(pattern, shares->getOperandNumber()))
    obstacle = "its products are not those of queries, keys and values";
  else
    return pattern;
  return std::nullopt;
}
