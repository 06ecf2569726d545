//===- Diagnostics.cpp - Errors that a program can act on -----------------===//

#include "ferrule/Analysis/Diagnostics.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace ferrule;

// A diagnostic's metadata is its code, and then a dictionary of its arguments.

InFlightDiagnostic ferrule::emitCodedError(Location loc, const Cause &cause) {
  Builder builder(loc.getContext());
  NamedAttrList arguments;
  for (const auto &[name, value] : cause.arguments)
    arguments.append(name, builder.getStringAttr(value));
  InFlightDiagnostic error = emitError(loc);
  auto &metadata = error.getUnderlyingDiagnostic()->getMetadata();
  metadata.emplace_back(builder.getStringAttr(cause.code));
  metadata.emplace_back(builder.getDictionaryAttr(arguments));
  return error;
}

Cause ferrule::getCause(Diagnostic &diagnostic) {
  ArrayRef<DiagnosticArgument> metadata = diagnostic.getMetadata();
  if (metadata.empty())
    return {};
  assert(metadata.size() == 2 && "only emitCodedError adds metadata");
  Cause cause{cast<StringAttr>(metadata[0].getAsAttribute()).str()};
  for (NamedAttribute argument :
       cast<DictionaryAttr>(metadata[1].getAsAttribute()))
    cause.arguments.emplace(argument.getName().str(),
                            cast<StringAttr>(argument.getValue()).str());
  return cause;
}

namespace {
struct CodedError : llvm::ErrorInfo<CodedError, llvm::StringError> {
  CodedError(StringRef code, const Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()), code(code) {}

  // NOLINTNEXTLINE(readability-identifier-naming): llvm::ErrorInfo needs it.
  static inline char ID = 0;
  std::string code;
};
} // namespace

llvm::Error ferrule::createCodedError(StringRef code, const Twine &message) {
  return llvm::make_error<CodedError>(code, message);
}

std::pair<Cause, std::string> ferrule::takeCause(llvm::Error error) {
  std::pair<Cause, std::string> taken;
  llvm::handleAllErrors(
      std::move(error),
      [&](const CodedError &coded) { taken = {{coded.code}, coded.message()}; },
      [&](const llvm::ErrorInfoBase &other) {
        taken.second = other.message();
      });
  return taken;
}

LogicalResult ferrule::emitAsDiagnostic(MLIRContext *context,
                                        llvm::Error error) {
  auto [cause, message] = takeCause(std::move(error));
  return emitCodedError(UnknownLoc::get(context), cause) << message;
}
