//===- Explain.cpp - The compiler's decisions, for --explain --------------===//

#include "Calibration.h"
#include "Tensors.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Artifact/Sizes.h"

#include "mlir/IR/Remarks.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::driver;

namespace {

/// Writes each remark as "layers: category: text", once.
class Transcript : public remark::detail::MLIRRemarkStreamerBase {
public:
  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    std::string line = describe(remark.getLocation()) + ": " +
                       remark.getCategoryName().str() + ": ";
    for (const remark::detail::Remark::Arg &argument : remark.getArgs())
      line += argument.val;
    if (seen.insert(line).second)
      text += line + "\n";
  }

  std::string text;

private:
  llvm::StringSet<> seen;
};

struct Explanation {
  std::string text;
  Artifact artifact;
};

} // namespace

/// Compiles the model as far as the sizes of its kernels, and listens.
static Explanation explain(const ModelFile &file, CompileOptions options) {
  auto source = file.getSource("--explain")->getParentOfType<ModuleOp>();
  auto streamer = std::make_unique<Transcript>();
  Transcript &transcript = *streamer;
  // Only a streamer that writes to a file can fail to start.
  (void)remark::enableOptimizationRemarks(
      *source.getContext(), std::move(streamer),
      std::make_unique<remark::RemarkEmittingPolicyAll>(),
      {.all = ".*", .passed = "", .missed = "", .analysis = "", .failed = ""});
  options.gpuCode = CompileOptions::GpuCode::None;
  options.forSimulator = false;
  options.forAllSizes = false;
  options.tune = nullptr;
  Artifact artifact = file.compile(source, options);
  return {transcript.text, artifact};
}

/// The kernels that `artifact` launches at its default sizes.
static auto outline(const Artifact &artifact) {
  const Program &program = *artifact.getProgram();
  return llvm::map_to_vector<0>(
      Sizes(program).getRun().launches, [&](const auto &launch) {
        const schema::KernelT &kernel = *program.kernels[launch->kernel];
        return std::tuple(StringRef(kernel.name).rsplit('_').first,
                          StringRef(kernel.family), kernel.blocks,
                          kernel.threads, kernel.cluster, kernel.shared_bytes);
      });
}

/// An artifact records its target and its precision, but not `--tf32` or
/// `--no-fusion`. Its explanation is that of the flags that give its kernels.
static std::string explainArtifact(const ModelFile &file,
                                   CompileOptions options) {
  const Artifact &stored = *file.getStored();
  options.precision = stored.getProgram()->precision;
  if (const Gpu *target = findTarget(stored.getProgram()->target))
    options.target = target;
  std::optional<std::string> byDefault;
  for (bool fuse : {true, false})
    for (TF32Use tf32 :
         {TF32Use::Convs, TF32Use::All, TF32Use::None, TF32Use::Products}) {
      options.fuse = fuse;
      options.tf32 = tf32;
      Explanation explanation = explain(file, options);
      if (outline(explanation.artifact) == outline(stored))
        return explanation.text;
      byDefault = byDefault.value_or(explanation.text);
      if (options.precision != schema::Precision::Auto)
        break;
    }
  llvm::WithColor::warning()
      << "the artifact's kernels come from another version or from tunings "
         "that are not in the cache, so this explains a new compile of it\n";
  return *byDefault;
}

void driver::explainCommand(const Options &options) {
  ModelFile file(options);
  configure(file, options);
  std::string text = file.getStored() ? explainArtifact(file, options.compile)
                                      : explain(file, options.compile).text;
  // Standard output may carry what a program will read.
  bool isTaken = options.format != Format::Text || options.stats ||
                 options.outputFile == "-" ||
                 (options.emit && options.outputFile.empty());
  (isTaken ? llvm::errs() : llvm::outs()) << text;
}
