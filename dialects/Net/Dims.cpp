//===- Dims.cpp - Dimensions whose size is known only at run time ---------===//

#include "dialects/Net/Dims.h"

#include <map>

using namespace mlir;

namespace ferrule::net {

/// Each is an argument of every kernel.
constexpr size_t maxDims = 8;

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// The numbers of a list, if it is one of `count` that are positive in 31 bits.
static std::optional<Shape> readCounts(Attribute attribute, size_t count) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  Shape numbers;
  for (Attribute entry : list ? list.getValue() : ArrayRef<Attribute>())
    if (auto number = dyn_cast<IntegerAttr>(entry);
        number && number.getValue().isIntN(31) && !number.getValue().isZero())
      numbers.push_back(static_cast<int64_t>(number.getValue().getZExtValue()));
  if (!list || list.size() != count || numbers.size() != count)
    return std::nullopt;
  return numbers;
}

LogicalResult verifyDimsAttribute(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  if (attribute.getName() == leadsAttribute) {
    auto leads = dyn_cast<DenseI64ArrayAttr>(value);
    int64_t count = std::ssize(getDims(op));
    if (leads && llvm::all_of(leads.asArrayRef(),
                              [&](int64_t dim) { return dim < count; }))
      return success();
    return op->emitError("'net.leads' must list dimensions of 'net.sizes'");
  }
  if (attribute.getName() == dimsAttribute) {
    auto names = dyn_cast<ArrayAttr>(value);
    if (names && llvm::all_of(names, llvm::IsaPred<StringAttr>))
      return success();
    return op->emitError("'net.dims' must be a list of strings, got ") << value;
  }
  auto table = dyn_cast<DictionaryAttr>(value);
  bool isRanges = attribute.getName() == rangesAttribute;
  if (table && table.size() <= maxDims &&
      llvm::all_of(table, [&](NamedAttribute entry) {
        std::optional<Shape> counts =
            readCounts(entry.getValue(), isRanges ? 2 : 6);
        return counts && (*counts)[0] <= (*counts)[1];
      }))
    return success();
  return op->emitError("'")
         << attribute.getName().strref() << "' must give up to " << maxDims
         << " names a range such as [1, 64] each, got " << value;
}

Dims getDims(Operation *op) {
  while (!op->hasAttr(sizesAttribute) && op->getParentOp())
    op = op->getParentOp();
  Dims dims;
  if (auto table = op->getAttrOfType<DictionaryAttr>(sizesAttribute))
    for (NamedAttribute entry : table)
      if (std::optional<Shape> at = readCounts(entry.getValue(), 6))
        dims.push_back({entry.getName(), (*at)[0], (*at)[1], (*at)[2], (*at)[3],
                        (*at)[4], (*at)[5] > 1});
  return dims;
}

void setDims(Operation *module, ArrayRef<Dim> dims) {
  Builder builder(module);
  NamedAttrList table;
  for (const Dim &dim : dims)
    table.append(dim.name, builder.getI64ArrayAttr(
                               {dim.least, dim.most, dim.multiple, dim.size,
                                dim.written, dim.isSummed ? 2 : 1}));
  module->setAttr(sizesAttribute, table.getDictionary(module->getContext()));
}

FailureOr<Dims> readDeclaredDims(func::FuncOp model) {
  std::map<StringRef, Dim> dims;
  for (BlockArgument input : model.getArguments()) {
    auto names =
        model.getArgAttrOfType<ArrayAttr>(input.getArgNumber(), dimsAttribute);
    if (!names)
      continue;
    if (std::cmp_not_equal(names.size(), rankOf(input)))
      return emitError(input.getLoc(),
                       "'net.dims' needs a name, or \"\", for each of ")
             << rankOf(input) << " axes, got " << names.size();
    for (auto [name, extent] :
         llvm::zip_equal(names.getAsValueRange<StringAttr>(), shapeOf(input))) {
      if (name.empty())
        continue;
      Dim &dim = dims.try_emplace(name, Dim{name, 1, extent, 1, extent, extent})
                     .first->second;
      if (extent != dim.written || extent < 2 || !llvm::isInt<32>(extent) ||
          name.contains('*') || name.contains('='))
        return emitError(input.getLoc(), "dimension '")
               << name << "' needs a plain name, and to be written with one "
               << "size of at least 2; got " << dim.written << " and "
               << extent;
    }
  }
  if (dims.size() > maxDims)
    return model.emitError("a model may have at most ")
           << maxDims << " named dimensions, got " << dims.size();
  if (auto ranges = model->getAttrOfType<DictionaryAttr>(rangesAttribute))
    for (NamedAttribute range : ranges) {
      auto found = dims.find(range.getName());
      Shape ends = readCounts(range.getValue(), 2).value_or(Shape(2));
      if (found == dims.end() || found->second.written < ends[0] ||
          found->second.written > ends[1])
        return emitError(model.getLoc(), "'net.ranges' has ")
               << range.getName()
               << ", but no input names it with a size in that range";
      std::tie(found->second.least, found->second.most) =
          std::pair(ends[0], ends[1]);
    }
  return llvm::to_vector<0>(llvm::make_second_range(dims));
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

ShapeRef getPortDims(Value value) {
  if (auto crop = value.getDefiningOp<CropOp>())
    return crop.getDims();
  if (!value.getDefiningOp() && !value.use_empty())
    if (auto expand = dyn_cast<ExpandOp>(*value.user_begin()))
      return expand.getDims();
  return {};
}

static LogicalResult verifyPort(Operation *op, ShapeRef numbers) {
  Dims dims = getDims(op);
  ShapeRef shape = shapeOf(op->getResult(0));
  if (!llvm::all_of_zip(numbers, shape, [&](int64_t number, int64_t extent) {
        return number == -1 || (number >= 0 && number < std::ssize(dims) &&
                                extent % dims[number].most == 0);
      }))
    return op->emitOpError("needs, for each axis, -1 or a dimension of "
                           "'net.sizes' whose largest size divides it");
  return success();
}

LogicalResult ExpandOp::verify() {
  if (getInput().getDefiningOp() ||
      !llvm::all_of(getInput().getUsers(), llvm::IsaPred<ExpandOp>))
    return emitOpError("takes only an input, which nothing else reads");
  return verifyPort(*this, getDims());
}

LogicalResult CropOp::verify() {
  if (!llvm::all_of((*this)->getUsers(),
                    llvm::IsaPred<func::ReturnOp, YieldOp>))
    return emitOpError("gives only an output");
  return verifyPort(*this, getDims());
}

LogicalResult SizeOp::verify() {
  if (getDim() >= net::getDims(*this).size())
    return emitOpError("names no dimension of 'net.sizes'");
  return success();
}

AffineMap ExpandOp::getIndexMap() {
  return AffineMap::getMultiDimIdentityMap(rankOf(*this), getContext());
}

AffineMap CropOp::getIndexMap() {
  return AffineMap::getMultiDimIdentityMap(rankOf(*this), getContext());
}

} // namespace ferrule::net
