//===- Plan.cpp - The plan as the runtime reads it ------------------------===//

#include "dialects/Plan/Plan.h"
#include "dialects/Net/Dims.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Target/Translate.h"

#include "llvm/ADT/TypeSwitch.h"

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

static std::vector<std::string> listStrings(ArrayAttr list) {
  std::vector<std::string> strings;
  if (list)
    for (StringRef text : list.getAsValueRange<StringAttr>())
      strings.push_back(text.str());
  return strings;
}

/// The bytes that the buffers of some storages in `block` reach up to.
static uint64_t measure(Block &block, std::initializer_list<Storage> storages) {
  uint64_t end = 0;
  for (plan::BufferOp buffer : block.getOps<plan::BufferOp>())
    if (llvm::is_contained(storages, buffer.getStorage()))
      end = std::max(end, buffer.getOffset().value_or(0) + buffer.getBytes());
  return end;
}

namespace {

class PlanTranslator {
public:
  Artifact translate(ModuleOp module);

private:
  void add(tile::FuncOp func);
  void add(plan::ExternalOp external);
  void add(plan::BufferOp op);
  void add(plan::SequenceOp op);

  using Edges = std::vector<schema::Edge>;
  /// The launches with which some others start, and those with which they end.
  struct Ends {
    SmallVector<uint32_t> first, last;
  };
  Ends add(Block &block, const Edges &incoming, schema::SequenceT &sequence);
  Ends add(plan::LoopOp op, const Edges &edges, schema::SequenceT &sequence);
  Ends add(plan::LaunchOp op, const Edges &edges, schema::SequenceT &sequence);

  Program program;
  llvm::StringMap<uint32_t> kernels;
  /// The index in its list of each buffer, and of each loop by its iteration.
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
  kernel.flops = func.getFlops();
  kernel.grid = func.getGrid().value_or("");
  kernel.resident = func.getResident();
  if (std::optional<ArrayRef<int64_t>> persistent = func.getPersistent()) {
    kernel.block_multiple = persistent->front();
    kernel.least_blocks = persistent->back();
  }
  if (std::optional<Type> factors = func.getFactors())
    kernel.element = static_cast<uint8_t>(toDType(*factors));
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
    map.formulas = listStrings(attribute.getFormulas());
  }
}

void PlanTranslator::add(plan::ExternalOp external) {
  kernels[external.getSymName()] = program.kernels.size();
  net::CustomKernelOp op = external.getKernel();
  schema::KernelT &kernel = append(program.kernels);
  kernel.name = external.getSymName();
  kernel.family = "custom";
  kernel.blocks = llvm::product_of(op.getGrid());
  kernel.threads = llvm::product_of(op.getBlock());
  kernel.cluster = 1;
  kernel.shared_bytes = op.getShared();
  for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults()))
    kernel.argument_bytes.push_back(toTensorType(tensor.getType()).getBytes());

  kernel.custom = std::make_unique<schema::CustomCallT>();
  kernel.custom->grid = kernel.custom->block = {1, 1, 1};
  llvm::copy(op.getGrid(), kernel.custom->grid.begin());
  llvm::copy(op.getBlock(), kernel.custom->block.begin());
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
  buffer.changing = op.getChanging();
  buffer.formulas = listStrings(op.getExtentsAttr());
  for (auto [formula, extent] : llvm::zip(buffer.formulas, buffer.shape))
    formula = formula.empty() ? std::to_string(extent) : formula;
}

PlanTranslator::Ends PlanTranslator::add(plan::LaunchOp op, const Edges &edges,
                                         schema::SequenceT &sequence) {
  uint32_t index = sequence.launches.size();
  schema::LaunchT &launch = append(sequence.launches);
  launch.kernel = kernels.at(op.getKernel());
  launch.label = describe(op.getLoc());
  launch.phase = op.getPhase().value_or("");
  launch.reads = op.getReads().size();
  launch.edges = edges;
  for (Value memory : op.getArguments()) {
    for (; auto slot = memory.getDefiningOp<plan::SlotOp>();
         memory = slot.getSource())
      launch.slots.emplace_back(
          launch.arguments.size(),
          slot.getIteration()
              ? static_cast<int32_t>(indices.at(slot.getIteration()))
              : -1,
          slot.getShift(), slot.getRows(), slot.getRowBytes());
    launch.arguments.push_back(indices.at(plan::getBuffer(memory)));
  }
  return {{index}, {index}};
}

PlanTranslator::Ends PlanTranslator::add(plan::LoopOp op, const Edges &edges,
                                         schema::SequenceT &sequence) {
  uint32_t index = indices[op.getBody()->getArgument(0)] =
      sequence.loops.size();
  uint32_t start = sequence.launches.size();
  sequence.loops.emplace_back();
  Ends ends = add(*op.getBody(), edges, sequence);
  sequence.loops[index] = {
      start, static_cast<uint32_t>(sequence.launches.size()), op.getCount()};
  if (Value condition = op.getCondition()) {
    sequence.conditions.emplace_back(index, indices.at(condition));
    return ends;
  }
  // An iteration starts when the one before has ended.
  for (uint32_t first : ends.first)
    for (uint32_t last : ends.last)
      if (Edges &own = sequence.launches[first]->edges; llvm::none_of(
              own, [&](schema::Edge edge) { return edge.launch() == last; }))
        own.emplace_back(last, op.getOverlapped());
  return ends;
}

/// What follows nothing in `block` gets the `incoming` edges.
PlanTranslator::Ends PlanTranslator::add(Block &block, const Edges &incoming,
                                         schema::SequenceT &sequence) {
  DenseMap<Value, Ends> events;
  Ends all;
  auto addNode = [&](auto op) {
    Edges edges;
    for (bool isEarly : {false, true})
      for (Value event : isEarly ? op.getEarly() : op.getAfter())
        for (uint32_t last : events.at(event).last)
          edges.emplace_back(last, isEarly);
    Ends ends = add(op, edges.empty() ? incoming : edges, sequence);
    if (edges.empty())
      all.first.append(ends.first);
    if (op.getDone().use_empty())
      all.last.append(ends.last);
    events[op.getDone()] = ends;
  };
  for (Operation &op : block)
    TypeSwitch<Operation *>(&op).Case<plan::LaunchOp, plan::LoopOp>(addNode);
  return all;
}

void PlanTranslator::add(plan::SequenceOp op) {
  auto sequence = std::make_unique<schema::SequenceT>();
  sequence->workspace_bytes = measure(*op.getBody(), {Storage::Temporary});
  sequence->state_bytes = measure(*op.getBody(), {Storage::State});
  add(*op.getBody(), {}, *sequence);
  (op.getPhase() == plan::Phase::Run ? program.run : program.prepare) =
      std::move(sequence);
}

Artifact PlanTranslator::translate(ModuleOp module) {
  for (Operation *kernel : listKernels(module))
    TypeSwitch<Operation *>(kernel).Case<tile::FuncOp, plan::ExternalOp>(
        [&](auto known) { add(known); });
  plan::ProgramOp plan = *module.getOps<plan::ProgramOp>().begin();
  plan.walk([&](plan::BufferOp buffer) { add(buffer); });
  for (plan::SequenceOp sequence : plan.getOps<plan::SequenceOp>())
    add(sequence);
  net::Dims dims = net::getDims(module);
  declareDims(program, dims);
  if (!dims.empty()) {
    schema::VariantT &variant = append(program.variants);
    variant.when =
        listStrings(module->getAttrOfType<ArrayAttr>(net::whenAttribute));
    llvm::append_range(variant.sizes, llvm::make_second_range(dims.sizes));
  }
  program.weight_bytes =
      measure(*plan.getBody(), {Storage::Weight, Storage::Constant});
  program.prepared_bytes = measure(*plan.getBody(), {Storage::Prepared});

  Artifact artifact(std::move(program));
  for (plan::BufferOp buffer : plan.getOps<plan::BufferOp>())
    if (ElementsAttr constant = buffer.getValueAttr())
      artifact.setData(*artifact.getProgram()->buffers[indices.at(buffer)],
                       toTensor(constant).data);
  return artifact;
}

void ferrule::declareDims(Program &program, const net::Dims &dims) {
  for (const auto &[name, range] : dims.ranges) {
    schema::DimT &stored = append(program.dims);
    stored.name = name;
    stored.least = range.min;
    stored.most = range.max;
    stored.multiple = 1;
    stored.size = dims.sizes.at(name);
  }
}

SmallVector<Operation *> ferrule::listKernels(ModuleOp module) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*module.getBody()),
                                llvm::IsaPred<tile::FuncOp, plan::ExternalOp>);
}

Artifact ferrule::translatePlan(ModuleOp module) {
  return PlanTranslator().translate(module);
}
