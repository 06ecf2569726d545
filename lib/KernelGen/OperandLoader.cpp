//===- OperandLoader.cpp - From global memory into the stages -------------===//

#include "GemmParts.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;
using namespace ferrule::tile;

AffineExpr ferrule::locate(KernelBuilder &b, const SharedMatrix &matrix,
                           AffineExpr line, AffineExpr position) {
  // Each 128 bytes, the chunks of a line trade places in the next pattern.
  int64_t chunk = matrix.getChunk();
  int64_t chunks = matrix.width / chunk;
  AffineExpr pattern =
      line.floorDiv(swizzleBytes / matrix.getLineBytes()) % chunks;
  return line * matrix.width +
         b.exclusiveOr(position.floorDiv(chunk), pattern, chunks) * chunk +
         position % chunk;
}

uint32_t ferrule::addMap(KernelBuilder &b, ElementEmitter &emitter,
                         const BulkAccess &access, const SharedMatrix &matrix,
                         int64_t height, bool tf32) {
  Shape box{matrix.width, height};
  if (access.steps.empty())
    box.resize(access.extents.size(), 1);
  return b.addMap(TensorMapAttr::get(
      b.getContext(), emitter.getArgument(access.tensor), access.offset,
      access.extents, access.strides, box, access.first, access.last,
      access.steps, tf32, access.scales));
}

static bool usesTF32(const GemmLayout &layout) {
  return layout.problem.element.isF32() && !layout.schedule.getStrict();
}

OperandLoader::OperandLoader(KernelBuilder &builder, ElementEmitter &emitter,
                             const GemmLayout &layout,
                             const StagedOperand &operand, int64_t blocks)
    : b(builder), emitter(emitter), layout(layout), operand(operand),
      matrix(operand.matrix), blocks(blocks),
      stages(b.allocateShared(layout.schedule.getStages() * matrix.getSize(),
                              layout.problem.element,
                              8 * matrix.getLineBytes())) {
  if (operand.isBulk)
    map =
        addMap(b, emitter, *operand.source.bulk, matrix,
               matrix.height / blocks / operand.countBoxes(), usesTF32(layout));
}

void OperandLoader::copy(IndexRef corner, AffineExpr stage, Value barrier) {
  if (!operand.isBulk)
    return;
  const BulkAccess &access = *operand.source.bulk;
  int64_t boxes = operand.countBoxes();
  int64_t height = matrix.height / blocks / boxes;
  for (int64_t box : llvm::seq(matrix.panels * boxes)) {
    int64_t panel = box / boxes;
    AffineExpr first = (b.getBlockId() % blocks + box % boxes) * height;
    // Panels lie side by side or, if they are not transposed, hold taps.
    Index at(corner);
    at[2] = at[2] + (operand.isTransposed ? 0 : panel);
    at[1] =
        at[1] + (operand.isTransposed ? b.index(panel * matrix.width) : first);
    at[3] = at[3] + (operand.isTransposed ? first : b.index(0));
    SmallVector<Value> coordinates =
        b.materialize(b.getSpace().apply(access.coordinates, at));
    Value part = b.slice(stages,
                         stage * matrix.getSize() +
                             (first + panel * matrix.height) * matrix.width,
                         height * matrix.width);
    BulkLoadOp::create(
        b, part, barrier,
        ValueRange(coordinates).take_front(access.extents.size()),
        ValueRange(coordinates).drop_front(access.extents.size()), map, blocks);
  }
}

/// Beyond the depth, both operands must be zero. Beyond the lines, anything
/// will do, since those results are not stored.
std::pair<Index, Scalar>
OperandLoader::getIndex(IndexRef corner, AffineExpr line, AffineExpr depth) {
  Bounded inner = b.bound(corner[3] + depth, layout.problem.inner);
  Index at{corner[0], b.bound(corner[1] + line, operand.source.lines).index,
           corner[2], inner.index};
  return {layout.problem.getIndex(operand.source, at), inner.inside};
}

Scalar OperandLoader::emit(IndexRef corner, AffineExpr line, AffineExpr depth) {
  const GemmOperand &source = operand.source;
  if (b.getSpace().getRange(corner[3] + depth).isOutside(layout.problem.inner))
    return b.number(0);
  auto [index, inside] = getIndex(corner, line, depth);
  return selectIf(inside,
                  emitter.emitMapped(source.value, source.map, index, 0), 0);
}

std::function<void(AffineExpr)> OperandLoader::gather(IndexRef corner,
                                                      AffineExpr thread) {
  if (operand.isBulk)
    return [](AffineExpr) {};

  // A thread takes 16 bytes at a time.
  bool goesAlong = operand.goesAlong();
  int64_t chunk = matrix.getChunk();
  int64_t chunks = matrix.getSize() / chunk;
  struct Part {
    AffineExpr panel, line, position;
    Scalar inside;
    Scalars elements = {};
    ElementEmitter::Address source = {};
  };
  SmallVector<Part, 0> parts;
  for (int64_t first = 0; first < chunks; first += warpgroupSize) {
    Bounded number = b.bound(thread + first, chunks);
    Index at = goesAlong
                   ? delinearize(number.index, {matrix.panels, matrix.height,
                                                matrix.width / chunk})
                   : delinearize(number.index,
                                 {1, matrix.width / chunk, matrix.height});
    Part part{at[0], at[goesAlong ? 1 : 2], at[goesAlong ? 2 : 1] * chunk,
              number.inside};
    for (int64_t element : llvm::seq(operand.isAsync ? 1 : chunk)) {
      AffineExpr line = part.line;
      AffineExpr depth = part.panel * matrix.width + part.position + element;
      if (operand.isTransposed)
        std::swap(line, depth);
      if (!operand.isAsync) {
        part.elements.push_back(emit(corner, line, depth));
        continue;
      }
      auto [index, inside] = getIndex(corner, line, depth);
      part.source =
          emitter.locate(operand.source.value, operand.source.map, index);
      part.source.inside = both(part.source.inside, inside);
    }
    parts.push_back(std::move(part));
  }

  return [this, parts](AffineExpr stage) {
    Value buffer = getBuffer(stage);
    for (const Part &part : parts) {
      AffineExpr start = part.panel * matrix.height * matrix.width +
                         locate(b, matrix, part.line, part.position);
      if (auto [tensor, offset, inside] = part.source; tensor)
        b.when(part.inside, [&] {
          Scalar always = Scalar::constant(b, b.getI1Type(), 1);
          CopyAsyncOp::create(b, both(always, inside).getValue(), tensor,
                              b.materialize(offset), buffer,
                              b.materialize(start));
        });
      SmallVector<Write> writes;
      for (Scalar element : part.elements)
        writes.push_back(
            {start + std::ssize(writes),
             usesTF32(layout) ? element.apply<RoundToTF32Op>() : element});
      if (!writes.empty())
        store(b, buffer, writes, part.inside);
    }
  };
}
