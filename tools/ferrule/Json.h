//===- Json.h - Names in JSON ---------------------------------------------===//

#ifndef FERRULE_TOOLS_FERRULE_JSON_H
#define FERRULE_TOOLS_FERRULE_JSON_H

#include "llvm/Support/JSON.h"

namespace ferrule::driver {

/// Names come from the model, and need not be valid UTF-8.
inline std::string toText(const std::string &name) {
  return llvm::json::isUTF8(name) ? name : llvm::json::fixUTF8(name);
}

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_JSON_H
