//===- EstimateTest.cpp - The error that the reference allows -------------===//

#include "Planting.h"
#include "ferrule/Reference/Reference.h"

using namespace mlir;
using namespace ferrule;

namespace {

struct EstimateTest : Planting {
  /// Estimates `%y`, of type `result`, from `ops` on four floats `%x` of type
  /// `!t`.
  Estimate of(StringRef ops, StringRef result, std::array<double, 4> x) {
    OwningOpRef<ModuleOp> module =
        parse(("!t = tensor<4xf32>\nfunc.func @main(%x: !t) -> " + result +
               " {" + ops + "\nreturn %y : " + result + "}")
                  .str());
    auto model = cast<func::FuncOp>(module->getBody()->front());
    return estimate(model.front(), Tensor({DType::F32, {4}}, x), {},
                    {Stored::AllValues})
        .front();
  }

  Estimate sumOf(std::array<double, 4> x) {
    return of("%y = net.reduce sum %x axes [0] : (!t) -> tensor<f32>",
              "tensor<f32>", x);
  }
};

TEST_F(EstimateTest, SumsOfSmallIntegersAreExact) {
  Estimate sum = sumOf({1, -2, 3, 1000});
  EXPECT_TRUE(sum.admits(0, 1002));
  EXPECT_FALSE(sum.admits(0, 1002.0001));
}

TEST_F(EstimateTest, ErrorScalesWithWhatCancels) {
  EXPECT_TRUE(sumOf({1e8, 0.5, -1e8, 0}).admits(0, 0));
  EXPECT_FALSE(sumOf({1, 0.5, -1, 0}).admits(0, 0.50001));
}

TEST_F(EstimateTest, OnlyACloseComparisonMayGoEitherWay) {
  Estimate above = of(R"(%s = net.sin %x : !t
                         %y = net.compare lt %s, %x : (!t, !t) -> tensor<4xi1>)",
                      "tensor<4xi1>", {1e-5, 1, -1, 2});
  EXPECT_TRUE(above.admits(0, 0) && above.admits(0, 1));
  EXPECT_FALSE(above.admits(1, 0));
  EXPECT_FALSE(above.admits(2, 1));
}

TEST_F(EstimateTest, NaNMustBeWhereTheReferenceHasIt) {
  Estimate root = of("%y = net.sqrt %x : !t", "!t", {-1, 4, 9, 16});
  EXPECT_TRUE(root.admits(0, NAN));
  EXPECT_FALSE(root.admits(0, 0));
  EXPECT_FALSE(root.admits(1, NAN));
  EXPECT_FALSE(root.admits(1, 2.00001));
}

TEST_F(EstimateTest, AnExponentMayRoundToWhereANegativeBaseHasAPower) {
  Estimate power = of(R"(
      %base = net.constant dense<[-2.0, -2.0, -2.0, 2.0]> : tensor<4xbf16>
      %exponent = net.cast %x relaxed : (!t) -> tensor<4xbf16>
      %y = net.pow %base, %exponent
          : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xbf16>)",
                      "tensor<4xbf16>", {3.001, 3.3, 3, 3.001});
  EXPECT_TRUE(power.admits(0, -8) && power.admits(0, NAN));
  EXPECT_FALSE(power.admits(1, -8));
  EXPECT_FALSE(power.admits(2, NAN));
  EXPECT_FALSE(power.admits(3, 9));
}

} // namespace
