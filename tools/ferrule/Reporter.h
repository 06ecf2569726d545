//===- Reporter.h - Diagnostics on standard error, as text or JSON --------===//

#ifndef FERRULE_TOOLS_FERRULE_REPORTER_H
#define FERRULE_TOOLS_FERRULE_REPORTER_H

#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Support/Error.h"

namespace ferrule::driver {

/// An `Error` that a program can act on.
class ErrorWithCause : public Error {
public:
  ErrorWithCause(ferrule_code code, Cause cause, const std::string &message)
      : Error(code, message), cause(std::move(cause)) {}

  const Cause &getCause() const { return cause; }

private:
  Cause cause;
};

enum class DiagnosticFormat : uint8_t { Text, Json };

struct Reporter {
  void note(const llvm::Twine &message) const;
  void warning(const llvm::Twine &message, const Cause &cause) const;
  void error(const llvm::Twine &message, const Cause &cause = {}) const;
  /// Reports the diagnostics of `context` for as long as the result lives.
  std::shared_ptr<mlir::ScopedDiagnosticHandler>
  listenTo(mlir::MLIRContext &context, llvm::SourceMgr &sources) const;

  DiagnosticFormat format = DiagnosticFormat::Text;
};

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_REPORTER_H
