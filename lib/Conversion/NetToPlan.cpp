//===- NetToPlan.cpp - Fusions into kernels, buffers and launches ---------===//

#include "dialects/Net/Model.h"
#include "dialects/Plan/Plan.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Schedule/Schedules.h"
#include "ferrule/Transforms/Fusions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using plan::BufferOp;
using plan::Phase;
using plan::Storage;

namespace ferrule {
#define GEN_PASS_DEF_NETTOPLAN
#include "ferrule/Conversion/Passes.h.inc"
} // namespace ferrule

/// "contract_normalize_mish": the anchors and the last op.
static std::string nameAfterOps(Block &body) {
  SmallVector<StringRef> parts;
  for (Operation &op : body.without_terminator())
    if (isAnchor(&op) || op.getNextNode() == body.getTerminator())
      parts.push_back(op.getName().stripDialect());
  return parts.empty() ? "copy" : llvm::join(parts, "_");
}

namespace {

class PlanBuilder {
public:
  PlanBuilder(ModuleOp module, func::FuncOp model)
      : model(model), builder(OpBuilder::atBlockEnd(module.getBody())),
        program(plan::ProgramOp::create(builder, model.getLoc())) {
    program.getRegion().emplaceBlock();
  }

  void build();

private:
  BufferOp addBuffer(Block &block, Location loc, Type type, Storage storage,
                     StringRef name = {}, ElementsAttr value = {});
  void declareLastingBuffers();
  void buildSequence(Phase phase, ValueRange results);
  tile::KernelOp getKernel(FusionOp fusion, ArrayRef<int64_t> invariant);

  func::FuncOp model;
  OpBuilder builder;
  plan::ProgramOp program;
  /// The buffers that outlive a sequence, by the values that they hold.
  IRMapping lasting;
  /// Outputs stand apart, since what the prepare sequence needs of their values
  /// it must compute for itself.
  IRMapping outputs;
  SmallVector<Value> preparedValues;
  llvm::StringMap<tile::KernelOp> kernelsByText;
};

} // namespace

BufferOp PlanBuilder::addBuffer(Block &block, Location loc, Type type,
                                Storage storage, StringRef name,
                                ElementsAttr value) {
  auto shaped = cast<ShapedType>(type);
  builder.setInsertionPointToEnd(&block);
  return BufferOp::create(
      builder, loc, MemRefType::get(shaped.getShape(), shaped.getElementType()),
      storage, name.empty() ? nullptr : builder.getStringAttr(name), nullptr,
      value);
}

void PlanBuilder::declareLastingBuffers() {
  auto declare = [&](Value held, Storage storage, StringRef name = {},
                     ElementsAttr value = {}) {
    (storage == Storage::Output ? outputs : lasting)
        .map(held, addBuffer(*program.getBody(), held.getLoc(), held.getType(),
                             storage, name, value));
  };
  for (BlockArgument input : model.getArguments())
    declare(input, Storage::Input, getInputName(model, input.getArgNumber()));
  for (OpOperand &output : model.front().back().getOpOperands())
    declare(output.get(), Storage::Output,
            getOutputName(model, output.getOperandNumber()));

  llvm::StringMap<Value> weights;
  for (Operation &op : model.front()) {
    if (auto weight = dyn_cast<WeightOp>(op)) {
      auto [first, isNew] = weights.try_emplace(weight.getName(), weight);
      if (isNew)
        declare(weight, Storage::Weight, weight.getName());
      lasting.map(weight.getResult(), lasting.lookup(first->second));
    } else if (auto constant = dyn_cast<ConstantOp>(op)) {
      declare(constant, Storage::Constant, {}, constant.getValue());
    } else if (auto prepared = dyn_cast<PreparedOp>(op)) {
      Value input = prepared.getInput();
      if (!lasting.contains(input)) {
        declare(input, Storage::Prepared);
        preparedValues.push_back(input);
      }
      lasting.map(prepared.getResult(), lasting.lookup(input));
    }
  }
}

tile::KernelOp PlanBuilder::getKernel(FusionOp fusion,
                                      ArrayRef<int64_t> invariant) {
  OpBuilder detached(fusion.getContext());
  OwningOpRef<tile::KernelOp> kernel = tile::KernelOp::create(
      detached, fusion.getLoc(), nameAfterOps(*fusion.getBody()),
      fusion.getScheduleAttr(), invariant);
  IRMapping mapping;
  fusion.getRegion().cloneInto(&kernel->getRegion(), mapping);

  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().printGenericOpForm());
  tile::KernelOp &known = kernelsByText[text];
  if (!known) {
    known = kernel.release();
    known.setSymName(
        (known.getSymName() + "_" + Twine(kernelsByText.size() - 1)).str());
    OpBuilder(program).insert(known);
  }
  return known;
}

/// Launches the fusions that lead to `results` from buffers already filled.
void PlanBuilder::buildSequence(Phase phase, ValueRange results) {
  auto fusions = llvm::to_vector(model.getOps<FusionOp>());
  DenseSet<Value> needed(llvm::from_range, results);
  for (FusionOp fusion : llvm::reverse(fusions))
    if (needed.contains(fusion))
      for (Value input : fusion.getInputs())
        if (!lasting.contains(input))
          needed.insert(input);

  builder.setInsertionPointToEnd(program.getBody());
  Block &sequence = plan::SequenceOp::create(builder, model.getLoc(), phase)
                        .getRegion()
                        .emplaceBlock();
  IRMapping buffers = lasting;
  if (phase == Phase::Run)
    for (Value result : results)
      buffers.map(result, outputs.lookup(result));
  for (FusionOp fusion : fusions) {
    if (!needed.contains(fusion))
      continue;
    SmallVector<Value> reads;
    SmallVector<int64_t> invariant;
    for (Value input : fusion.getInputs()) {
      auto buffer = buffers.lookup(input).getDefiningOp<BufferOp>();
      Storage storage = buffer.getStorage();
      if (storage == Storage::Weight || storage == Storage::Constant ||
          (storage == Storage::Prepared && phase == Phase::Run))
        invariant.push_back(std::ssize(reads));
      reads.push_back(buffer);
    }

    Location loc = fusion.getLoc();
    if (!buffers.contains(fusion.getResult()))
      buffers.map(fusion.getResult(), addBuffer(sequence, loc, fusion.getType(),
                                                Storage::Temporary));
    SmallVector<Value> writes{buffers.lookup(fusion.getResult())};
    for (Scratch scratch :
         getScratch(*fusion.getBody(), fusion.getScheduleAttr()))
      writes.push_back(
          addBuffer(sequence, loc, scratch.type,
                    scratch.isState ? Storage::State : Storage::Temporary));

    StringRef kernel = getKernel(fusion, invariant).getSymName();
    builder.setInsertionPointToEnd(&sequence);
    plan::LaunchOp::create(builder, loc, builder.getType<plan::EventType>(),
                           kernel, reads, writes, ValueRange(), ValueRange());
  }
}

void PlanBuilder::build() {
  declareLastingBuffers();
  buildSequence(Phase::Prepare, preparedValues);
  buildSequence(Phase::Run, model.front().back().getOperands());
}

static LogicalResult verifyStorable(Value value) {
  if (llvm::isInt<32>(sizeOf(value)))
    return success();
  return emitError(value.getLoc(), "a stored tensor must have fewer than 2^31 ")
         << "elements, but " << value.getType() << " has " << sizeOf(value);
}

/// Checks that `model` is as `--net-fuse` and `--tile-schedule` leave it.
static LogicalResult verifyFused(func::FuncOp model) {
  for (Value input : model.getArguments())
    if (failed(verifyStorable(input)))
      return failure();
  for (Operation &op : model.front().without_terminator()) {
    if (!isa<WeightOp, ConstantOp, PreparedOp, FusionOp>(op))
      return op.emitOpError("is not in a fusion; run --net-fuse first");
    auto fusion = dyn_cast<FusionOp>(op);
    if (failed(verifyStorable(op.getResult(0))) ||
        (fusion && failed(verifySchedule(fusion, *fusion.getBody(),
                                         fusion.getScheduleAttr()))))
      return failure();
  }
  for (OpOperand &output : model.front().back().getOpOperands())
    if (!hasOwnFusion(output))
      return emitError(output.getOwner()->getLoc(), "output ")
             << output.getOperandNumber()
             << " has no fusion of its own; run --net-fuse first";
  return success();
}

namespace {
struct NetToPlan : ferrule::impl::NetToPlanBase<NetToPlan> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect, tile::TileDialect>();
  }

  void runOnOperation() override {
    FailureOr<func::FuncOp> model = getModel(getOperation());
    if (failed(model) || failed(verifyFused(*model)))
      return signalPassFailure();
    PlanBuilder(getOperation(), *model).build();
    model->erase();
  }
};
} // namespace
