//===- Box.cpp - The part of an index space that the present sizes fill ---===//

#include "dialects/Net/Box.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;

namespace ferrule::net {

Box::Box(int64_t capacity, const Extent &size) { append({capacity, size}); }

/// Whole digits are joined, and as long as they can be.
void Box::append(const Digit &digit) {
  if (!digit.isWhole()) {
    int64_t whole =
        digit.size.getConstant()
            ? 1
            : std::gcd(digit.capacity, digit.size.getCommonFactor());
    digits.push_back({digit.capacity / whole, digit.size.floorDiv(whole)});
    append({whole, whole});
  } else if (!digits.empty() && digits.back().isWhole()) {
    digits.back().size = digits.back().capacity *= digit.capacity;
  } else if (digit.capacity > 1) {
    digits.push_back(digit);
  }
}

Box Box::of(int64_t capacity, ArrayRef<Part> parts) {
  SmallVector<Part> sorted(parts);
  llvm::stable_sort(sorted, [](const Part &a, const Part &b) {
    return std::pair(a.stride, a.capacity) > std::pair(b.stride, b.capacity);
  });
  Box box;
  for (const Part &part : sorted) {
    int64_t above = capacity / (part.stride * part.capacity);
    box.append({above, above});
    box.append(part);
    capacity = part.stride;
  }
  box.append({capacity, capacity});
  return box;
}

Box Box::join(ArrayRef<Box> boxes) {
  Box whole;
  for (const Box &box : boxes)
    for (const Digit &digit : box.digits)
      whole.append(digit);
  return whole;
}

SmallVector<Box::Part, 2> Box::getParts() const {
  SmallVector<Part, 2> parts;
  int64_t stride = getCapacity();
  for (const Digit &digit : digits)
    if (stride /= digit.capacity; !digit.isWhole())
      parts.push_back({digit, stride});
  return parts;
}

int64_t Box::getCapacity() const {
  return llvm::product_of(llvm::map_range(
      digits, [](const Digit &digit) { return digit.capacity; }));
}

Extent Box::getSize() const {
  Extent size = 1;
  for (const Digit &digit : digits)
    size = size * digit.size;
  return size;
}

Extent Box::getEnd() const {
  return digits.empty()
             ? 1
             : digits.front().size * (getCapacity() / digits.front().capacity);
}

bool Box::isWhole() const {
  return llvm::all_of(digits, std::mem_fn(&Digit::isWhole));
}

bool Box::isPrefix() const {
  return digits.empty() ||
         llvm::all_of(llvm::drop_begin(digits), std::mem_fn(&Digit::isWhole));
}

Box Box::inRuns(int64_t length) const {
  SmallVector<Digit, 2> left = digits;
  while (length > 1 && !left.empty()) {
    Digit last = left.pop_back_val();
    if (last.capacity % length == 0 || left.empty()) {
      left.push_back({llvm::divideCeilSigned(last.capacity, length),
                      last.size.ceilDiv(length)});
      break;
    }
    if (length % last.capacity == 0)
      length /= last.capacity;
    else
      left.back() = {left.back().capacity * last.capacity,
                     left.back().size * last.capacity};
  }
  Box runs;
  for (const Digit &digit : left)
    runs.append(digit);
  return runs;
}

Box Box::unite(const Box &other, const Ranges &ranges) const {
  if (*this == other)
    return other;
  SmallVector<Part> shared;
  for (const Part &own : getParts())
    for (const Part &theirs : other.getParts())
      if (int64_t top = own.stride * own.capacity;
          top == theirs.stride * theirs.capacity) {
        // Digits that start alike are compared in the finer one's steps.
        int64_t stride = std::gcd(own.stride, theirs.stride);
        auto isFree = [&](const Part &part) {
          return part.stride >= top || part.stride * part.capacity <= stride;
        };
        if (llvm::count_if(getParts(), std::not_fn(isFree)) > 1 ||
            llvm::count_if(other.getParts(), std::not_fn(isFree)) > 1)
          continue;
        Extent size = (own.size * (own.stride / stride))
                          .max(theirs.size * (theirs.stride / stride));
        shared.push_back({{top / stride, size.simplify(ranges)}, stride});
      }
  if (shared.empty())
    return {getCapacity(), getEnd().max(other.getEnd()).simplify(ranges)};
  return of(getCapacity(), shared);
}

ArrayAttr Box::toAttribute(MLIRContext *context) const {
  SmallVector<Attribute> texts;
  for (const Digit &digit : digits)
    texts.push_back(StringAttr::get(
        context, (digit.isWhole() ? "" : digit.size.spell() + " of ") +
                     std::to_string(digit.capacity)));
  return ArrayAttr::get(context, texts);
}

std::optional<Box> Box::fromAttribute(Attribute attribute) {
  auto texts = dyn_cast<ArrayAttr>(attribute);
  if (!texts || !llvm::all_of(texts, llvm::IsaPred<StringAttr>))
    return std::nullopt;
  Box box;
  for (StringRef text : texts.getAsValueRange<StringAttr>()) {
    auto [size, number] = text.rsplit(" of ");
    std::optional<Extent> extent = Extent::parse(size);
    int64_t capacity = 0;
    if (!extent ||
        (number.empty() ? size : number).getAsInteger(10, capacity) ||
        capacity < 1 || !llvm::checkedMul(capacity, box.getCapacity()))
      return std::nullopt;
    box.append({capacity, *extent});
  }
  return box;
}

Boxes getWholeBoxes(ShapeRef shape) {
  return llvm::to_vector_of<Box, 0>(shape);
}

Boxes getBoxes(const Extents &extents, ShapeRef shape) {
  Boxes boxes;
  for (auto [extent, capacity] : llvm::zip_equal(extents, shape))
    boxes.emplace_back(capacity, extent);
  return boxes;
}

Boxes getBoxes(PresentOp op) {
  Boxes boxes;
  for (auto [text, capacity] : llvm::zip_equal(
           op.getExtents().getAsValueRange<StringAttr>(), shapeOf(op)))
    boxes.emplace_back(capacity, text.empty() ? capacity : getExtent(text));
  return boxes;
}

std::optional<Mask> Mask::find(Value value) {
  auto choice = value.getDefiningOp<SelectOp>();
  auto present =
      choice ? choice.getCondition().getDefiningOp<PresentOp>() : nullptr;
  std::optional<double> filler =
      present ? getNumber(choice.getOnFalse()) : std::nullopt;
  if (!filler || choice.getOnTrue().getType() != value.getType())
    return std::nullopt;
  Mask mask{choice.getOnTrue(), getWholeBoxes(shapeOf(value)), *filler};
  Boxes own = getBoxes(present);
  for (auto [kept, box] :
       llvm::zip(llvm::reverse(mask.kept), llvm::reverse(own)))
    if (box.getCapacity() == kept.getCapacity())
      kept = box;
    else if (!box.isWhole())
      return std::nullopt;
  return mask;
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

Shape getDomain(Operation *anchor) {
  if (auto attention = dyn_cast<Attending>(anchor))
    return Shape(shapeOf(attention.getScores()));
  if (isa<RowOp>(anchor))
    return Shape(shapeOf(anchor->getOperand(0)));
  Shape domain;
  if (auto product = dyn_cast<ContractOp>(anchor))
    llvm::append_range(domain = Shape(shapeOf(product)), product.getOver());
  return domain;
}

/// A pass may have changed the op since it was marked.
Boxes getWork(Operation *op, ShapeRef domain) {
  Boxes work;
  if (auto marks = op->getAttrOfType<ArrayAttr>(workAttribute))
    for (Attribute mark : marks)
      work.push_back(Box::fromAttribute(mark).value_or(Box()));
  return llvm::equal(llvm::map_range(work, std::mem_fn(&Box::getCapacity)),
                     domain)
             ? work
             : getWholeBoxes(domain);
}

void setWork(Operation *op, ArrayRef<Box> work) {
  if (llvm::all_of(work, std::mem_fn(&Box::isWhole))) {
    op->removeAttr(workAttribute);
    return;
  }
  auto marks = llvm::map_to_vector(work, [&](const Box &box) -> Attribute {
    return box.toAttribute(op->getContext());
  });
  op->setAttr(workAttribute, ArrayAttr::get(op->getContext(), marks));
}

std::optional<Box> findBox(Operation *kernel, size_t number) {
  auto boxes = kernel->getAttrOfType<ArrayAttr>(boxesAttribute);
  return boxes && number < boxes.size() ? Box::fromAttribute(boxes[number])
                                        : std::nullopt;
}

std::optional<Box> findBox(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? findBox(argument.getOwner()->getParentOp(),
                            argument.getArgNumber())
                  : std::nullopt;
}

LogicalResult verifyBoxesAttribute(Operation *op, NamedAttribute attribute) {
  SmallVector<Type> buffers;
  if (op->getNumRegions() == 1 && !op->getRegion(0).empty()) {
    Block &body = op->getRegion(0).front();
    llvm::append_range(buffers, body.getArgumentTypes());
    if (!body.empty() && isa<YieldOp>(body.back()))
      llvm::append_range(buffers, body.back().getOperandTypes());
  }
  auto isSound = [&](auto entry) {
    if (isa<UnitAttr>(entry.value()))
      return true;
    std::optional<Box> box = Box::fromAttribute(entry.value());
    auto buffer = entry.index() < buffers.size()
                      ? dyn_cast<ShapedType>(buffers[entry.index()])
                      : nullptr;
    return box &&
           (attribute.getName() == workAttribute ||
            (buffer && buffer.getNumElements() == box->getCapacity())) &&
           llvm::all_of(box->getParts(), [&](const Box::Part &part) {
             return succeeded(verifyExtent(op, part.size.spell()));
           });
  };
  auto entries = dyn_cast<ArrayAttr>(attribute.getValue());
  if (entries && llvm::all_of(llvm::enumerate(entries), isSound))
    return success();
  return op->emitError("'")
         << attribute.getName().strref()
         << "' must list boxes that fit, such as [\"n of 512\", \"8\"], got "
         << attribute.getValue();
}

} // namespace ferrule::net
