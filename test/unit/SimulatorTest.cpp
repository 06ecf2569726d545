//===- SimulatorTest.cpp - Faults that the simulator must catch -----------===//

#include "Planting.h"
#include "dialects/Plan/Plan.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Runtime/Runner.h"

#include "mlir/AsmParser/AsmParser.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace ferrule;
using testing::AllOf;
using testing::HasSubstr;

constexpr llvm::StringLiteral softmax = R"(
func.func @main(%x: tensor<2x512xf32>) -> tensor<2x512xf32> {
  %y = net.softmax %x axes [1] : (tensor<2x512xf32>) -> tensor<2x512xf32>
  return %y : tensor<2x512xf32>
})";

/// A layer whose rows span several blocks.
constexpr llvm::StringLiteral denseThenSum = R"(
func.func @main(%x: tensor<4x64xf32>) -> tensor<4xf32> {
  %w = net.weight "w" : tensor<128x64xf32>
  %0 = net.linear %x, %w : (tensor<4x64xf32>, tensor<128x64xf32>) -> tensor<4x128xf32>
  %y = net.reduce sum %0 axes [1] : (tensor<4x128xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
})";

/// Two chains of three launches, which could run side by side if the second did
/// not reuse the first one's memory.
constexpr llvm::StringLiteral twoChains = R"(
!t = tensor<8x8xf32>
func.func @main(%a: !t, %b: !t) -> (!t, !t) {
  %a1 = net.softmax %a axes [0] : (!t) -> !t
  %a2 = net.softmax %a1 axes [1] : (!t) -> !t
  %a3 = net.softmax %a2 axes [0] : (!t) -> !t
  %b1 = net.softmax %b axes [1] log : (!t) -> !t
  %b2 = net.softmax %b1 axes [0] log : (!t) -> !t
  %b3 = net.softmax %b2 axes [1] log : (!t) -> !t
  return %a3, %b3 : !t, !t
})";

constexpr llvm::StringLiteral negation = R"(
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = net.neg %x : tensor<64xf32>
  return %y : tensor<64xf32>
})";

constexpr llvm::StringLiteral wideRows =
    "#tile.rows<threads = 256, lanes = 128, vector = 1>";
constexpr llvm::StringLiteral scalars =
    "#tile.pointwise<threads = 32, vector = 1>";

static std::string stream(StringRef exchange) {
  return ("#tile.stream<channels = 16, positions = 4, lanes = 64, groups = 2, "
          "unroll = 1, exchange = " +
          exchange + ">")
      .str();
}

namespace {

struct SimulatorTest : Planting {
  /// Makes each load read `change(index)`.
  static Fault changeLoads(
      const std::function<Value(ImplicitLocOpBuilder &, Value)> &change) {
    return [change](ModuleOp module) {
      for (tile::LoadOp load : findAll<tile::LoadOp>(module)) {
        ImplicitLocOpBuilder builder(load.getLoc(), load);
        load.getIndexMutable().assign(change(builder, load.getIndex()));
      }
    };
  }

  static Value plusOne(ImplicitLocOpBuilder &b, Value index) {
    return arith::AddIOp::create(b, index,
                                 arith::ConstantIntOp::create(b, 1, 32));
  }

  std::string refusalOf(const std::function<void(schema::KernelT &)> &change) {
    Artifact artifact = *compile(*parse(negation), options);
    change(*artifact.getProgram()->kernels.front());
    try {
      Runner runner(openSimulator(0), artifact, {}, {});
      return "";
    } catch (const Error &error) {
      return error.what();
    }
  }
};

TEST_F(SimulatorTest, CatchesARemovedBarrierBetweenWarps) {
  expectEachIsNeeded<tile::BarrierOp>(softmax, wideRows, 2);
  expectEachIsNeeded<tile::BarrierOp>(
      softmax,
      "#tile.rows<threads = 128, lanes = 32, vector = 1, across = true>", 2);
}

TEST_F(SimulatorTest, CatchesARemovedBarrierAroundATicket) {
  expectEachIsNeeded<tile::BarrierOp>(denseThenSum, stream("global"), 3);
}

TEST_F(SimulatorTest, CatchesARemovedWaitForTheCluster) {
  expectEachIsNeeded<tile::ClusterWaitOp>(denseThenSum, stream("cluster"), 1);
}

TEST_F(SimulatorTest, CatchesARemovedWaitForAsynchronousStores) {
  expectEachIsNeeded<tile::MbarrierWaitOp>(denseThenSum, stream("cluster"), 1);
}

TEST_F(SimulatorTest, CatchesARemovedDependencyWait) {
  expectEachIsNeeded<tile::GridWaitOp>(
      twoChains, "#tile.rows<threads = 32, lanes = 4, vector = 1>", 4);
}

TEST_F(SimulatorTest, CatchesARemovedBufferReuseEdge) {
  // The second chain's first launch reads only an input, so its one edge is
  // there because it overwrites what the first chain reads.
  auto remove = [](ModuleOp module) {
    plan::LaunchOp launch = findAll<plan::LaunchOp>(module)[3];
    ASSERT_EQ(launch.getEarly().size(), 1U);
    launch.getEarlyMutable().clear();
  };
  EXPECT_THAT(find(twoChains, "", remove), HasSubstr("of the graph differs"));
}

TEST_F(SimulatorTest, ReportsAnIndexOffByOne) {
  EXPECT_THAT(find(negation, scalars, changeLoads(plusOne)),
              AllOf(HasSubstr("kernel 'neg_0'"),
                    HasSubstr("element 64 of a buffer of 64"),
                    HasSubstr("out of bounds, for model.mlir:3")));
}

TEST_F(SimulatorTest, CatchesAnIndexOffByOneWithinBounds) {
  auto wrap = [](ImplicitLocOpBuilder &b, Value index) -> Value {
    Value next = plusOne(b, index);
    return arith::RemUIOp::create(b, next,
                                  arith::ConstantIntOp::create(b, 64, 32));
  };
  EXPECT_THAT(find(negation, scalars, changeLoads(wrap)),
              HasSubstr("of the result of kernel 'neg_0'"));
}

TEST_F(SimulatorTest, ReportsAMisalignedVector) {
  auto second = [](ImplicitLocOpBuilder &b, Value) -> Value {
    return arith::ConstantIntOp::create(b, 1, 32);
  };
  EXPECT_THAT(find(negation, "#tile.pointwise<threads = 32, vector = 4>",
                   changeLoads(second)),
              HasSubstr("misaligned, for model.mlir:3"));
}

TEST_F(SimulatorTest, ReportsADeadlock) {
  auto expectTooMuch = [](ModuleOp module) {
    for (auto op : findAll<tile::MbarrierExpectOp>(module))
      op.setBytes(op.getBytes() + 4);
  };
  EXPECT_THAT(
      find(denseThenSum, stream("cluster"), expectTooMuch),
      AllOf(
          HasSubstr("kernel 'contract_reduce_1'"),
          HasSubstr("deadlocked at a transaction barrier, for model.mlir:4")));
}

TEST_F(SimulatorTest, PoisonsSharedAndGlobalMemory) {
  for (tile::MemorySpace space : {tile::Shared, tile::Global}) {
    auto dropStores = [&](ModuleOp module) {
      for (tile::StoreOp store : findAll<tile::StoreOp>(module))
        if (store.getBuffer().getType().getMemorySpaceAsInt() == space)
          store.erase();
    };
    EXPECT_THAT(find(softmax, wideRows, dropStores),
                HasSubstr("nan, but should be"));
  }
}

TEST_F(SimulatorTest, RefusesWhatTheTargetCouldNotLaunch) {
  EXPECT_EQ(refusalOf([](schema::KernelT &) {}), "");
  EXPECT_THAT(
      refusalOf([](schema::KernelT &kernel) { kernel.threads = 1056; }),
      HasSubstr("needs 1056 threads in a block, but sm_90a allows 1024"));
  EXPECT_THAT(
      refusalOf([](schema::KernelT &kernel) { kernel.shared_bytes = 232449; }),
      HasSubstr("232449 bytes of shared memory"));
  EXPECT_THAT(refusalOf([](schema::KernelT &kernel) {
                kernel.blocks = kernel.cluster = 17;
              }),
              HasSubstr("17 blocks in a cluster"));
  EXPECT_THAT(refusalOf([](schema::KernelT &kernel) {
                kernel.threads = 1024;
                kernel.registers = 72;
              }),
              HasSubstr("73728 registers"));
}

} // namespace
