//===- DepthOrder.cpp - The order in which a contraction sums -------------===//

#include "DepthOrder.h"

#include "dialects/Net/Box.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Schedule/GemmProblem.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// Has `op` sum over the dimensions of `depth`, in their order.
static void reorderDepth(ContractOp op, const FlatDims &depth) {
  int64_t rank = rankOf(op);
  Index index = identityIndex(op.getContext(), rank);
  index.resize(rank + op.getOver().size(),
               getAffineConstantExpr(0, op.getContext()));
  for (auto [place, dim] : llvm::enumerate(depth.getDims()))
    index[dim] = getAffineDimExpr(rank + place, op.getContext());
  auto reorder =
      AffineMap::get(rank + depth.getDims().size(), 0, index, op.getContext());
  op.setLhsMap(op.getLhsMap().compose(reorder));
  op.setRhsMap(op.getRhsMap().compose(reorder));
  op.setOver(depth.getExtents());
}

void ferrule::swapOperands(ContractOp op) {
  Value lhs = op.getLhs();
  AffineMap map = op.getLhsMap();
  op.getLhsMutable().assign(op.getRhs());
  op.setLhsMap(op.getRhsMap());
  op.getRhsMutable().assign(lhs);
  op.setRhsMap(map);
}

void ferrule::sumForwards(ContractOp op) {
  Shape domain = getDomain(op);
  IndexSpace space(op.getContext());
  Index dims = space.addDims(domain);
  Index index = identityIndex(op.getContext(), std::ssize(domain));
  for (AffineExpr read : space.apply(op.getLhsMap(), dims))
    for (auto [atom, factor] : space.decompose(read).terms)
      if (int64_t dim = llvm::find(dims, atom->expr) - dims.begin();
          factor < 0 && dim >= rankOf(op) && dim < std::ssize(dims))
        index[dim] = domain[dim] - 1 - getAffineDimExpr(dim, op.getContext());
  auto flip = AffineMap::get(index.size(), 0, index, op.getContext());
  if (flip.isIdentity())
    return;
  op.setLhsMap(op.getLhsMap().compose(flip));
  op.setRhsMap(op.getRhsMap().compose(flip));
}

void ferrule::sortDepth(ContractOp op) {
  Shape domain = getDomain(op);
  Shape strides = measureStrides(
      op.getContext(), domain, [&](IndexSpace &space, IndexRef index) {
        return traceElement(space, op.getLhs(),
                            space.apply(op.getLhsMap(), index))
            .offset;
      });
  FlatDims depth;
  for (int64_t dim : llvm::seq(rankOf(op), std::ssize(domain)))
    if (domain[dim] > 1)
      depth.append(dim, domain[dim]);
  if (depth.getDims().empty())
    return;
  depth.sortBy(strides);
  reorderDepth(op, depth);
}

bool ferrule::prepareToSlide(ContractOp op) {
  FlatDims depth;
  for (auto [dim, extent] : llvm::enumerate(op.getOver()))
    depth.append(rankOf(op) + dim, extent);
  for (size_t moved = 1; moved < op.getOver().size(); ++moved)
    depth.lead(depth.getDims().back());
  reorderDepth(op, depth);
  GemmOperands operands(op, /*slide=*/true);
  constexpr int64_t maxColumns = 128;
  if (operands.patches && operands.columns <= maxColumns &&
      4 * operands.rows <= 5 * operands.shape.positions.getSize() &&
      operands.patches->getHalo() <= tile::maxBox)
    return true;
  sortDepth(op);
  return false;
}

std::pair<int64_t, int64_t> ferrule::findChannels(const Contraction &shape) {
  ContractOp op = shape.op;
  std::pair<int64_t, int64_t> found{0, 0};
  for (auto [dim, expr] : llvm::enumerate(op.getLhsMap().getResults()))
    for (auto [summed, extent] : llvm::enumerate(op.getOver()))
      if (extent > found.second && expr.isFunctionOfDim(rankOf(op) + summed) &&
          llvm::none_of(shape.positions.getDims(), [&](unsigned position) {
            return expr.isFunctionOfDim(position);
          }))
        found = {dim, extent};
  return found;
}
