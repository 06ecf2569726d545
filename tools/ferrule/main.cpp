//===- main.cpp - The driver's flags --------------------------------------===//

#include "Commands.h"
#include "PassFlags.h"
#include "ferrule/Runtime/Device.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Gpu.h"
#include "ferrule/Support/Process.h"

#include "ferrule/Tuning/Tuner.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/PrettyStackTrace.h"

using namespace ferrule;
using namespace ferrule::driver;
namespace cl = llvm::cl;

namespace {

struct Flags {
  cl::SubCommand compile{"compile", "Compile a model to an artifact"};
  cl::SubCommand run{"run", "Run a model, and check it if asked to"};
  cl::SubCommand bench{"bench", "Time a model on the GPU"};
  cl::SubCommand profile{"profile",
                         "Show where a model's time on the GPU goes"};
  cl::SubCommand inspect{"inspect", "Describe a model's tensors and kernels"};
  cl::SubCommand fuzz{"fuzz",
                      "Check random programs, or MODEL, launch by launch"};
  cl::SubCommand cache{"cache", "Show or clear the cache"};
  cl::SubCommandGroup all{&compile, &run, &bench, &profile, &inspect, &fuzz};
  cl::SubCommandGroup compiling{&compile, &run, &bench, &profile, &inspect};
  cl::SubCommandGroup onAnyDevice{&compile, &run, &inspect, &fuzz};
  cl::SubCommandGroup writing{&run, &bench, &profile, &fuzz};
  cl::SubCommandGroup running{&run, &bench, &profile};
  cl::SubCommandGroup stepping{&run, &profile};
  cl::SubCommandGroup reporting{&bench, &profile, &inspect, &fuzz, &cache};

  cl::opt<bool> cmakeDir{
      "cmake-dir", cl::desc("Print the folder of the runtime's CMake package")};

  cl::opt<std::string> model{cl::Positional, cl::sub(all), cl::desc("MODEL")};
  cl::opt<std::string> modelName{
      "model-name", cl::sub(all), cl::Hidden,
      cl::desc("What to call a model whose path says nothing")};
  cl::opt<int> parent{"parent", cl::sub(all), cl::Hidden,
                      cl::desc("End when this process does")};
  cl::opt<std::string> calling{
      "calling", cl::sub(all), cl::Hidden,
      cl::desc("A JSON file that says how the model is called")};
  cl::opt<DiagnosticFormat> diagnostics{
      "diagnostics", cl::sub(all), cl::init(DiagnosticFormat::Text),
      cl::desc("The form of errors, warnings and notes"),
      cl::values(
          clEnumValN(DiagnosticFormat::Text, "text", "For people (default)"),
          clEnumValN(DiagnosticFormat::Json, "json",
                     "A JSON line each, with its code"))};
  cl::list<std::string> weights{
      "weights", cl::sub(compiling), cl::value_desc("path"),
      cl::desc("A .safetensors file, a sharded index, or their folder")};
  cl::list<std::string> dims{"dim", cl::sub(compiling),
                             cl::value_desc("NAME=SIZE"),
                             cl::desc("The size of a named dimension")};
  cl::opt<uint64_t> seed{
      "seed", cl::sub(all),
      cl::desc("Draws missing tensors, and orders the simulator")};
  std::string targetHelp =
      "One of " + listTargets() + "; by default, what suits the GPU found";
  cl::opt<std::string> target{"target", cl::sub(all), cl::desc(targetHelp)};
  cl::opt<schema::Precision> precision{
      "precision", cl::sub(compiling), cl::desc("How f32 is multiplied"),
      cl::init(schema::Precision::Auto), listPrecisions()};
  cl::opt<TF32Use> tf32{"tf32", cl::sub(compiling), cl::init(TF32Use::Convs),
                        cl::desc("What may use TF32 under --precision auto"),
                        listTF32Uses()};
  cl::opt<Scheme> quantize{
      "quantize", cl::sub(compiling), cl::desc("Quantise a float model"),
      cl::values(
          clEnumValN(Scheme::W8, "w8", "INT8 weights"),
          clEnumValN(Scheme::W4, "w4", "INT4 weights, in groups"),
          clEnumValN(Scheme::Int8, "int8", "INT8 weights and activations"),
          clEnumValN(Scheme::FP8, "fp8", "e4m3 weights and activations"))};
  cl::list<std::string> calibration{
      "calibration", cl::sub(compiling), cl::value_desc("file"),
      cl::desc("A sample of all inputs, in a .safetensors file")};
  cl::list<std::string> keepFloat{
      "keep-float", cl::sub(compiling), cl::value_desc("pattern"),
      cl::desc("Layers that --quantize leaves out")};
  cl::opt<std::string> report{
      "quantization-report", cl::sub(compiling), cl::value_desc("file"),
      cl::desc("Rank the layers by their errors, as JSON; - prints a table")};
  cl::opt<bool> noFusion{"no-fusion", cl::sub(compiling),
                         cl::desc("Give each op a kernel of its own")};
  cl::opt<bool> explain{
      "explain", cl::sub(compiling),
      cl::desc("Say why each fusion, layout and schedule was chosen")};

  cl::opt<bool> tune{"tune", cl::sub(compiling),
                     cl::desc("Time schedules on the GPU, and keep the best")};
  cl::opt<double> tuneSeconds{"tune-seconds", cl::sub(compiling),
                              cl::init(TuningOptions().seconds),
                              cl::desc("How long --tune may take")};
  cl::opt<std::string> tuneLog{
      "tune-log", cl::sub(compiling), cl::value_desc("file"),
      cl::desc("Append every timing of --tune, as JSON")};

  cl::opt<std::string> cacheAction{cl::Positional, cl::sub(cache),
                                   cl::desc("info|clear")};

  cl::opt<std::string> outputFile{
      "o", cl::sub(compile), cl::value_desc("file"),
      cl::desc("Where to write; - is standard output")};
  cl::opt<Stage> emit{
      "emit", cl::sub(compile), cl::desc("Write text in place of an artifact"),
      cl::values(clEnumValN(Stage::Net, "net", "General forms"),
                 clEnumValN(Stage::Fused, "fused", "Fusions"),
                 clEnumValN(Stage::Tile, "tile", "Scheduled kernels"),
                 clEnumValN(Stage::Plan, "plan", "With offsets and edges"),
                 clEnumValN(Stage::Block, "block", "Each block's program"),
                 clEnumValN(Stage::Thread, "thread", "Each thread's program"),
                 clEnumValN(Stage::NVVM, "nvvm", "NVVM kernels"),
                 clEnumValN(Stage::PTX, "ptx", "PTX"))};
  cl::opt<bool> randomWeights{"random-weights", cl::sub(compile),
                              cl::desc("Draw the weights from --seed")};
  cl::opt<bool> strip{
      "strip", cl::sub(compile),
      cl::desc("Leave out what the simulator and --check need")};
  cl::opt<bool> stats{"stats", cl::sub(compile),
                      cl::desc("Print what compiling took, as JSON")};
  cl::opt<bool> printTargets{"print-targets", cl::sub(compile),
                             cl::desc("List the values of --target, and exit")};
  PassFlags passFlags{compile};

  cl::opt<DeviceKind> device{
      "device", cl::sub(onAnyDevice), cl::desc("Where to run, or to calibrate"),
      cl::values(clEnumValN(DeviceKind::Auto, "auto",
                            "The GPU, or else the simulator (default)"),
                 clEnumValN(DeviceKind::Cuda, "cuda", "The GPU"),
                 clEnumValN(DeviceKind::Simulator, "sim", "The simulator"),
                 clEnumValN(DeviceKind::Reference, "reference",
                            "The float64 interpreter"))};
  cl::opt<unsigned> steps{"steps", cl::sub(stepping), cl::init(1),
                          cl::desc("How often to replay (profile: 10)")};
  cl::opt<std::string> checkpoint{
      "checkpoint", cl::sub(run), cl::value_desc("file"),
      cl::desc("Write all weights and states after the last step")};
  cl::list<std::string> inputs{"input", cl::sub(running),
                               cl::value_desc("NAME=FILE.npy"),
                               cl::desc("An input")};
  cl::opt<std::string> outputFolder{
      "output", cl::sub(writing), cl::value_desc("dir"),
      cl::desc("Where outputs, or failing programs, go")};
  cl::opt<std::string> inputsFile{
      "inputs", cl::sub(running), cl::value_desc("file"),
      cl::desc("All inputs, in a .safetensors file")};
  cl::opt<std::string> outputsFile{
      "outputs", cl::sub(running), cl::value_desc("file"),
      cl::desc("Write all outputs to a .safetensors file")};
  cl::opt<bool> check{"check", cl::sub(running),
                      cl::desc("Compare with the float64 reference")};
  cl::opt<double> tolerance{"tolerance", cl::sub(running),
                            cl::desc("The relative error that --check allows")};
  cl::opt<bool> noGraph{"no-graph", cl::sub(running),
                        cl::desc("Launch the kernels one by one")};

  cl::opt<unsigned> warmup{"warmup", cl::sub(profile), cl::init(3),
                           cl::desc("The steps before those that count")};
  cl::opt<unsigned> top{"top", cl::sub(profile), cl::init(10),
                        cl::desc("How many kernels to list")};
  cl::opt<std::string> trace{"trace", cl::sub(profile), cl::value_desc("file"),
                             cl::desc("Write a Chrome trace, for Perfetto")};

  cl::opt<unsigned> count{"count", cl::sub(fuzz), cl::init(100),
                          cl::desc("How many programs, from --seed on")};

  cl::opt<bool> json{"json", cl::sub(reporting), cl::desc("Print JSON")};
  cl::opt<bool> dot{"dot", cl::sub(inspect),
                    cl::desc("Draw the graph, for Graphviz")};
  cl::opt<bool> source{"source", cl::sub(inspect),
                       cl::desc("Print the model as it was written")};

  Options getOptions() const;
};

} // namespace

static void require(bool condition, const std::string &complaint) {
  if (!condition)
    throw Error(FERRULE_INVALID_ARGUMENT, complaint);
}

Options Flags::getOptions() const {
  bool isCompiled = isArtifact(model);
  require(!cache || cacheAction == "info" || cacheAction == "clear",
          "the cache takes 'info' or 'clear', got '" + cacheAction + "'");
  require(fuzz || cache || !model.empty(),
          "no model given; name a .mlir or .ferrule file");
  require(target.empty() || findTarget(target.getValue()),
          "unsupported target '" + target + "'; there are " + listTargets());
  require(tune ||
              tuneSeconds.getNumOccurrences() + tuneLog.getNumOccurrences() ==
                  0,
          "--tune-seconds and --tune-log need --tune");
  require(tuneSeconds > 0 && tuneSeconds <= 1e6,
          "--tune-seconds must be above 0, and at most a million");
  require(!tune || !isCompiled,
          "an artifact is already compiled, so --tune cannot apply");
  require(tf32.getNumOccurrences() == 0 ||
              (precision == schema::Precision::Auto && !isCompiled),
          "--tf32 is for compiling with --precision auto");
  bool quantizes = quantize.getNumOccurrences() > 0;
  require(!isCompiled || (!quantizes && calibration.empty()),
          "an artifact is already compiled, so --quantize and --calibration "
          "cannot apply");
  require(quantizes || (keepFloat.empty() && report.empty()),
          "--keep-float and --quantization-report need --quantize");
  require(calibration.empty() || quantizes ||
              precision == schema::Precision::F16,
          "--calibration is for --quantize, or for --precision f16");
  require(!calibration.empty() ||
              !(quantizes && quantizesActivations(quantize)),
          "int8 and fp8 take the ranges of activations from samples; give some "
          "with --calibration");
  require(!calibration.empty() || report.empty(),
          "--quantization-report needs --calibration");
  require(steps > 0, "--steps must be at least 1");
  require(count > 0, "--count must be at least 1");
  require(!isCompiled || precision.getNumOccurrences() +
                                 target.getNumOccurrences() +
                                 noFusion.getNumOccurrences() ==
                             0,
          "an artifact is already compiled, so --precision, --target and "
          "--no-fusion "
          "cannot apply");
  require(emit.getNumOccurrences() == 0 || !(stats || strip),
          "--stats and --strip are for artifacts, not for --emit");
  require(!(json && dot), "give --json or --dot, not both");
  require(!source || !(json || dot), "--source excludes --json and --dot");
  require(!randomWeights || weights.empty(),
          "give --weights or --random-weights, not both");
  require(tolerance.getNumOccurrences() == 0 || (check && tolerance >= 0),
          "--tolerance needs --check, and must not be negative");

  Options options;
  options.model = model;
  options.modelName = modelName.empty() ? model : modelName;
  options.callingFile = calling;
  options.reporter.format = diagnostics;
  options.compile.precision = precision;
  options.compile.tf32 = tf32;
  options.compile.getGpuName = findGpuName;
  options.compile.fuse = !noFusion;
  options.compile.isTargetDefault = target.empty();
  if (!target.empty())
    options.compile.target = findTarget(target.getValue());
  else if (!cache && !isCompiled &&
           (compile || inspect ||
            (device != DeviceKind::Simulator &&
             device != DeviceKind::Reference)))
    options.compile.target = &chooseTarget();
  options.weightsFiles.assign(weights.begin(), weights.end());
  options.dims.assign(dims.begin(), dims.end());
  if (quantizes)
    options.quantize = {
        quantize, {keepFloat.begin(), keepFloat.end()}, !report.empty()};
  options.calibrationFiles.assign(calibration.begin(), calibration.end());
  options.reportFile = report;
  options.seed = seed;
  options.outputFile = outputFile;
  if (emit.getNumOccurrences() > 0)
    options.emit = emit;
  options.randomWeights = randomWeights;
  options.strip = strip;
  options.stats = stats;
  options.device = bench || profile ? DeviceKind::Cuda : device;
  options.inputs.assign(inputs.begin(), inputs.end());
  options.inputsFile = inputsFile;
  options.outputFolder = outputFolder;
  options.outputsFile = outputsFile;
  options.checkpointFile = checkpoint;
  options.check = check;
  options.useGraph = !noGraph;
  if (tolerance.getNumOccurrences() > 0)
    options.tolerance = tolerance;
  options.steps = profile && steps.getNumOccurrences() == 0 ? 10 : steps;
  options.warmup = warmup;
  options.top = top;
  options.traceFile = trace;
  options.count = count;
  options.cacheAction =
      cacheAction == "clear" ? CacheAction::Clear : CacheAction::Info;
  if (json || dot)
    options.format = json ? Format::Json : Format::Dot;
  if (source)
    options.format = Format::Source;
  return options;
}

/// Tunes a fused model as `flags` say.
static void tuneModel(const Flags &flags, mlir::ModuleOp module,
                      const CompileOptions &options) {
  checkReplaceable(flags.tuneLog, FileKind::Other);
  std::error_code problem;
  llvm::raw_fd_ostream log(flags.tuneLog.empty() ? "/dev/null"
                                                 : flags.tuneLog.getValue(),
                           problem, llvm::sys::fs::OF_Append);
  log.SetUnbuffered();
  llvm::raw_ostream &progress = flags.diagnostics == DiagnosticFormat::Text
                                    ? llvm::errs()
                                    : llvm::nulls();
  try {
    if (!problem)
      tune(module, openGpuTrack(), options,
           {flags.tuneSeconds, &progress, &log});
  } catch (const Error &error) {
    log.clear_error();
    throw Error(error.getCode(), "cannot tune: ", error.what());
  }
  problem = problem ? problem : log.error();
  log.clear_error();
  if (problem)
    throw Error(FERRULE_BAD_FILE, "cannot write '", flags.tuneLog.getValue(),
                "': ", problem.message());
}

static void run(void (&command)(const Options &), Flags &flags) {
  if (flags.parent != 0)
    dieWith(flags.parent);
  if (flags.printTargets) {
    for (const Gpu *target : allTargets)
      llvm::outs() << target->name << "\n";
    return;
  }
  Options options = flags.getOptions();
  std::unique_ptr<Cache> cache;
  if (llvm::Error error = Cache::open().moveInto(cache))
    throw Error(FERRULE_INVALID_ARGUMENT, llvm::toString(std::move(error)));
  // Random programs would only push useful kernels out.
  if (!flags.fuzz)
    options.compile.cache = cache.get();
  if (flags.tune)
    options.compile.tune = std::bind_front(tuneModel, std::cref(flags));
  flags.passFlags.applyTo(options.compile);
  // An explanation is reason enough to compile, even with nothing to write.
  bool onlyExplains = flags.explain && flags.compile && !flags.tune &&
                      options.outputFile.empty() && !options.emit;
  if (!onlyExplains)
    command(options);
  if (flags.explain)
    explainCommand(options);
}

/// A build, an installation and the wheel all have lib/ beside bin/.
static std::string findCMakePackage() {
  namespace path = llvm::sys::path;
  llvm::SmallString<128> folder(path::parent_path(
      path::parent_path(llvm::sys::fs::getMainExecutable("", nullptr))));
  path::append(folder, "lib", "cmake", "Ferrule");
  if (!llvm::sys::fs::is_directory(folder))
    throw Error(FERRULE_BAD_FILE, "there is no CMake package in '",
                folder.c_str(), "'");
  return folder.c_str();
}

/// Sets up `reporter` as soon as the flags are read.
static void dispatch(int argc, char **argv, Reporter &reporter) {
  // LLVM's libraries have flags of their own, which mean nothing here.
  for (cl::Option *option : llvm::make_second_range(cl::getRegisteredOptions()))
    if (option->ArgStr != "help" && option->ArgStr != "version")
      option->setHiddenFlag(cl::ReallyHidden);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << "ferrule " FERRULE_VERSION "\n"; });

  Flags flags;
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  bool isParsed = cl::ParseCommandLineOptions(
      argc, argv, "Compiles networks to CUDA graphs, and runs them\n", &stream);
  reporter.format = flags.diagnostics;
  if (!isParsed)
    throw Error(FERRULE_INVALID_ARGUMENT,
                complaints.empty() ? "bad arguments; see 'ferrule --help'"
                                   : llvm::StringRef(complaints).trim().str());

  if (flags.cmakeDir) {
    llvm::outs() << findCMakePackage() << "\n";
    return;
  }
  for (auto [chosen, command] : {std::pair{&flags.compile, &compileCommand},
                                 {&flags.run, runCommand},
                                 {&flags.bench, benchCommand},
                                 {&flags.profile, profileCommand},
                                 {&flags.inspect, inspectCommand},
                                 {&flags.fuzz, fuzzCommand},
                                 {&flags.cache, cacheCommand}})
    if (*chosen)
      return run(*command, flags);
  throw Error(
      FERRULE_INVALID_ARGUMENT,
      "name a command: compile, run, bench, profile, inspect, fuzz or cache");
}

int main(int argc, char **argv) {
  llvm::InitLLVM process(argc, argv);
  std::set_new_handler(nullptr); // LLVM's would abort.
  llvm::setBugReportMsg(
      "This is a bug in Ferrule. Please report it, with the model.\n");
  Reporter reporter;
  try {
    dispatch(argc, argv, reporter);
    llvm::outs().flush();
    if (std::error_code error = llvm::outs().error()) {
      llvm::outs().clear_error();
      throw Error(FERRULE_BAD_FILE,
                  "cannot write to standard output: ", error.message());
    }
    return 0;
  } catch (const std::bad_alloc &) {
    reporter.error("out of memory");
  } catch (const ErrorWithCause &error) {
    llvm::outs().flush();
    reporter.error(error.what(), error.getCause());
  } catch (const std::exception &error) {
    llvm::outs().flush();
    reporter.error(error.what());
  }
  return 1;
}
