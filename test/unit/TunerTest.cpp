//===- TunerTest.cpp - Tuning, on the simulator and with a made-up clock --===//

#include "ferrule/Tuning/Tuner.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Pipelines/Tunings.h"
#include "ferrule/Simulator/Simulator.h"
#include "ferrule/Support/Process.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace ferrule;
using testing::HasSubstr;
using testing::StartsWith;

namespace {

class TunerTest : public testing::Test {
protected:
  TunerTest() { loadDialects(context); }

  static std::string writeLayer(StringRef activation, int depth = 32) {
    return llvm::formatv(R"(
      func.func @f(%x: tensor<72x{1}xf16>) -> tensor<72x16xf16> {{
        %w = net.weight "w" : tensor<16x{1}xf16>
        %p = net.linear %x, %w : (tensor<72x{1}xf16>, tensor<16x{1}xf16>) -> tensor<72x16xf16>
        %y = net.{0} %p : tensor<72x16xf16>
        return %y : tensor<72x16xf16>
      })",
                         activation, depth);
  }

  /// The schedule that a linear layer gets, with `activation` after it.
  std::string schedule(StringRef activation, int depth = 32) {
    std::string text = writeLayer(activation, depth);
    OwningOpRef<ModuleOp> module = lower(
        *parseSourceString<ModuleOp>(text, &context), Stage::Tile, options);
    return spell((*module->getOps<tile::KernelOp>().begin()).getSchedule());
  }

  /// Has the `lucky`th timing, and the finals, be the fastest.
  void tuneWith(int lucky, bool runs = true, double seconds = 60) {
    auto time = [=, this](Instance &instance, int samples) {
      if (runs || timings != lucky)
        instance.launch();
      if (samples > 3)
        return 1.0 + finals++;
      return timings++ == lucky ? 1.0 : 10.0;
    };
    tuneWithClock(time, seconds);
  }

  void tuneWithClock(const decltype(Track::time) &time, double seconds = 60) {
    options.tune = [=, this](ModuleOp module, const CompileOptions &compile) {
      llvm::raw_string_ostream progressStream(progress);
      llvm::raw_string_ostream logStream(log);
      tune(module, {openSimulator(0), time, true}, compile,
           {seconds, &progressStream, &logStream});
    };
  }

  /// The first kernel that is timed for a layer whose input `op` makes.
  std::string getFirstKernel(StringRef op) {
    std::string text = llvm::formatv(R"(
      !x = tensor<32x32xf16>
      func.func @f(%x: !x, %w: !x) -> !x {{
        %made = net.fusion %x : (!x) -> !x {{
        ^bb0(%in: !x):
          %0 = {0}
          net.yield %0 : !x
        }
        %y = net.linear %made, %w : (!x, !x) -> !x
        return %y : !x
      })",
                                     op);
    std::string name = "nothing was timed";
    tuneWithClock([&](Instance &instance, int) {
      instance.launch();
      name = instance.getModel().getProgram().kernels.front()->name;
      return 1.0;
    });
    lower(*parseSourceString<ModuleOp>(text, &context), Stage::Tile, options);
    return name;
  }

  std::string getLogged(size_t number) const {
    SmallVector<StringRef> lines;
    StringRef(log).split(lines, '\n', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
    if (number >= lines.size())
      return "nothing was logged";
    return llvm::cantFail(llvm::json::parse(lines[number]))
        .getAsObject()
        ->getString("schedule")
        .value_or("")
        .str();
  }

  MLIRContext context;
  Cache cache{"", 0};
  CompileOptions options{.cache = &cache};
  std::string progress, log;
  int timings = 0, finals = 0;
};

} // namespace

TEST_F(TunerTest, KeepsTheFastestForLaterCompiles) {
  std::string untuned = schedule("relu");
  tuneWith(3);
  std::string tuned = schedule("relu");
  EXPECT_EQ(getLogged(0), untuned);
  EXPECT_EQ(getLogged(3), tuned);
  EXPECT_NE(tuned, untuned);
  EXPECT_THAT(progress, HasSubstr("tuning 1/1"));

  int before = timings;
  EXPECT_EQ(schedule("relu"), tuned);
  EXPECT_EQ(timings, before);
  options.tune = nullptr;
  EXPECT_EQ(schedule("relu"), tuned);
  EXPECT_EQ(schedule("log"), tuned);
  EXPECT_NE(schedule("relu", 64), tuned);
}

TEST_F(TunerTest, KeepsEachGpusWinnerApart) {
  auto on = [&](const char *gpu) {
    options.getGpuName = [=] { return gpu; };
    return schedule("relu");
  };
  std::string untuned = on("first");
  tuneWith(3);
  std::string first = on("first");
  options.tune = nullptr;
  EXPECT_EQ(on("second"), untuned);

  tuneWith(timings + 5);
  std::string second = on("second");
  options.tune = nullptr;
  EXPECT_NE(second, first);
  EXPECT_EQ(on("first"), first);
  EXPECT_EQ(on(""), second);
}

// These are other executables, as a rebuild of this version would be.
TEST_F(TunerTest, LeavesItsWinnersToTheTools) {
  SmallString<128> path;
  ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("tunings", path));
  std::string folder(path);
  llvm::scope_exit remove(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  Cache onDisk(folder, 1 << 30);
  options.cache = &onDisk;
  options.target = &portable;
  options.precision = schema::Precision::TF32;
  options.getGpuName = [] { return "Some GPU"; };
  std::string untuned = schedule("relu");
  tuneWith(3);
  std::string tuned = schedule("relu");
  ASSERT_NE(tuned, untuned);

  MemoryFile model(writeLayer("relu"));
  auto run = [&](const std::string &tool, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {"/usr/bin/env", "FERRULE_CACHE_DIR=" + folder,
                      "CUDA_VISIBLE_DEVICES=", FERRULE_TOOLS "/" + tool});
    arguments.push_back(model.getPath());
    MemoryFile output;
    EXPECT_TRUE(runProgram(arguments, {&model}, output));
    return output.read();
  };
  auto runPipeline = [&](const std::string &choices) {
    return run("ferrule-opt", {"--ferrule-lower=to=tile " + choices});
  };
  EXPECT_THAT(run("ferrule", {"compile", "--emit=tile", "--target=sm_90",
                              "--precision=tf32"}),
              HasSubstr(tuned));
  EXPECT_THAT(runPipeline("target=sm_90 precision=tf32"), HasSubstr(tuned));
  EXPECT_THAT(runPipeline("target=sm_90 precision=tf32 gpu={Some GPU}"),
              HasSubstr(tuned));
  EXPECT_THAT(runPipeline("target=sm_90 precision=tf32 gpu=Another"),
              HasSubstr(untuned));
  EXPECT_THAT(runPipeline("target=sm_90"), HasSubstr(untuned));
}

TEST_F(TunerTest, TimesOnlyTheShortlistForAnotherEpilogue) {
  tuneWith(3);
  std::string first = schedule("relu");
  int searched = timings;
  log.clear();
  tuneWith(searched + 2);
  std::string second = schedule("log");
  EXPECT_EQ(getLogged(0), first);
  EXPECT_EQ(getLogged(2), second);
  EXPECT_NE(second, first);
  EXPECT_GT(searched, 8);
  EXPECT_LE(timings - searched, 8);

  options.tune = nullptr;
  EXPECT_EQ(schedule("relu"), first);
  EXPECT_EQ(schedule("log"), second);
}

TEST_F(TunerTest, KeepsAnotherEpiloguesWinnerInATie) {
  tuneWith(3);
  std::string first = schedule("relu");
  // Each timing beats the one before, but by very little.
  tuneWithClock([this](Instance &instance, int) {
    instance.launch();
    return 10.0 - 0.01 * timings++;
  });
  EXPECT_EQ(schedule("log"), first);
  EXPECT_THAT(progress, testing::Not(HasSubstr("left untuned")));
}

TEST_F(TunerTest, LeavesOutAFastScheduleThatWritesNothing) {
  std::string untuned = schedule("relu");
  tuneWith(3, /*runs=*/false);
  EXPECT_EQ(schedule("relu"), untuned);
}

TEST_F(TunerTest, AgreesOnNaN) {
  tuneWith(3);
  std::string tuned = schedule("log");
  EXPECT_EQ(getLogged(3), tuned);
}

TEST_F(TunerTest, TimesALayerAfterTheLaunchThatRepacksForIt) {
  EXPECT_THAT(getFirstKernel("net.transpose %in order [1, 0] : (!x) -> !x"),
              StartsWith("transpose"));
  EXPECT_THAT(progress, testing::Not(HasSubstr("left untuned")));
}

TEST_F(TunerTest, TimesALayerAfterACopyWhereALaunchComputesForIt) {
  EXPECT_THAT(getFirstKernel("net.exp %in : !x"), StartsWith("copy"));
}

TEST_F(TunerTest, StopsWhenTheTimeIsUp) {
  tuneWith(0, /*runs=*/true, /*seconds=*/0);
  schedule("relu");
  EXPECT_EQ(timings, 0);
  EXPECT_THAT(progress, HasSubstr("the time is up, with 1 of 1 kernels left"));
}

TEST_F(TunerTest, TunesEachVariantAtItsOwnSizes) {
  std::set<uint32_t> lengths;
  tuneWithClock([&](Instance &instance, int) {
    instance.launch();
    lengths.insert(instance.getModel().getProgram().dims.front()->size);
    return 1.0;
  });
  options.gpuCode = CompileOptions::GpuCode::None;
  options.forSimulator = false;
  FailureOr<Artifact> artifact = compile(*parseSourceString<ModuleOp>(R"(
      !x = tensor<2x5x16xf16>
      !w = tensor<16x16xf16>
      func.func @short(%x: !x {net.dims = ["", "n", ""]}, %w: !w) -> !x
          attributes {net.ranges = {n = [1, 40]}} {
        %y = net.linear %x, %w : (!x, !w) -> !x
        return %y : !x
      }
      !long = tensor<2x70x16xf16>
      func.func @long(%x: !long {net.dims = ["", "n", ""]}, %w: !w) -> !long
          attributes {net.ranges = {n = [41, 70]}} {
        %y = net.linear %x, %w : (!long, !w) -> !long
        return %y : !long
      })",
                                                                      &context),
                                         options);
  ASSERT_TRUE(succeeded(artifact));
  EXPECT_EQ(lengths, (std::set<uint32_t>{5, 41}));
  EXPECT_THAT(progress, testing::Not(HasSubstr("wrong")));
}

TEST_F(TunerTest, AnotherFamilyMayWin) {
  auto lowerLayer = [&] {
    OwningOpRef<ModuleOp> module = lower(*parseSourceString<ModuleOp>(R"(
        !x = tensor<32x32xf16>
        func.func @f(%x: !x, %w: !x) -> !x {
          %y = net.linear %x, %w : (!x, !x) -> !x
          return %y : !x
        })",
                                                                      &context),
                                         Stage::Tile, options);
    return (*module->getOps<tile::KernelOp>().begin()).getSchedule();
  };
  const Family *untuned = findFamily(lowerLayer());
  tuneWithClock([&](Instance &instance, int) {
    instance.launch();
    const Program &program = instance.getModel().getProgram();
    return program.kernels.front()->family == untuned->getName() ? 10.0 : 1.0;
  });
  EXPECT_NE(findFamily(lowerLayer()), untuned);
  options.tune = nullptr;
  EXPECT_NE(findFamily(lowerLayer()), untuned);
}

TEST_F(TunerTest, TunesEachKindOfLayerOnce) {
  tuneWith(0);
  lower(*parseSourceString<ModuleOp>(R"(
      !x = tensor<72x16xf16>
      func.func @f(%x: !x, %w: tensor<16x16xf16>, %v: tensor<8x16xf16>)
          -> (!x, !x, tensor<72x8xf16>) {
        %a = net.linear %x, %w : (!x, tensor<16x16xf16>) -> !x
        %b = net.linear %a, %w : (!x, tensor<16x16xf16>) -> !x
        %c = net.linear %b, %v : (!x, tensor<8x16xf16>) -> tensor<72x8xf16>
        return %a, %b, %c : !x, !x, tensor<72x8xf16>
      })",
                                     &context),
        Stage::Tile, options);
  EXPECT_THAT(progress, HasSubstr("tuning 2/2"));
  // Each has a winner and a shortlist.
  EXPECT_EQ(cache.countStored(Cache::Kind::Tuning), 4U);
}

TEST_F(TunerTest, TunesAStreamingLayerAgainWhereItFollowsALaunch) {
  tuneWith(0);
  lower(*parseSourceString<ModuleOp>(R"(
      !x = tensor<1x8xf32>
      !w = tensor<8x8xf32>
      func.func @f(%x: !x) -> !x {
        %w = net.weight "w" : !w
        %a = net.linear %x, %w : (!x, !w) -> !x
        %b = net.linear %a, %w : (!x, !w) -> !x
        %c = net.linear %b, %w : (!x, !w) -> !x
        return %c : !x
      })",
                                     &context),
        Stage::Tile, options);
  EXPECT_EQ(cache.countStored(Cache::Kind::Tuning), 4U);
}
