//===- ModelFile.cpp - A model as the user gave it ------------------------===//

#include "ModelFile.h"

#include "Calling.h"
#include "dialects/Plan/Plan.h"
#include "ferrule/Analysis/Describe.h"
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
  for (net::Dim &dim : dims)
    for (const auto &own : program.dims)
      if (own->name == dim.name)
        dim.size = own->size;
}

ModelFile::ModelFile(std::string name, StringRef source)
    : path(std::move(name)),
      diagnostics(Reporter().listenTo(context, sources)) {
  parse(source, path);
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
  if (module)
    found = net::getModel(*module);
  if (failed(found))
    throw Error(FERRULE_BAD_FILE, "'", path, "' is not a valid model");
  model = *found;
  eraseDeadOps(model.front());
  FailureOr<net::Dims> declared =
      isResized() ? net::Dims() : net::readDeclaredDims(model);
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
  for (const net::Dim &dim : dims) {
    schema::DimT &own =
        *declared.dims.emplace_back(std::make_unique<schema::DimT>());
    own.name = dim.name;
    own.least = dim.least;
    own.most = dim.most;
    own.multiple = 1;
  }
  Program &program = stored ? *stored->getProgram() : declared;
  program.dims[checkSize(program, name, size)]->size = size;
  for (net::Dim &dim : dims)
    if (dim.name == name)
      dim.size = size;
  plain = nullptr;
}

CompileOptions ModelFile::complete(CompileOptions options) const {
  for (const net::Dim &dim : dims)
    options.sizes.push_back(concat(dim.name.str(), "=", dim.size));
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
  if (!plain)
    plain = makePlain(getSource(purpose)->getParentOfType<ModuleOp>(),
                      complete({}).sizes);
  if (!plain)
    throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
  return cast<func::FuncOp>(plain->getBody()->front());
}

Artifact ModelFile::compile(ModuleOp module,
                            const CompileOptions &options) const {
  FailureOr<Artifact> artifact = ferrule::compile(
      module, module == *this->module ? complete(options) : options);
  if (failed(artifact))
    throw Error(FERRULE_BAD_FILE, "cannot compile '", path, "'");
  return *artifact;
}

Artifact ModelFile::getArtifact(const CompileOptions &options) const {
  Artifact artifact = stored ? *stored : compile(*module, options);
  Program &program = *artifact.getProgram();
  if (!stored) {
    program.source =
        sources.getMemoryBuffer(sources.getMainFileID())->getBuffer();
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
    for (auto program :
         llvm::make_early_inc_range(lowered->getOps<plan::ProgramOp>()))
      program.erase();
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

std::vector<Port> ModelFile::getSourcePorts(Storage role) const {
  func::FuncOp written = model;
  func::FuncOp func = role == Storage::Weight || (dims.empty() && !isResized())
                          ? written
                          : getPlainSource("a run");
  std::vector<Port> ports;
  llvm::StringMap<size_t> numbers;
  auto add = [&](StringRef name, Value value) -> Port & {
    auto [known, isNew] = numbers.try_emplace(name, ports.size());
    if (isNew)
      ports.emplace_back(name.str(), toTensorType(value.getType()));
    Port &port = ports[known->second];
    for (Operation *user : value.getUsers())
      if (auto norm = dyn_cast<net::BatchNormOp>(user))
        port.isVariance |= norm.getVariance() == value;
    return port;
  };
  ValueRange results = func.front().back().getOperands();
  unsigned outputs = net::countOutputs(func);
  if (role == Storage::Input) {
    for (BlockArgument input : func.getArguments()) {
      Port &port = add(net::getInputName(func, input.getArgNumber()), input);
      if (auto names = written.getArgAttrOfType<ArrayAttr>(input.getArgNumber(),
                                                           net::dimsAttribute);
          names && !dims.empty())
        for (StringRef name : names.getAsValueRange<StringAttr>())
          port.dims.push_back(name.str());
    }
  } else if (role == Storage::Output) {
    for (unsigned number : llvm::seq(outputs))
      add(net::getOutputName(func, number), results[number]);
  } else {
    func.walk([&](Operation *op) {
      if (StringRef name = net::getDeclaredName(op); !name.empty())
        add(name, op->getResult(0)).start = op->getAttr("start");
    });
    // What a state starts as does not matter if nothing reads it.
    for (unsigned number : llvm::seq(outputs, func.getNumResults()))
      if (StringRef name = net::getUpdatedName(func, number);
          !numbers.contains(name))
        add(name, results[number]).start =
            Builder(&context).getZeroAttr(results[number].getType());
  }
  return ports;
}

std::vector<Port> ModelFile::getPorts(Storage role) const {
  if (!stored || (model && (role == Storage::Weight || !isResized())))
    return getSourcePorts(role);
  std::vector<Port> ports;
  const Program &program = *stored->getProgram();
  for (const schema::BufferT *buffer : getBuffers(program, role))
    ports.push_back(
        {.name = buffer->name,
         .type = getType(program, *buffer, getDefaultSizes(program)),
         .dims = nameAxes(program, *buffer)});
  return ports;
}
