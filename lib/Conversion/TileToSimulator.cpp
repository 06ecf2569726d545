//===- TileToSimulator.cpp - Hardware ops as calls into the simulator -----===//

#include "TargetCheck.h"
#include "ThreadLowering.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Conversion/Passes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

namespace ferrule {
#define GEN_PASS_DEF_TILETOSIMULATOR
#include "ferrule/Conversion/Passes.h.inc"
} // namespace ferrule

using Emitter = ImplicitLocOpBuilder;

constexpr auto integer = ThreadLowering::integer;

static SmallVector<Value> declareThread(FuncOp func, Emitter &b) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  auto thread = LLVM::LLVMFuncOp::create(
      b, func.getSymName(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  pointer));
  b.setInsertionPointToStart(thread.addEntryBlock(b));
  SmallVector<Value> buffers;
  for (BlockArgument buffer : func.getBody()->getArguments()) {
    Value slot =
        LLVM::GEPOp::create(b, pointer, pointer, thread.getArgument(0),
                            ValueRange(integer(b, buffer.getArgNumber())));
    buffers.push_back(LLVM::LoadOp::create(b, pointer, slot));
  }
  return buffers;
}

static Value describeType(Emitter &b, Type element) {
  return integer(b, llvm::to_underlying(toDType(element)));
}

/// The left factor's type is in the low byte, and above it are the bits in
/// which the right one's differs.
static Value describeTypes(Emitter &b, Type lhs, Type rhs) {
  int64_t left = llvm::to_underlying(toDType(lhs));
  return integer(b, left | (left ^ llvm::to_underlying(toDType(rhs))) << 8);
}

namespace {

class SimulatorLowering : public ThreadLowering {
public:
  explicit SimulatorLowering(ModuleOp module)
      : ThreadLowering(module, /*keepsSpaces=*/false), module(module) {
    emulateAll<SizeOp, ThreadIdOp, BlockIdOp, GridSizeOp, WarpIdOp, ElectOp,
               SharedOp, ClusterMapOp, TicketOp, MbarrierInitOp, GridWaitOp,
               GridTriggerOp, AsyncFenceOp, PrefetchMapOp, RoundToTF32Op,
               BulkWaitOp, WgmmaCommitOp, CopyWaitOp>(
        /*withSource=*/false);
    emulateAll<ShuffleOp, BarrierOp, WarpBarrierOp, GroupBarrierOp,
               ClusterArriveOp, ClusterWaitOp, MbarrierArriveOp,
               MbarrierExpectOp, MbarrierAnnounceOp, MbarrierWaitOp,
               SetRegistersOp, CopyArriveOp>(
        /*withSource=*/true);
    lowerAsynchronousOps();
    lowerWarpOps();
    lowerAccesses();
    lowerConversions();
  }

private:
  Operation *emulate(Emitter &b, const Twine &name, Type result,
                     ValueRange arguments) {
    return call(b, ("ferrule_sim_" + name).str(), result, arguments);
  }

  /// Each of `Ops` calls the function of its name, with its operands, its
  /// integer attributes and, if it can go wrong, its source.
  template <typename... Ops>
  void emulateAll(bool withSource) {
    auto lower = [this, withSource](Operation *op, auto operands, Emitter &b) {
      SmallVector<Value> arguments = operands.getOperands();
      for (NamedAttribute attribute : op->getAttrDictionary())
        if (auto number = dyn_cast<IntegerAttr>(attribute.getValue()))
          arguments.push_back(integer(b, number.getInt()));
      if (withSource)
        arguments.push_back(describeSource(b));
      Type result = op->getNumResults() == 0
                        ? Type()
                        : convert(op->getResult(0).getType());
      return emulate(b, op->getName().stripDialect(), result, arguments);
    };
    (on<Ops>(lower), ...);
  }

  /// A C string that says which op of the model `b` is building for.
  Value describeSource(Emitter &b) {
    LLVM::GlobalOp &global = sources[b.getLoc()];
    if (!global) {
      std::string text = describe(b.getLoc()) + '\0';
      auto atTop = Emitter::atBlockBegin(b.getLoc(), module.getBody());
      global = LLVM::GlobalOp::create(
          atTop, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
          /*isConstant=*/true, LLVM::Linkage::Private,
          "source." + std::to_string(sources.size()), b.getStringAttr(text));
    }
    return LLVM::AddressOfOp::create(b, global);
  }

  void checkAccess(Value index, int64_t width, int64_t size, Emitter &b) {
    Type wide = b.getI64Type();
    if (index.getType() != wide)
      index = LLVM::SExtOp::create(b, wide, index);
    emulate(b, "access", nullptr,
            {index, integer(b, width), LLVM::ConstantOp::create(b, wide, size),
             describeSource(b)});
  }

  Value getCheckedAddress(MemRefType type, Value buffer, Value index,
                          Type access, Emitter &b) {
    checkAccess(index, getWidth(access), type.getNumElements(), b);
    return getAddress(b, type, buffer, index);
  }

  template <typename Op>
  Value getCheckedAddress(Op op, Op::Adaptor operands, Type access,
                          Emitter &b) {
    return getCheckedAddress(op.getBuffer().getType(), operands.getBuffer(),
                             operands.getIndex(), access, b);
  }

  /// The simulator keeps track of which accesses a fence has followed.
  template <typename Op>
  void noteAccess(Op op, Value address, Emitter &b) {
    if (op.getBuffer().getType().getMemorySpace() ==
        b.getI64IntegerAttr(Shared))
      emulate(b, "shared_" + op->getName().stripDialect(), nullptr, address);
  }

  void lowerAccesses() {
    on<LoadOp>([this](LoadOp op, auto operands, Emitter &b) {
      Value address = getCheckedAddress(op, operands, op.getType(), b);
      noteAccess(op, address, b);
      return LLVM::LoadOp::create(b, convert(op.getType()), address,
                                  getAlignment(op.getType()));
    });
    on<LoadIfOp>([this](LoadIfOp op, auto operands, Emitter &b) {
      Type type = convert(op.getType());
      Value index = LLVM::SelectOp::create(b, operands.getCondition(),
                                           operands.getIndex(), integer(b, 0));
      Value loaded = LLVM::LoadOp::create(
          b, type,
          getCheckedAddress(op.getBuffer().getType(), operands.getBuffer(),
                            index, op.getType(), b),
          getAlignment(op.getType()));
      return LLVM::SelectOp::create(b, operands.getCondition(), loaded,
                                    LLVM::ZeroOp::create(b, type));
    });
    on<PinOp>([](PinOp, auto, Emitter &) -> Operation * { return nullptr; });
    on<PrefetchOp>([this](PrefetchOp op, auto operands, Emitter &b) {
      return emulate(b, "prefetch", nullptr,
                     getCheckedAddress(op, operands, b.getF32Type(), b));
    });
    on<StoreAsyncOp>([this](StoreAsyncOp op, auto operands, Emitter &b) {
      return emulate(b, "store_async", nullptr,
                     {getCheckedAddress(op, operands, b.getF32Type(), b),
                      operands.getValue(), operands.getBarrier(),
                      describeSource(b)});
    });
    on<StoreOp>([this](StoreOp op, auto operands, Emitter &b) {
      Type type = op.getValue().getType();
      Value address = getCheckedAddress(op, operands, type, b);
      noteAccess(op, address, b);
      return LLVM::StoreOp::create(b, operands.getValue(), address,
                                   getAlignment(type));
    });
    auto slice = [this](auto op, auto operands, Emitter &b) {
      MemRefType type = op.getBuffer().getType();
      int64_t starts =
          type.getNumElements() - op.getType().getNumElements() + 1;
      checkAccess(operands.getIndex(), 1, starts, b);
      return getAddress(b, type, operands.getBuffer(), operands.getIndex())
          .getDefiningOp();
    };
    on<SliceOp>(slice);
    on<FarSliceOp>(slice);
  }

  /// Appends `values` to `arguments`, and zeros to make up `count`.
  static void appendPadded(Emitter &b, SmallVector<Value> &arguments,
                           ValueRange values, size_t count) {
    llvm::append_range(arguments, values);
    arguments.append(count - values.size(), integer(b, 0));
  }

  void lowerAsynchronousOps() {
    on<BulkLoadOp>([this](BulkLoadOp op, auto operands, Emitter &b) {
      SmallVector<Value> arguments{
          operands.getBuffer(), operands.getBarrier(), integer(b, op.getMap()),
          integer(b, op.getBlocks()), describeSource(b)};
      appendPadded(b, arguments, operands.getAt(), maxMapRank);
      appendPadded(b, arguments, operands.getOffsets(), maxMapRank - 2);
      return emulate(b, "bulk_load", nullptr, arguments);
    });
    on<BulkStoreOp>([this](BulkStoreOp op, auto operands, Emitter &b) {
      SmallVector<Value> arguments{operands.getBuffer(),
                                   integer(b, op.getMap()), describeSource(b)};
      appendPadded(b, arguments, operands.getAt(), maxMapRank);
      return emulate(b, "bulk_store", nullptr, arguments);
    });
    on<BulkSendOp>([this](BulkSendOp op, auto operands, Emitter &b) {
      return emulate(b, "bulk_send", nullptr,
                     {operands.getSource(), operands.getTarget(),
                      operands.getBarrier(), integer(b, op.getBytes()),
                      describeSource(b)});
    });
    on<WgmmaOp>([this](WgmmaOp op, auto operands, Emitter &b) {
      return emulate(
          b, "wgmma", nullptr,
          {operands.getAccumulators(),
           integer(b, op.getAccumulators().getType().getNumElements()),
           describeTypes(b, op.getFactors().lhs, op.getFactors().rhs),
           operands.getLhs(), integer(b, op.getLhsSwizzle()),
           integer(b, op.getLhsPanel()), operands.getRhs(),
           integer(b, op.getRhsSwizzle()), integer(b, op.getRhsPanel()),
           integer(b, op.getOverwrites()), describeSource(b)});
    });
    on<WgmmaRegistersOp>(
        [this](WgmmaRegistersOp op, auto operands, Emitter &b) {
          SmallVector<Value> arguments = operands.getOperands();
          arguments.append(
              {integer(b, op.getRhsSwizzle()), integer(b, op.getRhsPanel()),
               integer(b, op.getAccumulators().getType().getNumElements()),
               describeType(b, op.getFactors().rhs),
               integer(b, op.getOverwrites()), describeSource(b)});
          return emulate(b, "wgmma_registers", nullptr, arguments);
        });
    on<WgmmaFenceOp>([this](WgmmaFenceOp, auto, Emitter &b) {
      return emulate(b, "wgmma_fence", nullptr, {});
    });
    on<WgmmaWaitOp>([this](WgmmaWaitOp op, auto, Emitter &b) {
      return emulate(b, "wgmma_wait", nullptr,
                     {integer(b, op.getPending()), describeSource(b)});
    });
  }

  /// The address of 16 bytes from `index` on.
  Value getCheckedChunk(MemRefType type, Value buffer, Value index,
                        Emitter &b) {
    Type element = type.getElementType();
    return getCheckedAddress(
        type, buffer, index,
        VectorType::get(vectorBytes / net::bytesOf(element), element), b);
  }

  void lowerWarpOps() {
    on<CopyAsyncOp>([this](CopyAsyncOp op, auto operands, Emitter &b) {
      Value condition = operands.getCondition();
      Value from =
          getCheckedChunk(op.getSource().getType(), operands.getSource(),
                          LLVM::SelectOp::create(
                              b, condition, operands.getFrom(), integer(b, 0)),
                          b);
      Value to = getCheckedChunk(op.getTarget().getType(), operands.getTarget(),
                                 operands.getTo(), b);
      return emulate(
          b, "copy_async", nullptr,
          {to, from, LLVM::ZExtOp::create(b, b.getI32Type(), condition)});
    });
    on<LoadMatricesOp>([this](LoadMatricesOp op, auto operands, Emitter &b) {
      Operation *words = emulate(
          b, "load_matrices", operands.getBuffer().getType(),
          {getCheckedChunk(op.getBuffer().getType(), operands.getBuffer(),
                           operands.getIndex(), b),
           integer(b, op.getTransposed() ? 1 : 0), describeSource(b)});
      return LLVM::LoadOp::create(b, op.getType(), words->getResult(0),
                                  sizeof(uint32_t));
    });
    on<MmaOp>([this](MmaOp op, auto operands, Emitter &b) {
      SmallVector<Value> arguments = operands.getOperands();
      arguments.append(
          {describeTypes(b, op.getFactors().lhs, op.getFactors().rhs),
           describeSource(b)});
      return emulate(b, "mma", nullptr, arguments);
    });
  }

  /// Hosts differ in their support for narrow floats, so these stay bits.
  void lowerConversions() {
    getConverter().addConversion([](FloatType type) -> Type {
      return type.getWidth() < 32
                 ? IntegerType::get(type.getContext(), type.getWidth())
                 : Type(type);
    });
    getConverter().addConversion([this](VectorType type) -> Type {
      return type.clone(convert(type.getElementType()));
    });
    auto throughF32 = [this](auto op, auto operands, Emitter &b) {
      Value value = operands.getIn();
      if (Type from = op.getIn().getType(); !from.isF32())
        value =
            emulate(b, Twine("from_") + getName(toDType(from)), b.getF32Type(),
                    {LLVM::ZExtOp::create(b, b.getI32Type(), value)})
                ->getResult(0);
      if (Type to = op.getType(); !to.isF32())
        value = LLVM::TruncOp::create(
            b, convert(to),
            emulate(b, Twine("to_") + getName(toDType(to)), b.getI32Type(),
                    value)
                ->getResult(0));
      return value.getDefiningOp();
    };
    on<arith::ExtFOp>(throughF32);
    on<arith::TruncFOp>(throughF32);
  }

  ModuleOp module;
  DenseMap<Location, LLVM::GlobalOp> sources;
};

struct TileToSimulator : ferrule::impl::TileToSimulatorBase<TileToSimulator> {
  void getDependentDialects(DialectRegistry &registry) const override {
    ThreadLowering::getDependentDialects(registry);
  }

  void runOnOperation() override {
    // The simulator itself refuses a launch that is too large, as a GPU does.
    if (failed(checkInstructions(getOperation())) ||
        failed(SimulatorLowering(getOperation()).run(declareThread)))
      signalPassFailure();
  }
};

} // namespace
