//===- Tunings.h - Schedules that were measured, in the cache -------------===//

#ifndef FERRULE_PIPELINES_TUNINGS_H
#define FERRULE_PIPELINES_TUNINGS_H

#include "dialects/Net/Net.h"
#include "ferrule/Pipelines/Compiler.h"

namespace ferrule {

/// A fusion whose schedule is open to tuning, and its entry in the cache.
/// Fusions that differ only in the arithmetic of their epilogues share one.
struct Tunable {
  net::FusionOp fusion;
  Cache::Key key;
};

/// There are none if there is no ptxas to name in a key.
llvm::SmallVector<Tunable> listTunables(mlir::ModuleOp module,
                                        const CompileOptions &options);

/// Gives the fusions of `module` the schedules that the cache has for them.
void applyTunings(mlir::ModuleOp module, const CompileOptions &options);

/// A schedule as an entry holds it.
std::string spell(mlir::Attribute schedule);

/// How far apart two spelt schedules are: 2 for each choice that differs.
size_t measureDistance(llvm::StringRef a, llvm::StringRef b);

} // namespace ferrule

#endif // FERRULE_PIPELINES_TUNINGS_H
