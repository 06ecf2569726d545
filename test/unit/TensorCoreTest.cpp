//===- TensorCoreTest.cpp - The simulator catches faults in tensor-core kernels
//===//

#include "Planting.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace ferrule;
using testing::HasSubstr;

/// Several tiles of several steps each, with a bias.
constexpr llvm::StringLiteral dense = R"(
func.func @main(%x: tensor<256x96xf16>) -> tensor<256x48xf16> {
  %w = net.weight "w" : tensor<48x96xf16>
  %b = net.weight "b" : tensor<48xf16>
  %y = net.linear %x, %w, %b : (tensor<256x96xf16>, tensor<48x96xf16>, tensor<48xf16>) -> tensor<256x48xf16>
  return %y : tensor<256x48xf16>
})";

constexpr llvm::StringLiteral convolution = R"(
func.func @main(%x: tensor<2x6x7x16xf16>) -> tensor<2x6x7x48xf16> {
  %w = net.weight "w" : tensor<48x16x3x3xf16>
  %y = net.conv %x, %w padding [1, 1] channels_last : (tensor<2x6x7x16xf16>, tensor<48x16x3x3xf16>) -> tensor<2x6x7x48xf16>
  return %y : tensor<2x6x7x48xf16>
})";

static std::string gemm(StringRef choices) {
  return ("#tile.gemm<rows = 64, columns = 48, depth = 16, stages = 2, "
          "consumers = 1, " +
          choices + ">")
      .str();
}

namespace {

struct TensorCoreTest : Planting {
  TensorCoreTest() { seeds = 6; }
};

} // namespace

TEST_F(TensorCoreTest, CatchesARemovedWaitForAStage) {
  expectEachIsNeeded<tile::MbarrierWaitOp>(
      dense, gemm("drain = direct, limit = 1"), 2);
}

TEST_F(TensorCoreTest, CatchesAnExitBeforeRemoteReleasesLand) {
  expectEachIsNeeded<tile::MbarrierWaitOp>(
      dense, gemm("drain = direct, multicast = 2"), 3);
}

TEST_F(TensorCoreTest, CatchesARemovedWaitForProducts) {
  expectEachIsNeeded<tile::WgmmaWaitOp>(dense,
                                        gemm("drain = direct, limit = 1"), 2);
}

TEST_F(TensorCoreTest, CatchesARemovedFenceOrCommit) {
  expectEachIsNeeded<tile::WgmmaFenceOp>(dense, gemm("drain = direct"), 1);
  expectEachIsNeeded<tile::WgmmaCommitOp>(dense, gemm("drain = direct"), 1);
  expectEachIsNeeded<tile::AsyncFenceOp>(
      dense, gemm("drain = bulk, producers = 2, gather = true"), 4);
}

TEST_F(TensorCoreTest, CatchesACopyThatCouldOvertakeAThreadsLoads) {
  constexpr llvm::StringLiteral single = R"(
func.func @main(%x: tensor<64x128xf32>) -> tensor<64x48xf32> {
  %w = net.weight "w" : tensor<48x128xf32>
  %y = net.linear %x, %w : (tensor<64x128xf32>, tensor<48x128xf32>) -> tensor<64x48xf32>
  return %y : tensor<64x48xf32>
})";
  // Before a stage is filled again.
  expectEachIsNeeded<tile::AsyncFenceOp>(
      single, gemm("drain = direct, strict = true"), 1);
  // Before other blocks' accumulators land on it, and before this block's
  // leave.
  expectEachIsNeeded<tile::AsyncFenceOp>(
      single,
      "#tile.gemm<rows = 64, columns = 48, depth = 32, stages = 2, "
      "consumers = 1, drain = direct, split = 2, strict = true>",
      2);
}

TEST_F(TensorCoreTest, CatchesARemovedBarrierInAnEpilogue) {
  expectEachIsNeeded<tile::GroupBarrierOp>(convolution, gemm("drain = staged"),
                                           3);
}

TEST_F(TensorCoreTest, CatchesARemovedBarrierAfterColumnValues) {
  // A pipeline that holds all the steps leaves nothing else to order two
  // consumers.
  expectEachIsNeeded<tile::GroupBarrierOp>(
      dense,
      "#tile.gemm<rows = 128, columns = 48, depth = 32, stages = 3, "
      "consumers = 2, drain = direct>",
      1);
  // The same holds for a block that loads the values of several tiles at once.
  expectEachIsNeeded<tile::GroupBarrierOp>(
      dense,
      "#tile.gemm<rows = 128, columns = 16, depth = 32, stages = 3, "
      "consumers = 2, drain = direct, limit = 1>",
      1);
  // With too many tiles for that, it publishes them for each.
  constexpr llvm::StringLiteral wide = R"(
func.func @main(%x: tensor<64x32xf16>) -> tensor<64x2112xf16> {
  %w = net.weight "w" : tensor<2112x32xf16>
  %b = net.weight "b" : tensor<2112xf16>
  %y = net.linear %x, %w, %b : (tensor<64x32xf16>, tensor<2112x32xf16>, tensor<2112xf16>) -> tensor<64x2112xf16>
  return %y : tensor<64x2112xf16>
})";
  expectEachIsNeeded<tile::GroupBarrierOp>(
      wide, gemm("drain = direct, limit = 1"), 1);
}

TEST_F(TensorCoreTest, CatchesABufferReusedBeforeItsBulkStore) {
  auto waitForNothing = [](ModuleOp module) {
    for (tile::BulkWaitOp wait : findAll<tile::BulkWaitOp>(module))
      wait.setPending(wait.getPending() * 2);
  };
  EXPECT_THAT(find(dense, gemm("drain = bulk, limit = 1"), waitForNothing),
              HasSubstr("should be"));
}

TEST_F(TensorCoreTest, CatchesAnExitBeforeABulkStoreHasRead) {
  auto removeLast = [](ModuleOp module) {
    if (auto waits = findAll<tile::BulkWaitOp>(module); !waits.empty())
      waits.back().erase();
  };
  EXPECT_THAT(find(dense, gemm("drain = bulk"), removeLast),
              HasSubstr("exits while a bulk store"));
}

TEST_F(TensorCoreTest, CatchesARemovedWaitForSplitK) {
  expectEachIsNeeded<tile::MbarrierWaitOp>(
      dense, gemm("drain = direct, split = 3"), 2);
}

TEST_F(TensorCoreTest, CatchesAWrongSwizzle) {
  auto widen = [](ModuleOp module) {
    for (tile::WgmmaOp product : findAll<tile::WgmmaOp>(module))
      product.setLhsSwizzle(64);
  };
  EXPECT_NE(find(dense, gemm("drain = direct"), widen), "");
}

TEST_F(TensorCoreTest, CatchesSwappedTaps) {
  auto swap = [](ModuleOp module) {
    for (tile::BulkLoadOp copy : findAll<tile::BulkLoadOp>(module))
      copy.getOffsetsMutable().assign(
          llvm::to_vector(llvm::reverse(copy.getOffsets())));
  };
  EXPECT_EQ(find(convolution, gemm("drain = direct"), [](ModuleOp) {}), "");
  EXPECT_THAT(find(convolution, gemm("drain = direct"), swap),
              HasSubstr("should be"));
}
