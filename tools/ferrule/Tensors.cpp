//===- Tensors.cpp - Where a command's tensors come from and go to --------===//

#include "Tensors.h"

#include "ferrule/Analysis/Describe.h"
#include "ferrule/Support/Error.h"
#include "ferrule/TensorIO/Npy.h"
#include "ferrule/TensorIO/TensorFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Support/xxhash.h"

#include <random>

using namespace ferrule;
using namespace ferrule::driver;
using schema::Storage;

/// Values of the size that training would leave: the signal neither dies nor
/// explodes through layers. They depend only on the seed and the port.
static SharedBytes draw(const Port &port, Storage role, uint64_t seed) {
  std::mt19937_64 random(seed ^ llvm::xxh3_64bits(port.name));
  const std::vector<int64_t> &shape = port.type.shape;
  double spread = 1;
  if (role == Storage::Weight && shape.size() > 1)
    spread /= std::sqrt(llvm::product_of(llvm::drop_begin(shape)));

  std::normal_distribution<double> normal(0, spread);
  std::uniform_real_distribution<double> variance(0.5, 2);
  return buildInBatches(port.type, [&](size_t, std::vector<double> &values) {
    for (double &value : values) {
      value = port.isVariance ? variance(random) : normal(random);
      if (port.type.element == DType::Bool)
        value = std::max(value, 0.0);
    }
  });
}

/// Adds whatever `tensors` lacks, and says so.
static void drawMissing(NamedBytes &tensors, const std::vector<Port> &ports,
                        Storage role, const Options &options) {
  std::vector<std::string> names;
  std::vector<std::shared_future<SharedBytes>> draws;
  llvm::DefaultThreadPool threads;
  for (const Port &port : ports)
    if (!tensors.contains(port.name)) {
      names.push_back(port.name);
      draws.push_back(
          threads.async([&] { return draw(port, role, options.seed); }));
    }
  for (auto [name, drawn] : llvm::zip_equal(names, draws))
    tensors[name] = drawn.get();
  if (names.empty())
    return;
  constexpr size_t shown = 4;
  options.reporter.note(concat(
      role == Storage::Weight ? "weights" : "inputs", " drawn from seed ",
      options.seed, ": ",
      llvm::interleaved(llvm::ArrayRef(names).take_front(shown)).str(),
      names.size() > shown ? concat(" and ", names.size() - shown, " more")
                           : ""));
}

static NamedTensors toTensors(const NamedBytes &data,
                              const std::vector<Port> &ports) {
  NamedTensors tensors;
  for (const Port &port : ports)
    tensors.emplace(port.name,
                    Tensor::copyOf(port.type, data.at(port.name).get()));
  return tensors;
}

/// The port that one `--input` names, and its file.
static std::pair<const Port &, std::string>
splitInput(const std::vector<Port> &ports, const std::string &flag) {
  size_t equals = flag.find('=');
  if (equals == std::string::npos)
    throw Error(FERRULE_INVALID_ARGUMENT, "--input takes NAME=FILE.npy, got '",
                flag, "'");
  // A name may itself hold '=', and so may a path.
  for (const Port &port : ports)
    if (flag.starts_with(port.name + "="))
      equals = std::max(equals, port.name.size());
  std::string name = flag.substr(0, equals);
  auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end())
    throw Error(
        FERRULE_INVALID_ARGUMENT, "the model has no input named '", name,
        "'; it has ",
        llvm::interleaved_array(llvm::map_range(ports, [](const Port &port) {
          return port.name;
        })).str());
  return {*port, flag.substr(equals + 1)};
}

/// Visits each input that is given, with the path that it comes from.
static void readInputs(
    const std::vector<Port> &ports, const Options &options,
    llvm::function_ref<void(const Port &, Tensor, const std::string &)> visit) {
  for (const std::string &flag : options.inputs) {
    auto [port, path] = splitInput(ports, flag);
    visit(port, parseNpy(Mapping::ofFile(path).getBytes(), path), path);
  }
  if (options.inputsFile.empty())
    return;
  Mapping bytes = Mapping::ofFile(options.inputsFile);
  Safetensors file(bytes.getBytes(), options.inputsFile);
  for (const Port &port : ports)
    visit(port, file.get(port.name), options.inputsFile);
}

void driver::readSizes(const Port &port, const Tensor &given,
                       std::map<std::string, int64_t> &sizes) {
  if (given.type.shape.size() != port.extents.size())
    return;
  for (auto [extent, size] : llvm::zip(port.extents, given.type.shape))
    for (const std::string &name : extent.listSymbols()) {
      // The extent is a multiple of the size, plus a number.
      int64_t offset = extent.evaluate([](auto &) { return 0; });
      int64_t factor = extent.evaluate([](auto &) { return 1; }) - offset;
      sizes.emplace(name, (size - offset) / std::max<int64_t>(factor, 1));
    }
}

void driver::applySizes(ModelFile &file, const Options &options) {
  // The first word on a size holds, and an input that differs is refused later.
  std::map<std::string, int64_t> sizes;
  for (llvm::StringRef flag : options.dims) {
    auto [name, number] = flag.rsplit('=');
    int64_t size = 0;
    if (number.getAsInteger(10, size) || !sizes.emplace(name, size).second)
      throw Error(FERRULE_INVALID_ARGUMENT,
                  "--dim takes NAME=SIZE once for each name, got '", flag.str(),
                  "'");
  }
  if (file.hasDims() && !(options.inputs.empty() && options.inputsFile.empty()))
    readInputs(file.getDeclaredInputs(), options,
               [&](const Port &port, const Tensor &given, const std::string &) {
                 readSizes(port, given, sizes);
               });
  for (const auto &[name, size] : sizes)
    file.setSize(name, size);
}

NamedTensors driver::gatherInputs(const ModelFile &file,
                                  const Options &options) {
  std::vector<Port> ports = file.getPorts(Storage::Input);
  NamedBytes inputs;
  readInputs(ports, options,
             [&](const Port &port, Tensor tensor, const std::string &path) {
               if (isForeignToNumpy(port.type.element) &&
                   tensor.type.element == DType::F32)
                 tensor = Tensor({port.type.element, tensor.type.shape},
                                 tensor.getValues());
               if (tensor.type != port.type)
                 throw Error(FERRULE_INVALID_ARGUMENT, "'", port.name,
                             "' must be ", port.type.describe(), ", but '",
                             path, "' gives it as ", tensor.type.describe());
               if (!inputs.emplace(port.name, std::move(tensor.data)).second)
                 throw Error(FERRULE_INVALID_ARGUMENT, "input '", port.name,
                             "' is given twice");
             });
  drawMissing(inputs, ports, Storage::Input, options);
  return toTensors(inputs, ports);
}

/// The importers make weights of large constants, which no checkpoint has.
static bool isConstant(std::string_view name) {
  return name.starts_with("$constant.");
}

/// What was compiled in as a constant may only be given the values that it has.
static void checkFixed(const schema::CallingT &calling,
                       const TensorFiles &files) {
  for (const auto &fixed : calling.fixed_weights) {
    if (!files.contains(fixed->name))
      continue;
    TensorType type = files.getType(fixed->name);
    SharedBytes data = files.get(fixed->name, type);
    auto hash =
        llvm::SHA256::hash(llvm::arrayRefFromStringRef(asText(data.get())));
    if (concat(getName(type.element), ":",
               llvm::toHex(hash, /*LowerCase=*/true)) != fixed->digest)
      throw Error(FERRULE_INVALID_ARGUMENT, "'", fixed->name,
                  "' was compiled in as a constant, so it cannot take other "
                  "values or another type; compile a model that holds them");
  }
}

/// A product would bring back a tiny value that the conversion to f32 loses.
static void checkScaled(const schema::CallingT &calling,
                        const TensorFiles &files) {
  for (const std::string &name : calling.scaled_weights) {
    if (!files.contains(name))
      continue;
    TensorType type = files.getType(name);
    for (double value :
         Tensor::copyOf(type, files.get(name, type).get()).getValues())
      if (std::abs(value) < std::numeric_limits<float>::min() &&
          static_cast<float>(value) != value)
        throw Error(FERRULE_INVALID_ARGUMENT, "weight '", name, "' holds ",
                    value, ", which is beyond the range of float32");
  }
}

NamedBytes driver::findWeights(const ModelFile &file, const Options &options) {
  std::vector<Port> ports = file.getPorts(Storage::Weight);
  const std::optional<Artifact> &stored = file.getStored();
  NamedBytes weights;
  if (!options.weightsFiles.empty()) {
    TensorFiles files(options.weightsFiles);
    if (stored && stored->getProgram()->calling) {
      checkFixed(*stored->getProgram()->calling, files);
      checkScaled(*stored->getProgram()->calling, files);
    }
    for (const Port &port : ports)
      if (files.contains(port.name) ||
          !(port.start || (stored && isConstant(port.name))))
        weights.emplace(port.name, files.get(port.name, port.type));
  }
  if (stored && !options.randomWeights) {
    for (const auto *buffer :
         getBuffers(*stored->getProgram(), Storage::Weight)) {
      if (options.weightsFiles.empty() || isConstant(buffer->name))
        weights.try_emplace(buffer->name, stored->getData(*buffer));
    }
  }
  for (const Port &port : ports)
    if (port.start && !weights.contains(port.name))
      weights.emplace(port.name,
                      toTensor(cast<mlir::ElementsAttr>(port.start)).data);
  drawMissing(weights, ports, Storage::Weight, options);
  return weights;
}

NamedTensors driver::gatherWeights(const ModelFile &file,
                                   const Options &options) {
  return toTensors(findWeights(file, options), file.getPorts(Storage::Weight));
}

/// Percent-encodes whatever could make `name` more than a file's name.
static std::string toFileName(llvm::StringRef name) {
  std::string escaped;
  for (char letter : name)
    escaped += llvm::isAlnum(letter) || llvm::StringRef("_.-").contains(letter)
                   ? std::string(1, letter)
                   : "%" + llvm::toHex(llvm::StringRef(&letter, 1));
  return escaped;
}

void driver::createFolder(const std::string &folder) {
  if (folder.empty())
    return;
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    throw Error(FERRULE_BAD_FILE, "cannot create '", folder,
                "': ", error.message());
}

void driver::writeOutputs(const Options &options, const ModelFile &file,
                          const std::vector<Tensor> &outputs) {
  const std::string &folder = options.outputFolder;
  if (folder.empty() && options.outputsFile.empty())
    return;
  createFolder(folder);
  NamedTensors named;
  for (auto [port, output] :
       llvm::zip_equal(file.getPorts(Storage::Output), outputs)) {
    if (!folder.empty())
      writeNpy(folder + "/" + toFileName(port.name) + ".npy", output);
    if (!options.outputsFile.empty())
      named.emplace(port.name, output);
  }
  if (!named.empty())
    writeSafetensors(options.outputsFile, named);
}

void driver::writeCheckpoint(const std::string &path, NamedTensors weights,
                             const NamedTensors &states) {
  for (const auto &[name, state] : states) {
    Tensor &weight = weights.at(name);
    weight = state.type == weight.type ? state
                                       : Tensor(weight.type, state.getValues());
  }
  writeSafetensors(path, weights);
}
