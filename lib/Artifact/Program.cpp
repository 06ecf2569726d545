//===- Program.cpp - Looking things up in a program, and checking it ------===//

#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Gpu.h"

#include <algorithm>
#include <numeric>

using namespace ferrule;
using schema::BufferT;
using schema::Storage;

std::vector<const BufferT *> ferrule::getBuffers(const Program &program,
                                                 Storage storage) {
  std::vector<const BufferT *> buffers;
  for (const auto &buffer : program.buffers)
    if (buffer->storage == storage)
      buffers.push_back(buffer.get());
  return buffers;
}

const BufferT &ferrule::findBuffer(const Program &program, Storage storage,
                                   std::string_view name) {
  for (const auto &buffer : program.buffers)
    if (buffer->storage == storage && buffer->name == name)
      return *buffer;

  std::string names;
  for (const BufferT *buffer : getBuffers(program, storage))
    names += concat(names.empty() ? "'" : ", '", buffer->name, "'");
  const char *role = storage == Storage::Input    ? "input"
                     : storage == Storage::Output ? "output"
                                                  : "weight";
  throw Error(FERRULE_INVALID_ARGUMENT, "the model has no ", role, " named '",
              name, "'; it has ", names.empty() ? "none" : names);
}

std::vector<const schema::SequenceT *>
ferrule::getRuns(const Program &program) {
  std::vector<const schema::SequenceT *> runs{program.run.get()};
  for (const auto &variant : program.variants)
    if (variant->run)
      runs.push_back(variant->run.get());
  return runs;
}

std::vector<const BufferT *> ferrule::getResidents(const Program &program) {
  std::vector<bool> isRead(program.buffers.size());
  for (const schema::SequenceT *run : getRuns(program))
    for (const auto &launch : run->launches)
      for (uint32_t argument : launch->arguments)
        isRead[argument] = true;
  std::vector<const BufferT *> residents;
  for (size_t index = 0; index < isRead.size(); ++index)
    if (const BufferT &buffer = *program.buffers[index];
        (buffer.storage == Storage::Weight ||
         buffer.storage == Storage::Constant) &&
        (isRead[index] || buffer.changing))
      residents.push_back(&buffer);
  return residents;
}

uint64_t ferrule::measureRoom(const BufferT &buffer) {
  return (getType(buffer).getBytes() + bufferAlignment - 1) / bufferAlignment *
         bufferAlignment;
}

uint64_t ferrule::measureResidents(const Program &program) {
  uint64_t bytes = 0;
  for (const BufferT *buffer : getResidents(program))
    bytes += measureRoom(*buffer);
  return bytes;
}

static bool fits(const BufferT &buffer, uint64_t room) {
  constexpr uint64_t alignment = 16;
  return buffer.offset % alignment == 0 && buffer.offset <= room &&
         getType(buffer).getBytes() <= room - buffer.offset;
}

static bool isSound(const Program &program, const BufferT &buffer) {
  if (buffer.element > static_cast<uint8_t>(DType::F8E5M2) ||
      getType(buffer).element == DType::F64 || !getType(buffer).hasSaneSize() ||
      buffer.storage > Storage::MAX)
    return false;
  if (buffer.storage == Storage::Weight || buffer.storage == Storage::Constant)
    return fits(buffer, program.weight_bytes);
  return buffer.storage != Storage::Prepared ||
         fits(buffer, program.prepared_bytes);
}

static bool isSound(const schema::KernelT &kernel,
                    const schema::TensorMapT &map) {
  size_t rank = map.extents.size();
  size_t windowRank = map.steps.empty() ? 0 : rank - 2;
  return map.argument < kernel.argument_bytes.size() &&
         map.element <= static_cast<uint8_t>(DType::F8E5M2) &&
         getBytes(static_cast<DType>(map.element)) <= 4 && rank >= 2 &&
         rank <= 5 && map.strides.size() == rank &&
         map.box.size() == rank - windowRank &&
         map.steps.size() == windowRank && map.first.size() == windowRank &&
         map.last.size() == windowRank;
}

static bool isSound(const schema::KernelT &kernel,
                    const schema::CustomCallT &call) {
  return call.grid.size() == 3 && call.block.size() == 3 &&
         std::ranges::all_of(call.parameters, [&](const auto &parameter) {
           return parameter->argument < std::ssize(kernel.argument_bytes);
         });
}

static bool isUsableIn(const Program &program,
                       const schema::SequenceT &sequence,
                       const BufferT &buffer) {
  switch (buffer.storage) {
  case Storage::Temporary:
    return fits(buffer, sequence.workspace_bytes);
  case Storage::State:
    return fits(buffer, sequence.state_bytes);
  case Storage::Input:
  case Storage::Output:
    return &sequence != program.prepare.get();
  default:
    return true;
  }
}

static bool holds(const schema::Loop &loop, size_t launch) {
  return loop.first() <= launch && launch < loop.end();
}

/// Whether the loops nest, in order, and not too deep.
static bool areLoopsSound(const schema::SequenceT &sequence) {
  constexpr size_t maxDepth = 256;
  std::vector<schema::Loop> open{
      {0, static_cast<uint32_t>(sequence.launches.size()), 1}};
  for (const schema::Loop &loop : sequence.loops) {
    if (loop.first() < open.back().first())
      return false;
    while (open.size() > 1 && !holds(open.back(), loop.first()))
      open.pop_back();
    if (loop.first() >= loop.end() || loop.end() > open.back().end() ||
        loop.count() == 0 || open.size() > maxDepth)
      return false;
    open.push_back(loop);
  }
  uint64_t steps = 0;
  for (size_t launch = 0; launch < sequence.launches.size(); ++launch)
    steps += countIterations(sequence, launch);
  return steps <= maxGraphNodes;
}

static bool isSound(const Program &program, const schema::SequenceT &sequence,
                    schema::Condition condition) {
  if (&sequence == program.prepare.get() ||
      condition.loop() >= sequence.loops.size() ||
      condition.buffer() >= program.buffers.size())
    return false;
  const BufferT &flag = *program.buffers[condition.buffer()];
  return sequence.loops[condition.loop()].count() == 1 &&
         flag.storage == Storage::Temporary &&
         getType(flag) == TensorType{DType::Bool, {}} &&
         isUsableIn(program, sequence, flag);
}

/// Whether an argument of `bytes` lies within `buffer` in every iteration.
static bool staysWithin(const schema::LaunchT &launch, size_t argument,
                        uint64_t bytes, const BufferT &buffer) {
  uint64_t room = getType(buffer).getBytes();
  // A variant may serve only the smaller sizes of a port.
  bool isWhole = buffer.formulas.empty();
  for (const schema::Slot &slot : launch.slots) {
    if (slot.argument() != argument)
      continue;
    if (slot.rows() == 0 || slot.row_bytes() % 16 != 0 ||
        slot.row_bytes() > room ||
        (slot.row_bytes() > 0 && slot.rows() - 1 > room / slot.row_bytes()))
      return false;
    room -= (slot.rows() - 1) * slot.row_bytes();
    isWhole = false;
  }
  return isWhole ? bytes == room : bytes <= room;
}

static bool isSound(const Program &program, const schema::SequenceT &sequence,
                    size_t index) {
  const schema::LaunchT &launch = *sequence.launches[index];
  if (launch.kernel >= program.kernels.size())
    return false;
  const std::vector<uint64_t> &sizes =
      program.kernels[launch.kernel]->argument_bytes;
  if (launch.arguments.size() != sizes.size())
    return false;
  for (size_t argument = 0; argument < sizes.size(); ++argument) {
    uint32_t buffer = launch.arguments[argument];
    if (buffer >= program.buffers.size() ||
        !isUsableIn(program, sequence, *program.buffers[buffer]) ||
        !staysWithin(launch, argument, sizes[argument],
                     *program.buffers[buffer]))
      return false;
  }
  auto isSoundSlot = [&](const schema::Slot &slot) {
    return slot.argument() < sizes.size() &&
           slot.loop() < std::ssize(sequence.loops);
  };
  auto isSoundEdge = [&](schema::Edge edge) {
    return edge.launch() < index ||
           std::ranges::any_of(
               sequence.loops,
               [&](const schema::Loop &loop) {
                 return holds(loop, index) && holds(loop, edge.launch());
               });
  };
  return std::ranges::all_of(launch.slots, isSoundSlot) &&
         std::ranges::all_of(launch.edges, isSoundEdge);
}

static const BufferT *findPort(const Program &program, Storage storage,
                               std::string_view name) {
  for (const BufferT *port : getBuffers(program, storage))
    if (port->name == name)
      return port;
  return nullptr;
}

/// Whether `order` names a port of `storage`, and each of its axes once.
static bool isSound(const Program &program, Storage storage,
                    const schema::AxisOrderT &order) {
  const BufferT *port = findPort(program, storage, order.port);
  if (!port)
    return false;
  std::vector<uint8_t> axes(port->shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order.axes, axes);
}

static bool isSound(const Program &program, const schema::CountsT &counts) {
  const BufferT *port = findPort(program, Storage::Output, counts.output);
  return port && counts.axes.size() == port->shape.size() &&
         std::ranges::all_of(counts.axes, [&](const std::string &name) {
           const BufferT *count = findPort(program, Storage::Output, name);
           return name.empty() || (count && count->shape.empty());
         });
}

std::optional<std::string> ferrule::findFault(const Program &program,
                                              const schema::CallingT &calling) {
  for (auto [storage, orders] :
       {std::pair{Storage::Input, &calling.input_orders},
        {Storage::Output, &calling.output_orders}})
    for (const auto &order : *orders)
      if (!isSound(program, storage, *order))
        return concat("the order of axes for '", order->port, "' fits no port");
  for (const auto &update : calling.updated_inputs)
    if (!findPort(program, Storage::Output, update->output) ||
        !findPort(program, Storage::Input, update->input))
      return concat("the update of '", update->input, "' fits no port");
  for (const auto &counts : calling.counts)
    if (!isSound(program, *counts))
      return concat("the counts of '", counts->output, "' fit no port");
  return std::nullopt;
}

std::optional<std::string> ferrule::findFault(const Program &program) {
  if (!areDimsSound(program))
    return "it has a bad named dimension";
  for (size_t index = 0; index < program.buffers.size(); ++index)
    if (!isSound(program, *program.buffers[index]))
      return concat("buffer ", index, " has a bad type or offset");
  for (const auto &kernel : program.kernels)
    for (const auto &map : kernel->maps)
      if (!isSound(*kernel, *map))
        return concat("kernel '", kernel->name, "' has a bad tensor map");
  for (const auto &kernel : program.kernels)
    if (kernel->custom && !isSound(*kernel, *kernel->custom))
      return concat("kernel '", kernel->name, "' has a bad call");
  for (const auto &kernel : program.kernels)
    if (kernel->blocks == 0 || kernel->threads == 0 || kernel->cluster == 0 ||
        kernel->blocks % kernel->cluster != 0 ||
        (kernel->block_multiple > 0 &&
         (kernel->block_multiple % kernel->cluster != 0 ||
          kernel->least_blocks == 0 ||
          kernel->least_blocks % kernel->block_multiple != 0)))
      return concat("kernel '", kernel->name, "' has a bad grid");
  std::vector<const schema::SequenceT *> sequences = getRuns(program);
  for (const auto *run : sequences)
    if (run->workspace_bytes > program.run->workspace_bytes ||
        run->state_bytes > program.run->state_bytes)
      return "a variant needs more memory than the program has";
  sequences.push_back(program.prepare.get());
  for (const auto *sequence : sequences) {
    if (!areLoopsSound(*sequence))
      return "its loops are too long, or do not nest";
    for (schema::Condition condition : sequence->conditions)
      if (!isSound(program, *sequence, condition))
        return "a loop has a bad condition";
    for (size_t index = 0; index < sequence->launches.size(); ++index)
      if (!isSound(program, *sequence, index))
        return concat("launch ", index, " has a bad kernel, argument or edge");
  }
  return program.calling ? findFault(program, *program.calling) : std::nullopt;
}
