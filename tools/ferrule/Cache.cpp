//===- Cache.cpp - ferrule cache ------------------------------------------===//

#include "Commands.h"
#include "ferrule/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace ferrule;
using namespace ferrule::driver;

void driver::cacheCommand(const Options &options) {
  Cache &cache = *options.compile.cache;
  Cache::Contents contents = cache.measure();
  if (options.cacheAction == CacheAction::Clear) {
    if (llvm::Error error = cache.clear())
      throw Error(FERRULE_BAD_FILE,
                  "cannot clear the cache: ", llvm::toString(std::move(error)));
    llvm::outs() << "removed " << contents.kernels << " kernels, "
                 << contents.artifacts << " artifacts and " << contents.tunings
                 << " tunings from '" << cache.getFolder() << "'\n";
  } else if (options.format == Format::Json) {
    llvm::outs() << llvm::json::Value(llvm::json::Object{
                        {"folder", llvm::json::fixUTF8(cache.getFolder())},
                        {"kernels", contents.kernels},
                        {"artifacts", contents.artifacts},
                        {"tunings", contents.tunings},
                        {"bytes", contents.bytes},
                        {"limit_bytes", cache.getLimitBytes()}})
                 << "\n";
  } else {
    llvm::outs() << llvm::formatv(
        "folder     {0}\nkernels    {1}\nartifacts  {2}\ntunings    {3}\n"
        "bytes      {4:N} of {5:N}\n",
        cache.getFolder(), contents.kernels, contents.artifacts,
        contents.tunings, contents.bytes, cache.getLimitBytes());
  }
}
