//===- Planting.h - Audits of programs with a fault put into them ---------===//

#ifndef FERRULE_TEST_UNIT_PLANTING_H
#define FERRULE_TEST_UNIT_PLANTING_H

#include "ferrule/Families/Schedules.h"
#include "ferrule/Fuzz/Fuzz.h"
#include "ferrule/Simulator/Simulator.h"
#include "ferrule/Support/Error.h"
#include "mlir/AsmParser/AsmParser.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace ferrule {

template <typename Op>
llvm::SmallVector<Op> findAll(mlir::ModuleOp module) {
  llvm::SmallVector<Op> ops;
  module.walk([&](Op op) { ops.push_back(op); });
  return ops;
}

struct Planting : testing::Test {
  using Tamper = std::function<void(mlir::ModuleOp, Stage)>;

  Planting() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
  }

  mlir::OwningOpRef<mlir::ModuleOp> parse(llvm::StringRef text) {
    return mlir::parseSourceString<mlir::ModuleOp>(text, &context,
                                                   "model.mlir");
  }

  /// What an audit on the simulator finds wrong, or "".
  std::string audit(llvm::StringRef text, uint64_t seed, const Tamper &tamper) {
    try {
      fuzz::Audit{openSimulator(seed), options, tamper}.check(*parse(text),
                                                              seed);
      return "";
    } catch (const Error &error) {
      return error.what();
    }
  }

  using Fault = std::function<void(mlir::ModuleOp)>;

  /// What the first of a few seeds finds, with `schedule` wherever it fits and
  /// `fault` in the finished kernels and plan.
  std::string find(llvm::StringRef model, llvm::StringRef schedule,
                   const Fault &fault) {
    mlir::Attribute parsed = schedule.empty()
                                 ? mlir::Attribute()
                                 : mlir::parseAttribute(schedule, &context);
    auto tamper = [&](mlir::ModuleOp module, Stage stage) {
      for (net::FusionOp fusion : findAll<net::FusionOp>(module))
        if (parsed && !findScheduleFault(Anchors(*fusion.getBody()), parsed))
          fusion.setScheduleAttr(parsed);
      if (stage == Stage::Thread)
        fault(module);
    };
    for (uint64_t seed = 1; seed <= seeds; ++seed)
      if (std::string finding = audit(model, seed, tamper); !finding.empty())
        return finding;
    return "";
  }

  /// Checks that the model has `count` of `Op`, passes with them all, and fails
  /// without any one.
  template <typename Op>
  void expectEachIsNeeded(llvm::StringRef model, llvm::StringRef schedule,
                          size_t count) {
    std::optional<size_t> found;
    EXPECT_EQ(find(model, schedule,
                   [&](mlir::ModuleOp module) {
                     found = found.value_or(findAll<Op>(module).size());
                   }),
              "");
    ASSERT_EQ(found, count);
    for (size_t number = 0; number < count; ++number) {
      auto remove = [&](mlir::ModuleOp module) {
        if (llvm::SmallVector<Op> ops = findAll<Op>(module);
            ops.size() == count)
          ops[number].erase();
      };
      EXPECT_NE(find(model, schedule, remove), "")
          << "without number " << number;
    }
  }

  uint64_t seeds = 4;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  CompileOptions options{.gpuCode = CompileOptions::GpuCode::None};
};

} // namespace ferrule

#endif // FERRULE_TEST_UNIT_PLANTING_H
