//===- Planting.h - Audits of programs with a fault put into them ---------===//

#ifndef FERRULE_TEST_UNIT_PLANTING_H
#define FERRULE_TEST_UNIT_PLANTING_H

#include "ferrule/Fuzz/Fuzz.h"
#include "ferrule/Simulator/Simulator.h"
#include "ferrule/Support/Error.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace ferrule {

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

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  CompileOptions options{.gpuCode = CompileOptions::GpuCode::None};
};

} // namespace ferrule

#endif // FERRULE_TEST_UNIT_PLANTING_H
