//===- PackCodes.cpp - Weights that stay in 8 or 4 bits -------------------===//
//
// Codes are counted from their least, and packed along K. Each line of them has
// a zero point and a scale for each group of terms.
//
//===----------------------------------------------------------------------===//

#include "Dequantized.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Analysis/Remarks.h"
#include "ferrule/Transforms/Fusions.h"
#include "ferrule/Transforms/ModelPass.h"
#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using llvm::divideCeilSigned;

namespace ferrule {
#define GEN_PASS_DEF_NETPACKCODES
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

constexpr int64_t wordBits = 32;
/// With smaller groups, the scales would take as much memory as the codes.
constexpr int64_t leastGroup = 16, largestGroup = 1024;
/// With more rows, arithmetic is the cost, and unpacking would only add to it.
constexpr int64_t maxRows = 256;

namespace {

class CodePacker {
public:
  CodePacker(const Contraction &shape, const Dequantized &weights);

  /// The most terms that share their zero point and scale, unless they are few.
  std::optional<int64_t> findGroup() const;
  void pack(int64_t group);

private:
  AffineMap getMap(IndexRef index) const {
    return AffineMap::get(2, 0, index, op->getContext());
  }
  /// The index in the weights of a line's `term`.
  Index locate(AffineExpr line, AffineExpr term) const;
  bool sharesWithin(int64_t first, int64_t groups, int64_t length) const;
  Value buildWords();
  /// A zero point or a scale, stored once for each group.
  Value buildGroups(Value part, int64_t group);
  /// `stored`, whose lines have one element for so many `terms`, in full.
  Value spread(Value stored, int64_t terms);

  const Contraction &shape;
  const Dequantized &weights;
  ContractOp op;
  TensorBuilder b;
  int64_t lines, depth, bits;
  Index at;
};

} // namespace

CodePacker::CodePacker(const Contraction &shape, const Dequantized &weights)
    : shape(shape), weights(weights), op(shape.op), b(op),
      lines(shape.channels.getSize()), depth(shape.depth.getSize()),
      bits(weights.hasFourBits() ? 4 : 8),
      at(identityIndex(op->getContext(), 2)) {}

Index CodePacker::locate(AffineExpr line, AffineExpr term) const {
  AffineExpr zero = getAffineConstantExpr(0, op->getContext());
  Index index = shape.getIndex(line, zero, term, zero);
  return llvm::map_to_vector<6>(
      ContractOp(op).getRhsMap().getResults(),
      [&](AffineExpr position) { return position.replaceDims(index); });
}

bool CodePacker::sharesWithin(int64_t first, int64_t groups,
                              int64_t length) const {
  if (groups == 0 || length == 0)
    return true;
  IndexSpace space(op->getContext());
  Index dims = space.addDims({lines, groups, length});
  return weights.isUniform(
      space,
      space.simplify(locate(dims[0], dims[1] * length + dims[2] + first)),
      dims[2]);
}

std::optional<int64_t> CodePacker::findGroup() const {
  if (sharesWithin(0, 1, depth))
    return depth;
  for (int64_t group = largestGroup; group >= leastGroup; group -= leastGroup)
    if (int64_t rest = depth % group;
        group < depth && (rest == 0 || llvm::isPowerOf2_64(group)) &&
        sharesWithin(0, depth / group, group) &&
        sharesWithin(depth - rest, 1, rest))
      return group;
  return std::nullopt;
}

Value CodePacker::buildWords() {
  int64_t fields = wordBits / bits;
  int64_t words = divideCeilSigned(depth, fields);
  Value codes = b.make<RemapOp>(typeOf(weights.codes).clone({lines, depth}),
                                weights.codes, getMap(locate(at[0], at[1])),
                                APFloat(0.0));
  codes = b.apply<SubOp>(b.promote(codes), weights.range.min);
  codes = b.reshape(b.pad(codes, 1, 0, words * fields - depth, 0),
                    {lines, words, fields});
  return b.make<ReduceOp>(
      ReduceKind::Sum,
      b.make<ShlOp>(codes, b.apply<MulOp>(b.count(fields), bits)), ShapeRef{2});
}

Value CodePacker::spread(Value stored, int64_t terms) {
  Index index = unbroadcast({at[0], at[1].floorDiv(terms)}, shapeOf(stored));
  return b.make<RemapOp>(typeOf(stored).clone({lines, depth}), stored,
                         getMap(index), APFloat(0.0));
}

Value CodePacker::buildGroups(Value part, int64_t group) {
  part = gatherPart(b, part, getMap(locate(at[0], at[1] * group)),
                    {lines, divideCeilSigned(depth, group)});
  if (elementOf(part).isInteger())
    part = b.convert(b.apply<SubOp>(part, weights.range.min), b.getF16Type());
  return spread(rankOf(part) > 0 ? b.make<StoredOp>(part) : part, group);
}

void CodePacker::pack(int64_t group) {
  int64_t fields = wordBits / bits;
  auto type = RankedTensorType::get({lines, depth}, b.getF32Type());
  Value places = b.make<RemapOp>(type.clone(b.getI32Type()), b.count(fields),
                                 getMap(at[1] % fields), APFloat(0.0));
  Value zero =
      weights.zero
          ? buildGroups(weights.zero, group)
          : spread(b.scalar(-static_cast<double>(weights.range.min)), 1);
  Value words = spread(buildWords(), fields);
  Value scale = weights.scale ? buildGroups(weights.scale, group) : nullptr;
  Value matrix = UnpackOp::create(b, type, words, places, zero, bits);
  if (scale)
    matrix = b.make<MulOp>(matrix, b.widen(scale));
  op.getRhsMutable().assign(b.convert(matrix, elementOf(op)));
  Index domain = identityIndex(b.getContext(), op.getRhsMap().getNumDims());
  op.setRhsMap(AffineMap::get(domain.size(), 0,
                              {shape.channels.gather(b.getContext(), domain),
                               shape.depth.gather(b.getContext(), domain)},
                              b.getContext()));
  remark::passed(op.getLoc(), aboutLayout) << remark::add(
      "the weights stay in {0} bits, with a scale for each {1} terms", bits,
      group);
}

/// Whether `shape` reads all its terms from one matrix of weights.
static bool hasMatrix(const Contraction &shape) {
  constexpr int64_t leastExtent = 8;
  ContractOp op = shape.op;
  IndexSpace space(op->getContext());
  Index dims = space.addDims(shapeOf(op));
  dims.append(space.addDims(op.getOver()));
  return shape.siblings == shape.channels.getSize() &&
         shape.taps.getSize() == 1 && shape.siblings >= leastExtent &&
         shape.depth.getSize() >= leastGroup &&
         space.isWithin(space.apply(op.getRhsMap(), dims),
                        shapeOf(op.getRhs()));
}

namespace {
struct NetPackCodes : ModelPass<ferrule::impl::NetPackCodesBase<NetPackCodes>> {
  using ModelPass::ModelPass;

  void runOnModel(func::FuncOp model) override {
    DenseSet<Value> dependent = findInputDependent(model);
    for (ContractOp op : llvm::to_vector(model.getOps<ContractOp>()))
      if (isWideFloat(elementOf(op.getRhs())) &&
          dependent.contains(op.getLhs()) && !dependent.contains(op.getRhs()))
        consider(op);
    eraseDeadOps(model.front());
  }

  void consider(ContractOp op) const {
    TensorBuilder b(op);
    std::optional<Dequantized> weights = Dequantized::find(b, op.getRhs());
    if (!weights)
      return;
    auto decline = [&](StringRef reason) {
      remark::missed(op.getLoc(), aboutLayout) << remark::add(
          "the weights are dequantised at load, since {0}", reason);
    };
    Contraction shape(op);
    if (!weights->hasIntegers() || !hasMatrix(shape) ||
        sizeOf(op.getRhs()) < minWeights)
      return decline("they are no large matrix of integers");
    if (shape.positions.expectSize(op) > maxRows && !sharesWeights(op))
      return decline("so many rows share them");
    CodePacker packer(shape, *weights);
    std::optional<int64_t> group = packer.findGroup();
    if (!group)
      return decline("too few terms share a scale");

    // Only these two families read whole words.
    if (Choice choice = Choice::of(op); !choice.readsMatrices())
      Choice{"tensor", Reading::Tiled, false, choice.mayStream}.record(op);
    packer.pack(*group);
  }
};
} // namespace
