//===- Variants.cpp - The ranges of sizes that get kernels of their own ---===//

#include "Variants.h"

#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/SymbolicShapes.h"
#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// The operations of a product that schedules are chosen for: from one that
/// only waits for its weights to one that fills the GPU several times.
constexpr std::array<double, 4> rungs{0x1p24, 0x1p27, 0x1p30, 0x1p33};

/// A smaller port is not worth a second set of kernels.
constexpr int64_t leastAlignedElements = 1 << 18;

/// Fewer weights than this may be laid out anew for each variant.
constexpr int64_t leastSharedBytes = 1 << 28;

namespace {

/// How the work of a model's main products grows.
struct Load {
  Extent measure;
  /// The mean of their operations, for each unit of the measure.
  double operations;
};

/// Some of a branch's sizes.
struct Share {
  Dims typical;
  std::vector<std::string> conditions;
};

/// One function of a model, alone in a module.
class Branch {
public:
  Branch(ModuleOp model, size_t number);
  LogicalResult infer();
  const SymbolicShapes &getShapes() const { return shapes; }
  std::vector<Extents> listPorts();
  void addVariants(const Dims &all, std::vector<Variant> &variants);

private:
  std::optional<Load> findLoad();
  std::vector<Share> listShares();
  std::vector<std::string> listAlignments(bool onlyForProducts);
  bool isIdleWithout(const std::string &name);
  Dims scale(const Extent &measure, double target) const;
  bool serves(const Dims &sizes) const { return !shapes.findUnmet(sizes); }
  std::optional<Variant> makeVariant(const Dims &all, const Share &share);

  OwningOpRef<ModuleOp> module;
  func::FuncOp func;
  SymbolicShapes shapes;
};

} // namespace

Branch::Branch(ModuleOp model, size_t number) : module(model.clone()) {
  for (auto [other, branch] : llvm::enumerate(getBranches(*module)))
    if (other == number)
      func = branch;
    else
      branch.erase();
}

LogicalResult Branch::infer() {
  decomposeAttention(func);
  FailureOr<SymbolicShapes> inferred = SymbolicShapes::infer(func);
  if (succeeded(inferred))
    shapes = std::move(*inferred);
  return inferred;
}

static SmallVector<Value> listOutputs(func::FuncOp func) {
  return func.front().back().getOperands().take_front(countOutputs(func));
}

std::vector<Extents> Branch::listPorts() {
  std::vector<Extents> ports;
  Dims declared = readDeclaredDims(func).value_or(Dims());
  for (BlockArgument input : func.getArguments())
    ports.push_back(
        readExtents(declared,
                    func.getArgAttr(input.getArgNumber(), dimsAttribute),
                    shapeOf(input))
            .value_or(Extents()));
  for (Value output : listOutputs(func))
    ports.push_back(shapes.get(output));
  return ports;
}

/// What each element of a product's result sums over.
static std::optional<Extent> findDepth(const SymbolicShapes &shapes,
                                       Operation *op) {
  if (auto conv = dyn_cast<ConvOp>(op))
    return llvm::product_of(shapeOf(conv.getWeight()).drop_front());
  if (auto matmul = dyn_cast<MatmulOp>(op); matmul && matmul.getTransposeLhs())
    return shapes.get(matmul.getLhs())[rankOf(matmul.getLhs()) - 2];
  if (isa<MatmulOp, LinearOp>(op))
    return shapes.get(op->getOperand(0)).back();
  if (isa<ContractOp>(op))
    return multiplyAll(shapes.sums.lookup(op));
  return std::nullopt;
}

/// Products that grow alike form a group, and the heaviest group decides.
std::optional<Load> Branch::findLoad() {
  struct Group {
    Extent measure;
    double operations = 0, count = 0;
  };
  std::map<std::string, Group> groups;
  func.walk([&](Operation *op) {
    std::optional<Extent> depth = findDepth(shapes, op);
    if (!depth)
      return;
    Extent operations = multiplyAll(shapes.get(op->getResult(0))) * *depth * 2;
    if (operations.getConstant())
      return;
    int64_t factor = operations.getCommonFactor();
    Extent measure = operations.floorDiv(factor);
    Group &group = groups.try_emplace(measure.spell(), measure).first->second;
    group.operations += static_cast<double>(factor);
    ++group.count;
  });
  if (groups.empty())
    return std::nullopt;
  Group main = std::ranges::max(
      llvm::to_vector_of<Group, 0>(llvm::make_second_range(groups)), {},
      [&](const Group &group) {
        return group.operations *
               static_cast<double>(shapes.dims.evaluate(group.measure));
      });
  return Load{main.measure, main.operations / main.count};
}

/// The default sizes, each stretched alike until `measure` reaches `target`.
Dims Branch::scale(const Extent &measure, double target) const {
  Dims scaled = shapes.dims;
  double low = -32, high = 32;
  for (int round = 0; round < 24; ++round) {
    double middle = (low + high) / 2;
    for (const std::string &name : measure.listSymbols()) {
      auto [least, most] = scaled.ranges.at(name);
      double size = static_cast<double>(shapes.dims.sizes.at(name));
      scaled.sizes[name] = std::clamp<int64_t>(
          std::llround(std::max(size, 1.0) * std::exp2(middle)), least, most);
    }
    (static_cast<double>(scaled.evaluate(measure)) < target ? low : high) =
        middle;
  }
  return scaled;
}

/// The rows of a port start on whole vectors only at some sizes.
std::vector<std::string> Branch::listAlignments(bool onlyForProducts) {
  auto isProduct = llvm::IsaAndPresentPred<MatmulOp, LinearOp, ContractOp>;
  SmallVector<Value> ports = listOutputs(func);
  llvm::append_range(ports, func.getArguments());
  std::set<std::string> names;
  for (Value port : ports) {
    Extents extents = shapes.get(port);
    if (extents.empty() || !isWideFloat(elementOf(port)) ||
        multiplyAll(extents).getRange(shapes.dims.ranges).max <
            leastAlignedElements ||
        (onlyForProducts && !isProduct(port.getDefiningOp()) &&
         llvm::none_of(port.getUsers(), isProduct)))
      continue;
    for (const std::string &name : extents.back().listSymbols())
      if (extents.back() == Extent::symbol(name))
        names.insert(name);
  }
  for (const std::string &condition : shapes.conditions)
    for (const std::string &name : getExtent(condition).listSymbols())
      names.erase(name);
  std::vector<std::string> conditions;
  conditions.reserve(names.size());
  for (const std::string &name : names)
    conditions.push_back(Extent::symbol(name).spell() + " % " +
                         std::to_string(Dims::alignment) + " == 0");
  return conditions;
}

/// Whether a size of zero leaves all outputs empty, and changes nothing else.
bool Branch::isIdleWithout(const std::string &name) {
  Ranges ranges = shapes.dims.ranges;
  Interval &range = ranges.at(name);
  if (range.min > 0 || range.max == 0 ||
      countOutputs(func) < func.getNumResults())
    return false;
  range.max = 0;
  return llvm::all_of(listOutputs(func), [&](Value output) {
    return multiplyAll(shapes.get(output)).getRange(ranges).max == 0;
  });
}

/// Nothing comes of conditions that no sizes meet.
std::optional<Variant> Branch::makeVariant(const Dims &all,
                                           const Share &share) {
  Variant variant{shapes.listConditions(all.ranges), nullptr, share.typical};
  std::vector<std::string> own = shapes.listConditions({});
  for (const std::string &condition : share.conditions) {
    if (!narrow(variant.dims.ranges, getExtent(condition)))
      return std::nullopt;
    variant.when.push_back(condition);
    own.push_back(condition);
  }
  for (auto &[name, size] : variant.dims.sizes)
    size = std::clamp(size, variant.dims.ranges.at(name).min,
                      variant.dims.ranges.at(name).max);
  func->setAttr(whenAttribute, Builder(func).getStrArrayAttr(
                                   llvm::to_vector_of<StringRef>(own)));
  variant.module = module->clone();
  return variant;
}

/// Each share serves what the earlier ones leave, up to its bound.
std::vector<Share> Branch::listShares() {
  const Dims &dims = shapes.dims;
  std::optional<Load> load = findLoad();
  if (!load)
    return {{dims, {}}};
  Dims least = dims;
  for (auto &[name, size] : least.sizes)
    size = dims.ranges.at(name).min;
  auto [fewest, most] = load->measure.getRange(dims.ranges);
  int64_t present = dims.evaluate(load->measure);

  std::vector<Share> shares;
  int64_t below = -1;
  for (size_t rung = 0;; ++rung) {
    int64_t bound =
        rung + 1 == rungs.size()
            ? most
            : std::llround(std::sqrt(rungs[rung] * rungs[rung + 1]) /
                           load->operations);
    // A share is worth its kernels only if it spans a factor of two.
    bool isLast = rung + 1 == rungs.size() || bound > most / 2;
    bool holdsDefault = present > below && (isLast || present <= bound);
    bool isReached = serves(least) || (serves(dims) && present <= bound);
    if (!isLast && (bound < 2 * std::max<int64_t>(fewest, 1) || !isReached))
      continue;
    shares.push_back(
        {holdsDefault ? dims
                      : scale(load->measure, rungs[rung] / load->operations),
         {}});
    if (isLast)
      return shares;
    shares.back().conditions.push_back(load->measure.spell() +
                                       " <= " + std::to_string(bound));
    below = bound;
  }
}

void Branch::addVariants(const Dims &all, std::vector<Variant> &variants) {
  Dims &dims = shapes.dims;
  for (auto &[name, range] : dims.ranges) {
    if (isIdleWithout(name)) {
      variants.emplace_back(shapes.listConditions(all.ranges), nullptr, all)
          .when.push_back(Extent::symbol(name).spell() + " == 0");
      range.min = 1;
    }
    dims.sizes[name] = std::clamp(all.sizes.at(name), range.min, range.max);
  }
  std::vector<Share> shares = listShares();
  std::vector<std::string> alignments = listAlignments(shares.size() > 1);
  auto add = [&](const Share &share) {
    if (std::optional<Variant> variant = makeVariant(all, share))
      variants.push_back(std::move(*variant));
  };
  for (const Share &share : shares) {
    if (!alignments.empty()) {
      Share aligned = share;
      llvm::append_range(aligned.conditions, alignments);
      add(aligned);
    }
    add(share);
  }
}

static Extent holds(ArrayRef<std::string> conditions) {
  Extent all = 1;
  for (const std::string &condition : conditions)
    all = all * (Extent(1) - getExtent(condition).isEqual(0));
  return all;
}

/// Each extent is that of the first branch that serves the sizes.
static std::vector<Extents> mergePorts(std::vector<Branch> &branches,
                                       const Ranges &ranges) {
  std::vector<Extents> ports = branches.back().listPorts();
  for (Branch &branch : llvm::drop_begin(llvm::reverse(branches))) {
    Extent serves = holds(branch.getShapes().listConditions(ranges));
    for (auto &&[port, own] : llvm::zip_equal(ports, branch.listPorts()))
      for (auto &&[extent, its] : llvm::zip_equal(port, own))
        extent = extent + serves * (its - extent);
  }
  return ports;
}

/// The variants of a model with a state take turns within one task, as a prompt
/// and its continuation do.
static bool shouldShareWeights(ModuleOp model) {
  if (model.walk([](StateOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return true;
  llvm::StringMap<int64_t> bytes;
  model.walk([&](WeightOp op) { bytes[op.getName()] = sizeInBytes(op); });
  return llvm::sum_of(llvm::make_second_range(bytes), int64_t{0}) >=
         leastSharedBytes;
}

FailureOr<Variants> Variants::find(ModuleOp model,
                                   ArrayRef<std::string> sizes) {
  Variants variants;
  Dims &all = variants.signature.dims;
  if (hasDims(model))
    return variants;
  FailureOr<Dims> declared = readDeclaredDims(model, sizes);
  if (failed(declared))
    return failure();
  all = *declared;
  if (all.empty())
    return variants;

  std::vector<Branch> branches;
  all.ranges.clear();
  for (size_t number : llvm::seq(getBranches(model).size())) {
    Branch &branch = branches.emplace_back(model, number);
    if (failed(branch.infer()))
      return failure();
    unite(all.ranges, branch.getShapes().dims.ranges);
  }
  auto findUnmet = [&](const Branch &branch) {
    return branch.getShapes().findUnmet(all);
  };
  if (llvm::all_of(branches, [&](const Branch &branch) {
        return findUnmet(branch).has_value();
      }))
    return emitError(model.getLoc(), "the model needs ")
           << findUnmet(branches.back()).value_or("") << ", but got "
           << llvm::join(all.listSizes(), ", ");
  variants.signature.ports = mergePorts(branches, all.ranges);
  for (Branch &branch : branches)
    branch.addVariants(all, variants.list);
  auto compiled = llvm::make_filter_range(
      variants.list, [](const Variant &each) { return bool(each.module); });
  if (llvm::range_size(compiled) > 1 && shouldShareWeights(model))
    for (Variant &variant : compiled)
      variant.module.get()->setAttr(sharingAttribute,
                                    UnitAttr::get(model.getContext()));
  return variants;
}

void Variants::keepDefault() {
  auto runs = [&](const Variant &variant) {
    return signature.dims.evaluate(holds(variant.when)) != 0;
  };
  list.erase(list.begin(), llvm::find_if(list, runs));
  auto last = llvm::find_if(
      list, [](const Variant &variant) { return bool(variant.module); });
  list.erase(last == list.end() ? last : std::next(last), list.end());
}
