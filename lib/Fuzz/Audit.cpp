//===- Audit.cpp - A program against the reference, launch by launch ------===//

#include "RandomSchedule.h"
#include "dialects/Net/Model.h"
#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/CacheHints.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Families/Family.h"
#include "ferrule/Families/Passes.h"
#include "ferrule/Fuzz/Fuzz.h"
#include "ferrule/Reference/Reference.h"
#include "ferrule/Runtime/Runner.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

#include <iomanip>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::fuzz;

template <typename... Parts>
[[noreturn]] static void fail(const Parts &...parts) {
  throw Error(FERRULE_DEVICE_ERROR, parts...);
}

static void compare(const std::string &what, const Tensor &tensor,
                    const Estimate &expected, Coverage &coverage) {
  std::vector<double> actual = tensor.getValues();
  for (auto [index, value, radius] :
       llvm::enumerate(expected.values, expected.radii)) {
    if (!expected.admits(index, actual[index]))
      fail(std::setprecision(9), "element ", index, " of ", what, " is ",
           actual[index], ", but should be ", value, " within ", radius);
    ++coverage.elements;
    coverage.exact += radius == 0 ? 1 : 0;
    coverage.loose += radius > std::max(std::abs(value), 1.0) / 4 ? 1 : 0;
  }
}

namespace {

struct Tensors {
  Tensors(func::FuncOp model, uint64_t seed) {
    Dice dice(seed);
    auto draw = [&](Value value) {
      ferrule::TensorType type = toTensorType(value.getType());
      std::vector<double> values(type.getSize());
      for (double &element : values)
        element = dice.number(isOnIntegers(seed) ||
                              net::elementOf(value).isInteger());
      return Tensor(type, values);
    };
    for (BlockArgument input : model.getArguments())
      inputs.emplace(net::getInputName(model, input.getArgNumber()),
                     arguments.emplace_back(draw(input)));
    model.walk([&](Operation *op) {
      if (StringRef name = net::getDeclaredName(op); !name.empty())
        weights.emplace(name, draw(op->getResult(0)));
    });
    for (unsigned number :
         llvm::seq(net::countOutputs(model), model.getNumResults()))
      weights.emplace(net::getUpdatedName(model, number),
                      draw(model.front().back().getOperand(number)));
  }

  std::vector<Tensor> arguments;
  NamedTensors inputs, weights;
};

/// Passes everything on to a device, and checks each launch outside a graph
/// against its kernel's ops. A launch only answers for its own rounding.
class Witness : public Device {
public:
  Witness(Device &device, ModuleOp kernels, Coverage &coverage)
      : device(device), kernels(kernels), coverage(coverage) {}

  void launch(const Launch &launch, Stream stream) override {
    const std::string &name = launch.kernel->info->name;
    auto kernel = kernels.lookupSymbol<tile::KernelOp>(name);
    Block &body = *kernel.getBody();
    std::vector<Tensor> operands;
    for (Value argument : body.getArguments())
      operands.push_back(fetch(argument, launch.arguments[operands.size()]));
    // Whatever was there before may be just what belongs there. Only a state
    // that is updated in place needs it, and the other parts of a tensor.
    ValueRange results = body.getTerminator()->getOperands();
    auto addresses = ArrayRef(launch.arguments).drop_front(operands.size());
    for (auto [result, address] : llvm::zip(results, addresses))
      if (llvm::count(launch.arguments, address) == 1 &&
          !result.getDefiningOp<net::PlaceOp>())
        fill(address, 0xff, toTensorType(result.getType()).getBytes(), stream);

    device.launch(launch, stream);
    ++coverage.launches;
    for (const std::string &kind :
         listKinds(kernel.getSchedule(), *launch.kernel->info))
      ++coverage.schedules[kind];
    if (Anchors(body).rowOp && isa<tile::GemmAttr>(kernel.getSchedule()))
      ++coverage.schedules["tile.gemm.rows"];
    for (Operation &op : body)
      if (net::isMoments(&op) ||
          isa<net::AttentionGradientOp, net::SwapOp, net::MergeMomentsOp,
              net::MergeTileMomentsOp, net::OverwriteOp, net::PlaceOp,
              net::PrenormalizeOp>(op))
        ++coverage.ops[op.getName().getStringRef().str()];
    if (net::Attending op = Anchors(body).attention) {
      if (op.getSpans())
        ++coverage.schedules["tile.attention.spans"];
      if (op.getPart())
        ++coverage.schedules["tile.attention.parts"];
    }
    bool usesTF32 =
        findFamily(kernel.getSchedule())->usesTF32(kernel.getSchedule());
    for (auto [result, address, expected] :
         llvm::zip(results, addresses,
                   estimate(body, operands, {}, {Stored::Results, usesTF32})))
      compare(concat("the result of kernel '", name, "' (", launch.info->label,
                     ")"),
              fetch(result, address), expected, coverage);
    if (results.size() > 1)
      ++coverage.schedules["several results"];
  }

  std::string getName() override { return device.getName(); }
  uint32_t countMultiprocessors() override {
    return device.countMultiprocessors();
  }
  void checkCanRun(const Program &program) override {
    device.checkCanRun(program);
  }
  std::unique_ptr<Memory> allocate(size_t bytes) override {
    return device.allocate(bytes);
  }
  void write(DeviceAddress to, Bytes from, Stream stream) override {
    device.write(to, from, stream);
  }
  void read(std::span<std::byte> to, DeviceAddress from,
            Stream stream) override {
    device.read(to, from, stream);
  }
  void fill(DeviceAddress to, uint8_t value, size_t bytes,
            Stream stream) override {
    device.fill(to, value, bytes, stream);
  }
  std::unique_ptr<Kernel> load(const schema::KernelT &kernel,
                               std::string_view target) override {
    return device.load(kernel, target);
  }
  std::unique_ptr<Graph> capture(std::span<const Launch> launches,
                                 std::span<const Signal> signals) override {
    return device.capture(launches, signals);
  }
  void synchronize() override { device.synchronize(); }

private:
  /// The schedule's name, with each choice that has code of its own.
  static std::vector<std::string> listKinds(Attribute schedule,
                                            const schema::KernelT &kernel) {
    std::string name = schedule.getAbstractAttribute().getName().str();
    if (auto stream = dyn_cast<tile::StreamAttr>(schedule)) {
      std::vector<std::string> kinds{
          name + "." + stringifyExchange(stream.getExchange()).str()};
      if (stream.getStashed() > 0)
        kinds.push_back(name + ".stashed");
      return kinds;
    }
    auto gemm = dyn_cast<tile::GemmAttr>(schedule);
    if (!gemm)
      return {name};
    std::vector<std::string> kinds{
        name + "." + stringifyDrain(gemm.getDrain()).str(),
        name + (gemm.getStrict() ? ".strict" : ".tensor"),
        name + (gemm.getProducers() > 0 ? ".gather" : ".copy")};
    if (gemm.getSlide())
      kinds.push_back(name + ".slide");
    if (kernel.cluster > 1)
      kinds.push_back(name + (gemm.getSplit() > 1 ? ".split" : ".multicast"));
    if (llvm::any_of(kernel.maps,
                     [](const auto &map) { return !map->steps.empty(); }))
      kinds.push_back(name + ".im2col");
    return kinds;
  }

  Tensor fetch(Value value, DeviceAddress address) {
    Tensor tensor(toTensorType(value.getType()));
    read(tensor.data, address, nullptr);
    return tensor;
  }

  Device &device;
  ModuleOp kernels;
  Coverage &coverage;
};

} // namespace

/// Compiles `model` one stage at a time. `kernels` gets the scheduled kernels.
static Artifact compileInStages(const Audit &audit, ModuleOp model,
                                PipelineOptions options, Dice &dice,
                                OwningOpRef<ModuleOp> &kernels) {
  loadDialects(*model.getContext());
  OwningOpRef<ModuleOp> module = cloneFor(model, *audit.options.target);
  // Only a generated kernel can be checked launch by launch.
  options.usesBodies = true;
  bool drawsSchedules = dice.oneIn(2);
  for (Stage stage : {Stage::Net, Stage::Fused, Stage::Tile, Stage::Plan,
                      Stage::Block, Stage::Thread}) {
    PassManager passes(model.getContext());
    buildPipeline(passes, stage, stage, options);
    // That pays only for images which are too large to simulate often.
    if (stage == Stage::Fused && options.fuse)
      passes.addNestedPass<func::FuncOp>(createTileShareStatistics(
          {.strict = options.isStrict(), .always = true}));
    if (failed(passes.run(*module)))
      fail("it does not compile");
    if (audit.tamper)
      audit.tamper(*module, stage);
    if (stage == Stage::Fused && drawsSchedules)
      module->walk([&](net::FusionOp fusion) {
        if (!fusion.getScheduleAttr())
          fusion.setScheduleAttr(
              drawSchedule(*fusion.getBody(), options.isStrict(), dice));
        // The compiler itself turns only large kernels round.
        if (dice.oneIn(2))
          fusion->setAttr(backwardsAttribute,
                          UnitAttr::get(fusion.getContext()));
      });
    if (stage == Stage::Tile)
      kernels = module->clone();
  }
  FailureOr<Artifact> artifact = emitArtifact(*module, audit.options);
  if (failed(artifact))
    fail("its kernels do not compile");
  return *artifact;
}

/// The outputs and then the updates of one run, from the first states.
static std::vector<Tensor> runOnce(Runner &runner, func::FuncOp model,
                                   bool useGraph) {
  runner.resetStates();
  runner.getInstance().poison();
  runner.launch(useGraph);
  std::vector<Tensor> results = runner.readOutputs();
  NamedTensors states = runner.readStates();
  while (results.size() < model.getNumResults())
    results.push_back(
        states.at(net::getUpdatedName(model, results.size()).str()));
  return results;
}

static void checkReplay(const std::vector<Tensor> &results,
                        const std::vector<Tensor> &expected) {
  for (auto [index, actual, same] : llvm::enumerate(results, expected))
    if (actual.data != same.data)
      fail("output ", index, " of the graph differs from that of its kernels ",
           "launched one by one");
}

/// What the reference runs. Gradients dissolve the layers, and with them the
/// allowance for a folded batch norm's roundings, so there the fold comes
/// first.
static OwningOpRef<ModuleOp> makeExpected(func::FuncOp model) {
  OwningOpRef<ModuleOp> module = model->getParentOfType<ModuleOp>().clone();
  PassManager passes(model.getContext());
  if (!model.getOps<net::GradientOp>().empty())
    passes.addNestedPass<func::FuncOp>(createNetFoldBatchNorm());
  return succeeded(passes.run(*module)) ? makePlain(*module) : nullptr;
}

void Audit::check(ModuleOp module, uint64_t seed) {
  FailureOr<func::FuncOp> model = net::getModel(module);
  if (failed(model))
    fail("it is not a valid model");
  Tensors tensors(*model, seed);
  Dice dice(~seed);
  bool strict = dice.oneIn(2);
  schema::Precision loose =
      seed % 2 == 0 ? schema::Precision::TF32 : schema::Precision::Auto;
  OwningOpRef<ModuleOp> plain = makeExpected(*model);
  if (!plain)
    fail("it has no gradient");
  std::vector<Estimate> expected = estimate(
      cast<func::FuncOp>(plain->getBody()->front()).front(), tensors.arguments,
      tensors.weights, {Stored::AllValues, !strict});
  for (bool fuse : {true, false}) {
    try {
      OwningOpRef<ModuleOp> kernels;
      Artifact artifact = compileInStages(
          *this, module, {fuse, strict ? schema::Precision::Strict : loose},
          dice, kernels);
      Runner runner(std::make_shared<Witness>(*device, *kernels, coverage),
                    artifact, tensors.inputs, tensors.weights);
      std::vector<Tensor> outputs = runOnce(runner, *model, /*useGraph=*/false);
      for (auto [index, output, estimate] : llvm::enumerate(outputs, expected))
        compare(concat("output ", index), output, estimate, coverage);
      for (int replay = 0; replay < 3; ++replay)
        checkReplay(runOnce(runner, *model, /*useGraph=*/true), outputs);
    } catch (const Error &error) {
      fail("with fusion ", fuse ? "on, " : "off, ", error.what());
    }
  }
  model->walk([&](Operation *op) {
    if (!op->use_empty())
      ++coverage.ops[op->getName().getStringRef().str()];
  });
}

std::vector<std::string> Coverage::listMissing(MLIRContext &context) const {
  std::vector<std::string> missing;
  // These are the compiler's own, and run within every program.
  std::array<StringRef, 11> internal{
      "net.unpack", "net.overlay", "net.present",  "net.size",
      "net.stored", "net.fusion",  "net.prepared", "net.yield",
      "net.enter",  "net.each",    "net.leave"};
  // These hold only what a user brings.
  std::array<StringRef, 2> custom{"net.custom_kernel", "net.custom_gradient"};
  for (RegisteredOperationName op : context.getRegisteredOperations())
    if (std::string name = op.getStringRef().str();
        op.getDialectNamespace() == "net" && !ops.contains(name) &&
        !llvm::is_contained(internal, name) &&
        !llvm::is_contained(custom, name))
      missing.push_back(name);
  for (const char *kind :
       {"tile.pointwise",     "tile.transposing",     "tile.rows",
        "tile.direct",        "tile.stream.none",     "tile.stream.cluster",
        "tile.stream.global", "tile.stream.stashed",  "tile.gemm.direct",
        "tile.gemm.staged",   "tile.gemm.bulk",       "tile.gemm.strict",
        "tile.gemm.tensor",   "tile.gemm.gather",     "tile.gemm.copy",
        "tile.gemm.split",    "tile.gemm.multicast",  "tile.gemm.im2col",
        "tile.gemm.slide",    "tile.gemm.rows",       "tile.chain",
        "tile.attention",     "tile.attention.spans", "tile.attention.parts",
        "tile.gemv",          "several results"})
    if (!schedules.contains(kind))
      missing.emplace_back(kind);
  return missing;
}
