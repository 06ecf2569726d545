//===- Block.cpp - Verifiers for ops on whole tiles -----------------------===//

#include "dialects/Net/Box.h"
#include "dialects/Tile/Tile.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;
using net::ShapeRef;

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

BlockArgument tile::findArgument(Value tensor) {
  while (isa_and_present<ViewOp, CompactOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return dyn_cast<BlockArgument>(tensor);
}

LogicalResult ViewOp::verify() {
  if (getOutside() == Outside::Zero &&
      isa_and_present<ViewOp, CompactOp>(getSource().getDefiningOp()))
    return emitOpError("cannot pad another view with zeros");
  return net::verifyIndexMap(*this, getMap(), getType().getShape(),
                             getSource().getType().getRank());
}

LogicalResult CompactOp::verify() {
  std::optional<net::Box> box = net::Box::fromAttribute(getBox());
  ShapeRef shape = net::shapeOf(getSource());
  if (!box || getAxis() >= shape.size() ||
      box->getCapacity() != shape[getAxis()])
    return emitOpError("needs a box of the extent of one of its axes");
  return success();
}

LogicalResult DescriptorOp::verify() {
  if (!isa<BlockArgument>(getTensor()))
    return emitOpError("describes only an argument of the kernel");
  size_t count = getExtents().size() + getSteps().size();
  if (getCoordinates().getNumResults() != count ||
      getCoordinates().getNumSymbols() != 0)
    return emitOpError("needs a map to ") << count << " coordinates";
  return success();
}

/// Checks that `corner` is an index of `whole`, which has at least `tileRank`
/// dimensions.
static LogicalResult verifyCorner(Operation *op, Value whole, ValueRange corner,
                                  size_t tileRank = 2) {
  size_t rank = 0;
  if (auto tensor = dyn_cast<RankedTensorType>(whole.getType()))
    rank = tensor.getRank();
  else if (auto descriptor = whole.getDefiningOp<DescriptorOp>())
    rank = descriptor.getCoordinates().getNumDims();
  if (rank < tileRank)
    return op->emitOpError("needs a tensor of at least ")
           << tileRank << " dimensions";
  if (corner.size() != rank)
    return op->emitOpError("needs ")
           << rank << " indices, got " << corner.size();
  return success();
}

static Type getStorage(Value memory) {
  if (auto descriptor = memory.getDefiningOp<DescriptorOp>())
    memory = descriptor.getTensor();
  auto shared = dyn_cast<SharedType>(memory.getType());
  return shared ? shared.getStorage() : net::elementOf(memory);
}

static bool broadcastsTo(ShapeRef from, ShapeRef to) {
  return llvm::all_of_zip(from, to, [](int64_t own, int64_t wanted) {
    return own == 1 || own == wanted;
  });
}

/// Checks a load or a store of `tile`.
static LogicalResult verifyAccess(Operation *op, Value memory,
                                  ValueRange corner, RegistersType tile) {
  if (auto shared = dyn_cast<SharedType>(memory.getType())) {
    if (!corner.empty() ||
        (isa<BlockLoadOp>(op)
             ? !broadcastsTo(shared.getShape(), tile.getShape())
             : shared.getShape() != tile.getShape()))
      return op->emitOpError("takes a shared tile whole, and of its own shape");
  } else if (failed(verifyCorner(op, memory, corner))) {
    return failure();
  }
  if (net::getComputeType(getStorage(memory)) != tile.getElement())
    return op->emitOpError("cannot hold ")
           << getStorage(memory) << " in registers of " << tile.getElement();
  return success();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

LogicalResult BlockAllocOp::verify() { return verifyWhole(*this, getType()); }

LogicalResult BlockWindowOp::verify() {
  SharedType whole = getSource().getType();
  ShapeRef shape = getType().getShape();
  if (getCorner().size() != whole.getShape().size())
    return emitOpError("needs ")
           << whole.getShape().size() << " indices, got " << getCorner().size();
  if (getType() !=
          SharedType::get(shape, whole.getElement(), whole.getLayout()) ||
      !llvm::all_of_zip(shape, whole.getShape().take_back(shape.size()),
                        std::less_equal()))
    return emitOpError("cannot cut ") << getType() << " out of " << whole;
  return success();
}

LogicalResult BlockTransposeOp::verify() {
  SharedType source = getSource().getType();
  if (!source.getSwizzle() || getType() != source.transpose())
    return emitOpError("cannot see ") << source << " as " << getType();
  return success();
}

LogicalResult BlockLoadOp::verify() {
  return verifyAccess(*this, getSource(), getCorner(), getType());
}

LogicalResult BlockReadOp::verify() {
  if (Type element = net::getComputeType(getStorage(getSource()));
      getType() != element)
    return emitOpError("gives ") << element;
  return verifyCorner(*this, getSource(), getIndex(), /*tileRank=*/0);
}

LogicalResult BlockStoreOp::verify() {
  if (isa<TensorType>(getTarget().getType()) && !findArgument(getTarget()))
    return emitOpError("stores only to an argument, or to a view of one");
  return verifyAccess(*this, getTarget(), getCorner(), getValue().getType());
}

/// Checks that `staging` holds some matrices of the shape of `tile`.
static LogicalResult verifyStaging(Operation *op, Value staging,
                                   RegistersType tile) {
  if (!staging.getDefiningOp<BlockAllocOp>() ||
      cast<SharedType>(staging.getType()).getShape().drop_front() !=
          tile.getShape())
    return op->emitOpError("needs an allocation of several matrices of ")
           << tile.getRows() << "x" << tile.getColumns() << " for staging";
  return success();
}

LogicalResult BlockBulkStoreOp::verify() {
  RegistersType tile = getValue().getType();
  SharedType staging = getStaging().getType();
  if (failed(verifyAccess(*this, getTarget(), getCorner(), tile)) ||
      failed(verifyStaging(*this, getStaging(), tile)))
    return failure();
  if (!isa<MmaLayoutAttr>(tile.getLayout()) ||
      tile.getRows() != tile.getThreadCount() / warpSize * mmaRows)
    return emitOpError("stores one slab of accumulators, got ") << tile;
  SwizzledAttr swizzle = staging.getSwizzle();
  if (!swizzle || swizzle.getTransposed() ||
      staging.countElements(swizzle.getBytes()) != tile.getColumns() ||
      staging.getElement() != getStorage(getTarget()))
    return emitOpError(
               "stages in one swizzled panel of the result's type, got ")
           << staging;
  return success();
}

LogicalResult BlockCopyOp::verify() {
  SharedType tile = getTarget().getType();
  auto stage = (*this)->getParentOfType<ProduceOp>();
  if (!stage ||
      !llvm::is_contained(stage.getBody()->getArguments(), getTarget()))
    return emitOpError("must fill a tile of the tile.produce around it");
  if (failed(verifyCorner(*this, getSource(), getCorner(),
                          tile.getShape().size())))
    return failure();
  if (!tile.getSwizzle() || getStorage(getSource()) != tile.getStorage())
    return emitOpError("needs a swizzled tile of ")
           << getStorage(getSource()) << ", got " << tile;
  if (!isBulk() &&
      (getBlocks() > 1 || stage.getEarly() || tile.getShape().size() > 2))
    return emitOpError(
        "needs TMA to multicast, to be early, or to fill several matrices");
  if (tile.getPanelLines() %
              (int64_t{8} * getBlocks() *
               llvm::divideCeilSigned(tile.getPanelLines(), maxBox)) !=
          0 &&
      isBulk())
    return emitOpError("cannot cut ")
           << tile << " into boxes of a multiple of 8 lines";
  if (getAsync() && (isBulk() || tile.getElement().isTF32()))
    return emitOpError(
        "is async, so it needs a tensor, and cannot round to TF32");
  return success();
}

LogicalResult BlockPrefetchOp::verify() {
  return verifyCorner(*this, getSource(), getCorner());
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

static LogicalResult verifyAccumulators(Operation *op, RegistersType type) {
  bool addsIntegers = isa<BlockMmaOp, BlockClusterReduceOp>(op) &&
                      type.getElement().isInteger(32);
  if (!isa<MmaLayoutAttr>(type.getLayout()) ||
      !(type.getElement().isF32() || addsIntegers) || type.getRows() == 1 ||
      type.getColumns() == 1)
    return op->emitOpError("needs accumulators: f32 in #tile.mma_layout, got ")
           << type;
  return success();
}

Factors BlockMmaOp::getFactors() {
  auto held = dyn_cast<RegistersType>(getLhs().getType());
  return {held ? held.getElement() : getStorage(getLhs()),
          getStorage(getRhs())};
}

LogicalResult BlockMmaOp::verify() {
  if (failed(verifyAccumulators(*this, getType())))
    return failure();
  SharedType rhs = getRhs().getType();
  auto shared = dyn_cast<SharedType>(getLhs().getType());
  auto held = dyn_cast<RegistersType>(getLhs().getType());
  int64_t m = getType().getRows();
  int64_t n = getType().getColumns();
  int64_t k = rhs.getColumns();
  int64_t groups = getGroups();
  if ((shared ? shared.getShape() : held.getShape()) !=
          ShapeRef{m, groups * k} ||
      rhs.getShape() != ShapeRef{n, k})
    return emitOpError("needs operands of ")
           << m << "x" << groups * k << " and " << n << "x" << k;
  if (n > maxBox || n % (8 * groups) != 0 ||
      k % rhs.countElements(wgmmaDepthBytes) != 0)
    return emitOpError("needs an N of up to 256 and a multiple of 8 for each "
                       "group, and a K of whole 32 bytes");
  bool isWide = rhs.getStorage().isF32();
  if (held && (!held.isPacked() || groups > 1 ||
               held.getElement() != rhs.getElement() ||
               held.getLayout() != getType().getLayout()))
    return emitOpError("takes registers only if they are packed in the "
                       "result's layout, for one group of a 16-bit product");
  for (SharedType operand : {shared, rhs})
    if (operand &&
        (!operand.getSwizzle() || (net::isByte(operand.getStorage()) &&
                                   operand.getSwizzle().getTransposed())))
      return emitOpError("needs swizzled tiles, with bytes along K");
  if (failed(getFactors().verify(*this, getType().getElement())))
    return failure();
  if (isWide && (rhs.getSwizzle().getTransposed() ||
                 (groups > 1 && shared.getSwizzle().getTransposed())))
    return emitOpError(
        "takes transposed f32 only as the first operand, of one group");
  if (getStrict() && !isWide)
    return emitOpError("can be strict only for f32");
  return success();
}

LogicalResult BlockPackOp::verify() {
  RegistersType input = getInput().getType();
  if (!getType().isPacked() || getType().getShape() != input.getShape() ||
      getType().getLayout() != input.getLayout())
    return emitOpError("gives a tile like its input, of f16 or bf16");
  return verifyAccumulators(*this, input);
}

/// The threads of a packed tile do not have its elements one by one.
static LogicalResult verifyUnpacked(Operation *op) {
  for (TypeRange types :
       {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (cast<RegistersType>(type).isPacked())
        return op->emitOpError("cannot work on a packed tile");
  return success();
}

static SmallVector<Type> getElements(TypeRange tiles) {
  return llvm::map_to_vector(
      tiles, [](Type tile) { return cast<RegistersType>(tile).getElement(); });
}

/// Checks that `body` takes `arguments`, and ends by yielding `results`.
static LogicalResult verifyBody(Operation *op, Block &body, TypeRange arguments,
                                std::optional<TypeRange> results) {
  if (TypeRange(body.getArgumentTypes()) != arguments)
    return op->emitOpError("needs a region that takes (") << arguments << ")";
  if (results && (body.empty() || !isa<YieldOp>(body.back()) ||
                  body.back().getOperandTypes() != *results))
    return op->emitOpError("needs a region that yields (") << *results << ")";
  return success();
}

LogicalResult BlockMapOp::verify() {
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  if (failed(verifyUnpacked(*this)))
    return failure();
  auto first = cast<RegistersType>(getResult(0).getType());
  for (Type type : getResultTypes())
    if (cast<RegistersType>(type).withElement(first.getElement()) != first)
      return emitOpError("needs results of one shape and layout");
  for (Type type : getOperandTypes())
    if (!broadcastsTo(cast<RegistersType>(type).getShape(), first.getShape()))
      return emitOpError("cannot broadcast ") << type << " to " << first;
  for (Operation &op : *getBody())
    if (!isPure(&op) || op.getNumRegions() > 0 ||
        !llvm::all_of(op.getResultTypes(),
                      [](Type type) { return type.isIntOrFloat(); }))
      return op.emitOpError(
          "is not scalar arithmetic, so it cannot be in a map");
  SmallVector<Type> arguments(2, IntegerType::get(getContext(), 32));
  arguments.append(getElements(getOperandTypes()));
  return verifyBody(*this, *getBody(), arguments,
                    TypeRange(getElements(getResultTypes())));
}

/// Checks that `result` is `input` at another `shape`.
static LogicalResult verifyResized(Operation *op, RegistersType input,
                                   ShapeRef shape, RegistersType result) {
  if (result.getShape() != shape || result.getLayout() != input.getLayout() ||
      result.getElement() != input.getElement())
    return op->emitOpError("gives a tile like its input, of ")
           << shape[0] << "x" << shape[1];
  return success();
}

LogicalResult BlockReduceOp::verify() {
  RegistersType input = getInput().getType();
  net::Shape shape(input.getShape());
  shape[getAxis()] = 1;
  return success(succeeded(verifyAccumulators(*this, input)) &&
                 succeeded(verifyResized(*this, input, shape, getType())));
}

LogicalResult BlockSummarizeOp::verify() {
  if (getTiles().empty() || !llvm::all_equal(getTiles().getTypes()))
    return emitOpError("needs tiles of one type");
  auto type = cast<RegistersType>(getTiles().front().getType());
  Type mask = type.withElement(IntegerType::get(getContext(), 1));
  if (!type.getElement().isF32() ||
      llvm::count(getMasks().getTypes(), mask) != std::ssize(getMasks()))
    return emitOpError("needs tiles of f32, and masks that lie like them");
  SharedType target = getTarget().getType();
  if (type.getColumns() % target.getColumns() != 0 ||
      type.getThreadCount() % warpgroupSize != 0)
    return emitOpError("needs whole runs of columns, and whole warpgroups");
  int64_t shares =
      countSharingWarps(type, type.getColumns() / target.getColumns()) *
      type.getThreadCount() / warpgroupSize;
  if (!target.getElement().isF32() ||
      target.getShape() != ShapeRef{3, shares, target.getColumns()})
    return emitOpError("needs a target with 3 numbers of f32 for each of ")
           << shares << " warps";
  return success();
}

LogicalResult BlockExtractOp::verify() {
  if (getType().getElement() != getSource().getType().getElement())
    return emitOpError("cannot change the type of the elements");
  return verifyUnpacked(*this);
}

LogicalResult BlockPermuteOp::verify() {
  if (getType().getElement() != getSource().getType().getElement())
    return emitOpError("cannot change the type of the elements");
  return success(succeeded(net::verifyIndexMap(*this, getMap(),
                                               getType().getColumns(), 1)) &&
                 succeeded(verifyUnpacked(*this)));
}

LogicalResult BlockConvertOp::verify() {
  RegistersType input = getInput().getType();
  if (input.getShape() != getType().getShape() || input.isPacked() ||
      getType().getElement() != input.getElement() ||
      getStaging().getType().getElement() != input.getElement())
    return emitOpError("keeps the shape, and one type of 32 bits throughout");
  return verifyStaging(*this, getStaging(), input);
}

//===----------------------------------------------------------------------===//
// Pipelines
//===----------------------------------------------------------------------===//

LogicalResult PipelineOp::verify() {
  for (Type tile : getType().getTiles())
    if (failed(verifyWhole(*this, cast<SharedType>(tile))))
      return failure();
  for (Operation *user : getResult().getUsers())
    if (!isa<ProduceOp, ConsumeOp, TakeOp, BlockClusterReduceOp>(user))
      return user->emitOpError("cannot take a pipeline");
  return success();
}

LogicalResult SpecializeOp::verify() {
  int64_t needed = int64_t{getConsumers()} * warpgroupSize +
                   std::max<int64_t>(getProducers() * warpgroupSize, warpSize);
  uint32_t threads = cast<FuncOp>((*this)->getParentOp()).getThreads();
  // A lone producer has a whole warpgroup if it is to give registers up.
  if (getRegisters())
    needed = llvm::divideCeilSigned(needed, warpgroupSize) * warpgroupSize;
  if (threads != needed &&
      threads != llvm::divideCeilSigned(needed, warpgroupSize) * warpgroupSize)
    return emitOpError("needs a block of ")
           << needed << " threads, got " << threads;
  return success(
      succeeded(
          verifyBody(*this, getConsumerRole().front(), {}, std::nullopt)) &&
      succeeded(verifyBody(*this, getProducerRole().front(),
                           IntegerType::get(getContext(), 32), std::nullopt)));
}

static LogicalResult verifyRole(Operation *op, bool isProducer) {
  auto roles = op->getParentOfType<SpecializeOp>();
  if (!roles ||
      roles.getProducerRole().isAncestor(op->getParentRegion()) != isProducer)
    return op->emitOpError("must be among the ")
           << (isProducer ? "producers" : "consumers")
           << " of a tile.specialize";
  return success();
}

LogicalResult ProduceOp::verify() {
  return success(
      succeeded(verifyRole(*this, /*isProducer=*/true)) &&
      succeeded(verifyBody(*this, *getBody(),
                           getPipeline().getType().getTiles(), std::nullopt)));
}

LogicalResult ConsumeOp::verify() {
  if (getCarried().getTypes() != getResultTypes())
    return emitOpError("must give the tiles that it carries");
  SmallVector<Type> arguments{getFirst().getType()};
  llvm::append_range(arguments, getPipeline().getType().getTiles());
  llvm::append_range(arguments, getResultTypes());
  return success(succeeded(verifyRole(*this, /*isProducer=*/false)) &&
                 succeeded(verifyBody(*this, *getBody(), arguments,
                                      TypeRange(getResultTypes()))));
}

LogicalResult TakeOp::verify() {
  return success(succeeded(verifyRole(*this, /*isProducer=*/false)) &&
                 succeeded(verifyBody(*this, *getBody(),
                                      getPipeline().getType().getTiles(),
                                      TypeRange(getResultTypes()))));
}

LogicalResult BlockClusterReduceOp::verify() {
  RegistersType input = getInput().getType();
  int64_t blocks = (*this)->getParentOfType<FuncOp>().getCluster();
  auto others = (*this)->getBlock()->getOps<BlockClusterReduceOp>();
  if (blocks == 1 || !llvm::hasSingleElement(others))
    return emitOpError("runs once, in a cluster of several blocks");
  return success(
      succeeded(verifyRole(*this, /*isProducer=*/false)) &&
      succeeded(verifyAccumulators(*this, input)) &&
      succeeded(verifyResized(*this, input,
                              {input.getRows(), input.getColumns() / blocks},
                              getType())));
}
