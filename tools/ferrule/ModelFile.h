//===- ModelFile.h - A model as the user gave it --------------------------===//

#ifndef FERRULE_TOOLS_FERRULE_MODELFILE_H
#define FERRULE_TOOLS_FERRULE_MODELFILE_H

#include "Commands.h"
#include "dialects/Net/Dims.h"
#include "dialects/Net/Model.h"
#include "ferrule/Pipelines/Compiler.h"
#include "ferrule/Reference/Reference.h"

#include "llvm/Support/SourceMgr.h"

namespace ferrule::driver {

/// An input, an output or a weight.
struct Port {
  std::string name;
  TensorType type;
  /// Whether the model takes it for a variance, which is never negative.
  bool isVariance = false;
  /// What a state starts as, unless it is given.
  mlir::Attribute start = nullptr;
  /// For an input with named dimensions, the extent of each axis.
  Extents extents = {};
};

/// A source file, or an artifact with or without its source. The compiler's
/// diagnostics about it go to standard error, and then `Error` is thrown.
class ModelFile {
public:
  explicit ModelFile(const Options &options);
  /// A source that is in no file.
  ModelFile(std::string name, llvm::StringRef source);

  /// Sets the size of a named dimension, for all that follows.
  void setSize(const std::string &name, int64_t size);
  bool hasDims() const;
  /// Lets `edit` change the source, and say whether it has.
  void rewrite(llvm::function_ref<bool(mlir::ModuleOp)> edit);

  /// The artifact, if the file is one.
  const std::optional<Artifact> &getStored() const { return stored; }
  /// The model's IR. `purpose` names who asks, for the error if it is stripped.
  mlir::func::FuncOp getSource(llvm::StringRef purpose) const;

  /// The same at fixed sizes and with its gradients written out, for the
  /// reference.
  mlir::func::FuncOp getPlainSource(llvm::StringRef purpose) const;
  /// Runs that on the reference.
  Outcome interpret(const NamedTensors &inputs, const NamedTensors &weights,
                    unsigned steps) const;

  /// `options` with the sizes that have been set, and the model's own target.
  CompileOptions complete(CompileOptions options) const;
  /// The stored artifact, or else a new one with the source in it.
  Artifact getArtifact(const CompileOptions &options) const;
  Artifact compile(mlir::ModuleOp module, const CompileOptions &options) const;
  std::string print(Stage stage, const CompileOptions &options) const;

  std::vector<Port> getPorts(schema::Storage role) const;
  /// The inputs as they are written, whatever the sizes.
  std::vector<Port> getDeclaredInputs() const;

private:
  /// Whether the text is a printed stage of a model with named dimensions.
  bool isResized() const;
  void parse(llvm::StringRef text, llvm::StringRef name);
  /// The stored artifact, in a form that the device of `options` can run.
  Artifact adapt(CompileOptions options) const;
  std::vector<Port> getSourceWeights() const;
  std::vector<Port> getSourcePorts(mlir::func::FuncOp func,
                                   schema::Storage role) const;

  std::string path, callingFile;
  /// The source, once it differs from the file.
  std::string rewritten;
  std::optional<Artifact> stored;
  mutable mlir::MLIRContext context;
  llvm::SourceMgr sources;
  std::shared_ptr<mlir::ScopedDiagnosticHandler> diagnostics;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp model;
  net::Dims dims;
  mutable mlir::OwningOpRef<mlir::ModuleOp> plain;
  /// No type is empty, so `plain` has one element along an axis that has none.
  mutable std::vector<Port> plainInputs, plainOutputs;
};

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_MODELFILE_H
