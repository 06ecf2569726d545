//===- Plan.h - The plan dialect ------------------------------------------===//

#ifndef FERRULE_DIALECTS_PLAN_PLAN_H
#define FERRULE_DIALECTS_PLAN_PLAN_H

#include "dialects/Net/Net.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

#include "dialects/Plan/PlanDialect.h.inc"
#include "dialects/Plan/PlanEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Plan/PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "dialects/Plan/PlanOps.h.inc"

namespace ferrule::plan {

/// The buffer that `memory` is, or is a slot of. Null if there is none.
BufferOp getBuffer(mlir::Value memory);

} // namespace ferrule::plan

#endif // FERRULE_DIALECTS_PLAN_PLAN_H
