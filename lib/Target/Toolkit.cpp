//===- Toolkit.cpp - The parts of CUDA that the tools use -----------------===//

#include "ferrule/Target/Toolkit.h"

#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Process.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace llvm;

/// Where toolkits may be, most deliberate choice first.
static SmallVector<std::string> listToolkits() {
  SmallVector<std::string> roots;
  for (StringRef variable : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = sys::Process::GetEnv(variable))
      roots.push_back(*root);
  SmallString<128> onPath;
  if (ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas");
      ptxas && !sys::fs::real_path(*ptxas, onPath))
    roots.emplace_back(sys::path::parent_path(sys::path::parent_path(onPath)));
  roots.append({"/usr/local/cuda", FERRULE_CUDA_ROOT});
  return roots;
}

static Expected<std::string> findInToolkit(StringRef name, StringRef variable,
                                           ArrayRef<StringRef> relativePaths) {
  if (std::optional<std::string> path = sys::Process::GetEnv(variable)) {
    if (sys::fs::is_regular_file(*path))
      return *path;
    return createStringError("cannot find " + name + ": " + variable + " is '" +
                             *path + "', which is not a file");
  }
  for (const std::string &root : listToolkits())
    for (StringRef relativePath : relativePaths)
      if (std::string path = root + "/" + relativePath.str();
          sys::fs::exists(path))
        return path;
  return ferrule::createCodedError(
      ferrule::codes::toolkitMissing,
      "cannot find " + name + ": install the CUDA " +
          "Toolkit, or set CUDA_HOME or " + variable);
}

Expected<std::string> ferrule::findLibdevice() {
  return findInToolkit("libdevice", "FERRULE_LIBDEVICE",
                       {"nvvm/libdevice/libdevice.10.bc"});
}

Expected<std::string> ferrule::findCupti() {
  return findInToolkit("CUPTI", "FERRULE_CUPTI",
                       {"lib64/libcupti.so", "extras/CUPTI/lib64/libcupti.so",
                        "lib64/libcupti.so.13", "lib/libcupti.so.13"});
}

Expected<std::string> ferrule::findNvrtc() {
  return findInToolkit(
      "NVRTC", "FERRULE_NVRTC",
      {"lib64/libnvrtc.so", "lib64/libnvrtc.so.13", "lib/libnvrtc.so.13"});
}

/// The number just before `unit` in ptxas's report.
static uint32_t readFigure(StringRef report, StringRef unit) {
  SmallVector<StringRef> match;
  uint32_t figure = 0;
  if (Regex(("([0-9]+) " + unit).str()).match(report, &match))
    match[1].getAsInteger(10, figure);
  return figure;
}

/// Puts below each complaint the line of `ptx` that it is about, in place of
/// the name of a file that is gone.
static std::string quoteLines(StringRef log, StringRef ptx) {
  SmallVector<StringRef> lines(split(ptx, '\n'));
  Regex complaint("^ptxas [^,]*, (line ([0-9]+);.*)");
  SmallVector<std::string> quoted;
  for (StringRef text : split(log.trim(), '\n')) {
    SmallVector<StringRef> match;
    size_t line = 0;
    bool isAboutLine = complaint.match(text, &match) &&
                       !match[2].getAsInteger(10, line) &&
                       line - 1 < lines.size();
    quoted.push_back(isAboutLine ? (match[1] + "\n" + lines[line - 1]).str()
                                 : text.str());
  }
  return join(quoted, "\n");
}

/// ptxas has no codes of its own, so this is where its words become one.
static Error explainFailure(StringRef ptxas, StringRef log, StringRef ptx) {
  std::string message =
      ("ptxas ('" + ptxas + "') failed: " + quoteLines(log, ptx)).str();
  if (!log.contains("Unsupported .version"))
    return createStringError(message);
  return ferrule::createCodedError(
      ferrule::codes::toolkitTooOld,
      message + "\nFerrule needs CUDA 12.1 or newer; set CUDA_HOME to such");
}

/// What ptxas printed, and the machine code if it was given `ptx`.
static Expected<std::pair<std::string, std::string>>
runPtxas(std::vector<std::string> arguments, StringRef ptx = "") {
  Expected<std::string> ptxas =
      findInToolkit("ptxas", "FERRULE_PTXAS", {"bin/ptxas"});
  if (!ptxas)
    return ptxas.takeError();
  // No exception may pass through MLIR, which calls this.
  try {
    ferrule::MemoryFile input(ptx);
    ferrule::MemoryFile output;
    ferrule::MemoryFile log;
    arguments.insert(arguments.begin(), *ptxas);
    if (!ptx.empty())
      append_values(arguments, input.getPath(), "-o", output.getPath());
    if (!ferrule::runProgram(arguments, {&input, &output}, log))
      return explainFailure(*ptxas, log.read(), ptx);
    return std::pair(log.read(), output.read());
  } catch (const ferrule::Error &error) {
    return createStringError(Twine("ptxas failed: ") + error.what());
  }
}

Expected<std::string> ferrule::identifyToolkit() {
  auto version = runPtxas({"--version"});
  if (!version)
    return version.takeError();
  std::string identity = version->first;
  // Many kernels need no libdevice.
  if (std::optional<std::string> path = expectedToOptional(findLibdevice()))
    if (ErrorOr<MD5::MD5Result> hash = sys::fs::md5_contents(*path))
      identity += hash->digest().str();
  return identity;
}

Expected<ferrule::Cubin> ferrule::assemble(StringRef ptx, StringRef entry,
                                           const Gpu &gpu) {
  auto result = runPtxas(
      {"-v", "-arch", std::string(gpu.name), "--entry", entry.str()}, ptx);
  if (!result)
    return result.takeError();
  const auto &[report, cubin] = *result;
  if (cubin.empty())
    return createStringError("ptxas failed to write any code: " +
                             StringRef(report).trim());
  return Cubin{{cubin.begin(), cubin.end()},
               readFigure(report, "registers"),
               readFigure(report, "bytes spill stores")};
}
