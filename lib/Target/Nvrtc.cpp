//===- Nvrtc.cpp - CUDA C++ into PTX --------------------------------------===//

#include "ferrule/Target/Toolkit.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/Path.h"

using namespace llvm;
using namespace ferrule;

namespace {

/// NVRTC is loaded only for a model that needs it. Its functions return 0 on
/// success.
class Nvrtc {
public:
  using Program = struct OpaqueProgram *;

  explicit Nvrtc(sys::DynamicLibrary library) : library(library) {}

  template <typename... Arguments>
  bool call(const char *name, Arguments... arguments) {
    auto *function = reinterpret_cast<int (*)(Arguments...)>(
        library.getAddressOfSymbol(name));
    return function && function(arguments...) == 0;
  }

  /// Calls the function `name`, after the one that tells its text's size.
  std::string read(const std::string &name, Program program) {
    size_t bytes = 1;
    call((name + "Size").c_str(), program, &bytes);
    std::string text(bytes, '\0');
    call(name.c_str(), program, text.data());
    text.pop_back();
    return text;
  }

private:
  sys::DynamicLibrary library;
};

} // namespace

/// Headers are beside the source, and in the toolkit that NVRTC comes from.
static SmallVector<std::string> listFlags(StringRef nvrtc, StringRef file,
                                          const Gpu &gpu) {
  StringRef toolkit = sys::path::parent_path(sys::path::parent_path(nvrtc));
  SmallVector<std::string> flags{
      ("--gpu-architecture=compute_" + StringRef(gpu.name).split('_').second)
          .str(),
      "--std=c++20",
      // Only with this does NVRTC declare the calls of programmatic launches.
      "--extensible-whole-program", ("-I" + toolkit + "/include").str(),
      ("-I" + toolkit + "/include/cccl").str()};
  if (sys::path::has_parent_path(file))
    flags.push_back(("-I" + sys::path::parent_path(file)).str());
  return flags;
}

Expected<KernelPTX> ferrule::compileCuda(StringRef source, StringRef file,
                                         StringRef entry, const Gpu &gpu) {
  Expected<std::string> path = findNvrtc();
  if (!path)
    return path.takeError();
  std::string problem;
  auto library =
      sys::DynamicLibrary::getPermanentLibrary(path->c_str(), &problem);
  if (!library.isValid())
    return createStringError("cannot load NVRTC: " + problem);
  Nvrtc nvrtc(library);
  Nvrtc::Program program = nullptr;
  const char *const *noHeaders = nullptr;
  if (!nvrtc.call("nvrtcCreateProgram", &program, source.str().c_str(),
                  file.str().c_str(), 0, noHeaders, noHeaders))
    return createStringError("cannot use '" + *path + "' as NVRTC");
  scope_exit destroy([&] { nvrtc.call("nvrtcDestroyProgram", &program); });

  SmallVector<std::string> flags = listFlags(*path, file, gpu);
  auto pointers = map_to_vector(flags, std::mem_fn(&std::string::c_str));
  std::string name = entry.str();
  const char *symbol = nullptr;
  if (!nvrtc.call("nvrtcAddNameExpression", program, name.c_str()) ||
      !nvrtc.call("nvrtcCompileProgram", program,
                  static_cast<int>(pointers.size()), pointers.data()) ||
      !nvrtc.call("nvrtcGetLoweredName", program, name.c_str(), &symbol))
    return createStringError(
        "NVRTC failed:\n" +
        StringRef(nvrtc.read("nvrtcGetProgramLog", program)).trim());
  return KernelPTX{nvrtc.read("nvrtcGetPTX", program), symbol};
}
