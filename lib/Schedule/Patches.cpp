//===- Patches.cpp - A convolution's input as lines that taps share -------===//

#include "ferrule/Schedule/Patches.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

std::optional<Patches> Patches::find(const Contraction &shape) {
  ContractOp op = shape.op;
  if (op.getOver().size() < 2 ||
      llvm::product_of(op.getOver().drop_back()) > 49)
    return std::nullopt;
  ShapeRef window = op.getOver().drop_back();
  IndexSpace space(op.getContext());
  Index positions = space.addDims(shapeOf(op));
  Index taps = space.addDims(window);
  Index all = positions;
  all.append(taps);
  all.push_back(space.addDim(op.getOver().back()));

  // Each tap's dimension must share one index with one of the positions'.
  Patches patches{Shape(shape.positions.getExtents()), {0}};
  SmallVector<std::pair<size_t, int64_t>> partners(taps.size());
  for (auto [expr, extent] : llvm::zip_equal(space.apply(op.getLhsMap(), all),
                                             shapeOf(op.getLhs()))) {
    auto isIn = [expr](AffineExpr dim) {
      auto known = dyn_cast<AffineDimExpr>(dim);
      return known && expr.isFunctionOfDim(known.getPosition());
    };
    const auto *tap = llvm::find_if(taps, isIn);
    if (tap == taps.end())
      continue;
    ArrayRef<unsigned> dims = shape.positions.getDims();
    const auto *dim =
        llvm::find_if(dims, [&](unsigned own) { return isIn(positions[own]); });
    if (dim == dims.end())
      return std::nullopt;
    IndexSpace::Sum rest = space.decompose(expr - positions[*dim]);
    auto &[partner, dilation] = partners[tap - taps.begin()];
    if (rest.terms.size() != 1 || rest.terms[0].atom->expr != *tap ||
        rest.terms[0].factor < 0 || dilation != 0 ||
        llvm::count_if(
            op.getLhsMap().getResults(),
            [&](AffineExpr other) { return other.isFunctionOfDim(*dim); }) > 1)
      return std::nullopt;
    partner = dim - dims.begin();
    dilation = rest.terms[0].factor;
    // The zeros after one line of an image can be those before the next.
    int64_t reach = dilation * (window[tap - taps.begin()] - 1);
    int64_t padded = patches.grid[partner] + reach;
    patches.grid[partner] =
        padded - std::clamp<int64_t>(
                     std::min(-rest.constant, padded + rest.constant - extent),
                     0, reach);
  }

  for (auto [count, slide] : llvm::zip_equal(window, partners)) {
    auto [partner, dilation] = slide;
    if (dilation == 0)
      return std::nullopt;
    int64_t step =
        dilation *
        llvm::product_of(ShapeRef(patches.grid).drop_front(partner + 1));
    Shape shifts;
    for (int64_t shift : patches.shifts)
      for (int64_t tap : llvm::seq(count))
        shifts.push_back(shift + tap * step);
    patches.shifts = shifts;
  }
  return patches;
}
