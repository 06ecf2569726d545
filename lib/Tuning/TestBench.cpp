//===- TestBench.cpp - One fusion alone on the GPU ------------------------===//

#include "TestBench.h"
#include "dialects/Net/Box.h"
#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Transforms/Fusions.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Parser/Parser.h"

#include <random>

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using schema::Storage;

/// The largest difference between two tensors of type `!in`, over the largest
/// finite magnitude. Equal infinities and NaN agree.
constexpr StringLiteral comparison = R"(
func.func @compare(%actual: !in {net.name = "actual"}, %expected: !in {net.name = "expected"})
    -> (tensor<f32> {net.name = "gap"}, tensor<f32> {net.name = "scale"}) {
  %a = net.cast %actual : (!in) -> !f
  %e = net.cast %expected : (!in) -> !f
  %zero = net.constant dense<0.0> : !f
  %equal = net.compare eq %a, %e : (!f, !f) -> !b
  %a_nan = net.compare ne %a, %a : (!f, !f) -> !b
  %e_nan = net.compare ne %e, %e : (!f, !f) -> !b
  %nans = net.and %a_nan, %e_nan : (!b, !b) -> !b
  %agree = net.or %equal, %nans : (!b, !b) -> !b
  %difference = net.sub %a, %e : (!f, !f) -> !f
  %kept = net.select %agree, %zero, %difference : (!b, !f, !f) -> !f
  %gaps = net.abs %kept : !f
  %gap = net.reduce max %gaps axes [0] : (!f) -> tensor<f32>
  %magnitudes = net.abs %e : !f
  %infinity = net.constant dense<0x7F800000> : !f
  %is_finite = net.compare lt %magnitudes, %infinity : (!f, !f) -> !b
  %finite = net.select %is_finite, %magnitudes, %zero : (!b, !f, !f) -> !f
  %scale = net.reduce max %finite axes [0] : (!f) -> tensor<f32>
  return %gap, %scale : tensor<f32>, tensor<f32>
})";

/// Whether `fusion` only moves the elements of its one input.
static bool isRepack(FusionOp fusion) {
  Block &body = *fusion.getBody();
  return body.getNumArguments() == 1 && fusion.getNumResults() == 1 &&
         skipViews(body.getTerminator()->getOperand(0)) == body.getArgument(0);
}

/// Builds a launch like `producer` that makes a `type` from a new argument.
/// One that computes would spoil the exact sums, so a copy stands in for it.
static Value buildProducer(ImplicitLocOpBuilder &b, FusionOp producer,
                           Type type) {
  Block *body = b.getBlock();
  if (!isRepack(producer))
    return buildFusion(b, {}, body->addArgument(type, b.getLoc())).getResult(0);
  Operation *repack = b.clone(*producer);
  repack->setOperand(
      0, body->addArgument(producer.getOperand(0).getType(), b.getLoc()));
  return repack->getResult(0);
}

/// A model of `fusion` alone. What is fixed for it becomes a weight.
///
/// A kernel that starts early, on data that is newly written, can favour
/// another schedule. So if a launch makes its first operand, one does here too,
/// unless that would be larger than the operand is at present.
static OwningOpRef<ModuleOp> isolate(FusionOp fusion) {
  ImplicitLocOpBuilder b(fusion.getLoc(), fusion.getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  if (hasDims(fusion))
    setDims(*module, getDims(fusion));
  b.setInsertionPointToEnd(module->getBody());
  auto model = func::FuncOp::create(b, "trial", b.getFunctionType({}, {}));
  Block *body = model.addEntryBlock();
  b.setInsertionPointToEnd(body);
  IRMapping operands;
  for (auto [number, operand] : llvm::enumerate(fusion.getInputs())) {
    if (operands.contains(operand))
      continue;
    auto producer = operand.getDefiningOp<FusionOp>();
    Value own;
    if (isInvariant(operand))
      own = WeightOp::create(b, operand.getType(), std::to_string(number));
    else if (number == 0 && producer && !findBox(fusion, 0))
      own = buildProducer(b, producer, operand.getType());
    else
      own = body->addArgument(operand.getType(), b.getLoc());
    operands.map(operand, own);
  }
  func::ReturnOp::create(b, b.clone(*fusion, operands)->getResults());
  model.setType(
      b.getFunctionType(body->getArgumentTypes(), fusion.getResultTypes()));
  return module;
}

/// Eighths from -1 to 1, whose products add up exactly in any order.
static Tensor draw(const ferrule::TensorType &type, std::mt19937 &random) {
  constexpr size_t period = 65521;
  std::vector<double> values(std::min(type.getSize(), period));
  for (double &value : values)
    value = (static_cast<double>(random() % 17) - 8) / 8;
  Tensor pattern({type.element, {std::ssize(values)}}, values);
  Tensor tensor(type);
  for (size_t at = 0; at < tensor.data.size(); at += pattern.data.size())
    std::copy_n(pattern.data.begin(),
                std::min(pattern.data.size(), tensor.data.size() - at),
                &tensor.data[at]);
  return tensor;
}

static Artifact require(FailureOr<Artifact> artifact) {
  if (failed(artifact))
    throw Error(FERRULE_INTERNAL_ERROR, "cannot compile a kernel for tuning");
  return *artifact;
}

TestBench::TestBench(const Track &track, FusionOp fusion,
                     const CompileOptions &given)
    : track(track), device(track.device),
      options{.precision = given.precision,
              .target = given.target,
              .gpuCode = track.isSimulated ? CompileOptions::GpuCode::None
                                           : CompileOptions::GpuCode::Cubin,
              .forSimulator = track.isSimulated},
      module(isolate(fusion)), resultType(toTensorType(fusion.getType(0))),
      expected(device->allocate(resultType.getBytes())),
      actual(device->allocate(resultType.getBytes())) {
  drawData();
  Anchors anchors(*fusion.getBody());
  Attribute plain =
      anchors.rowOp || anchors.earlier || anchors.prenorm ||
              anchors.needsTiles()
          ? listSchedules(*fusion.getBody(), /*strict=*/true).front().schedule
          : tile::DirectAttr::get(fusion.getContext(), 128, 1, 1, 1);
  std::unique_ptr<Instance> instance = load(require(compile(plain)), *expected);
  instance->launch();
  device->synchronize();
  Box written =
      findBox(fusion, fusion.getInputs().size())
          .value_or(Box(typeOf(fusion.getResult(0)).getNumElements()));
  prepareCheck(
      std::max<int64_t>(getDims(fusion).evaluate(written.getSize()), 1));
}

void TestBench::drawData() {
  std::mt19937 random(resultType.getSize());
  auto model = cast<func::FuncOp>(module->getBody()->front());
  for (WeightOp weight : model.getOps<WeightOp>())
    weights.emplace(weight.getName(),
                    draw(toTensorType(weight.getType()), random));
  for (BlockArgument input : model.getArguments()) {
    Tensor tensor = draw(toTensorType(input.getType()), random);
    auto &memory = inputs[getInputName(model, input.getArgNumber())] =
        device->allocate(tensor.data.size());
    device->write(memory->address, tensor.data, nullptr);
  }
}

/// Only the first `elements` of the result are written.
void TestBench::prepareCheck(int64_t elements) {
  std::string text;
  for (auto [alias, element] : {std::pair{"in", getName(resultType.element)},
                                {"f", "f32"},
                                {"b", "i1"}})
    text += concat("!", alias, " = tensor<", elements, "x", element, ">\n");
  OwningOpRef<ModuleOp> program = parseSourceString<ModuleOp>(
      text + comparison.str(), module->getContext());
  comparer = std::make_unique<Instance>(std::make_shared<Model>(
      device, require(ferrule::compile(*program, options))));
  size_t bytes = elements * getBytes(resultType.element);
  comparer->bind(Storage::Input, "actual", actual->address, bytes);
  comparer->bind(Storage::Input, "expected", expected->address, bytes);
}

FailureOr<Artifact> TestBench::compile(Attribute schedule) const {
  OwningOpRef<ModuleOp> copy = cloneFor(*module, *options.target);
  copy->walk([&](FusionOp fusion) {
    if (Anchors(*fusion.getBody()).contraction)
      fusion.setScheduleAttr(schedule);
  });
  if (failed(runStages(*copy, Stage::Tile, Stage::Thread, options)))
    return failure();
  return emitArtifact(*copy, options);
}

std::unique_ptr<Instance> TestBench::load(Artifact artifact,
                                          const Device::Memory &result) {
  artifact.storeWeights(weights);
  auto instance =
      std::make_unique<Instance>(std::make_shared<Model>(device, artifact));
  const Program &program = *artifact.getProgram();
  for (const schema::BufferT *input : getBuffers(program, Storage::Input))
    instance->bind(Storage::Input, input->name, inputs.at(input->name)->address,
                   getType(*input).getBytes());
  instance->bind(Storage::Output,
                 getBuffers(program, Storage::Output).front()->name,
                 result.address, resultType.getBytes());
  instance->poison();
  return instance;
}

bool TestBench::isRight() {
  comparer->launch();
  auto read = [&](const char *name) {
    float value = 0;
    comparer->getOutput(name, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  };
  return read("gap") <=
         (resultType.element == DType::BF16 ? 1e-2 : 2e-3) * read("scale");
}

std::optional<double> TestBench::time(const Artifact &artifact, int samples) {
  std::unique_ptr<Instance> instance = load(artifact, *actual);
  double time = track.time(*instance, samples);
  return isRight() ? std::optional(time) : std::nullopt;
}
