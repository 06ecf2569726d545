//===- Error.h - How code outside the compiler fails ----------------------===//
//
// The runtime has no LLVM, and so no `llvm::Error`. It and the code around it
// throw this one type, which the C API and the driver catch. The compiler
// reports diagnostics instead, and no exception passes through MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_SUPPORT_ERROR_H
#define FERRULE_SUPPORT_ERROR_H

#include "ferrule/runtime.h"

#include <sstream>
#include <stdexcept>

namespace ferrule {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(ferrule_code code, const Parts &...parts)
      : std::runtime_error(concat(parts...)), code(code) {}

  ferrule_code getCode() const { return code; }

private:
  ferrule_code code;
};

} // namespace ferrule

#endif // FERRULE_SUPPORT_ERROR_H
