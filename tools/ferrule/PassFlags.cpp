//===- PassFlags.cpp - MLIR's flags for printing IR and timing passes -----===//

#include "PassFlags.h"

using namespace mlir;
using namespace ferrule::driver;
namespace cl = llvm::cl;

PassFlags::PassFlags(cl::SubCommand &command) {
  // The flags that name a pass look it up in the registry.
  registerPasses();
  registerPassManagerCLOptions();
  registerDefaultTimingManagerCLOptions();

  // MLIR gives its flags to the whole program. A compile has a pass manager for
  // each kernel, and those would overwrite each other's trees and reproducers.
  for (cl::Option *flag :
       llvm::to_vector(llvm::make_second_range(cl::getRegisteredOptions()))) {
    StringRef name = flag->ArgStr;
    if (!name.starts_with("mlir-"))
      continue;
    flag->removeArgument();
    bool prints =
        name.starts_with("mlir-print-ir-") && !name.ends_with("tree-dir");
    if (prints)
      printFlags.push_back(flag);
    if (prints || name.starts_with("mlir-timing") ||
        name == "mlir-output-format") {
      flag->addSubCommand(command);
      flag->addArgument();
    }
  }
}

void PassFlags::applyTo(CompileOptions &options) {
  applyDefaultTimingManagerCLOptions(timer);
  timing = timer.getRootScope();
  if (timer.isEnabled())
    options.timing = &timing;
  if (llvm::none_of(printFlags, std::mem_fn(&cl::Option::getNumOccurrences)))
    return;
  options.instrument = [](PassManager &passes) {
    // Kernels that are lowered side by side would mix their listings.
    if (passes.getContext()->isMultithreadingEnabled())
      passes.getContext()->disableMultithreading();
    return applyPassManagerCLOptions(passes);
  };
}
