//===- Jit.cpp - Kernels compiled for the host ----------------------------===//

#include "Jit.h"

#include "Hardware.h"
#include "ferrule/Support/Error.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/TargetSelect.h"

using namespace ferrule::sim;
using namespace llvm::orc;

static void check(llvm::Error error) {
  if (error)
    throw ferrule::Error(FERRULE_INTERNAL_ERROR,
                         "the simulator cannot compile a kernel: ",
                         llvm::toString(std::move(error)));
}

template <typename T>
static T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

Jit::Jit() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  JITTargetMachineBuilder host = check(JITTargetMachineBuilder::detectHost());
  // Kernels are long and straight, and most run once: optimising them for the
  // host would take longer than it saves.
  host.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  jit = check(LLJITBuilder().setJITTargetMachineBuilder(host).create());

  SymbolMap symbols;
  for (const auto &[name, function] : getHardwareFunctions())
    symbols[jit->mangleAndIntern(name)] = {ExecutorAddr::fromPtr(function),
                                           llvm::JITSymbolFlags::Exported};
  check(jit->getMainJITDylib().define(absoluteSymbols(std::move(symbols))));
}

Jit::~Jit() = default;

Entry Jit::compile(const schema::KernelT &kernel) {
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module = check(llvm::parseBitcodeFile(
      {llvm::toStringRef(kernel.bitcode), kernel.name}, *context));
  // Kernels of different models may have the same name.
  JITDylib &library = check(jit->createJITDylib(std::to_string(kernelCount++)));
  library.addToLinkOrder(jit->getMainJITDylib());
  check(jit->addIRModule(library, {std::move(module), std::move(context)}));
  return check(jit->lookup(library, kernel.name)).toPtr<Entry>();
}
