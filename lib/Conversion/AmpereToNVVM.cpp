//===- AmpereToNVVM.cpp - The copies and products of warps, in PTX --------===//

#include "EvictFirst.h"
#include "InlinePTX.h"
#include "dialects/Net/Target.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;
using Emitter = ImplicitLocOpBuilder;

constexpr auto integer = ThreadLowering::integer;

static Operation *lowerCopy(CopyAsyncOp op, CopyAsyncOp::Adaptor operands,
                            Emitter &b) {
  Value condition = operands.getCondition();
  Value zero = integer(b, 0);
  Value from = ThreadLowering::getAddress(
      b, op.getSource().getType(), operands.getSource(),
      LLVM::SelectOp::create(b, condition, operands.getFrom(), zero));
  Value to = ThreadLowering::getAddress(b, op.getTarget().getType(),
                                        operands.getTarget(), operands.getTo());
  Value bytes =
      LLVM::SelectOp::create(b, condition, integer(b, vectorBytes), zero);
  if (Value policy = buildCachePolicy(b, op))
    return inlinePTX(
        b, nullptr,
        "cp.async.cg.shared.global.L2::cache_hint [$0], [$1], 16, $2, $3;",
        "l,l,r,l", {to, from, bytes, policy});
  return inlinePTX(b, nullptr, "cp.async.cg.shared.global [$0], [$1], 16, $2;",
                   "l,l,r", {to, from, bytes});
}

static Operation *lowerLoad(LoadMatricesOp op, LoadMatricesOp::Adaptor operands,
                            Emitter &b) {
  Type words = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, b.getI32Type()));
  Operation *load = inlinePTX(
      b, words,
      llvm::formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 {1}, [$4];",
                    op.getTransposed() ? ".trans" : "", listOperands(0, 4)),
      repeat("=r,", 4) + "l",
      ThreadLowering::getAddress(b, op.getBuffer().getType(),
                                 operands.getBuffer(), operands.getIndex()));
  return toVector(b, load->getResult(0)).getDefiningOp();
}

void ferrule::lowerThreadCopies(ThreadLowering &lowering) {
  lowering.on<CopyAsyncOp>(lowerCopy);
  lowering.on<CopyArriveOp>([](CopyArriveOp, auto operands, Emitter &b) {
    return inlinePTX(b, nullptr,
                     "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];", "l",
                     operands.getBarrier());
  });
  lowering.on<CopyWaitOp>([](CopyWaitOp, auto, Emitter &b) {
    return inlinePTX(b, "cp.async.wait_all;");
  });
}

void ferrule::lowerWarpMma(ThreadLowering &lowering, const Gpu &gpu) {
  lowering.on<LoadMatricesOp>(lowerLoad);
  lowering.on<MmaOp>([&](MmaOp op, auto operands, Emitter &b) {
    const MmaShape *shape = net::findMma(gpu, MmaScope::Warp, op.getElement());
    assert(shape && "the target check lets through only what the target has");
    Factors factors = op.getFactors();
    if (factors.lhs.isFloat(8))
      requirePTX84(op);
    return updateAccumulators(
        b, operands.getAccumulators(), op.getAccumulators().getType(),
        llvm::formatv("mma.sync.aligned.m{0}n{1}k{2}.row.col.{3}.{4}.{5}.{3} "
                      "{6}, {7}, {8}, {6};",
                      shape->m, shape->n, shape->k, nameSum(factors),
                      nameFactor(factors.lhs), nameFactor(factors.rhs),
                      listOperands(0, 4), listOperands(8, 4),
                      listOperands(12, 2)),
        operands.getWords());
  });
}
