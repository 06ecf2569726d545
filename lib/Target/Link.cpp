//===- Link.cpp - The variants of a model as one program ------------------===//

#include "ferrule/Target/Link.h"

#include "ferrule/Support/Error.h"
#include "ferrule/Target/Translate.h"

using namespace mlir;
using namespace ferrule;
using schema::BufferT;
using schema::LaunchT;
using schema::SequenceT;
using schema::Storage;

namespace {

class Linker {
public:
  Linker(const Signature &signature, SmallVectorImpl<Operation *> &funcs);
  void add(const Variant &variant);
  Artifact finish();

private:
  /// A variant's own program, and where its buffers and kernels have gone.
  struct Part {
    explicit Part(ModuleOp module)
        : artifact(translatePlan(module)), program(*artifact.getProgram()),
          funcs(listKernels(module)) {}

    Artifact artifact;
    Program &program;
    SmallVector<Operation *> funcs;
    DenseMap<uint32_t, uint32_t> buffers, kernels;
    /// Buffers with the same number hold the same, once prepared.
    std::vector<size_t> contents;
    uint64_t stateOffset = 0;
  };

  size_t numberContent(const std::string &description) {
    return contents.try_emplace(description, contents.size()).first->second;
  }
  void numberContents(Part &part);
  uint32_t addBuffer(Part &part, uint32_t own);
  uint32_t addKernel(Part &part, uint32_t own);
  void relocate(Part &part, LaunchT &launch);
  void addPreparation(Part &part);
  std::unique_ptr<SequenceT> addRun(Part &part);

  const Signature &signature;
  SmallVectorImpl<Operation *> &funcs;
  Program program;
  llvm::StringMap<size_t> contents;
  /// The buffer that holds each content for all variants.
  DenseMap<size_t, uint32_t> shared;
  std::vector<std::pair<uint32_t, SharedBytes>> constants;
  uint64_t workspaceBytes = 0, stateBytes = 0;
};

} // namespace

static bool isPort(const BufferT &buffer) {
  return buffer.storage == Storage::Input || buffer.storage == Storage::Output;
}

/// Takes `bytes` at the `end` of some memory, and returns their offset.
static uint64_t reserve(uint64_t &end, uint64_t bytes) {
  end = llvm::alignTo(end, bufferAlignment) + bytes;
  return end - bytes;
}

Linker::Linker(const Signature &signature, SmallVectorImpl<Operation *> &funcs)
    : signature(signature), funcs(funcs) {
  declareDims(program, signature.dims);
  program.prepare = std::make_unique<SequenceT>();
}

void Linker::numberContents(Part &part) {
  for (const auto &buffer : part.program.buffers) {
    std::string text = concat(int(buffer->storage), " ", buffer->name);
    if (!isPort(*buffer))
      text += " " + getType(*buffer).describe();
    if (buffer->storage == Storage::Constant)
      text += asText(part.artifact.getData(*buffer).get());
    part.contents.push_back(numberContent(text));
  }
  for (const auto &launch : part.program.prepare->launches) {
    OwningOpRef<Operation *> func = part.funcs[launch->kernel]->clone();
    SymbolTable::setSymbolName(*func, "kernel");
    std::string text;
    llvm::raw_string_ostream out(text);
    func->print(out, OpPrintingFlags().printGenericOpForm());
    for (uint32_t argument : launch->arguments)
      out << ' ' << part.contents[argument];
    size_t call = numberContent(text);
    for (size_t place :
         llvm::seq<size_t>(launch->reads, launch->arguments.size()))
      part.contents[launch->arguments[place]] =
          numberContent(concat("result ", place, " of ", call));
  }
}

uint32_t Linker::addBuffer(Part &part, uint32_t own) {
  const BufferT &buffer = *part.program.buffers[own];
  auto [known, isNew] = part.buffers.try_emplace(own, program.buffers.size());
  if (isNew && buffer.storage != Storage::Temporary &&
      buffer.storage != Storage::State)
    known->second =
        shared.try_emplace(part.contents[own], known->second).first->second;
  uint32_t index = known->second;
  if (index < program.buffers.size()) {
    BufferT &earlier = *program.buffers[index];
    earlier.changing |= buffer.changing;
    for (auto [most, extent] : llvm::zip_equal(earlier.shape, buffer.shape))
      most = std::max(most, extent);
    return index;
  }
  BufferT &added =
      *program.buffers.emplace_back(std::make_unique<BufferT>(buffer));
  uint64_t bytes = getType(buffer).getBytes();
  if (buffer.storage == Storage::Weight || buffer.storage == Storage::Constant)
    added.offset = reserve(program.weight_bytes, bytes);
  else if (buffer.storage == Storage::Prepared)
    added.offset = reserve(program.prepared_bytes, bytes);
  else if (buffer.storage == Storage::State)
    added.offset += part.stateOffset;
  if (buffer.storage == Storage::Constant)
    constants.emplace_back(index, part.artifact.getData(buffer));
  return index;
}

uint32_t Linker::addKernel(Part &part, uint32_t own) {
  auto [known, isNew] = part.kernels.try_emplace(own, funcs.size());
  if (isNew) {
    schema::KernelT &kernel =
        *program.kernels.emplace_back(std::move(part.program.kernels[own]));
    kernel.entry = kernel.name = concat(
        StringRef(kernel.name).rsplit('_').first.str(), "_", known->second);
    SymbolTable::setSymbolName(funcs.emplace_back(part.funcs[own]),
                               kernel.name);
  }
  return known->second;
}

void Linker::relocate(Part &part, LaunchT &launch) {
  launch.kernel = addKernel(part, launch.kernel);
  for (uint32_t &argument : launch.arguments)
    argument = addBuffer(part, argument);
}

/// Adds the launches that lead to what no earlier variant has prepared. They
/// run one after another, so the variants share a workspace here too.
void Linker::addPreparation(Part &part) {
  SequenceT &own = *part.program.prepare;
  auto isMissing = [&](uint32_t buffer) {
    return part.program.buffers[buffer]->storage == Storage::Prepared &&
           !shared.contains(part.contents[buffer]);
  };
  DenseSet<uint32_t> wanted;
  for (auto &launch : llvm::reverse(own.launches)) {
    ArrayRef<uint32_t> arguments = launch->arguments;
    if (llvm::none_of(arguments.drop_front(launch->reads),
                      [&](uint32_t result) {
                        return isMissing(result) || wanted.contains(result);
                      })) {
      launch = nullptr;
      continue;
    }
    for (uint32_t operand : arguments.take_front(launch->reads))
      if (part.program.buffers[operand]->storage == Storage::Temporary)
        wanted.insert(operand);
  }

  SequenceT &all = *program.prepare;
  all.workspace_bytes = std::max(all.workspace_bytes, own.workspace_bytes);
  part.stateOffset = reserve(all.state_bytes, own.state_bytes);
  for (auto &launch : own.launches) {
    if (!launch)
      continue;
    relocate(part, *launch);
    launch->edges.clear();
    if (!all.launches.empty())
      launch->edges.emplace_back(all.launches.size() - 1, /*early=*/false);
    all.launches.push_back(std::move(launch));
  }
}

std::unique_ptr<SequenceT> Linker::addRun(Part &part) {
  std::unique_ptr<SequenceT> run = std::move(part.program.run);
  workspaceBytes = std::max(workspaceBytes, run->workspace_bytes);
  part.stateOffset = reserve(stateBytes, run->state_bytes);
  run->state_bytes = stateBytes;
  for (auto &launch : run->launches)
    relocate(part, *launch);
  for (schema::Condition &condition : run->conditions)
    condition = {condition.loop(), addBuffer(part, condition.buffer())};
  return run;
}

void Linker::add(const Variant &variant) {
  schema::VariantT &added =
      *program.variants.emplace_back(std::make_unique<schema::VariantT>());
  added.when = variant.when;
  llvm::append_range(added.sizes, llvm::make_second_range(variant.dims.sizes));
  added.run = std::make_unique<SequenceT>();
  if (!variant.module)
    return;
  Part part(*variant.module);
  numberContents(part);
  for (auto [index, buffer] : llvm::enumerate(part.program.buffers))
    if (isPort(*buffer) || buffer->storage == Storage::Weight)
      addBuffer(part, index);
  addPreparation(part);
  added.run = addRun(part);
}

Artifact Linker::finish() {
  program.run = std::move(program.variants.front()->run);
  program.run->workspace_bytes = workspaceBytes;
  program.run->state_bytes = stateBytes;
  for (auto [port, extents] :
       llvm::zip_equal(llvm::make_filter_range(
                           llvm::make_pointee_range(program.buffers), isPort),
                       signature.ports)) {
    port.formulas.clear();
    if (!llvm::equal(extents, port.shape))
      for (const Extent &extent : extents)
        port.formulas.push_back(extent.spell());
  }
  Artifact artifact(std::move(program));
  for (const auto &[index, data] : constants)
    artifact.setData(*artifact.getProgram()->buffers[index], data);
  return artifact;
}

Artifact ferrule::link(const Signature &signature, ArrayRef<Variant> variants,
                       SmallVectorImpl<Operation *> &funcs) {
  Linker linker(signature, funcs);
  for (const Variant &variant : variants)
    linker.add(variant);
  return linker.finish();
}
