//===- FlattenLoops.cpp - Loops with regions into loops without -----------===//

#include "dialects/Net/Loops.h"
#include "ferrule/Transforms/Passes.h"
#include "ferrule/Transforms/TensorBuilder.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETFLATTENLOOPS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

/// Moves the body out, and returns the value that numbers its iterations. Null
/// if no iteration changes anything.
static Value flatten(LoopOp loop, Value within, uint64_t id) {
  Block &body = *loop.getBody();
  Operation *yield = body.getTerminator();
  SmallVector<unsigned> changing;
  for (auto [number, start] : llvm::enumerate(loop.getInputs())) {
    Value carried = body.getArgument(number + 1);
    if (yield->getOperand(number) != carried) {
      changing.push_back(number);
      continue;
    }
    carried.replaceAllUsesWith(start);
    loop.getResult(number).replaceAllUsesWith(start);
  }
  SmallVector<OpResult> stacks = llvm::filter_to_vector(
      loop.getResults().drop_front(loop.getInputs().size()),
      [](Value stack) { return !stack.use_empty(); });
  if (changing.empty() && stacks.empty())
    return nullptr;

  auto pick = [&](ValueRange values) {
    return llvm::map_to_vector(changing,
                               [&](unsigned number) { return values[number]; });
  };
  IRRewriter rewriter(loop);
  SmallVector<Value> starts = pick(loop.getInputs());
  TypeRange types(ValueRange{starts});
  auto enter =
      EnterOp::create(rewriter, loop.getLoc(), body.getArgument(0).getType(),
                      types, starts, within, loop.getCount(), id);
  rewriter.replaceAllUsesWith(body.getArgument(0), enter.getIteration());
  rewriter.replaceAllUsesWith(pick(body.getArguments().drop_front()),
                              enter.getCarried());
  loop->getBlock()->getOperations().splice(loop->getIterator(),
                                           body.getOperations(), body.begin(),
                                           yield->getIterator());
  SmallVector<Value> given = pick(yield->getOperands());
  SmallVector<Type> results(types);
  for (OpResult stack : stacks) {
    given.push_back(yield->getOperand(stack.getResultNumber()));
    results.push_back(getTableType(enter, typeOf(given.back())));
  }
  auto leave = LeaveOp::create(rewriter, loop.getLoc(), results, given,
                               enter.getIteration());
  rewriter.replaceAllUsesWith(pick(loop.getResults()),
                              leave.getResults().drop_back(stacks.size()));
  TensorBuilder b(loop);
  for (auto [stack, row] : llvm::zip_equal(stacks, getStacked(leave))) {
    Value table = leave.getResult(row.getOperandNumber());
    stack.replaceAllUsesWith(
        b.reshape(b.slice(table, 1, 0, sizeOf(row.get())), shapeOf(stack)));
  }
  return enter.getIteration();
}

namespace {
struct NetFlattenLoops : ferrule::impl::NetFlattenLoopsBase<NetFlattenLoops> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    uint64_t id = 0;
    for (EnterOp enter : getOperation().getOps<EnterOp>())
      id = std::max(id, enter.getId() + 1);

    // Each loop with the iteration of the one around it, outermost first.
    SmallVector<std::pair<LoopOp, Value>> work;
    for (LoopOp loop : getOperation().getOps<LoopOp>())
      work.emplace_back(loop, nullptr);
    for (size_t next = 0; next < work.size(); ++next) {
      auto [loop, within] = work[next];
      auto inner = llvm::to_vector(loop.getOps<LoopOp>());
      if (Value iteration = flatten(loop, within, id++))
        for (LoopOp each : inner)
          work.emplace_back(each, iteration);
      loop.erase();
    }
  }
};
} // namespace
