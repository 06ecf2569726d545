//===- Artifact.h - A compiled program with its weights -------------------===//

#ifndef FERRULE_ARTIFACT_ARTIFACT_H
#define FERRULE_ARTIFACT_ARTIFACT_H

#include "ferrule/Artifact/Artifact_generated.h"
#include "ferrule/Support/File.h"
#include "ferrule/Support/Tensor.h"

#include <optional>

namespace ferrule {

using Program = schema::ProgramT;

inline TensorType getType(const schema::BufferT &buffer) {
  return {static_cast<DType>(buffer.element), buffer.shape};
}

/// The buffers of one storage, in order.
std::vector<const schema::BufferT *> getBuffers(const Program &program,
                                                schema::Storage storage);

/// The buffer of that storage and name. The error lists the names there are.
const schema::BufferT &findBuffer(const Program &program,
                                  schema::Storage storage,
                                  std::string_view name);

/// A size for each of a program's named dimensions.
using Sizes = std::vector<uint32_t>;

Sizes getDefaultSizes(const Program &program);
/// The index of the dimension `name`. Throws unless it may have `size`.
size_t checkSize(const Program &program, std::string_view name, int64_t size);
TensorType getType(const Program &program, const schema::BufferT &buffer,
                   const Sizes &sizes);
/// The name of each axis's dimension, which is empty if it has none.
std::vector<std::string> nameAxes(const Program &program,
                                  const schema::BufferT &buffer);
uint32_t countBlocks(const schema::KernelT &kernel, const Sizes &sizes,
                     uint32_t multiprocessors);
schema::TensorMapT shrink(const Program &program, schema::TensorMapT map,
                          const Sizes &sizes);
/// Whether all that names a dimension names one that there is, and fits it.
bool areDimsSound(const Program &program);

/// One run of a launch.
struct Step {
  uint32_t launch;
  /// How far each argument lies into its buffer, in bytes.
  std::vector<uint64_t> offsets;
  /// These name steps, not launches.
  std::vector<schema::Edge> edges;
};

/// The launches of `sequence`, with its loops written out.
std::vector<Step> unroll(const schema::SequenceT &sequence);
/// How often a run of `sequence` runs one of its launches.
uint64_t countIterations(const schema::SequenceT &sequence, size_t launch);

class Artifact {
public:
  static constexpr uint32_t formatVersion = 1;

  /// An artifact whose weights are all zero.
  explicit Artifact(Program program);

  /// Whether `bytes` start like an artifact.
  static bool hasMagic(Bytes bytes);
  /// Reads a file, after checking its version, checksum and structure.
  static Artifact load(const std::string &path);
  void save(const std::string &path) const;

  const std::shared_ptr<Program> &getProgram() const { return program; }
  std::span<std::byte> getWeights() const { return weights; }
  /// The bytes of one weight or constant.
  std::span<std::byte> getData(const schema::BufferT &buffer) const {
    return weights.subspan(buffer.offset, getType(buffer).getBytes());
  }

  /// Copies in each weight that the program needs. They have the right types.
  void storeWeights(const NamedTensors &tensors) const;

  /// Drops what only the simulator and the reference need.
  void strip();

private:
  Artifact() = default;

  std::shared_ptr<Program> program;
  Mapping memory;
  std::span<std::byte> weights;
};

/// What is wrong with `program`'s indices and offsets, or nothing.
std::optional<std::string> findFault(const Program &program);
/// Why `calling` does not fit the ports of `program`, or nothing.
std::optional<std::string> findFault(const Program &program,
                                     const schema::CallingT &calling);

} // namespace ferrule

#endif // FERRULE_ARTIFACT_ARTIFACT_H
