//===- Artifact.cpp - The artifact file -----------------------------------===//

#include "ferrule/Artifact/Artifact.h"

#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Error.h"

#include <algorithm>
#include <bit>
#include <cassert>

#define XXH_INLINE_ALL
#include <xxhash.h>

using namespace ferrule;

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> magic{'F', 'E', 'R', 'R', 'U', 'L', 'E', '\0'};
constexpr size_t weightAlignment = 4096;

namespace {
struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t programBytes;
  uint64_t fileBytes;
  /// Of the whole file, but for this field.
  uint64_t checksum;

  size_t getWeightOffset() const {
    return (sizeof(Header) + programBytes + weightAlignment - 1) /
           weightAlignment * weightAlignment;
  }
};
} // namespace

static Bytes bytesOf(const Header &header) {
  return std::as_bytes(std::span(&header, 1));
}

static uint64_t computeChecksum(const Header &header,
                                std::span<const Bytes> rest) {
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  XXH3_64bits_update(&state, &header, offsetof(Header, checksum));
  for (Bytes part : rest)
    XXH3_64bits_update(&state, part.data(), part.size());
  return XXH3_64bits_digest(&state);
}

/// Whether `test` holds for each entry of a list that may be absent.
template <typename Table, typename Test>
static bool allOf(const flatbuffers::Vector<flatbuffers::Offset<Table>> *list,
                  Test test) {
  return !list || std::all_of(list->begin(), list->end(), test);
}

/// FlatBuffers verifies only that a list's length is aligned, which is too
/// little for entries of 8 bytes.
static bool isAligned(const schema::Program &program) {
  auto isWide = [](const auto *list) {
    return !list || list->size() == 0 ||
           reinterpret_cast<uintptr_t>(list->Data()) % sizeof(uint64_t) == 0;
  };
  auto hasWideSlots = [&](auto *launch) { return isWide(launch->slots()); };
  return allOf(program.buffers(),
               [&](auto *buffer) { return isWide(buffer->shape()); }) &&
         allOf(
             program.kernels(),
             [&](auto *kernel) { return isWide(kernel->argument_bytes()); }) &&
         allOf(program.prepare()->launches(), hasWideSlots) &&
         allOf(program.run()->launches(), hasWideSlots) &&
         allOf(program.variants(), [&](auto *variant) {
           return !variant->run() ||
                  allOf(variant->run()->launches(), hasWideSlots);
         });
}

Artifact::Artifact(Program program)
    : program(std::make_shared<Program>(std::move(program))) {}

static bool hasData(const schema::BufferT &buffer) {
  return buffer.storage == schema::Storage::Weight ||
         buffer.storage == schema::Storage::Constant;
}

SharedBytes Artifact::getData(const schema::BufferT &buffer) const {
  if (auto found = contents.find(&buffer); found != contents.end())
    return found->second;
  Mapping zeros = Mapping::ofZeros(getType(buffer).getBytes());
  return zeros.share(zeros.getBytes());
}

void Artifact::setData(const schema::BufferT &buffer, SharedBytes data) {
  assert(hasData(buffer) && data.get().size() == getType(buffer).getBytes());
  contents[&buffer] = std::move(data);
}

std::vector<Bytes> Artifact::listWeightParts() const {
  static const std::vector<std::byte> zeros(weightAlignment);
  std::multimap<uint64_t, Bytes> sorted{{program->weight_bytes, {}}};
  for (const auto &[buffer, data] : contents)
    sorted.emplace(buffer->offset, data.get());
  std::vector<Bytes> parts;
  uint64_t end = 0;
  for (auto [offset, data] : sorted) {
    while (end < offset)
      end +=
          parts.emplace_back(zeros.data(), std::min(zeros.size(), offset - end))
              .size();
    // The buffers of a file from elsewhere may overlap.
    end += parts.emplace_back(data.subspan(std::min(data.size(), end - offset)))
               .size();
  }
  return parts;
}

bool Artifact::hasMagic(Bytes bytes) {
  return asText(bytes).starts_with({magic.data(), magic.size()});
}

void Artifact::save(const std::string &path) const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Program::Pack(builder, program.get()));
  Bytes packed =
      std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));

  Header header{magic, formatVersion, builder.GetSize(), 0, 0};
  std::vector<std::byte> padding(header.getWeightOffset() - sizeof header -
                                 packed.size());
  header.fileBytes = header.getWeightOffset() + program->weight_bytes;
  std::vector<Bytes> parts = listWeightParts();
  parts.insert(parts.begin(), {bytesOf(header), packed, padding});
  header.checksum = computeChecksum(header, std::span(parts).subspan(1));
  writeFile(path, parts);
}

Artifact Artifact::load(const std::string &path) {
  auto refuse = [&](const auto &...reason) {
    return Error(FERRULE_BAD_FILE, "'", path, "' ", reason...);
  };
  Artifact artifact;
  Mapping memory = Mapping::ofFile(path);
  artifact.file = std::make_shared<FileWatch>(path);
  Bytes file = memory.getBytes();
  if (file.size() >= magic.size() && !hasMagic(file))
    throw refuse("is not a Ferrule artifact");
  Header header{};
  if (file.size() < sizeof header)
    throw refuse("is truncated: it has only ", file.size(), " bytes");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version == 0 || header.version > formatVersion)
    throw refuse("has format version ", header.version, ", but this release ",
                 "reads versions 1 to ", formatVersion,
                 "; it is newer or damaged");
  if (file.size() != header.fileBytes)
    throw refuse(file.size() < header.fileBytes ? "is truncated" : "is damaged",
                 ": it has ", file.size(), " bytes, but should have ",
                 header.fileBytes);
  if (header.checksum !=
      computeChecksum(header, std::array{file.subspan(sizeof header)}))
    throw refuse("is damaged: its checksum is wrong");

  const auto *packed =
      reinterpret_cast<const uint8_t *>(file.data()) + sizeof header;
  if (header.getWeightOffset() > file.size() ||
      header.programBytes >= FLATBUFFERS_MAX_BUFFER_SIZE)
    throw refuse("is damaged: its program does not fit in it");
  flatbuffers::Verifier verifier(packed, header.programBytes);
  if (!schema::VerifyProgramBuffer(verifier) ||
      !isAligned(*schema::GetProgram(packed)))
    throw refuse("is damaged: its program cannot be read");
  artifact.program = schema::UnPackProgram(packed);
  Bytes weights = file.subspan(header.getWeightOffset());
  if (weights.size() != artifact.program->weight_bytes)
    throw refuse("is damaged: its weights have the wrong size");
  if (header.version == 1 && !migrateDims(*artifact.program))
    throw refuse("is damaged: it has a bad named dimension");
  if (std::optional<std::string> fault = findFault(*artifact.program))
    throw refuse("is damaged: ", *fault);
  for (const auto &buffer : artifact.program->buffers)
    if (hasData(*buffer))
      artifact.setData(
          *buffer, memory.share(weights.subspan(buffer->offset,
                                                getType(*buffer).getBytes())));
  return artifact;
}

void Artifact::storeWeights(const NamedTensors &tensors) {
  for (const auto *buffer : getBuffers(*program, schema::Storage::Weight))
    setData(*buffer, tensors.at(buffer->name).data);
}

void Artifact::strip() {
  program->source.clear();
  program->source_name.clear();
  for (const auto &kernel : program->kernels)
    kernel->bitcode.clear();
}
