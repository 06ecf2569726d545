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

/// The run sequence of each variant.
std::vector<const schema::SequenceT *> getRuns(const Program &program);

/// The weights and constants that a device holds: states, and what runs read.
/// The others are needed only to prepare.
std::vector<const schema::BufferT *> getResidents(const Program &program);
/// The bytes that `buffer` takes among others in one allocation.
uint64_t measureRoom(const schema::BufferT &buffer);
uint64_t measureResidents(const Program &program);

/// One run of a launch, or the *head* of a conditional loop.
struct Step {
  uint32_t launch;
  /// How far each argument lies into its buffer, in bytes.
  std::vector<uint64_t> offsets;
  /// These name steps, not launches.
  std::vector<schema::Edge> edges;
  /// After a head, so many steps run for as long as the buffer `condition` is
  /// true. No edge enters or leaves them: the head has those, and none is
  /// early.
  uint32_t body = 0, condition = 0;
};

/// The launches of `sequence`, with its counted loops written out.
std::vector<Step> unroll(const schema::SequenceT &sequence);
/// How often a run of `sequence` runs one of its launches.
uint64_t countIterations(const schema::SequenceT &sequence, size_t launch);

class Artifact {
public:
  static constexpr uint32_t formatVersion = 2;

  /// An artifact whose weights are all zero.
  explicit Artifact(Program program);

  /// Whether `bytes` start like an artifact.
  static bool hasMagic(Bytes bytes);
  /// Reads a file, after checking its version, checksum and structure.
  static Artifact load(const std::string &path);
  void save(const std::string &path) const;

  const std::shared_ptr<Program> &getProgram() const { return program; }
  /// The bytes of one weight or constant.
  SharedBytes getData(const schema::BufferT &buffer) const;
  /// The data stay where they are, and are the size of the buffer.
  void setData(const schema::BufferT &buffer, SharedBytes data);
  /// Copies in each weight that the program needs. They have the right types.
  void storeWeights(const NamedTensors &tensors);
  /// For a loaded artifact, the file that its data lie in.
  const std::shared_ptr<const FileWatch> &getFile() const { return file; }

  /// Drops what only the simulator and the reference need.
  void strip();

private:
  Artifact() = default;
  /// What follows the program in the file.
  std::vector<Bytes> listWeightParts() const;

  std::shared_ptr<Program> program;
  std::map<const schema::BufferT *, SharedBytes> contents;
  std::shared_ptr<const FileWatch> file;
};

/// What is wrong with `program`'s indices and offsets, or nothing.
std::optional<std::string> findFault(const Program &program);
/// Why `calling` does not fit the ports of `program`, or nothing.
std::optional<std::string> findFault(const Program &program,
                                     const schema::CallingT &calling);

} // namespace ferrule

#endif // FERRULE_ARTIFACT_ARTIFACT_H
