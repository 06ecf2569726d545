//===- NetToPlan.cpp - Fusions into kernels, buffers and launches ---------===//

#include "SequenceBuilder.h"
#include "Updates.h"
#include "dialects/Net/Model.h"
#include "ferrule/Conversion/Passes.h"
#include "ferrule/Families/Schedules.h"
#include "ferrule/Support/Gpu.h"
#include "ferrule/Transforms/Fusions.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using plan::Phase;
using plan::Storage;

namespace ferrule {
#define GEN_PASS_DEF_NETTOPLAN
#include "ferrule/Conversion/Passes.h.inc"
} // namespace ferrule

namespace {

class PlanBuilder {
public:
  PlanBuilder(ModuleOp module, func::FuncOp model)
      : model(model), builder(OpBuilder::atBlockEnd(module.getBody())),
        program(plan::ProgramOp::create(builder, model.getLoc())),
        kernels(program) {
    builder.createBlock(&program.getRegion());
  }

  void build();

private:
  void declare(Value held, Storage storage, StringRef name = {},
               ElementsAttr value = {}) {
    lasting.map(held, addBuffer(builder, held.getLoc(), held.getType(), storage,
                                name, value));
  }
  void declareIterations(EnterOp loop);
  void declareLastingBuffers();
  void buildSequence(Phase phase, ValueRange results, ValueRange targets);

  func::FuncOp model;
  OpBuilder builder;
  plan::ProgramOp program;
  KernelTable kernels;
  IRMapping lasting;
  /// Outputs and updates stand apart, since what the prepare sequence needs of
  /// their values it must compute for itself.
  SmallVector<Value> outputs;
  SmallVector<Value> preparedValues;
};

} // namespace

/// A kernel that needs the number of the iteration gets a row of this table.
void PlanBuilder::declareIterations(EnterOp loop) {
  Value iteration = loop.getIteration();
  if (llvm::all_of(iteration.getUses(), [](OpOperand &use) {
        Operation *user = use.getOwner();
        auto inner = dyn_cast<EnterOp>(user);
        return use.getOperandNumber() + 1 == user->getNumOperands() &&
               (inner ? static_cast<bool>(inner.getWithin())
                      : isa<EachOp, LeaveOp>(user));
      }))
    return;
  SmallVector<int64_t> numbers;
  for (int64_t number : llvm::seq(static_cast<int64_t>(loop.getCount())))
    numbers.append({number, 0});
  RankedTensorType type = typeOf(iteration).clone({std::ssize(numbers) / 2, 2});
  lasting.map(iteration,
              addBuffer(builder, loop.getLoc(), type, Storage::Constant, {},
                        DenseElementsAttr::get(type, ArrayRef(numbers))));
}

static void nameAxes(Value buffer, ArrayAttr extents) {
  if (extents && !llvm::all_of(extents.getAsValueRange<StringAttr>(),
                               std::mem_fn(&StringRef::empty)))
    plan::getBuffer(buffer).setExtentsAttr(extents);
}

void PlanBuilder::declareLastingBuffers() {
  for (BlockArgument input : model.getArguments()) {
    declare(input, Storage::Input, getInputName(model, input.getArgNumber()));
    nameAxes(lasting.lookup(input), model.getArgAttrOfType<ArrayAttr>(
                                        input.getArgNumber(), dimsAttribute));
  }
  ValueRange results = model.front().back().getOperands();
  for (auto [number, output] :
       llvm::enumerate(results.take_front(countOutputs(model))))
    nameAxes(outputs.emplace_back(addBuffer(builder, output.getLoc(),
                                            output.getType(), Storage::Output,
                                            getOutputName(model, number))),
             model.getResultAttrOfType<ArrayAttr>(number, dimsAttribute));

  llvm::StringMap<Value> weights;
  auto getWeight = [&](StringRef name, Value like, bool isState) {
    Value &known = weights[name];
    if (!known) {
      plan::BufferOp buffer = addBuffer(builder, like.getLoc(), like.getType(),
                                        Storage::Weight, name);
      buffer.setChanging(isState);
      known = buffer;
    }
    return known;
  };
  for (Operation &op : model.front()) {
    if (StringRef name = getDeclaredName(&op); !name.empty()) {
      lasting.map(op.getResult(0),
                  getWeight(name, op.getResult(0), isa<StateOp>(op)));
    } else if (auto constant = dyn_cast<ConstantOp>(op)) {
      declare(constant, Storage::Constant, {}, constant.getValue());
    } else if (auto prepared = dyn_cast<PreparedOp>(op)) {
      Value input = prepared.getInput();
      if (!lasting.contains(input)) {
        declare(input, Storage::Prepared);
        preparedValues.push_back(input);
      }
      lasting.map(prepared.getResult(), lasting.lookup(input));
    } else if (auto loop = dyn_cast<EnterOp>(op)) {
      declareIterations(loop);
    }
  }
  for (unsigned number : llvm::seq(countOutputs(model), model.getNumResults()))
    outputs.push_back(
        getWeight(getUpdatedName(model, number), results[number], true));
}

void PlanBuilder::buildSequence(Phase phase, ValueRange results,
                                ValueRange targets) {
  auto sequence = plan::SequenceOp::create(builder, model.getLoc(), phase);
  sequence.getRegion().emplaceBlock();
  SequenceBuilder(sequence, model.front(), lasting, kernels)
      .build(results, targets);
}

void PlanBuilder::build() {
  declareLastingBuffers();
  buildSequence(Phase::Prepare, preparedValues,
                llvm::map_to_vector(preparedValues, [&](Value value) {
                  return lasting.lookup(value);
                }));
  buildSequence(Phase::Run, model.front().back().getOperands(), outputs);
}

/// Checks that the graph, with its loops written out, is not too large.
static LogicalResult verifyLength(plan::ProgramOp program) {
  double launches = 0;
  program.walk([&](plan::LaunchOp launch) {
    double iterations = 1;
    for (Operation *op = launch; (op = op->getParentOfType<plan::LoopOp>());)
      iterations *= cast<plan::LoopOp>(op).getCount();
    launches += iterations;
  });
  if (launches <= maxGraphNodes)
    return success();
  return emitError(program.getLoc(), "a run may have at most ")
         << maxGraphNodes << " launches, but with all iterations of its loops "
         << "this one has " << llvm::formatv("{0:f0}", launches).str();
}

/// Checks that `model` is as `--net-fuse` and `--tile-schedule` leave it.
static LogicalResult verifyFused(func::FuncOp model) {
  for (Operation &op : model.front().without_terminator()) {
    if (!isInMemory(op.getResult(0)) || isa<OverwriteOp, StoredOp>(op))
      return op.emitOpError("is not in a fusion; run --net-fuse first");
    auto fusion = dyn_cast<FusionOp>(op);
    if (fusion && failed(verifySchedule(fusion, *fusion.getBody(),
                                        fusion.getScheduleAttr())))
      return failure();
  }
  // Only a box keeps a kernel within a port that is smaller than its type.
  if (hasDims(model) && model.getArgAttrsAttr() &&
      !model.getOps<FusionOp>().empty() &&
      llvm::none_of(model.getOps<FusionOp>(),
                    [](FusionOp op) { return op->hasAttr(boxesAttribute); }))
    return emitError(model.getLoc(), "the fusions have no boxes; run "
                                     "--net-mark-work=store first");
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
    FailureOr<func::FuncOp> model =
        getModel(getOperation(), /*maxOps=*/SIZE_MAX);
    if (failed(model) || failed(verifyFused(*model)) ||
        failed(arrangeUpdates(*model)))
      return signalPassFailure();
    PlanBuilder(getOperation(), *model).build();
    model->erase();
    if (failed(verifyLength(*getOperation().getOps<plan::ProgramOp>().begin())))
      signalPassFailure();
  }
};
} // namespace
