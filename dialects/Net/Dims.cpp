//===- Dims.cpp - Dimensions whose size is known only at run time ---------===//

#include "dialects/Net/Dims.h"

using namespace mlir;

namespace ferrule::net {

/// Each is an argument of every kernel.
constexpr size_t maxDims = 8;

int64_t Dims::evaluate(const Extent &extent) const {
  return extent.evaluate([&](const std::string &name) {
    auto found = sizes.find(name);
    return found == sizes.end() ? 0 : found->second;
  });
}

Extent Dims::simplify(const Extent &extent) const {
  if (extent.getConstant())
    return extent;
  return extent
      .substitute([&](const std::string &name) {
        int64_t unit = aligned.contains(name) ? alignment : 1;
        return Extent::symbol(name).floorDiv(unit) * unit;
      })
      .simplify(ranges);
}

std::optional<Extent> Dims::parse(StringRef text) const {
  // A product of names may leave out the quotes that odd names need.
  SmallVector<StringRef> factors;
  text.split(factors, '*');
  if (ranges.contains(text.str()))
    factors = {text};
  if (llvm::all_of(factors,
                   [&](StringRef name) { return ranges.contains(name.str()); }))
    return llvm::product_of(
        llvm::map_range(
            factors, [](StringRef name) { return Extent::symbol(name.str()); }),
        Extent(1));
  std::optional<Extent> extent = Extent::parse(text);
  if (extent && llvm::all_of(extent->listSymbols(), [&](const auto &name) {
        return ranges.contains(name);
      }))
    return extent;
  return std::nullopt;
}

std::vector<std::string> Dims::listSizes() const {
  std::vector<std::string> entries;
  entries.reserve(sizes.size());
  for (const auto &[name, size] : sizes)
    entries.push_back(name + "=" + std::to_string(size));
  return entries;
}

Extent getExtent(StringRef text) { return Extent::parse(text).value_or(0); }

std::optional<Extents> readExtents(const Dims &dims, Attribute names,
                                   ShapeRef shape) {
  Extents extents(shape.begin(), shape.end());
  if (!names)
    return extents;
  auto list = cast<ArrayAttr>(names);
  if (list.size() != shape.size())
    return std::nullopt;
  for (auto [extent, text] :
       llvm::zip_equal(extents, list.getAsValueRange<StringAttr>())) {
    std::optional<Extent> own = text.empty() ? extent : dims.parse(text);
    if (!own)
      return std::nullopt;
    extent = *own;
  }
  return extents;
}

ArrayAttr spellExtents(MLIRContext *context, const Extents &extents,
                       ShapeRef shape) {
  SmallVector<Attribute> names;
  for (auto [extent, size] : llvm::zip_equal(extents, shape))
    names.push_back(
        StringAttr::get(context, extent == size ? "" : extent.spell()));
  return ArrayAttr::get(context, names);
}

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// The numbers of a list, if it is one of `count` that have 31 bits.
static std::optional<Shape> readCounts(Attribute attribute, size_t count) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  Shape numbers;
  for (Attribute entry : list ? list.getValue() : ArrayRef<Attribute>())
    if (auto number = dyn_cast<IntegerAttr>(entry);
        number && number.getValue().isIntN(31))
      numbers.push_back(static_cast<int64_t>(number.getValue().getZExtValue()));
  if (!list || list.size() != count || numbers.size() != count)
    return std::nullopt;
  return numbers;
}

LogicalResult verifyDimsAttribute(Operation *op, NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  StringRef name = attribute.getName();
  if (name == dimsAttribute || name == whenAttribute) {
    auto texts = dyn_cast<ArrayAttr>(value);
    if (texts && llvm::all_of(texts, llvm::IsaPred<StringAttr>))
      return success();
    return op->emitError("'")
           << name << "' must be a list of strings, got " << value;
  }
  auto table = dyn_cast<DictionaryAttr>(value);
  if (table && table.size() <= maxDims &&
      llvm::all_of(table, [&](NamedAttribute entry) {
        std::optional<Shape> counts =
            readCounts(entry.getValue(), name == rangesAttribute ? 2 : 4);
        return counts && (*counts)[0] <= (*counts)[1];
      }))
    return success();
  return op->emitError("'")
         << name << "' must give up to " << maxDims
         << " names a range such as [1, 64] each, got " << value;
}

static DictionaryAttr findSizes(Operation *op) {
  while (!op->hasAttr(sizesAttribute) && op->getParentOp())
    op = op->getParentOp();
  return op->getAttrOfType<DictionaryAttr>(sizesAttribute);
}

bool hasDims(Operation *op) { return findSizes(op) != nullptr; }

bool sizesVary(Operation *op) {
  return llvm::any_of(llvm::make_second_range(getDims(op).ranges),
                      [](Interval range) { return range.min < range.max; });
}

Dims getDims(Operation *op) {
  Dims dims;
  if (DictionaryAttr table = findSizes(op))
    for (NamedAttribute entry : table)
      if (std::optional<Shape> at = readCounts(entry.getValue(), 4)) {
        std::string name = entry.getName().str();
        dims.ranges[name] = {(*at)[0], (*at)[1]};
        dims.sizes[name] = (*at)[2];
        if ((*at)[3] == Dims::alignment)
          dims.aligned.insert(name);
      }
  return dims;
}

void setDims(Operation *module, const Dims &dims) {
  Builder builder(module);
  NamedAttrList table;
  for (const auto &[name, range] : dims.ranges)
    table.append(name,
                 builder.getI64ArrayAttr(
                     {range.min, range.max, dims.sizes.at(name),
                      dims.aligned.contains(name) ? Dims::alignment : 1}));
  module->setAttr(sizesAttribute, table.getDictionary(module->getContext()));
}

/// Finds the size at which an axis of `input`, named `text`, has `extent`.
static LogicalResult readInputAxis(Dims &dims, Value input, StringRef text,
                                   int64_t extent) {
  std::optional<Extent> own = dims.parse(text);
  if (!own || own->getConstant()) {
    dims.ranges[text.str()] = {1, extent};
    own = Extent::symbol(text.str());
  }
  std::string name = *own->listSymbols().begin();
  int64_t offset = own->evaluate([](auto &) { return 0; });
  int64_t factor = own->evaluate([](auto &) { return 1; }) - offset;
  if (factor < 1 || *own != Extent::symbol(name) * factor + offset ||
      StringRef(name).find_first_of("*=`") != StringRef::npos)
    return emitError(input.getLoc(), "an input's axis needs a plain name, or a "
                                     "multiple of one plus a number; got '")
           << text << "'";
  int64_t size = (extent - offset) / factor;
  int64_t written = dims.sizes.try_emplace(name, size).first->second;
  if (written * factor + offset != extent || !llvm::isUInt<31>(written))
    return emitError(input.getLoc(), "dimension '")
           << name << "' must be written with one size; got " << written
           << ", and " << extent << " for '" << text << "'";
  return success();
}

FailureOr<Dims> readDeclaredDims(func::FuncOp model) {
  Dims dims;
  if (auto ranges = model->getAttrOfType<DictionaryAttr>(rangesAttribute))
    for (NamedAttribute range : ranges) {
      Shape ends = readCounts(range.getValue(), 2).value_or(Shape(2));
      dims.ranges[range.getName().str()] = {ends[0], ends[1]};
    }
  for (BlockArgument input : model.getArguments()) {
    auto names =
        model.getArgAttrOfType<ArrayAttr>(input.getArgNumber(), dimsAttribute);
    if (!names)
      continue;
    if (std::cmp_not_equal(names.size(), rankOf(input)))
      return emitError(input.getLoc(),
                       "'net.dims' needs a name, or \"\", for each of ")
             << rankOf(input) << " axes, got " << names.size();
    for (auto [text, extent] :
         llvm::zip_equal(names.getAsValueRange<StringAttr>(), shapeOf(input)))
      if (!text.empty() && failed(readInputAxis(dims, input, text, extent)))
        return failure();
  }
  if (dims.ranges.size() > maxDims)
    return model.emitError("a model may have at most ")
           << maxDims << " named dimensions, got " << dims.ranges.size();
  for (const auto &[name, range] : dims.ranges)
    if (auto found = dims.sizes.find(name); found == dims.sizes.end() ||
                                            found->second < range.min ||
                                            found->second > range.max)
      return emitError(model.getLoc(), "'net.ranges' has \"")
             << name << "\", but no input names it with a size in that range";
  return dims;
}

FailureOr<Dims> readDeclaredDims(ModuleOp model, ArrayRef<std::string> sizes) {
  Dims all;
  for (func::FuncOp branch : model.getOps<func::FuncOp>()) {
    FailureOr<Dims> own = readDeclaredDims(branch);
    if (failed(own))
      return failure();
    unite(all.ranges, own->ranges);
    all.sizes.merge(own->sizes);
  }
  for (StringRef entry : all.empty() ? ArrayRef<std::string>() : sizes) {
    auto [name, number] = entry.split('=');
    auto found = all.sizes.find(name.str());
    if (found == all.sizes.end() || number.getAsInteger(10, found->second) ||
        !llvm::isUInt<31>(found->second))
      return emitError(model.getLoc(), "'")
             << entry << "' is no size that the model allows";
  }
  return all;
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

LogicalResult verifyExtent(Operation *op, StringRef text) {
  std::optional<Extent> extent = Extent::parse(text);
  if (extent && (!hasDims(op) || getDims(op).parse(text) == extent))
    return success();
  return op->emitOpError("has '")
         << text << "', which is no extent of the model's dimensions";
}

LogicalResult SizeOp::verify() {
  return hasDims(*this) ? verifyExtent(*this, getExtent()) : success();
}

LogicalResult PresentOp::verify() {
  if (std::cmp_not_equal(getExtents().size(), rankOf(*this)))
    return emitOpError("needs an extent, or \"\", for each of ")
           << rankOf(*this) << " axes";
  return success(llvm::all_of(
      getExtents().getAsValueRange<StringAttr>(), [&](StringRef text) {
        return text.empty() || succeeded(verifyExtent(*this, text));
      }));
}

} // namespace ferrule::net
