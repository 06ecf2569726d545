//===- IndexSpaceTest.cpp - The index simplifier --------------------------===//

#include "ferrule/Analysis/IndexSpace.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace ferrule;

namespace {

struct IndexSpaceTest : testing::Test {
  int64_t evaluate(AffineExpr expr, ArrayRef<int64_t> point) {
    return cast<AffineConstantExpr>(
               expr.replaceDims(getAffineConstantExprs(point, &context)))
        .getValue();
  }

  AffineExpr drawExpr(ArrayRef<AffineExpr> dims, int depth) {
    if (depth == 0)
      return dims[random() % dims.size()];
    AffineExpr inner = drawExpr(dims, depth - 1);
    auto number = static_cast<int64_t>(random() % 12) + 1;
    switch (random() % 8) {
    case 0:
      return inner + (number - 6);
    case 1:
      return inner * (number - 4);
    case 2:
      return inner.floorDiv(number);
    case 3:
      return inner.ceilDiv(number);
    case 4:
      return inner % number;
    case 5:
      return inner.floorDiv(number) * number +
             drawExpr(dims, depth - 1) % number;
    case 6:
      return inner.floorDiv(number) % (random() % 5 + 1) * number +
             (inner + random() % 2) % number;
    default:
      return inner * number + drawExpr(dims, depth - 1);
    }
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  IndexSpace space{&context};
  std::mt19937_64 random{1}; // NOLINT(bugprone-random-generator-seed)
};

TEST_F(IndexSpaceTest, DropsDivisionsThatRangesDecide) {
  AffineExpr row = space.addDim(10);
  AffineExpr column = space.addDim(4);
  EXPECT_EQ(space.simplify((row * 4 + column).floorDiv(4)), row);
  EXPECT_EQ(space.simplify((row * 4 + column) % 4), column);
  EXPECT_EQ(space.simplify((row * 4 + column).floorDiv(8)), row.floorDiv(2));
}

TEST_F(IndexSpaceTest, UndoesAReshape) {
  for (const net::Shape &shape :
       {net::Shape{6, 5, 4}, net::Shape{2, 1, 3, 4, 5}}) {
    AffineExpr offset = space.addDim(30) * 4 + space.addDim(4);
    net::Index index = space.simplify(net::delinearize(offset, shape));
    EXPECT_EQ(space.simplify(net::linearize(&context, index, shape)),
              space.simplify(offset));
  }
}

// Other channels lie between one image's positions and the next one's.
TEST_F(IndexSpaceTest, KeepsARunAcrossTheRowsOfAnImage) {
  for (const net::Shape &image :
       {net::Shape{14, 14}, net::Shape{7, 4}, net::Shape{2, 3, 6}}) {
    int64_t size = llvm::product_of(image);
    AffineExpr position = space.addDim(7 * size) * 4 + space.addDim(4) + 16;
    net::Shape positions{32};
    positions.append(image);
    net::Index index = space.simplify(net::delinearize(position, positions));
    EXPECT_EQ(space.simplify(net::linearize(
                  &context, net::IndexRef(index).drop_front(), image)),
              space.simplify(position % size));
  }
}

TEST_F(IndexSpaceTest, RandomExpressionsKeepTheirValuesAndRanges) {
  net::Shape shape{7, 4, 6};
  net::Index dims = space.addDims(shape);
  for (int trial = 0; trial < 3000; ++trial) {
    AffineExpr expr = drawExpr(dims, 1 + trial % 5);
    AffineExpr simple = space.simplify(expr);
    Interval range = space.getRange(expr);
    for (int64_t offset = trial % 5; offset < 168; offset += 5) {
      net::Shape point{offset / 24, offset / 6 % 4, offset % 6};
      int64_t value = evaluate(expr, point);
      ASSERT_EQ(evaluate(simple, point), value) << "in trial " << trial;
      ASSERT_TRUE(range.min <= value && value <= range.max)
          << "in trial " << trial;
    }
  }
}

} // namespace
