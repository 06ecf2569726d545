//===- HopperToNVVM.cpp - TMA and the tensor cores, in PTX ----------------===//

#include "EvictFirst.h"
#include "InlinePTX.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;
using llvm::formatv;
using Emitter = ImplicitLocOpBuilder;

constexpr auto integer = ThreadLowering::integer;

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

/// The kernel's parameter that holds tensor map `number`.
static Value getMap(Operation *op, uint32_t number) {
  auto kernel = op->getParentOfType<LLVM::LLVMFuncOp>();
  unsigned first = 0;
  while (!kernel.getArgAttr(first, LLVM::LLVMDialect::getByValAttrName()))
    ++first;
  return kernel.getArgument(first + number);
}

static Operation *lowerLoad(BulkLoadOp op, BulkLoadOp::Adaptor operands,
                            Emitter &b) {
  size_t rank = op.getAt().size();
  size_t windowRank = op.getOffsets().size();
  SmallVector<Value> arguments{operands.getBuffer(), operands.getBarrier(),
                               getMap(op, op.getMap())};
  llvm::append_range(arguments, operands.getAt());
  for (Value offset : operands.getOffsets())
    arguments.push_back(LLVM::TruncOp::create(b, b.getI16Type(), offset));

  Value policy = buildCachePolicy(b, op);
  bool isMulticast = op.getBlocks() > 1;
  std::string text =
      formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global.{1}.mbarrier::"
              "complete_tx::bytes{2}{3} [$0], [$2, {4}], [$1]",
              rank, windowRank > 0 ? "im2col" : "tile",
              isMulticast ? ".multicast::cluster" : "",
              policy ? ".L2::cache_hint" : "", listOperands(3, rank));
  if (windowRank > 0)
    text += ", " + listOperands(3 + rank, windowRank);
  if (isMulticast)
    text += ", " + std::to_string((1 << op.getBlocks()) - 1);
  if (policy) {
    text += ", $" + std::to_string(arguments.size());
    arguments.push_back(policy);
  }
  return inlinePTX(b, nullptr, text + ";",
                   "l,l,l" + repeat(",r", rank) + repeat(",h", windowRank) +
                       (policy ? ",l" : ""),
                   arguments);
}

static Operation *lowerStore(BulkStoreOp op, BulkStoreOp::Adaptor operands,
                             Emitter &b) {
  size_t rank = op.getAt().size();
  SmallVector<Value> arguments{operands.getBuffer(), getMap(op, op.getMap())};
  llvm::append_range(arguments, operands.getAt());
  inlinePTX(b, nullptr,
            formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.tile.bulk_"
                    "group [$1, {1}], [$0];",
                    rank, listOperands(2, rank)),
            "l,l" + repeat(",r", rank), arguments);
  return inlinePTX(b, "cp.async.bulk.commit_group;");
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

/// Addresses and distances count 16 bytes. Groups of eight lines are adjacent.
static Value describeMatrix(Emitter &b, Value start, uint32_t swizzle,
                            uint32_t panel) {
  assert((swizzle == 32 || swizzle == 64 || swizzle == 128) &&
         "a descriptor has no mode for this swizzle");
  uint64_t mode = 8 - llvm::Log2_32(swizzle);
  uint64_t high = mode << 30 | 8 * swizzle / 16;
  auto wide = [&](uint64_t value) -> Value {
    return LLVM::ConstantOp::create(b, b.getI64Type(),
                                    static_cast<int64_t>(value));
  };
  // Matrices a constant distance apart share the rest of the arithmetic.
  APInt distance(32, 0);
  auto element = start.getDefiningOp<LLVM::GEPOp>();
  if (element && llvm::hasSingleElement(element.getDynamicIndices()) &&
      matchPattern(element.getDynamicIndices().front(),
                   m_ConstantInt(&distance))) {
    distance *= net::bytesOf(element.getElemType());
    start = element.getBase();
  }
  // In a cluster, an address also says whose shared memory it is.
  Value low = LLVM::PtrToIntOp::create(b, b.getI32Type(), start);
  low = LLVM::AndOp::create(b, low, integer(b, 0x3ffff));
  low = LLVM::LShrOp::create(b, low, integer(b, 4));
  low = LLVM::AddOp::create(b, low,
                            integer(b, distance.getSExtValue() / 16 +
                                           (std::max(panel / 16, 1U) << 16)));
  return LLVM::OrOp::create(b, LLVM::ZExtOp::create(b, b.getI64Type(), low),
                            wide(high << 32));
}

/// `lhs` is a descriptor or four words. `panels` are those of the shared
/// operands.
template <typename Op>
static Operation *buildWgmma(Op op, typename Op::Adaptor operands, Emitter &b,
                             ValueRange lhs, ArrayRef<uint32_t> panels) {
  Factors factors = op.getFactors();
  if (factors.lhs.isInteger() && factors.lhs != factors.rhs)
    requirePTX84(op);
  size_t count = op.getAccumulators().getType().getNumElements();
  size_t first = op.getOverwrites() ? count : 2 * count;
  std::string text = formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {5}, {6}, ${7}, "
      "{8}",
      2 * count, wgmmaDepthBytes / net::bytesOf(factors.rhs), nameSum(factors),
      nameFactor(factors.lhs), nameFactor(factors.rhs), listOperands(0, count),
      lhs.size() > 1 ? listOperands(first, lhs.size())
                     : "$" + std::to_string(first),
      first + lhs.size(), op.getOverwrites() ? 0 : 1);
  // Floats have a sign for each operand, and 16-bit ones may be transposed.
  if (!factors.rhs.isInteger())
    text += ", 1, 1";
  if (factors.rhs.isFloat(16))
    for (uint32_t panel : panels)
      text += panel != 0 ? ", 1" : ", 0";
  SmallVector<Value> others(lhs);
  others.push_back(describeMatrix(b, operands.getRhs(), op.getRhsSwizzle(),
                                  op.getRhsPanel()));
  return updateAccumulators(b, operands.getAccumulators(),
                            op.getAccumulators().getType(), text + ";", others,
                            op.getOverwrites());
}

/// Naming the accumulators keeps LLVM from moving their other uses across the
/// instruction.
template <typename Op>
static Operation *handOver(Op op, typename Op::Adaptor operands, Emitter &b,
                           const Twine &text) {
  if (!op.getAccumulators())
    return inlinePTX(b, text);
  return updateAccumulators(b, operands.getAccumulators(),
                            op.getAccumulators().getType(), text);
}

void ferrule::lowerBulkCopies(ThreadLowering &lowering) {
  lowering.on<AsyncFenceOp>([](AsyncFenceOp, auto, Emitter &b) {
    return inlinePTX(b, "fence.proxy.async.shared::cta;");
  });
  lowering.on<PrefetchMapOp>([](PrefetchMapOp op, auto, Emitter &b) {
    return inlinePTX(b, nullptr, "prefetch.tensormap [$0];", "l",
                     getMap(op, op.getMap()));
  });
  lowering.on<BulkLoadOp>(lowerLoad);
  lowering.on<BulkStoreOp>(lowerStore);
  lowering.on<BulkSendOp>([](BulkSendOp op, auto operands, Emitter &b) {
    return inlinePTX(
        b, nullptr,
        formatv("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_"
                "tx::bytes [$1], [$0], {0}, [$2];",
                op.getBytes()),
        "l,l,l", operands.getOperands());
  });
  lowering.on<BulkWaitOp>([](BulkWaitOp op, auto, Emitter &b) {
    return inlinePTX(
        b, formatv("cp.async.bulk.wait_group.read {0};", op.getPending()));
  });
}

void ferrule::lowerWarpgroupOps(ThreadLowering &lowering) {
  lowering.on<SetRegistersOp>([](SetRegistersOp op, auto, Emitter &b) {
    return inlinePTX(b, formatv("setmaxnreg.{0}.sync.aligned.u32 {1};",
                                op.getGrow() ? "inc" : "dec", op.getCount()));
  });
  lowering.on<WgmmaOp>([](WgmmaOp op, auto operands, Emitter &b) {
    return buildWgmma(op, operands, b,
                      describeMatrix(b, operands.getLhs(), op.getLhsSwizzle(),
                                     op.getLhsPanel()),
                      {op.getLhsPanel(), op.getRhsPanel()});
  });
  lowering.on<WgmmaRegistersOp>([](WgmmaRegistersOp op, auto operands,
                                   Emitter &b) {
    return buildWgmma(op, operands, b, operands.getWords(), op.getRhsPanel());
  });
  lowering.on<WgmmaCommitOp>([](WgmmaCommitOp, auto, Emitter &b) {
    return inlinePTX(b, "wgmma.commit_group.sync.aligned;");
  });
  lowering.on<WgmmaFenceOp>([](WgmmaFenceOp op, auto operands, Emitter &b) {
    return handOver(op, operands, b, "wgmma.fence.sync.aligned;");
  });
  lowering.on<WgmmaWaitOp>([](WgmmaWaitOp op, auto operands, Emitter &b) {
    return handOver(
        op, operands, b,
        formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()));
  });
}
