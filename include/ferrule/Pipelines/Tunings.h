//===- Tunings.h - Schedules that were measured, in the cache -------------===//

#ifndef FERRULE_PIPELINES_TUNINGS_H
#define FERRULE_PIPELINES_TUNINGS_H

#include "dialects/Net/Net.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Pipelines/Compiler.h"

namespace ferrule {

/// A fusion whose schedule is open to tuning, and its entries in the cache. An
/// entry has a paragraph for each GPU: its name, and then schedules, one to a
/// line and the fastest first.
struct Tunable {
  net::FusionOp fusion;
  /// What was timed on this very fusion.
  Cache::Key own;
  /// The shortlist of a search, for all fusions that differ from this one only
  /// in the arithmetic of their epilogues.
  Cache::Key shared;
};

/// There are none if there is no ptxas to name in a key.
llvm::SmallVector<Tunable> listTunables(mlir::ModuleOp module,
                                        const CompileOptions &options);

/// The schedules that were tuned on the compile's GPU or, if it has none, on
/// the GPU that was tuned last.
std::optional<std::string> findTuning(const CompileOptions &options,
                                      const Cache::Key &key);
/// Keeps what other GPUs have found. Returns whether it reached the disk.
bool storeTuning(const CompileOptions &options, const Cache::Key &key,
                 llvm::StringRef schedules);

/// Gives the fusions of `module` the schedules that the cache has for them.
void applyTunings(mlir::ModuleOp module, const CompileOptions &options);

/// A schedule as an entry holds it.
std::string spell(mlir::Attribute schedule);

/// How far apart two spelt schedules are: 2 for each choice that differs.
size_t measureDistance(llvm::StringRef a, llvm::StringRef b);

/// The place of the candidate that is most like a spelt schedule, which may not
/// fit: another epilogue may leave room for one stage less, say.
size_t findNearest(llvm::ArrayRef<Candidate> candidates,
                   llvm::StringRef schedule);

} // namespace ferrule

#endif // FERRULE_PIPELINES_TUNINGS_H
