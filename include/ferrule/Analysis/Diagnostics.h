//===- Diagnostics.h - Errors that a program can act on -------------------===//
//
// A message is for people, and its wording may change. An error that a caller
// acts on therefore also has a code, and named arguments for what the caller
// needs to know. `ferrule --diagnostics json` reports both.
//
//===----------------------------------------------------------------------===//

#ifndef FERRULE_ANALYSIS_DIAGNOSTICS_H
#define FERRULE_ANALYSIS_DIAGNOSTICS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Error.h"

#include <map>

namespace ferrule {

/// The codes, which docs/commands.md lists. One that is released never changes.
namespace codes {
constexpr llvm::StringLiteral dimensionCannotVary = "dimension-cannot-vary";
constexpr llvm::StringLiteral nearF16Range = "near-f16-range";
constexpr llvm::StringLiteral toolkitMissing = "toolkit-missing";
constexpr llvm::StringLiteral toolkitTooOld = "toolkit-too-old";
constexpr llvm::StringLiteral weightsMissing = "weights-missing";
} // namespace codes

/// The part of a diagnostic that is for programs.
struct Cause {
  /// One of `codes`, or empty.
  std::string code;
  std::map<std::string, std::string> arguments = {};
};

/// Starts an error that carries `cause` as its metadata.
mlir::InFlightDiagnostic emitCodedError(mlir::Location loc, const Cause &cause);
Cause getCause(mlir::Diagnostic &diagnostic);

/// An error with a code, from a function that has no MLIR context.
llvm::Error createCodedError(llvm::StringRef code, const llvm::Twine &message);
/// Consumes any error, and returns its cause and its message.
std::pair<Cause, std::string> takeCause(llvm::Error error);
/// Emits any error as a diagnostic with no location, and keeps its code.
llvm::LogicalResult emitAsDiagnostic(mlir::MLIRContext *context,
                                     llvm::Error error);

} // namespace ferrule

#endif // FERRULE_ANALYSIS_DIAGNOSTICS_H
