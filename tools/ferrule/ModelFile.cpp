//===- ModelFile.cpp - A model as the user gave it ------------------------===//

#include "ModelFile.h"

#include "Calling.h"
#include "dialects/Plan/Plan.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Nesting.h"
#include "ferrule/Target/Translate.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::driver;
using schema::Storage;

bool driver::isArtifact(const std::string &path) {
  return path.ends_with(".ferrule") || identifyFile(path) == FileKind::Artifact;
}

ModelFile::ModelFile(const Options &options)
    : path(options.modelName), callingFile(options.callingFile),
      diagnostics(options.reporter.listenTo(context, sources)) {
  Mapping file = Mapping::ofFile(options.model);
  FileKind kind = identifyFile(options.model);
  if (path.ends_with(".onnx") || path.ends_with(".pt2"))
    throw Error(FERRULE_BAD_FILE, "'", path, "' is ",
                path.ends_with(".onnx") ? "an ONNX model" : "a PyTorch program",
                ", which needs the 'ferrule' command of the Python package");
  if (!isArtifact(options.model)) {
    if (kind != FileKind::Other)
      throw Error(FERRULE_BAD_FILE, "'", path, "' is ", describe(kind),
                  ", which holds tensors but no model");
    parse(asText(file.getBytes()), path);
    return;
  }
  const Program &program =
      *stored.emplace(Artifact::load(options.model)).getProgram();
  if (!program.source.empty())
    parse(program.source, program.source_name);
  for (const auto &dim : program.dims)
    if (dims.ranges.contains(dim->name))
      dims.sizes[dim->name] = dim->size;
}

ModelFile::ModelFile(std::string name, StringRef source)
    : path(std::move(name)),
      diagnostics(Reporter().listenTo(context, sources)) {
  parse(source, path);
}

/// Has the path of each custom kernel's file start at `folder`.
static void locateSources(ModuleOp module, StringRef folder) {
  module.walk([&](net::CustomKernelOp op) {
    if (op.getText() || llvm::sys::path::is_absolute(op.getFile()))
      return;
    SmallString<128> path(folder);
    llvm::sys::path::append(path, op.getFile());
    op.setFile(path);
  });
}

void ModelFile::parse(StringRef text, StringRef name) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);

  if (measureNesting(text) > maxNesting)
    throw Error(FERRULE_BAD_FILE, "'", path, "' nests brackets more than ",
                maxNesting, " deep");
  // Some editors start a file with a byte-order mark.
  text.consume_front("\xef\xbb\xbf");
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, name),
                             {});
  module = parseSourceFile<ModuleOp>(sources, &context);
  FailureOr<func::FuncOp> found;
  if (module && succeeded(net::inlineHelpers(*module)))
    found = net::getModel(*module);
  if (failed(found))
    throw Error(FERRULE_BAD_FILE, "'", path, "' is not a valid model");
  model = *found;
  locateSources(*module, llvm::sys::path::parent_path(path));
  for (func::FuncOp branch : net::getBranches(*module))
    eraseDeadOps(branch.front());
  FailureOr<net::Dims> declared =
      isResized() ? net::Dims() : net::readDeclaredDims(*module);
  if (failed(declared))
    throw Error(FERRULE_BAD_FILE, "'", path, "' is not a valid model");
  dims = *declared;
}

bool ModelFile::isResized() const {
  return module && module.get()->hasAttr(net::sizesAttribute);
}

bool ModelFile::hasDims() const {
  return stored ? !stored->getProgram()->dims.empty() : !dims.empty();
}

void ModelFile::setSize(const std::string &name, int64_t size) {
  // A source allows all that an artifact of it might.
  Program declared;
  declareDims(declared, dims);
  Program &program = stored ? *stored->getProgram() : declared;
  program.dims[checkSize(program, name, size)]->size = size;
  if (dims.ranges.contains(name))
    dims.sizes[name] = size;
  plain = nullptr;
}

void ModelFile::rewrite(function_ref<bool(ModuleOp)> edit) {
  if (!edit(*module))
    return;
  llvm::raw_string_ostream stream(rewritten);
  module->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  plain = nullptr;
}

CompileOptions ModelFile::complete(CompileOptions options) const {
  options.sizes = dims.listSizes();
  if (options.isTargetDefault && module.get()->hasAttr(net::targetAttribute))
    options.target = &net::getTarget(model);
  return options;
}

func::FuncOp ModelFile::getSource(StringRef purpose) const {
  if (!model)
    throw Error(FERRULE_INVALID_ARGUMENT, purpose.str(),
                " needs the IR, which --strip left out of '", path, "'");
  return model;
}

func::FuncOp ModelFile::getPlainSource(StringRef purpose) const {
  if (isResized())
    throw Error(
        FERRULE_INVALID_ARGUMENT, purpose.str(),
        " needs the model as it was written, but '", path,
        "' is at its largest sizes; it can only be compiled to an artifact");
  if (plain)
    return cast<func::FuncOp>(plain->getBody()->front());
  plain = makePlain(getSource(purpose)->getParentOfType<ModuleOp>(),
                    dims.listSizes());
  if (!plain)
    throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
  auto func = cast<func::FuncOp>(plain->getBody()->front());
  plainInputs = getSourcePorts(func, Storage::Input);
  plainOutputs = getSourcePorts(func, Storage::Output);
  auto name = StringAttr::get(&context, net::dimsAttribute);
  for (unsigned number : llvm::seq(func.getNumArguments()))
    func.removeArgAttr(number, name);
  for (unsigned number : llvm::seq(func.getNumResults()))
    func.removeResultAttr(number, name);
  return func;
}

Outcome ModelFile::interpret(const NamedTensors &inputs,
                             const NamedTensors &weights,
                             unsigned steps) const {
  func::FuncOp func = getPlainSource("the reference");
  NamedTensors filled = inputs;
  for (auto [port, input] : llvm::zip_equal(plainInputs, func.getArguments()))
    if (port.type.getSize() == 0)
      filled.insert_or_assign(port.name, Tensor(toTensorType(input.getType())));
  Outcome outcome = ferrule::interpret(func, filled, weights, steps);
  for (auto [port, output] : llvm::zip_equal(plainOutputs, outcome.outputs))
    if (port.type.getSize() == 0)
      output = Tensor({output.type.element, port.type.shape});
  return outcome;
}

Artifact ModelFile::compile(ModuleOp module,
                            const CompileOptions &options) const {
  FailureOr<Artifact> artifact = ferrule::compile(
      module, module == *this->module ? complete(options) : options);
  if (failed(artifact))
    throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
  return *artifact;
}

/// The simulator cannot run a custom kernel's code, so it needs another plan.
Artifact ModelFile::adapt(CompileOptions options) const {
  const Program &program = *stored->getProgram();
  if (!options.usesBodies ||
      llvm::none_of(program.kernels,
                    [](const auto &kernel) { return bool(kernel->custom); }))
    return *stored;
  getSource("the simulator");
  options.precision = program.precision;
  // The artifact does not say what else `--tf32` has allowed.
  options.tf32 = TF32Use::None;
  if (const Gpu *target = findTarget(program.target))
    options.target = target;
  return compile(*module, options);
}

Artifact ModelFile::getArtifact(const CompileOptions &options) const {
  Artifact artifact = stored ? adapt(options) : compile(*module, options);
  Program &program = *artifact.getProgram();
  if (!stored) {
    program.source =
        rewritten.empty()
            ? sources.getMemoryBuffer(sources.getMainFileID())->getBuffer()
            : rewritten;
    program.source_name = llvm::sys::path::filename(path);
  }
  if (!callingFile.empty())
    readCalling(program, callingFile);
  migrateCalling(program);
  return artifact;
}

std::string ModelFile::print(Stage stage, const CompileOptions &options) const {
  auto source = getSource("--emit")->getParentOfType<ModuleOp>();
  OwningOpRef<ModuleOp> lowered = lower(source, stage, complete(options));
  if (!lowered)
    throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
  if (stage == Stage::PTX) {
    for (Operation &op : llvm::make_early_inc_range(*lowered->getBody()))
      if (isa<plan::ProgramOp, plan::ExternalOp>(op))
        op.erase();
    FailureOr<std::string> ptx =
        translateToPTX(*lowered, net::getTarget(*lowered));
    if (failed(ptx))
      throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
    return *ptx;
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  lowered->print(stream);
  return text + "\n";
}

static bool isVariance(Value value) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    auto norm = dyn_cast<net::BatchNormOp>(user);
    return norm && norm.getVariance() == value;
  });
}

std::vector<Port> ModelFile::getSourceWeights() const {
  std::vector<Port> ports;
  llvm::StringMap<size_t> numbers;
  auto add = [&](StringRef name, Value value) -> Port & {
    auto [known, isNew] = numbers.try_emplace(name, ports.size());
    if (isNew)
      ports.emplace_back(name.str(), toTensorType(value.getType()));
    Port &port = ports[known->second];
    port.isVariance |= isVariance(value);
    return port;
  };
  for (func::FuncOp func : net::getBranches(*module)) {
    func.walk([&](Operation *op) {
      if (StringRef name = net::getDeclaredName(op); !name.empty())
        add(name, op->getResult(0)).start = op->getAttr("start");
    });
    // What a state starts as does not matter if nothing reads it.
    ValueRange results = func.front().back().getOperands();
    for (unsigned number :
         llvm::seq(net::countOutputs(func), func.getNumResults()))
      if (StringRef name = net::getUpdatedName(func, number);
          !numbers.contains(name))
        add(name, results[number]).start =
            Builder(&context).getZeroAttr(results[number].getType());
  }
  return ports;
}

std::vector<Port> ModelFile::getSourcePorts(func::FuncOp func,
                                            Storage role) const {
  std::vector<Port> ports;
  auto add = [&](std::string name, Value value, Attribute names) {
    Port &port = ports.emplace_back(
        std::move(name), toTensorType(value.getType()), isVariance(value));
    if (!names || dims.empty())
      return;
    port.extents =
        net::readExtents(dims, names, port.type.shape).value_or(Extents());
    for (auto [size, extent] : llvm::zip(port.type.shape, port.extents))
      size = dims.evaluate(extent);
  };
  if (role == Storage::Input)
    for (auto [number, input] : llvm::enumerate(func.getArguments()))
      add(net::getInputName(func, number), input,
          func.getArgAttr(number, net::dimsAttribute));
  else
    for (unsigned number : llvm::seq(net::countOutputs(func)))
      add(net::getOutputName(func, number),
          func.front().back().getOperand(number),
          dims.empty() ? nullptr
                       : func.getResultAttr(number, net::dimsAttribute));
  return ports;
}

std::vector<Port> ModelFile::getDeclaredInputs() const {
  return dims.empty() ? getPorts(Storage::Input)
                      : getSourcePorts(model, Storage::Input);
}

std::vector<Port> ModelFile::getPorts(Storage role) const {
  if (model && role == Storage::Weight)
    return getSourceWeights();
  if (model && dims.empty() && !isResized())
    return getSourcePorts(model, role);
  if (!stored || (model && !isResized())) {
    getPlainSource("a run");
    return role == Storage::Input ? plainInputs : plainOutputs;
  }
  std::vector<Port> ports;
  const Program &program = *stored->getProgram();
  for (const schema::BufferT *buffer : getBuffers(program, role)) {
    Port &port =
        ports.emplace_back(buffer->name, Sizes(program).getType(*buffer));
    for (const std::string &formula : buffer->formulas)
      port.extents.push_back(net::getExtent(formula));
  }
  return ports;
}
