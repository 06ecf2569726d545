//===- ArtifactCache.cpp - Whole artifacts in the cache -------------------===//

#include "ArtifactCache.h"

#include "ferrule/Analysis/Diagnostics.h"
#include "ferrule/Target/CustomKernels.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace ferrule;

/// A source may include any file, so only its PTX says what it is.
static LogicalResult describeKernels(ModuleOp model, const Gpu &gpu,
                                     raw_ostream &out) {
  DenseSet<std::tuple<Attribute, Attribute, Attribute>> seen;
  WalkResult result =
      model.walk<WalkOrder::PreOrder>([&](net::CustomKernelOp op) {
        if (!seen.insert(
                     {op.getFileAttr(), op.getTextAttr(), op.getEntryAttr()})
                 .second)
          return WalkResult::skip();
        FailureOr<KernelPTX> ptx = translateToPTX(op, gpu);
        if (failed(ptx))
          return WalkResult::interrupt();
        out << ptx->text << '\0';
        return WalkResult::skip();
      });
  return failure(result.wasInterrupted());
}

FailureOr<Cache::Key> ferrule::identifyArtifact(ModuleOp model,
                                                const CompileOptions &options) {
  std::string toolkit;
  if (llvm::Error error = identifyToolkit().moveInto(toolkit))
    return emitAsDiagnostic(model.getContext(), std::move(error));
  std::string subject;
  llvm::raw_string_ostream out(subject);
  out << options.fuse << options.forAllSizes << options.forSimulator
      << options.usesBodies << static_cast<int>(options.tf32)
      << llvm::interleaved_array(options.sizes);
  // Asking for the GPU's name starts the driver, and only tunings need it.
  if (std::string tunings = options.cache->identifyTunings(); !tunings.empty())
    out << tunings << options.getGpuName();
  out << '\0';
  if (failed(describeKernels(model, *options.target, out)) ||
      failed(writeBytecodeToFile(model, out)))
    return failure();
  return options.getKey(Cache::Kind::Artifact, toolkit, subject);
}

void ferrule::storeArtifact(Cache &cache, const Cache::Key &key,
                            const Artifact &artifact) {
  const Program &program = *artifact.getProgram();
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(schema::Program::Pack(builder, &program));
  std::string entry =
      llvm::toStringRef(ArrayRef(builder.GetBufferPointer(), builder.GetSize()))
          .str();
  for (const auto *constant : getBuffers(program, schema::Storage::Constant))
    entry += asText(artifact.getData(*constant).get());
  // One such entry would push all others out.
  if (entry.size() <= cache.getLimitBytes() / 2)
    cache.store(key, entry);
}

std::optional<Artifact> ferrule::findArtifact(Cache &cache,
                                              const Cache::Key &key) {
  std::optional<std::string> found = cache.find(key);
  if (!found)
    return std::nullopt;
  auto entry = std::make_shared<std::string>(std::move(*found));
  const uint8_t *packed = StringRef(*entry).bytes_begin();
  Artifact artifact(std::move(*schema::UnPackSizePrefixedProgram(packed)));
  size_t next =
      sizeof(flatbuffers::uoffset_t) + flatbuffers::GetPrefixedSize(packed);
  for (const auto *constant :
       getBuffers(*artifact.getProgram(), schema::Storage::Constant)) {
    size_t bytes = getType(*constant).getBytes();
    artifact.setData(*constant, {asBytes(*entry).subspan(next, bytes), entry});
    next += bytes;
  }
  return artifact;
}
