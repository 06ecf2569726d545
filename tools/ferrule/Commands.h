//===- Commands.h - The driver's commands, and what they are told ---------===//

#ifndef FERRULE_TOOLS_FERRULE_COMMANDS_H
#define FERRULE_TOOLS_FERRULE_COMMANDS_H

#include "Reporter.h"
#include "ferrule/Pipelines/Compiler.h"
#include "ferrule/Quantization/Quantization.h"

namespace ferrule::driver {

enum class DeviceKind : uint8_t { Auto, Cuda, Simulator, Reference };
enum class Format : uint8_t { Text, Json, Dot, Source };

enum class CacheAction : uint8_t { Info, Clear };

struct Options {
  /// The model's path, and what messages and the artifact call it.
  std::string model, modelName;
  CompileOptions compile;
  std::vector<std::string> weightsFiles;
  /// Each as NAME=SIZE.
  std::vector<std::string> dims;
  uint64_t seed = 0;
  /// Says how the model is called, for the artifact.
  std::string callingFile;
  Reporter reporter;
  std::optional<QuantizeOptions> quantize;
  std::vector<std::string> calibrationFiles;
  std::string reportFile;

  // compile
  std::string outputFile;
  std::optional<Stage> emit;
  bool randomWeights = false, strip = false, stats = false;

  // run, bench and profile
  DeviceKind device = DeviceKind::Auto;
  std::vector<std::string> inputs;
  std::string inputsFile, outputFolder, outputsFile, checkpointFile;
  bool check = false, useGraph = true;
  std::optional<double> tolerance;
  unsigned steps = 1;

  // profile
  unsigned warmup = 0, top = 0;
  std::string traceFile;

  // fuzz
  unsigned count = 0;

  // cache
  CacheAction cacheAction = CacheAction::Info;

  Format format = Format::Text;
};

/// By its name or its first bytes.
bool isArtifact(const std::string &path);

// Each throws `Error` if it fails.
void compileCommand(const Options &options);
void runCommand(const Options &options);
void benchCommand(const Options &options);
void profileCommand(const Options &options);
void inspectCommand(const Options &options);
void fuzzCommand(const Options &options);
void cacheCommand(const Options &options);
/// Prints the compiler's decisions about the model.
void explainCommand(const Options &options);

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_COMMANDS_H
