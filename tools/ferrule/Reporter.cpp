//===- Reporter.cpp - Diagnostics on standard error, as text or JSON ------===//

#include "Reporter.h"

#include "Json.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/WithColor.h"

using namespace ferrule;
using namespace ferrule::driver;
using mlir::DiagnosticSeverity;
namespace json = llvm::json;

static llvm::StringRef getName(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return "note";
  case DiagnosticSeverity::Remark:
    return "remark";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Error:
    return "error";
  }
  llvm_unreachable("unknown severity");
}

/// `text` is what the other format would have printed.
static void printJson(DiagnosticSeverity severity, llvm::StringRef text,
                      const Cause &cause = {}) {
  json::Object arguments;
  for (const auto &[name, value] : cause.arguments)
    arguments[name] = toText(value);
  json::Value record = json::Object{
      {"severity", getName(severity)},
      {"text", toText(text.rtrim().str())},
      {"code", cause.code.empty() ? json::Value(nullptr) : cause.code},
      {"arguments", std::move(arguments)}};
  // One write, so that nothing else on the stream can split the line.
  llvm::errs() << llvm::formatv("{0}\n", record).str();
}

void Reporter::note(const llvm::Twine &message) const {
  if (format == DiagnosticFormat::Json)
    return printJson(DiagnosticSeverity::Note, ("note: " + message).str());
  llvm::WithColor::note() << message << "\n";
}

void Reporter::warning(const llvm::Twine &message, const Cause &cause) const {
  if (format == DiagnosticFormat::Json)
    return printJson(DiagnosticSeverity::Warning, ("warning: " + message).str(),
                     cause);
  llvm::WithColor::warning() << message << "\n";
}

void Reporter::error(const llvm::Twine &message, const Cause &cause) const {
  if (format == DiagnosticFormat::Json)
    return printJson(DiagnosticSeverity::Error, ("error: " + message).str(),
                     cause);
  llvm::WithColor::error() << message << "\n";
}

namespace {
/// A base class, so that the stream exists before the handler that writes it.
struct Rendering {
  std::string text;
  llvm::raw_string_ostream stream{text};
};

/// Lets MLIR render each diagnostic, with its source line and its notes.
class JsonHandler : Rendering, public mlir::SourceMgrDiagnosticHandler {
public:
  JsonHandler(llvm::SourceMgr &sources, mlir::MLIRContext *context)
      : SourceMgrDiagnosticHandler(sources, context, stream) {
    setHandler([this](mlir::Diagnostic &diagnostic) {
      text.clear();
      emitDiagnostic(diagnostic);
      printJson(diagnostic.getSeverity(), text, getCause(diagnostic));
    });
  }
};
} // namespace

std::shared_ptr<mlir::ScopedDiagnosticHandler>
Reporter::listenTo(mlir::MLIRContext &context, llvm::SourceMgr &sources) const {
  if (format == DiagnosticFormat::Json)
    return std::make_shared<JsonHandler>(sources, &context);
  return std::make_shared<mlir::SourceMgrDiagnosticHandler>(sources, &context);
}
