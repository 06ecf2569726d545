//===- Compile.cpp - ferrule compile --------------------------------------===//

#include "Calibration.h"
#include "Progress.h"
#include "Tensors.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

#include <chrono>

using namespace ferrule;
using namespace ferrule::driver;

void driver::compileCommand(const Options &options) {
  auto start = std::chrono::steady_clock::now();
  ModelFile file(options);
  // Only an artifact holds all that it was made from.
  if (llvm::sys::fs::equivalent(options.model, options.outputFile) &&
      (options.emit || !file.getStored()))
    throw Error(FERRULE_INVALID_ARGUMENT, "-o would overwrite the input '",
                options.model, "'");
  for (const std::string &input : options.weightsFiles)
    if (llvm::sys::fs::equivalent(input, options.outputFile))
      throw Error(FERRULE_INVALID_ARGUMENT, "-o would overwrite the input '",
                  input, "'");
  checkReplaceable(options.outputFile,
                   options.emit ? FileKind::Other : FileKind::Artifact);
  if (options.emit)
    return writeFile(
        options.outputFile.empty() ? "-" : options.outputFile,
        {asBytes(
            configure(file, options).print(*options.emit, options.compile))});

  if (options.outputFile.empty())
    throw Error(FERRULE_INVALID_ARGUMENT, "name the artifact to write with -o");
  if (options.weightsFiles.empty() && !options.randomWeights &&
      !file.getStored() &&
      !llvm::all_of(file.getPorts(schema::Storage::Weight),
                    std::mem_fn(&Port::start)))
    throw ErrorWithCause(FERRULE_INVALID_ARGUMENT,
                         {codes::weightsMissing.str()},
                         "the model has weights; give them with "
                         "--weights, or draw them with --random-weights");
  configure(file, options);
  CompileOptions compile = options.compile;
  compile.forSimulator = !options.strip;
  Progress progress(/*isWanted=*/!compile.instrument && !compile.tune);
  progress.show("optimising");
  compile.onKernel = [&](size_t done, size_t all) {
    progress.show(concat("compiled ", done, " of ", all, " kernels"));
  };
  bool isFromCache = false;
  compile.onCachedArtifact = [&] { isFromCache = true; };
  Artifact artifact = file.getArtifact(compile);
  progress.show("reading the weights");
  NamedBytes weights = findWeights(file, options);
  for (const schema::BufferT *weight :
       getBuffers(*artifact.getProgram(), schema::Storage::Weight))
    artifact.setData(*weight, weights.at(weight->name));
  if (options.strip)
    artifact.strip();
  progress.show("writing the artifact");
  artifact.save(options.outputFile);
  progress.finish();
  if (!options.stats)
    return;

  const Program &program = *artifact.getProgram();
  size_t launches = program.prepare->launches.size();
  for (const schema::SequenceT *run : getRuns(program))
    launches += run->launches.size();
  size_t compiled = compile.cache->countStored(Cache::Kind::Kernel);
  std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  (options.outputFile == "-" ? llvm::errs() : llvm::outs())
      << llvm::json::Value(
             llvm::json::Object{{"kernels_compiled", compiled},
                                {"cache_hits", launches - compiled},
                                {"artifact_from_cache", isFromCache},
                                {"seconds", time.count()}})
      << "\n";
}
