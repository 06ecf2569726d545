//===- Fuzz.cpp - ferrule fuzz --------------------------------------------===//

#include "ferrule/Fuzz/Fuzz.h"
#include "Tensors.h"
#include "Trial.h"
#include "ferrule/Support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/JSON.h"

using namespace ferrule;
using namespace ferrule::driver;

/// Each program gets a device of its own, so that its seed alone repeats a run.
static void audit(const Options &options, const std::string &path,
                  fuzz::Coverage &coverage) {
  Options named = options;
  named.model = named.modelName = path;
  ModelFile file(named);
  fuzz::Audit audit{nullptr, options.compile};
  audit.device = openDevice(options, audit.options);
  audit.coverage = coverage;
  mlir::func::FuncOp model = file.hasDims()
                                 ? file.getPlainSource("ferrule fuzz")
                                 : file.getSource("ferrule fuzz");
  audit.options.target = file.complete(audit.options).target;
  audit.check(model->getParentOfType<mlir::ModuleOp>(), options.seed);
  coverage = audit.coverage;
}

/// Returns whether the program of `options.seed` passes. If it does not, or
/// crashes the compiler, its file stays.
static bool tryProgram(const Options &options, mlir::MLIRContext &context,
                       fuzz::Coverage &coverage) {
  std::string path =
      concat(options.outputFolder.empty() ? "." : options.outputFolder,
             "/fuzz-", options.seed, ".mlir");
  std::string text = concat(
      "// ferrule fuzz fuzz-", options.seed, ".mlir --seed ", options.seed,
      "\n",
      fuzz::generateProgram(context, options.seed, *options.compile.target));
  writeFile(path, {asBytes(text)});
  try {
    audit(options, path, coverage);
  } catch (const Error &error) {
    options.reporter.error(path + ": " + error.what() + "\n" +
                           llvm::StringRef(text).rtrim());
    return false;
  }
  std::ignore = llvm::sys::fs::remove(path);
  return true;
}

static llvm::json::Object toJson(const std::map<std::string, size_t> &counts) {
  llvm::json::Object object;
  for (const auto &[name, count] : counts)
    object[name] = count;
  return object;
}

static void report(const Options &options, size_t programs, size_t failures,
                   const fuzz::Coverage &coverage,
                   const std::vector<std::string> &missing) {
  if (options.format == Format::Json) {
    llvm::outs() << llvm::json::Value(llvm::json::Object{
                        {"programs", programs},
                        {"failures", failures},
                        {"launches", coverage.launches},
                        {"elements", coverage.elements},
                        {"exact", coverage.exact},
                        {"loose", coverage.loose},
                        {"ops", toJson(coverage.ops)},
                        {"schedules", toJson(coverage.schedules)},
                        {"missing", missing}})
                 << "\n";
    return;
  }
  auto share = [&](size_t part) {
    return static_cast<double>(part) /
           static_cast<double>(std::max<size_t>(coverage.elements, 1));
  };
  llvm::outs() << llvm::formatv(
      "{0} of {1} programs passed, in {2} launches\n"
      "{3} elements compared: {4:P0} exactly, {5:P0} only loosely\n",
      programs - failures, programs, coverage.launches, coverage.elements,
      share(coverage.exact), share(coverage.loose));
  if (options.model.empty())
    llvm::outs() << "not reached: " << (missing.empty() ? "nothing" : "")
                 << llvm::interleaved(missing) << "\n";
}

void driver::fuzzCommand(const Options &given) {
  if (given.device == DeviceKind::Reference)
    throw Error(FERRULE_INVALID_ARGUMENT,
                "ferrule fuzz compares a device with the ",
                "reference; choose another --device");
  // This settles `auto` once, and keeps the GPU's context alive throughout.
  Options options = given;
  CompileOptions code;
  std::shared_ptr<Device> device = openDevice(options, code);
  options.device = code.forSimulator ? DeviceKind::Simulator : DeviceKind::Cuda;

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  fuzz::Coverage coverage;
  if (!options.model.empty()) {
    audit(options, options.model, coverage);
    return report(options, 1, 0, coverage, {});
  }
  createFolder(options.outputFolder);
  size_t failures = 0;
  for (unsigned done = 0; done < options.count; ++done, ++options.seed)
    failures += tryProgram(options, context, coverage) ? 0 : 1;
  report(options, options.count, failures, coverage,
         coverage.listMissing(context));
  if (failures > 0)
    throw Error(FERRULE_DEVICE_ERROR, failures, " of ", options.count,
                " programs failed");
}
