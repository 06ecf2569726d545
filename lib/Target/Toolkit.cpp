//===- Toolkit.cpp - The parts of CUDA that the tools use -----------------===//

#include "ferrule/Target/Toolkit.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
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
  return createStringError("cannot find " + name + ": install the CUDA " +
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

namespace {
class TemporaryFile {
public:
  Error create(StringRef suffix) {
    if (std::error_code error =
            sys::fs::createTemporaryFile("ferrule", suffix, path))
      return createStringError(error,
                               "cannot create a temporary file for ptxas: " +
                                   error.message());
    remover.setFile(path);
    return Error::success();
  }

  std::string read() const {
    auto buffer = MemoryBuffer::getFile(path);
    return buffer ? (*buffer)->getBuffer().str() : std::string();
  }

  SmallString<128> path;

private:
  FileRemover remover;
};
} // namespace

/// The number just before `unit` in ptxas's report.
static uint32_t readFigure(StringRef report, StringRef unit) {
  SmallVector<StringRef> match;
  uint32_t figure = 0;
  if (Regex(("([0-9]+) " + unit).str()).match(report, &match))
    match[1].getAsInteger(10, figure);
  return figure;
}

/// Runs ptxas, and returns what it printed.
static Expected<std::string> runPtxas(ArrayRef<StringRef> flags) {
  Expected<std::string> ptxas =
      findInToolkit("ptxas", "FERRULE_PTXAS", {"bin/ptxas"});
  if (!ptxas)
    return ptxas.takeError();
  TemporaryFile log;
  if (Error error = log.create("log"))
    return error;
  SmallVector<StringRef> arguments{*ptxas};
  append_range(arguments, flags);
  std::string failure;
  if (sys::ExecuteAndWait(*ptxas, arguments, std::nullopt,
                          {StringRef(), log.path, log.path}, 0, 0,
                          &failure) != 0)
    return createStringError("ptxas ('" + *ptxas + "') failed: " + failure +
                             StringRef(log.read()).trim());
  return log.read();
}

Expected<std::string> ferrule::identifyToolkit() {
  std::string identity;
  if (Error error = runPtxas({"--version"}).moveInto(identity))
    return error;
  // Many kernels need no libdevice.
  if (std::optional<std::string> path = expectedToOptional(findLibdevice()))
    if (ErrorOr<MD5::MD5Result> hash = sys::fs::md5_contents(*path))
      identity += hash->digest().str();
  return identity;
}

Expected<ferrule::Cubin> ferrule::assemble(StringRef ptx, const Gpu &gpu) {
  TemporaryFile input;
  TemporaryFile output;
  for (auto [file, suffix] : {std::pair{&input, "ptx"}, {&output, "cubin"}})
    if (Error error = file->create(suffix))
      return error;
  if (Error error = writeToOutput(input.path, [&](raw_ostream &stream) {
        stream << ptx;
        return Error::success();
      }))
    return error;

  Expected<std::string> report =
      runPtxas({"-v", "-arch", gpu.name, input.path, "-o", output.path});
  if (!report)
    return report.takeError();
  std::string cubin = output.read();
  if (cubin.empty())
    return createStringError("ptxas failed to write any code: " +
                             StringRef(*report).trim());
  return Cubin{{cubin.begin(), cubin.end()},
               readFigure(*report, "registers"),
               readFigure(*report, "bytes spill stores")};
}
