//===- MarkLeads.cpp - Which work of a kernel a smaller size leaves out ---===//

#include "dialects/Net/Loops.h"
#include "ferrule/Analysis/DimFlow.h"
#include "ferrule/Transforms/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
#define GEN_PASS_DEF_NETMARKLEADS
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

namespace {

class LeadMarker {
public:
  explicit LeadMarker(const Dims &dims)
      : dims(dims), flow(llvm::map_to_vector(dims, std::mem_fn(&Dim::most))) {}
  void run(Block &model);

private:
  void follow(FusionOp fusion);
  void mark(Operation *op, const DimFlow::Work &work, int64_t firstSummed);

  const Dims &dims;
  DimFlow flow;
};

} // namespace

/// Along a dimension that is added up somewhere, zeros beyond the size must be
/// made like any other element. Only the sum itself can stop early.
void LeadMarker::mark(Operation *op, const DimFlow::Work &work,
                      int64_t firstSummed) {
  Shape leads(work.shape.size(), -1);
  for (Digit digit : work.digits)
    if (const Dim &dim = dims[digit.dim];
        digit.stride * dim.most == work.shape[digit.axis] &&
        dim.isSummed == (digit.axis >= firstSummed))
      leads[digit.axis] = digit.dim;
  op->setAttr(leadsAttribute, DenseI64ArrayAttr::get(op->getContext(), leads));
}

void LeadMarker::follow(FusionOp fusion) {
  Block &body = *fusion.getBody();
  for (auto [input, argument] :
       llvm::zip_equal(fusion.getInputs(), body.getArguments()))
    flow.set(argument, flow.get(input));
  for (Operation &op : body.without_terminator()) {
    DimFlow::Work work = flow.follow(&op);
    if (isAnchor(&op))
      mark(&op, work,
           isa<ContractOp>(op) ? rankOf(op.getResult(0)) : INT64_MAX);
    if (auto expand = dyn_cast<ExpandOp>(op)) {
      Digits digits;
      for (auto [axis, dim, extent] :
           llvm::enumerate(expand.getDims(), shapeOf(expand)))
        if (dim >= 0)
          digits.push_back(
              {dim, static_cast<int64_t>(axis), extent / dims[dim].most});
      flow.set(expand, digits);
    }
  }
  Operation &yield = body.back();
  Value first = yield.getOperand(0);
  mark(&yield, {Shape(shapeOf(first)), flow.get(first)}, INT64_MAX);
  for (auto [result, yielded] :
       llvm::zip_equal(fusion.getResults(), yield.getOperands()))
    flow.set(result, flow.get(yielded));
}

void LeadMarker::run(Block &model) {
  auto pass = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip_equal(from, to))
      flow.set(target, flow.get(source));
  };
  for (Operation &op : model)
    if (auto fusion = dyn_cast<FusionOp>(op))
      follow(fusion);
    else if (auto enter = dyn_cast<EnterOp>(op))
      pass(enter.getInputs(), enter.getCarried());
    else if (auto leave = dyn_cast<LeaveOp>(op))
      pass(leave.getInputs().drop_back(getStacked(leave).size()),
           leave.getResults().drop_back(getStacked(leave).size()));
}

namespace {
struct NetMarkLeads : ferrule::impl::NetMarkLeadsBase<NetMarkLeads> {
  void runOnOperation() override {
    if (Dims dims = getDims(getOperation()); !dims.empty())
      for (Block &block : getOperation())
        LeadMarker(dims).run(block);
  }
};
} // namespace
