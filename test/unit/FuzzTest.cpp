//===- FuzzTest.cpp - Faults that random programs must catch --------------===//

#include "Planting.h"
#include "dialects/Net/Net.h"
#include "ferrule/Analysis/Anchors.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace {

struct FuzzTest : Planting {
  /// Whether one of the programs that CI runs fails when `fault` has been at
  /// each `Op` in a fusion of several ops, and passes without.
  template <typename Op>
  bool catches(const std::function<void(Op, const Anchors &)> &fault) {
    auto tamper = [&](ModuleOp module, Stage stage) {
      if (stage == Stage::Fused)
        module.walk([&](Op op) {
          if (op->getBlock()->getOperations().size() > 2)
            fault(op, Anchors(*op->getBlock()));
        });
    };
    for (uint64_t seed = 0; seed < 300; ++seed) {
      std::string program = fuzz::generateProgram(context, seed);
      if (!audit(program, seed, tamper).empty())
        return audit(program, seed, {}).empty();
    }
    return false;
  }
};

TEST_F(FuzzTest, CatchesAClampFusedAsARelu) {
  EXPECT_TRUE(catches<ClampOp>([](ClampOp op, const Anchors &anchors) {
    if (anchors.contraction)
      op.removeMaxAttr();
  }));
}

TEST_F(FuzzTest, CatchesSwappedOperands) {
  EXPECT_TRUE(catches<SubOp>([](SubOp op, const Anchors &) {
    op->setOperands({op.getRhs(), op.getLhs()});
  }));
}

TEST_F(FuzzTest, CatchesAFusedPadWithTheWrongValue) {
  EXPECT_TRUE(catches<PadOp>(
      [](PadOp op, const Anchors &) { op.setValue(APFloat(0.0)); }));
}

TEST_F(FuzzTest, CatchesAnEpsilonOnePercentOff) {
  EXPECT_TRUE(catches<NormalizeOp>([](NormalizeOp op, const Anchors &) {
    op.setEpsilon(APFloat(op.getEpsilon().convertToDouble() * 1.01));
  }));
}

TEST_F(FuzzTest, CatchesASumThatStopsOneShort) {
  EXPECT_TRUE(catches<ContractOp>([](ContractOp op, const Anchors &) {
    Shape over(op.getOver());
    over.front() -= over.front() > 8 ? 1 : 0;
    op.setOver(over);
  }));
}

TEST_F(FuzzTest, ASeedGivesOneProgram) {
  EXPECT_EQ(fuzz::generateProgram(context, 7),
            fuzz::generateProgram(context, 7));
  EXPECT_NE(fuzz::generateProgram(context, 7),
            fuzz::generateProgram(context, 8));
}

} // namespace
