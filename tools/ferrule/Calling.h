//===- Calling.h - How a model is called, to and from JSON ----------------===//

#ifndef FERRULE_TOOLS_FERRULE_CALLING_H
#define FERRULE_TOOLS_FERRULE_CALLING_H

#include "ferrule/Artifact/Artifact.h"

#include "llvm/Support/JSON.h"

namespace ferrule::driver {

llvm::json::Value describeCalling(const Program &program);

/// Fills the program's `calling` from a file in the form of `describeCalling`.
/// Throws if that is malformed, or does not fit the program's ports.
void readCalling(Program &program, const std::string &path);

/// Release 0.1.0 had no `calling`, and put the same JSON in a comment of the
/// source. Fills the field from such a comment, if the program lacks it.
void migrateCalling(Program &program);

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_CALLING_H
