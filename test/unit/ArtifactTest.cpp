//===- ArtifactTest.cpp - Files with a right checksum and a wrong plan ----===//

#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/FileUtilities.h"

#include <gtest/gtest.h>
#include <unistd.h>

using namespace ferrule;

namespace {

/// One launch, on one temporary of four floats.
struct ArtifactTest : testing::Test {
  ArtifactTest() {
    program.prepare = std::make_unique<schema::SequenceT>();
    program.run = std::make_unique<schema::SequenceT>();
    program.run->workspace_bytes = 16;
    buffer = program.buffers.emplace_back(new schema::BufferT).get();
    buffer->storage = schema::Storage::Temporary;
    buffer->shape = {4};
    kernel = program.kernels.emplace_back(new schema::KernelT).get();
    kernel->blocks = kernel->threads = kernel->cluster = 1;
    kernel->argument_bytes = {16};
    launch = program.run->launches.emplace_back(new schema::LaunchT).get();
    launch->arguments = {0};
  }

  bool loads() {
    std::string path =
        concat(testing::TempDir(), "unit-", getpid(), ".ferrule");
    llvm::FileRemover remover(path);
    Artifact(std::move(program)).save(path);
    try {
      return Artifact::load(path).getProgram()->run->launches.size() == 1;
    } catch (const Error &error) {
      EXPECT_EQ(error.getCode(), FERRULE_BAD_FILE);
      return false;
    }
  }

  Program program;
  schema::BufferT *buffer;
  schema::KernelT *kernel;
  schema::LaunchT *launch;
};

TEST_F(ArtifactTest, LoadsASoundProgram) { EXPECT_TRUE(loads()); }

TEST_F(ArtifactTest, RefusesABufferBeyondTheWorkspace) {
  buffer->offset = 16;
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesAWeightBeyondTheFile) {
  buffer->storage = schema::Storage::Weight;
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesABufferSmallerThanItsKernelExpects) {
  buffer->shape = {2};
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesAnUnknownKernel) {
  launch->kernel = 1;
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesAnEdgeFromALaterLaunch) {
  launch->edges.emplace_back(0, false);
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesPartialClusters) {
  kernel->cluster = 2;
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, LoadsAnEdgeFromTheIterationBefore) {
  program.run->loops.emplace_back(0, 1, 3);
  launch->edges.emplace_back(0, false);
  EXPECT_TRUE(loads());
}

TEST_F(ArtifactTest, RefusesALoopBeyondItsSequence) {
  program.run->loops.emplace_back(0, 2, 3);
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesLoopsWhoseCountsWrapAround) {
  program.run->loops.assign(4, schema::Loop(0, 1, 1 << 16));
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesASlotBeyondItsBuffer) {
  launch->slots.emplace_back(0, -1, 1, 2, 16);
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesASlotOfAnUnknownLoop) {
  launch->slots.emplace_back(0, 0, 0, 1, 16);
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesAGridOfAnUnknownDimension) {
  kernel->grid = "n // 2";
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesADefaultSizeOutsideItsRange) {
  schema::DimT &dim = *program.dims.emplace_back(new schema::DimT);
  dim.least = dim.most = dim.multiple = 1;
  dim.size = 2;
  EXPECT_FALSE(loads());
}

TEST_F(ArtifactTest, RefusesAnOrderOfAxesThatFitsNoPort) {
  buffer->storage = schema::Storage::Input;
  program.calling = std::make_unique<schema::CallingT>();
  schema::AxisOrderT &order =
      *program.calling->input_orders.emplace_back(new schema::AxisOrderT);
  order.axes = {0};
  EXPECT_EQ(findFault(program), std::nullopt);
  order.axes = {1};
  EXPECT_FALSE(loads());
}

TEST(GridTest, APersistentKernelRunsWhatTheGpuHolds) {
  Program program;
  Sizes sizes(program);
  schema::KernelT kernel;
  kernel.blocks = 264;
  EXPECT_EQ(sizes.countBlocks(kernel, 114), 264U);
  kernel.resident = 2;
  kernel.block_multiple = 8;
  kernel.least_blocks = 136;
  EXPECT_EQ(sizes.countBlocks(kernel, 148), 264U);
  EXPECT_EQ(sizes.countBlocks(kernel, 114), 224U);
  EXPECT_EQ(sizes.countBlocks(kernel, 16), 136U);
}

TEST_F(ArtifactTest, UnrollsIterationsWithTheirRowsAndEdges) {
  program.run->loops.emplace_back(0, 1, 3);
  launch->slots.emplace_back(0, 0, 1, 2, 16);
  launch->edges.emplace_back(0, true);
  std::vector<Step> steps = unroll(*program.run);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_TRUE(steps[0].edges.empty());
  for (uint32_t iteration : {1, 2}) {
    ASSERT_EQ(steps[iteration].edges.size(), 1);
    EXPECT_EQ(steps[iteration].edges[0].launch(), iteration - 1);
    EXPECT_EQ(steps[iteration].offsets[0], iteration == 1 ? 0 : 16);
  }
}

} // namespace
