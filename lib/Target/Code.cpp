//===- Code.cpp - Kernels through LLVM ------------------------------------===//

#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Target/Toolkit.h"
#include "ferrule/Target/Translate.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace ferrule;
using mlir::FailureOr;
using mlir::ModuleOp;

void ferrule::registerTranslations(mlir::DialectRegistry &registry) {
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Gpu &gpu, const llvm::Module &module) {
  static const llvm::Triple triple("nvptx64-nvidia-cuda");
  static const llvm::Target *target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string unused;
    return llvm::TargetRegistry::lookupTarget(triple, unused);
  }();
  // A kernel may ask for a later version of PTX than its target does.
  llvm::StringRef version = gpu.ptxFeature;
  for (const llvm::Function &function : module)
    version = std::max(
        version, function.getFnAttribute("target-features").getValueAsString());
  // Products and sums round as written, as they do in the simulator.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, gpu.name, version, options, std::nullopt));
}

static llvm::Error linkLibdevice(llvm::Module &module) {
  auto isFromLibdevice = [](const llvm::Function &function) {
    return function.getName().starts_with("__nv_");
  };
  if (llvm::none_of(module, isFromLibdevice))
    return llvm::Error::success();
  llvm::Expected<std::string> path = findLibdevice();
  if (!path)
    return path.takeError();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, problem, module.getContext());
  if (library) {
    library->setTargetTriple(module.getTargetTriple());
    library->setDataLayout(module.getDataLayout());
  }
  if (!library || llvm::Linker::linkModules(module, std::move(library),
                                            llvm::Linker::LinkOnlyNeeded))
    return llvm::createStringError("cannot read libdevice at '" + *path +
                                   "': " + problem.getMessage());
  for (llvm::Function &function : module)
    if (isFromLibdevice(function) && !function.isDeclaration())
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  return llvm::Error::success();
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  // The generator has already chosen what to unroll and to vectorise.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopVectorization = false;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

FailureOr<std::string> ferrule::translateToPTX(ModuleOp op, const Gpu &gpu) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(op, context);
  if (!module)
    return mlir::failure();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(gpu, *module);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  if (llvm::Error error = linkLibdevice(*module))
    return emitAsDiagnostic(op.getContext(), std::move(error));
  // Such an instruction may need its whole warp, so LLVM must not copy it into
  // the two sides of a branch.
  for (llvm::Function &function : *module)
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
  optimize(*module, *machine);

  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr,
                               llvm::CodeGenFileType::AssemblyFile);
  passes.run(*module);
  return std::string(ptx);
}

FailureOr<std::vector<uint8_t>> ferrule::translateToBitcode(ModuleOp op) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(op, context);
  if (!module)
    return mlir::failure();
  llvm::SmallString<0> bitcode;
  llvm::raw_svector_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*module, stream);
  return std::vector<uint8_t>(bitcode.begin(), bitcode.end());
}
