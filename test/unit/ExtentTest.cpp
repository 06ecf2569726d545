//===- ExtentTest.cpp - Canonical forms mean what they were made from -----===//

#include "ferrule/Support/Extent.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

using namespace ferrule;

namespace {

using Sizes = std::map<std::string, int64_t>;

/// An extent, and its value worked out on plain numbers.
struct Sample {
  Extent extent;
  std::function<int64_t(const Sizes &)> exact;
};

int64_t divideDown(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Sample draw(std::mt19937 &random, int depth) {
  if (depth == 0 && random() % 3 == 0) {
    int64_t number = static_cast<int64_t>(random() % 12) - 3;
    return {number, [=](const Sizes &) { return number; }};
  }
  if (depth == 0) {
    std::string name = random() % 2 == 0 ? "m" : "n.0";
    return {Extent::symbol(name), [=](const Sizes &at) { return at.at(name); }};
  }
  Sample a = draw(random, depth - 1);
  Sample b = draw(random, static_cast<int>(random() % depth));
  auto combine = [&](Extent extent, auto apply) {
    return Sample{std::move(extent), [=](const Sizes &at) -> int64_t {
                    return apply(a.exact(at), b.exact(at));
                  }};
  };
  switch (random() % 9) {
  case 0:
    return combine(a.extent + b.extent, std::plus());
  case 1:
    return combine(a.extent - b.extent, std::minus());
  case 2:
    return combine(a.extent * b.extent, std::multiplies());
  case 3:
    return combine(a.extent.min(b.extent), std::ranges::min);
  case 4:
    return combine(a.extent.max(b.extent), std::ranges::max);
  case 5:
    return combine(a.extent.isBelow(b.extent), std::less());
  case 6:
    return combine(a.extent.isEqual(b.extent), std::equal_to());
  default:
    int64_t divisor = static_cast<int64_t>(random() % 8) + 1;
    return {a.extent.floorDiv(divisor),
            [=](const Sizes &at) { return divideDown(a.exact(at), divisor); }};
  }
}

TEST(Extent, KeepsItsValueThroughFormsTextAndRanges) {
  const Ranges ranges{{"m", {0, 9}}, {"n.0", {3, 20}}};
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 500; ++trial) {
    auto [extent, exact] = draw(random, 1 + trial % 4);
    SCOPED_TRACE(extent.spell());
    ASSERT_EQ(Extent::parse(extent.spell()), extent);
    Extent simple = extent.simplify(ranges);
    Interval range = extent.getRange(ranges);
    for (int64_t m = 0; m <= 9; ++m)
      for (int64_t n = 3; n <= 20; ++n) {
        Sizes sizes{{"m", m}, {"n.0", n}};
        auto sizeOf = [&](const std::string &name) { return sizes.at(name); };
        int64_t value = exact(sizes);
        ASSERT_EQ(extent.evaluate(sizeOf), value);
        ASSERT_EQ(simple.evaluate(sizeOf), value);
        ASSERT_TRUE(range.min <= value && value <= range.max);
      }
  }
}

TEST(Extent, GivesStridedWindowsOneForm) {
  EXPECT_EQ(Extent::parse("((h - 1) // 2 + 1 - 1) // 2 + 1"),
            Extent::parse("(h + 3) // 4"));
  EXPECT_EQ(Extent::parse("b * n * 12 // 4"), Extent::parse("3 * n * b"));
}

TEST(Extent, RefusesWhatIsNoExtent) {
  for (const char *text : {"", "n +", "n / 2", "min(n)", "1 < n < 3", "`n"})
    EXPECT_EQ(Extent::parse(text), std::nullopt) << text;
}

TEST(Extent, NarrowsRangesToACondition) {
  Ranges ranges{{"n", {1, 100}}};
  EXPECT_TRUE(narrow(ranges, (Extent::symbol("n") % 32).isEqual(0)));
  EXPECT_EQ(ranges.at("n"), (Interval{32, 96}));
  EXPECT_FALSE(narrow(ranges, Extent::symbol("n").isBelow(32)));
}

} // namespace
