//===- TensorTest.cpp - 16-bit floats on the host -------------------------===//

#include "ferrule/Support/Tensor.h"

#include <gtest/gtest.h>

#include <cmath>

using namespace ferrule;

TEST(Rounding, TiesGoToEven) {
  EXPECT_EQ(roundTo(DType::BF16, 257), 256);
  EXPECT_EQ(roundTo(DType::BF16, 259), 260);
  EXPECT_EQ(roundTo(DType::F16, 2049), 2048);
  EXPECT_EQ(roundTo(DType::F16, 2051), 2052);
}

TEST(Rounding, KeepsTheEdgesOfTheRange) {
  EXPECT_EQ(roundTo(DType::F16, 65519), 65504);
  EXPECT_EQ(roundTo(DType::F16, 65520), INFINITY);
  EXPECT_EQ(roundTo(DType::F16, 0x1p-24), 0x1p-24);
  EXPECT_EQ(roundTo(DType::BF16, -3.4e38), -INFINITY);
  EXPECT_TRUE(std::isnan(roundTo(DType::BF16, NAN)));
}

TEST(TensorType, RefusesSizesThatOverflow) {
  EXPECT_TRUE((TensorType{DType::F32, {0, 7}}).hasSaneSize());
  EXPECT_FALSE((TensorType{DType::F32, {-1}}).hasSaneSize());
  EXPECT_FALSE((TensorType{DType::F32, {1LL << 32, 1LL << 32}}).hasSaneSize());
}
