//===- IndexSpace.h - Index arithmetic that knows its ranges --------------===//

#ifndef FERRULE_ANALYSIS_INDEXSPACE_H
#define FERRULE_ANALYSIS_INDEXSPACE_H

#include "dialects/Net/Shapes.h"
#include "ferrule/Support/Extent.h"

#include <deque>

namespace ferrule {

/// A set of bounded dimensions, and a simplifier for expressions over them.
///
/// Views, packed layouts and thread layouts all compose into expressions full
/// of divisions. Most of those cancel once ranges are known, which is why no
/// kernel generator has to know about any of the three.
class IndexSpace {
public:
  struct Atom;
  struct Term {
    const Atom *atom;
    int64_t factor;
  };

  /// The canonical form: multiples of distinct atoms, plus a constant.
  struct Sum {
    llvm::SmallVector<Term, 4> terms;
    int64_t constant = 0;

    /// Adds `factor * other`.
    Sum &add(const Sum &other, int64_t factor = 1);
    Interval getRange() const;
    /// Whether every term's factor is a multiple of `divisor`.
    bool stepsBy(int64_t divisor) const;
  };

  /// A dimension, or the quotient or remainder of a sum that is never negative.
  struct Atom {
    mlir::AffineExprKind kind;
    Sum operand;
    int64_t divisor;
    Interval range;
    mlir::AffineExpr expr;
    size_t order;
  };

  explicit IndexSpace(mlir::MLIRContext *context) : context(context) {}

  /// A new dimension that runs from 0 to `extent - 1`.
  mlir::AffineExpr addDim(int64_t extent);
  /// New dimensions that run over `shape`.
  net::Index addDims(net::ShapeRef shape);

  /// What renames such `dims` to their axes. An extent of 1 has no dimension.
  static net::Index listAxes(net::IndexRef dims);

  Sum decompose(mlir::AffineExpr expr);
  mlir::AffineExpr compose(const Sum &sum) const;

  mlir::AffineExpr simplify(mlir::AffineExpr expr) {
    return compose(decompose(expr));
  }
  net::Index simplify(net::IndexRef index);
  /// `map(index)`, simplified.
  net::Index apply(mlir::AffineMap map, net::IndexRef index);
  Interval getRange(mlir::AffineExpr expr) {
    return decompose(expr).getRange();
  }
  /// Whether `index` is known never to lie within `shape`.
  bool isOutside(net::IndexRef index, net::ShapeRef shape);
  /// Whether it is known always to.
  bool isWithin(net::IndexRef index, net::ShapeRef shape);

private:
  struct Division {
    Sum quotient, remainder;
  };

  Division divide(const Sum &sum, int64_t divisor);
  std::optional<Division> divideInSteps(const Sum &sum, int64_t divisor);
  Sum getAtom(mlir::AffineExprKind kind, const Sum &operand, int64_t divisor);
  bool recombine(Sum &sum);
  bool joinDigits(Sum &sum);

  mlir::MLIRContext *context;
  unsigned dimCount = 0;
  std::deque<Atom> atoms;
  llvm::DenseMap<std::tuple<unsigned, mlir::AffineExpr, int64_t>, const Atom *>
      divisions;
  llvm::DenseMap<mlir::AffineExpr, Sum> known;
};

} // namespace ferrule

#endif // FERRULE_ANALYSIS_INDEXSPACE_H
