//===- ArtifactFuzzer.cpp - Any bytes as an artifact ----------------------===//
//
// Almost no change to a file survives its checksum. So the input is sealed
// again here, by the layout in docs/artifact.md. An input that does not start
// like an artifact is taken for a program, and given a header and weights.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Error.h"

#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace ferrule;

constexpr size_t versionAt = 8;
constexpr size_t programBytesAt = 12;
constexpr size_t fileBytesAt = 16;
constexpr size_t checksumAt = 24;
constexpr size_t headerBytes = 32;
constexpr size_t weightAlignment = 4096;
constexpr uint64_t maxWeightBytes = 1 << 18;

static void require(bool holds) {
  if (!holds)
    std::abort();
}

template <typename Number>
static void put(std::string &file, size_t offset, Number value) {
  std::memcpy(&file[offset], &value, sizeof value);
}

static std::string wrap(const uint8_t *program, size_t size) {
  std::string file = "FERRULE";
  file.resize(headerBytes);
  put(file, versionAt, Artifact::formatVersion);
  put(file, programBytesAt, static_cast<uint32_t>(size));
  file.append(program, program + size);
  size_t pages = (file.size() + weightAlignment - 1) / weightAlignment;
  uint64_t weightBytes = 0;
  flatbuffers::Verifier verifier(program, size);
  if (schema::VerifyProgramBuffer(verifier))
    weightBytes = schema::GetProgram(program)->weight_bytes();
  file.resize(pages * weightAlignment + std::min(weightBytes, maxWeightBytes));
  return file;
}

static void seal(std::string &file) {
  put(file, fileBytesAt, static_cast<uint64_t>(file.size()));
  std::string covered = file.substr(0, checksumAt) + file.substr(headerBytes);
  put(file, checksumAt, XXH3_64bits(covered.data(), covered.size()));
}

/// Takes for granted what the runtime does of a sequence that has loaded.
static void walk(const Program &program, const schema::SequenceT &sequence) {
  std::vector<Step> steps = unroll(sequence);
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step &step = steps[index];
    for (schema::Edge edge : step.edges)
      require(edge.launch() < index);
    if (step.body > 0) {
      require(step.condition < program.buffers.size() &&
              index + step.body < steps.size());
      continue;
    }
    const schema::LaunchT &launch = *sequence.launches.at(step.launch);
    const schema::KernelT &kernel = *program.kernels.at(launch.kernel);
    require(launch.arguments.size() == kernel.argument_bytes.size());
    for (size_t place = 0; place < launch.arguments.size(); ++place) {
      uint64_t bytes =
          getType(*program.buffers.at(launch.arguments[place])).getBytes();
      require(step.offsets[place] <= bytes &&
              kernel.argument_bytes[place] <= bytes - step.offsets[place]);
    }
    for (const auto &map : kernel.maps)
      require(map->argument < launch.arguments.size());
  }
}

static void load(const std::string &file) {
  static const int descriptor = memfd_create("artifact", 0);
  require(ftruncate(descriptor, 0) == 0 &&
          std::cmp_equal(pwrite(descriptor, file.data(), file.size(), 0),
                         file.size()));
  try {
    Artifact artifact = Artifact::load(concat("/proc/self/fd/", descriptor));
    const Program &program = *artifact.getProgram();
    for (auto storage : {schema::Storage::Weight, schema::Storage::Constant})
      for (const schema::BufferT *buffer : getBuffers(program, storage))
        require(buffer->offset <= program.weight_bytes &&
                getType(*buffer).getBytes() <=
                    program.weight_bytes - buffer->offset);
    walk(program, *program.prepare);
    for (const schema::SequenceT *run : getRuns(program))
      walk(program, *run);
  } catch (const Error &error) {
    require(error.getCode() == FERRULE_BAD_FILE);
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string file(data, data + size);
  if (Artifact::hasMagic(asBytes(file)))
    load(file);
  else
    file = wrap(data, size);
  if (file.size() >= headerBytes) {
    seal(file);
    load(file);
  }
  return 0;
}
