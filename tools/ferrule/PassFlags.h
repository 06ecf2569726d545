//===- PassFlags.h - MLIR's flags for printing IR and timing passes -------===//

#ifndef FERRULE_TOOLS_FERRULE_PASSFLAGS_H
#define FERRULE_TOOLS_FERRULE_PASSFLAGS_H

#include "ferrule/Pipelines/Compiler.h"
#include "mlir/Support/Timing.h"

namespace ferrule::driver {

/// Gives MLIR's own flags to a command. If one asks for times, they go to
/// standard error when this object ends.
class PassFlags {
public:
  explicit PassFlags(llvm::cl::SubCommand &command);

  /// Makes compiles with `options` do as the parsed flags say.
  void applyTo(CompileOptions &options);

private:
  llvm::SmallVector<llvm::cl::Option *> printFlags;
  mlir::DefaultTimingManager timer;
  mlir::TimingScope timing;
};

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_PASSFLAGS_H
