//===- TileToNVVM.cpp - Hardware ops for the GPU --------------------------===//

#include "ByteConversions.h"
#include "EvictFirst.h"
#include "InlinePTX.h"
#include "PackedRelu.h"
#include "TargetCheck.h"
#include "ferrule/Conversion/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILETONVVM
#include "ferrule/Conversion/Passes.h.inc"
} // namespace ferrule

using Emitter = ImplicitLocOpBuilder;

/// All shared memory is one dynamic array, which the launch sizes.
constexpr llvm::StringLiteral sharedSymbol = "shared_memory";

constexpr auto integer = ThreadLowering::integer;

static Operation *shuffle(Emitter &b, NVVM::ShflKind kind, Value value,
                          int64_t lane) {
  Value wholeWarp = integer(b, -1);
  Value source = integer(b, lane);
  return NVVM::ShflOp::create(b, value.getType(), wholeWarp, value, source,
                              integer(b, warpSize - 1), kind, nullptr);
}

static void lowerIds(ThreadLowering &lowering, const Gpu &gpu) {
  lowering.on<ThreadIdOp>([](ThreadIdOp, auto, Emitter &b) {
    return NVVM::ThreadIdXOp::create(b, b.getI32Type());
  });
  lowering.on<BlockIdOp>([](BlockIdOp, auto, Emitter &b) {
    return NVVM::BlockIdXOp::create(b, b.getI32Type());
  });
  lowering.on<GridSizeOp>([](GridSizeOp, auto, Emitter &b) {
    return NVVM::GridDimXOp::create(b, b.getI32Type());
  });
  lowering.on<SizeOp>([](SizeOp op, auto, Emitter &b) {
    auto parameters = op->getParentOfType<LLVM::LLVMFuncOp>().getArguments();
    const auto *sizes = llvm::find_if(parameters, [](Value parameter) {
      return parameter.getType().isInteger();
    });
    return LLVM::FreezeOp::create(b, sizes[op.getDim()]);
  });
  lowering.on<WarpIdOp>([](WarpIdOp, auto, Emitter &b) {
    Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
    Value warp = LLVM::UDivOp::create(b, thread, integer(b, warpSize));
    return shuffle(b, NVVM::ShflKind::idx, warp, 0);
  });
  lowering.on<ElectOp>([&](ElectOp, auto, Emitter &b) -> Operation * {
    if (!gpu.has(Feature::Elect)) {
      Value lane = NVVM::LaneIdOp::create(b, b.getI32Type());
      return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, lane,
                                  integer(b, 0));
    }
    return NVVM::ElectSyncOp::create(b, b.getI1Type(), Value());
  });
}

/// LLVM would branch around such a load, and keep it from overlapping others.
static Operation *loadIf(Emitter &b, Type type, Value address,
                         Value condition) {
  unsigned bytes = ThreadLowering::getAlignment(type);
  unsigned count = std::max(bytes / 4, 1U);
  Type word = b.getIntegerType(bytes / count * 8);
  std::string bits = ".b" + std::to_string(word.getIntOrFloatBitWidth());
  std::string text;
  for (unsigned number : llvm::seq(count))
    text += llvm::formatv("mov{0} ${1}, 0; ", bits, number);
  text += llvm::formatv("@${0} ld.global{1}{2} {3}, [${4}];", count + 1,
                        count > 1 ? ".v" + std::to_string(count) : "", bits,
                        listOperands(0, count), count);
  Type words = count > 1 ? LLVM::LLVMStructType::getLiteral(
                               b.getContext(), SmallVector<Type>(count, word))
                         : word;
  Value loaded = inlinePTX(b, words, text,
                           repeat(bytes > 2 ? "=r," : "=h,", count) + "l,b",
                           {address, condition})
                     ->getResult(0);
  return LLVM::BitcastOp::create(b, type,
                                 count > 1 ? toVector(b, loaded) : loaded);
}

/// LLVM's own loads take no cache policy. This one is of 16 invariant bytes.
static Operation *loadWithPolicy(Emitter &b, Type type, Value address,
                                 Value policy) {
  Type words = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(4, b.getI32Type()));
  Operation *load = inlinePTX(b, words,
                              "ld.global.nc.L2::cache_hint.v4.b32 " +
                                  listOperands(0, 4) + ", [$4], $5;",
                              repeat("=r,", 4) + "l,l", {address, policy});
  return LLVM::BitcastOp::create(b, type, toVector(b, load->getResult(0)));
}

static void lowerMemory(ThreadLowering &lowering) {
  lowering.on<SharedOp>([&](SharedOp op, auto, Emitter &b) {
    Type pointer = lowering.convert(op.getType());
    Value base = LLVM::AddressOfOp::create(b, pointer, sharedSymbol);
    return LLVM::GEPOp::create(b, pointer, b.getI8Type(), base,
                               ValueRange(integer(b, op.getOffset())));
  });
  lowering.on<ClusterMapOp>([&](ClusterMapOp op, auto operands, Emitter &b) {
    return NVVM::MapaOp::create(b, lowering.convert(op.getType()),
                                operands.getBuffer(), operands.getRank());
  });

  auto addressOf = [](auto op, auto operands, Emitter &b) {
    return ThreadLowering::getAddress(
        b, op.getBuffer().getType(), operands.getBuffer(), operands.getIndex());
  };
  auto slice = [=](auto op, auto operands, Emitter &b) {
    return addressOf(op, operands, b).getDefiningOp();
  };
  lowering.on<SliceOp>(slice);
  lowering.on<FarSliceOp>(slice);
  lowering.on<LoadOp>(
      [=, &lowering](LoadOp op, auto operands, Emitter &b) -> Operation * {
        if (Value policy = buildCachePolicy(b, op))
          return loadWithPolicy(b, lowering.convert(op.getType()),
                                addressOf(op, operands, b), policy);
        return LLVM::LoadOp::create(
            b, lowering.convert(op.getType()), addressOf(op, operands, b),
            ThreadLowering::getAlignment(op.getType()),
            /*isVolatile=*/false, /*isNonTemporal=*/false, op.getInvariant());
      });
  lowering.on<LoadIfOp>([=](LoadIfOp op, auto operands, Emitter &b) {
    return loadIf(b, op.getType(), addressOf(op, operands, b),
                  operands.getCondition());
  });
  lowering.on<PrefetchOp>([=](PrefetchOp op, auto operands, Emitter &b) {
    return inlinePTX(b, nullptr, "prefetch.global.L2 [$0];", "l",
                     addressOf(op, operands, b));
  });
  lowering.on<StoreOp>([=](StoreOp op, auto operands, Emitter &b) {
    Value value = operands.getValue();
    return LLVM::StoreOp::create(b, value, addressOf(op, operands, b),
                                 ThreadLowering::getAlignment(value.getType()));
  });
  // LLVM's own atomics do not carry an ordering into PTX.
  lowering.on<TicketOp>([=](TicketOp op, auto operands, Emitter &b) {
    Value counter = addressOf(op, operands, b);
    return inlinePTX(b, b.getI32Type(),
                     "atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;", "=r,l,r",
                     {counter, integer(b, op.getCount() - 1)});
  });
  lowering.on<StoreAsyncOp>([=](StoreAsyncOp op, auto operands, Emitter &b) {
    return inlinePTX(
        b, nullptr,
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 "
        "[$0], $1, [$2];",
        "l,f,l",
        {addressOf(op, operands, b), operands.getValue(),
         operands.getBarrier()});
  });
}

/// An instruction from one f32 to another, with no other effect.
static Operation *applyInstruction(Emitter &b, const Twine &name,
                                   Value operand) {
  return applyInstruction(b, b.getF32Type(), name + " $0, $1;", "=f,f", operand)
      .getDefiningOp();
}

static void lowerRounding(ThreadLowering &lowering, const Gpu &gpu) {
  // Both keep NaN. `rn` is one machine instruction, where `rna` takes several.
  lowering.on<RoundToTF32Op>([&](RoundToTF32Op, auto operands, Emitter &b) {
    return applyInstruction(b,
                            gpu.has(Feature::RoundToEvenTF32)
                                ? "cvt.rn.tf32.f32"
                                : "cvt.rna.tf32.f32",
                            operands.getValue());
  });
}

/// `quickExp2` and `quickReciprocal`. Unless subnormal numbers are flushed,
/// each takes several more instructions.
static void selectApproximations(ModuleOp module) {
  using arith::FastMathFlags;
  auto replace = [](Operation *op, StringRef instruction) {
    Emitter b(op->getLoc(), op);
    op->replaceAllUsesWith(
        applyInstruction(b, instruction, op->getOperands().back()));
    op->erase();
  };
  module.walk([&](math::Exp2Op op) {
    if (op.getFastmath() == FastMathFlags::afn)
      replace(op, "ex2.approx.ftz.f32");
  });
  module.walk([&](arith::DivFOp op) {
    if (op.getFastmath() == (FastMathFlags::afn | FastMathFlags::arcp) &&
        matchPattern(op.getLhs(), m_OneFloat()))
      replace(op, "rcp.approx.ftz.f32");
  });
}

static void lowerTransactionBarriers(ThreadLowering &lowering, const Gpu &gpu) {
  lowering.on<MbarrierInitOp>(
      [&](MbarrierInitOp op, auto operands, Emitter &b) {
        Operation *init = NVVM::MBarrierInitOp::create(
            b, operands.getBarrier(), integer(b, op.getCount()), Value());
        return gpu.has(Feature::TransactionBarriers)
                   ? NVVM::FenceMbarrierInitOp::create(b)
                   : init;
      });
  lowering.on<MbarrierExpectOp>([](MbarrierExpectOp op, auto operands,
                                   Emitter &b) {
    return inlinePTX(b, nullptr,
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
                     "l,r", {operands.getBarrier(), integer(b, op.getBytes())});
  });
  lowering.on<MbarrierAnnounceOp>([](MbarrierAnnounceOp op, auto operands,
                                     Emitter &b) {
    return inlinePTX(b, nullptr, "mbarrier.expect_tx.shared::cta.b64 [$0], $1;",
                     "l,r", {operands.getBarrier(), integer(b, op.getBytes())});
  });
  lowering.on<MbarrierArriveOp>(
      [](MbarrierArriveOp op, auto operands, Emitter &b) {
        bool isOwn = op.getBarrier().getType().getMemorySpaceAsInt() == Shared;
        return inlinePTX(b, nullptr,
                         Twine("mbarrier.arrive.shared") +
                             (isOwn ? "" : "::cluster") + ".b64 _, [$0];",
                         "l", operands.getBarrier());
      });
  lowering.on<MbarrierWaitOp>(
      [&](MbarrierWaitOp op, auto operands, Emitter &b) {
        std::string test = gpu.has(Feature::TransactionBarriers)
                               ? std::string("try_wait.parity.acquire.") +
                                     (op.getCluster() ? "cluster" : "cta")
                               : "test_wait.parity";
        return inlinePTX(b, nullptr,
                         "{ .reg .pred done; again: mbarrier." + test +
                             ".shared.b64 done, [$0], $1; @!done bra again; }",
                         "l,r", operands.getOperands());
      });
}

static void lowerSynchronization(ThreadLowering &lowering) {
  lowering.on<ShuffleOp>([](ShuffleOp op, auto operands, Emitter &b) {
    return shuffle(b, NVVM::ShflKind::bfly, operands.getValue(), op.getMask());
  });
  lowering.on<BarrierOp>(
      [](BarrierOp, auto, Emitter &b) { return NVVM::Barrier0Op::create(b); });
  lowering.on<WarpBarrierOp>([](WarpBarrierOp, auto, Emitter &b) {
    return NVVM::SyncWarpOp::create(b, integer(b, -1));
  });
  lowering.on<GroupBarrierOp>([](GroupBarrierOp op, auto operands, Emitter &b) {
    return inlinePTX(b, nullptr, "bar.sync $0, " + Twine(op.getThreads()) + ";",
                     "r", operands.getId());
  });
  lowering.on<ClusterArriveOp>([](ClusterArriveOp, auto, Emitter &b) {
    return NVVM::ClusterArriveRelaxedOp::create(b, b.getUnitAttr());
  });
  lowering.on<ClusterWaitOp>([](ClusterWaitOp, auto, Emitter &b) {
    return NVVM::ClusterWaitOp::create(b, b.getUnitAttr());
  });
  // ptxas moves loads and arithmetic across barriers, but nothing across this
  // signal to a profiler's counter, which has no other effect.
  lowering.on<PinOp>(
      [](PinOp, auto, Emitter &b) { return inlinePTX(b, "pmevent 15;"); });
  lowering.on<GridWaitOp>([](GridWaitOp, auto, Emitter &b) {
    return NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  });
  lowering.on<GridTriggerOp>([](GridTriggerOp, auto, Emitter &b) {
    return NVVM::GriddepcontrolOp::create(
        b, NVVM::GridDepActionKind::launch_dependents);
  });
}

static SmallVector<Value> declareKernel(FuncOp func, Emitter &b) {
  using NVVM::NVVMDialect;
  SmallVector<Type> parameters(
      func.getBody()->getNumArguments(),
      LLVM::LLVMPointerType::get(b.getContext(), Global));
  size_t bufferCount = parameters.size();
  parameters.append(func.getTensorMaps().size(),
                    LLVM::LLVMPointerType::get(b.getContext()));
  size_t mapsEnd = parameters.size();
  parameters.append(func.getSizes(), b.getI32Type());
  auto kernel = LLVM::LLVMFuncOp::create(
      b, func.getSymName(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  parameters));
  auto alongX = [&](uint32_t size) {
    return b.getDenseI32ArrayAttr({static_cast<int32_t>(size), 1, 1});
  };
  kernel->setAttr(NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel->setAttr(NVVMDialect::getReqntidAttrName(), alongX(func.getThreads()));
  // Without this, ptxas gives up loads in flight, and even spills, to fit more
  // blocks on a multiprocessor.
  kernel->setAttr(
      NVVMDialect::getMinctasmAttrName(),
      b.getI32IntegerAttr(static_cast<int32_t>(func.getResident())));
  if (func.getCluster() > 1)
    kernel->setAttr(NVVMDialect::getClusterDimAttrName(),
                    alongX(func.getCluster()));
  // LLVM takes the read-only cache for such an argument, and may move its loads
  // above the wait. So no other may be marked, even if this kernel only reads
  // it.
  auto isInvariantLoad = [](Operation *user) {
    return isa<LoadOp>(user) && cast<LoadOp>(user).getInvariant();
  };
  for (BlockArgument buffer : func.getBody()->getArguments())
    if (llvm::any_of(buffer.getUsers(), isInvariantLoad) &&
        llvm::all_of(buffer.getUsers(), [&](Operation *user) {
          return isInvariantLoad(user) || isa<CopyAsyncOp>(user);
        }))
      for (StringRef promise : {LLVM::LLVMDialect::getNoAliasAttrName(),
                                LLVM::LLVMDialect::getReadonlyAttrName()})
        kernel.setArgAttr(buffer.getArgNumber(), promise, b.getUnitAttr());
  // A tensor map is passed by value, and used where it lies.
  for (size_t map : llvm::seq(bufferCount, mapsEnd))
    kernel.setArgAttrs(
        map, {b.getNamedAttr(
                  LLVM::LLVMDialect::getByValAttrName(),
                  TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128))),
              b.getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                             b.getI64IntegerAttr(64)),
              b.getNamedAttr(NVVMDialect::getGridConstantAttrName(),
                             b.getUnitAttr())});

  b.setInsertionPointToStart(kernel.addEntryBlock(b));
  return llvm::to_vector_of<Value>(
      kernel.getArguments().take_front(bufferCount));
}

namespace {
struct TileToNVVM : ferrule::impl::TileToNVVMBase<TileToNVVM> {
  void getDependentDialects(DialectRegistry &registry) const override {
    ThreadLowering::getDependentDialects(registry);
    registry.insert<NVVM::NVVMDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkInstructions(module)) || failed(checkLaunchLimits(module)))
      return signalPassFailure();
    auto b = Emitter::atBlockBegin(module.getLoc(), module.getBody());
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                           /*isConstant=*/false, LLVM::Linkage::External,
                           sharedSymbol, Attribute(),
                           /*alignment=*/8 * swizzleBytes, Shared);

    markEvictFirst(module);
    selectByteConversions(module);
    foldReluIntoRounding(module);
    selectApproximations(module);
    ThreadLowering lowering(module, /*keepsSpaces=*/true);
    const Gpu &gpu = net::getTarget(module);
    lowerIds(lowering, gpu);
    lowerRounding(lowering, gpu);
    lowerMemory(lowering);
    lowerSynchronization(lowering);
    lowerTransactionBarriers(lowering, gpu);
    lowerThreadCopies(lowering);
    lowerWarpMma(lowering, gpu);
    lowerBulkCopies(lowering);
    lowerWarpgroupOps(lowering);
    if (failed(lowering.run(declareKernel)))
      signalPassFailure();
  }
};
} // namespace
