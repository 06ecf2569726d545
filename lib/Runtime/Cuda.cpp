//===- Cuda.cpp - The CUDA driver, loaded on first use --------------------===//

#include "ferrule/Runtime/Cuda.h"

#include "ferrule/Support/Error.h"

#include <dlfcn.h>

using namespace ferrule;
using namespace ferrule::cuda;

static std::string describe(const Driver &driver, CUresult result) {
  const char *text = nullptr;
  driver.cuGetErrorString.unchecked(result, &text);
  return text ? text : concat("error ", result);
}

template <typename Pointer>
static void resolve(void *library, Function<Pointer> &function,
                    const char *name) {
  function = {reinterpret_cast<Pointer>(dlsym(library, name)), name};
  if (!function.unchecked)
    throw Error(FERRULE_NO_DEVICE,
                "the CUDA driver is too old: Ferrule needs R550 or newer, and "
                "it has no ",
                name);
}

static Driver loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Error(FERRULE_NO_DEVICE, "no GPU: the CUDA driver cannot be loaded (",
                dlerror(), ")");
  Driver driver{};
#define FERRULE_SPELL(NAME) #NAME
#define FERRULE_RESOLVE(NAME)                                                  \
  resolve(library, driver.NAME, FERRULE_SPELL(NAME));
  FERRULE_CUDA_FUNCTIONS(FERRULE_RESOLVE)
#undef FERRULE_RESOLVE
#undef FERRULE_SPELL
  if (CUresult result = driver.cuInit.unchecked(0); result != CUDA_SUCCESS)
    throw Error(FERRULE_NO_DEVICE, "no GPU: the CUDA driver says '",
                describe(driver, result), "'");
  return driver;
}

const Driver &cuda::getDriver() {
  static const Driver driver = loadDriver();
  return driver;
}

void cuda::check(CUresult result, const char *function) {
  if (result != CUDA_SUCCESS)
    throw Error(result == CUDA_ERROR_OUT_OF_MEMORY ? FERRULE_OUT_OF_MEMORY
                                                   : FERRULE_DEVICE_ERROR,
                function, " failed: ", describe(getDriver(), result));
}

Context::Context() : driver(getDriver()) {
  driver.cuCtxGetCurrent(&handle);
  if (handle) {
    driver.cuCtxGetDevice(&device);
    return;
  }
  driver.cuDeviceGet(&device, 0);
  driver.cuDevicePrimaryCtxRetain(&handle, device);
  isRetained = true;
}

Context::~Context() {
  if (isRetained)
    driver.cuDevicePrimaryCtxRelease.unchecked(device);
}

// If the push fails, so does the next call, which reports it. That lets
// destructors use a scope.
Context::Scope::Scope(const Context &context) : driver(context.driver) {
  isPushed = driver.cuCtxPushCurrent.unchecked(context.handle) == CUDA_SUCCESS;
  driver.cuThreadExchangeStreamCaptureMode.unchecked(&mode);
}

Context::Scope::~Scope() {
  driver.cuThreadExchangeStreamCaptureMode.unchecked(&mode);
  CUcontext popped = nullptr;
  if (isPushed)
    driver.cuCtxPopCurrent.unchecked(&popped);
}
