//===- Tracer.cpp - When each kernel of a graph ran -----------------------===//
//
// CUPTI's headers need most of the toolkit's, so the few facts of its ABI that
// this takes are written out here.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Tuning/Tracer.h"

#include "ferrule/Support/Error.h"
#include "ferrule/Target/Toolkit.h"

#include "llvm/ADT/STLExtras.h"
#include <array>
#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace ferrule;

namespace {

constexpr int concurrentKernel = 10;
constexpr uint32_t flushForced = 1;

/// The start of `CUpti_ActivityKernel`, the same in its versions 5 to 10.
struct KernelRecord {
  int kind;
  std::array<char, 12> before;
  Span span;
  std::array<char, 60> between;
  uint32_t correlation;
  std::array<char, 48> after;
  uint64_t graphNode;
};
static_assert(offsetof(KernelRecord, span) == 16 &&
              offsetof(KernelRecord, correlation) == 92 &&
              offsetof(KernelRecord, graphNode) == 144);

/// CUPTI's callbacks take no argument of ours, and may run on its own thread.
struct Inbox {
  std::mutex mutex;
  int (*getNextRecord)(uint8_t *, size_t, KernelRecord **) = nullptr;
  /// By the call that launched them, and then by their node in a graph.
  std::map<std::pair<uint32_t, uint64_t>, Span> spans;
};

} // namespace

static Inbox &getInbox() {
  static Inbox inbox;
  return inbox;
}

static void lendBuffer(uint8_t **buffer, size_t *size, size_t *maxRecords) {
  *size = 1 << 22;
  *buffer = static_cast<uint8_t *>(std::calloc(*size, 1));
  *maxRecords = 0;
}

static void takeBuffer(void *, uint32_t, uint8_t *buffer, size_t,
                       size_t filled) {
  Inbox &inbox = getInbox();
  std::scoped_lock lock(inbox.mutex);
  for (KernelRecord *record = nullptr;
       inbox.getNextRecord(buffer, filled, &record) == 0;)
    if (record->kind == concurrentKernel)
      inbox.spans[{record->correlation, record->graphNode}] = record->span;
  std::free(buffer);
}

template <typename Function>
static Function *resolve(void *library, const char *name) {
  void *address = dlsym(library, name);
  if (!address)
    throw Error(FERRULE_NO_DEVICE, "CUPTI has no function ", name);
  return reinterpret_cast<Function *>(address);
}

template <typename... Arguments>
void Tracer::call(const char *name, Arguments... arguments) {
  int result = resolve<int(Arguments...)>(library, name)(arguments...);
  if (result == 0)
    return;
  const char *text = "an unknown error";
  resolve<int(int, const char **)>(library, "cuptiGetResultString")(result,
                                                                    &text);
  throw Error(FERRULE_DEVICE_ERROR, name, " failed: ", text);
}

static void *openCupti() {
  std::string path;
  if (llvm::Error error = findCupti().moveInto(path))
    throw Error(FERRULE_NO_DEVICE, llvm::toString(std::move(error)));
  void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(FERRULE_NO_DEVICE, "cannot load CUPTI: ", dlerror());
  return library;
}

Tracer::Tracer() : library(openCupti()) {
  getInbox().getNextRecord = resolve<int(uint8_t *, size_t, KernelRecord **)>(
      library, "cuptiActivityGetNextRecord");
  call("cuptiActivityRegisterCallbacks", &lendBuffer, &takeBuffer);
  call("cuptiActivityEnable", concurrentKernel);
}

// The library stays loaded, as the driver holds hooks into it.
Tracer::~Tracer() {
  if (void *disable = dlsym(library, "cuptiActivityDisable"))
    reinterpret_cast<int (*)(int)>(disable)(concurrentKernel);
}

Trace Tracer::record(size_t nodes, size_t replays,
                     llvm::function_ref<void()> replay) {
  auto collect = [&] {
    call("cuptiActivityFlushAll", flushForced);
    std::scoped_lock lock(getInbox().mutex);
    return std::exchange(getInbox().spans, {});
  };
  collect();
  replay();
  auto spans = collect();
  if (spans.size() != nodes * replays)
    throw Error(FERRULE_DEVICE_ERROR, "CUPTI has recorded ", spans.size(),
                " of ", nodes * replays, " kernels; profile fewer steps");
  Trace trace;
  for (auto [number, entry] : llvm::enumerate(spans))
    (number % nodes == 0 ? trace.emplace_back() : trace.back())
        .push_back(entry.second);
  return trace;
}
