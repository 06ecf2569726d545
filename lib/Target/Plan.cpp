//===- Plan.cpp - The plan as the runtime reads it ------------------------===//

#include "dialects/Plan/Plan.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Target/Translate.h"

using namespace mlir;
using namespace ferrule;
using plan::Storage;

static_assert(plan::getMaxEnumValForStorage() ==
                  static_cast<unsigned>(schema::Storage::MAX),
              "the two lists of storages must be the same");

/// Adds a default element to one of the schema's lists.
template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &list) {
  return *list.emplace_back(std::make_unique<T>());
}

/// The bytes that the buffers of some storages in `block` reach up to.
static uint64_t measure(Block &block, std::initializer_list<Storage> storages) {
  uint64_t end = 0;
  for (plan::BufferOp buffer : block.getOps<plan::BufferOp>())
    if (llvm::is_contained(storages, buffer.getStorage()))
      end = std::max(end, buffer.getOffset().value_or(0) + buffer.getBytes());
  return end;
}

/// The elements of `constant`, bit for bit. A condition takes a byte.
static std::vector<std::byte> toBytes(ElementsAttr constant) {
  std::vector<std::byte> bytes;
  for (Attribute element : constant.getValues<Attribute>()) {
    auto number = dyn_cast<FloatAttr>(element);
    uint64_t bits = (number ? number.getValue().bitcastToAPInt()
                            : cast<IntegerAttr>(element).getValue())
                        .getZExtValue();
    llvm::append_range(bytes,
                       std::as_bytes(std::span(&bits, 1))
                           .first(net::bytesOf(constant.getElementType())));
  }
  return bytes;
}

namespace {

class PlanTranslator {
public:
  Artifact translate(ModuleOp module);

private:
  void add(tile::FuncOp func);
  void add(plan::BufferOp op);
  void add(plan::SequenceOp op);

  Program program;
  llvm::StringMap<uint32_t> kernels;
  /// The index of each buffer and each launch in its list.
  DenseMap<Value, uint32_t> indices;
};

} // namespace

void PlanTranslator::add(tile::FuncOp func) {
  kernels[func.getSymName()] = program.kernels.size();
  schema::KernelT &kernel = append(program.kernels);
  kernel.entry = kernel.name = func.getSymName();
  kernel.family = func.getFamily();
  kernel.blocks = func.getBlocks();
  kernel.threads = func.getThreads();
  kernel.cluster = func.getCluster();
  kernel.shared_bytes = func.getSharedBytes();
  for (Type type : func.getBody()->getArgumentTypes())
    kernel.argument_bytes.push_back(toTensorType(type).getBytes());

  for (tile::TensorMapAttr attribute : func.getTensorMaps()) {
    schema::TensorMapT &map = append(kernel.maps);
    map.argument = attribute.getArgument();
    map.element = static_cast<uint8_t>(
        toTensorType(func.getBody()->getArgument(map.argument).getType())
            .element);
    map.tf32 = attribute.getTf32();
    map.offset = attribute.getOffset();
    llvm::append_range(map.extents, attribute.getExtents());
    llvm::append_range(map.strides, attribute.getStrides());
    llvm::append_range(map.box, attribute.getBox());
    llvm::append_range(map.first, attribute.getFirst());
    llvm::append_range(map.last, attribute.getLast());
    llvm::append_range(map.steps, attribute.getSteps());
  }
}

void PlanTranslator::add(plan::BufferOp op) {
  indices[op] = program.buffers.size();
  schema::BufferT &buffer = append(program.buffers);
  ferrule::TensorType type = toTensorType(op.getType());
  buffer.name = op.getName().value_or("");
  buffer.storage = static_cast<schema::Storage>(op.getStorage());
  buffer.element = static_cast<uint8_t>(type.element);
  buffer.shape = type.shape;
  buffer.offset = op.getOffset().value_or(0);
}

void PlanTranslator::add(plan::SequenceOp op) {
  auto sequence = std::make_unique<schema::SequenceT>();
  sequence->workspace_bytes = measure(*op.getBody(), {Storage::Temporary});
  sequence->state_bytes = measure(*op.getBody(), {Storage::State});
  for (plan::LaunchOp launchOp : op.getOps<plan::LaunchOp>()) {
    indices[launchOp] = sequence->launches.size();
    schema::LaunchT &launch = append(sequence->launches);
    launch.kernel = kernels.at(launchOp.getKernel());
    launch.label = describe(launchOp.getLoc());
    for (plan::BufferOp buffer : launchOp.getBuffers())
      launch.arguments.push_back(indices.at(buffer));
    launch.reads = launchOp.getReads().size();
    for (Value event : launchOp.getAfter())
      launch.edges.emplace_back(indices.at(event), false);
    for (Value event : launchOp.getEarly())
      launch.edges.emplace_back(indices.at(event), true);
  }
  (op.getPhase() == plan::Phase::Run ? program.run : program.prepare) =
      std::move(sequence);
}

Artifact PlanTranslator::translate(ModuleOp module) {
  for (tile::FuncOp func : module.getOps<tile::FuncOp>())
    add(func);
  plan::ProgramOp plan = *module.getOps<plan::ProgramOp>().begin();
  plan.walk([&](plan::BufferOp buffer) { add(buffer); });
  for (plan::SequenceOp sequence : plan.getOps<plan::SequenceOp>())
    add(sequence);
  program.weight_bytes =
      measure(*plan.getBody(), {Storage::Weight, Storage::Constant});
  program.prepared_bytes = measure(*plan.getBody(), {Storage::Prepared});

  Artifact artifact(std::move(program));
  for (plan::BufferOp buffer : plan.getOps<plan::BufferOp>())
    if (ElementsAttr constant = buffer.getValueAttr()) {
      std::span<std::byte> data =
          artifact.getData(*artifact.getProgram()->buffers[indices.at(buffer)]);
      llvm::copy(toBytes(constant), data.begin());
    }
  return artifact;
}

Artifact ferrule::translatePlan(ModuleOp module) {
  return PlanTranslator().translate(module);
}
