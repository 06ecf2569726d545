//===- PipelineTest.cpp - Pipelines that run side by side -----------------===//

#include "ferrule/Pipelines/Compiler.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace ferrule;

// The variants of a model are lowered by several threads in one context.
TEST(Pipeline, AddsNothingToAPreparedContext) {
  MLIRContext context;
  loadDialects(context);
  for (schema::Precision precision : schema::EnumValuesPrecision()) {
    OpPassManager passes(ModuleOp::getOperationName());
    buildPipeline(passes, Stage::Net, Stage::NVVM,
                  {.precision = precision, .tunings = TuningSource{}});
    DialectRegistry needed;
    passes.getDependentDialects(needed);
    EXPECT_TRUE(needed.isSubsetOf(context.getDialectRegistry()));
  }
}
