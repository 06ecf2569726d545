//===- Target.cpp - The GPU that a module is compiled for -----------------===//

#include "dialects/Net/Target.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

namespace ferrule {
/// The storage of the attribute finds this by its argument.
static llvm::hash_code
hash_value(const Gpu &gpu) { // NOLINT(readability-identifier-naming)
  return llvm::hash_combine(StringRef(gpu.name), gpu.features,
                            gpu.maxSharedBytes, gpu.multiprocessors);
}
} // namespace ferrule

#define GET_ATTRDEF_CLASSES
#include "dialects/Net/NetAttrs.cpp.inc"

void NetDialect::addTargetAttribute() { addAttributes<TargetAttr>(); }

namespace {
struct FeatureInfo {
  Feature feature;
  StringRef name;
  /// The most widely usable target whose PTX has the instructions.
  const Gpu *since;
  /// The feature that kernels use along with this one.
  std::optional<Feature> needs = std::nullopt;
};

struct Limit {
  StringLiteral name;
  int64_t Gpu::*field;
};
} // namespace

constexpr FeatureInfo featureInfos[] = {
    {Feature::TMA, "tma", &portable, Feature::BulkCopy},
    {Feature::WarpgroupMma, "wgmma", &hopper, Feature::BulkCopy},
    {Feature::RegisterSharing, "register_sharing", &hopper},
    {Feature::ProgrammaticLaunch, "programmatic_launch", &portable},
    {Feature::BulkCopy, "bulk_copy", &portable, Feature::TransactionBarriers},
    {Feature::TransactionBarriers, "transaction_barriers", &portable},
    {Feature::Elect, "elect", &portable},
    {Feature::RoundToEvenTF32, "round_to_even_tf32", &portable},
    {Feature::FP8, "fp8", &portable}};

constexpr Limit limits[] = {{"max_threads", &Gpu::maxThreads},
                            {"max_registers", &Gpu::maxRegisters},
                            {"max_shared_bytes", &Gpu::maxSharedBytes},
                            {"max_cluster", &Gpu::maxCluster},
                            {"multiprocessors", &Gpu::multiprocessors}};

// These are in the order of their enums.
constexpr StringRef scopeNames[] = {"warp", "warpgroup"};
constexpr StringRef typeNames[] = {"tf32", "f16", "bf16", "i8", "fp8"};

//===----------------------------------------------------------------------===//
// Printing and parsing
//===----------------------------------------------------------------------===//

StringRef ferrule::net::spell(Feature feature) {
  const auto *info =
      std::ranges::find(featureInfos, feature, &FeatureInfo::feature);
  assert(info != std::end(featureInfos) && "a feature has no name");
  return info->name;
}

static std::string spellShape(const MmaShape &shape) {
  return (scopeNames[llvm::to_underlying(shape.scope)] + "<" +
          typeNames[llvm::to_underlying(shape.type)] + ", " + Twine(shape.m) +
          ", " + Twine(shape.n) + ", " + Twine(shape.k) + ">")
      .str();
}

std::string ferrule::net::spell(const Gpu &gpu) {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << gpu.name << ", features = [";
  llvm::ListSeparator comma;
  for (const FeatureInfo &info : featureInfos)
    if (gpu.has(info.feature))
      out << comma << info.name;
  out << "], mma = [";
  llvm::interleaveComma(llvm::map_range(gpu.mmaShapes, spellShape), out);
  out << "]";
  for (const Limit &limit : limits)
    out << ", " << limit.name << " = " << gpu.*limit.field;
  return text;
}

void TargetAttr::print(AsmPrinter &printer) const {
  printer << "<" << spell(getGpu()) << ">";
}

/// Parses one of `names`, and gives its place among them.
static FailureOr<size_t> parseChoice(AsmParser &parser, StringRef what,
                                     ArrayRef<StringRef> names) {
  SMLoc location = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  for (auto [place, name] : llvm::enumerate(names))
    if (name == word)
      return place;
  return parser.emitError(location, "unknown ")
         << what << " '" << word << "'; there are " << llvm::join(names, ", ");
}

static ParseResult parseFeatures(AsmParser &parser, uint32_t &features) {
  auto names = llvm::map_to_vector(
      featureInfos, [](const FeatureInfo &info) { return info.name; });
  features = 0;
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    FailureOr<size_t> place = parseChoice(parser, "feature", names);
    if (succeeded(place))
      features |= toMask(featureInfos[*place].feature);
    return ParseResult(place);
  });
}

static ParseResult parseShape(AsmParser &parser, MmaShape &shape) {
  FailureOr<size_t> scope = parseChoice(parser, "MMA scope", scopeNames);
  if (failed(scope) || parser.parseLess())
    return failure();
  FailureOr<size_t> type = parseChoice(parser, "MMA type", typeNames);
  if (failed(type))
    return failure();
  shape.scope = static_cast<MmaScope>(*scope);
  shape.type = static_cast<MmaType>(*type);
  for (int64_t *extent : {&shape.m, &shape.n, &shape.k})
    if (parser.parseComma() || parser.parseInteger(*extent))
      return failure();
  return parser.parseGreater();
}

/// Parses the value of the entry `key`. `shapes` owns what `gpu` points to.
static ParseResult parseEntry(AsmParser &parser, StringRef key, Gpu &gpu,
                              SmallVectorImpl<MmaShape> &shapes) {
  if (key == "features")
    return parseFeatures(parser, gpu.features);
  if (key == "mma") {
    ParseResult result =
        parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
          return parseShape(parser, shapes.emplace_back());
        });
    gpu.mmaShapes = {shapes.data(), shapes.size()};
    return result;
  }
  for (const Limit &limit : limits)
    if (key == limit.name)
      return parser.parseInteger(gpu.*limit.field);
  return parser.emitError(parser.getNameLoc(), "a target has no entry '")
         << key << "'";
}

Attribute TargetAttr::parse(AsmParser &parser, Type) {
  auto names = llvm::map_to_vector(
      allTargets, [](const Gpu *target) { return StringRef(target->name); });
  if (parser.parseLess())
    return {};
  FailureOr<size_t> place = parseChoice(parser, "target", names);
  if (failed(place))
    return {};
  Gpu gpu = *allTargets[*place];
  SmallVector<MmaShape> shapes;
  llvm::StringSet<> seen;
  while (succeeded(parser.parseOptionalComma())) {
    StringRef key;
    if (parser.parseKeyword(&key) || parser.parseEqual())
      return {};
    if (!seen.insert(key).second) {
      parser.emitError(parser.getNameLoc(), "'") << key << "' is given twice";
      return {};
    }
    if (parseEntry(parser, key, gpu, shapes))
      return {};
  }
  if (parser.parseGreater())
    return {};
  return parser.getChecked<TargetAttr>(parser.getContext(), gpu);
}

//===----------------------------------------------------------------------===//
// Verifying
//===----------------------------------------------------------------------===//

using EmitError = function_ref<InFlightDiagnostic()>;

static LogicalResult verifyFeatures(EmitError error, const Gpu &gpu) {
  for (const FeatureInfo &info : featureInfos) {
    if (!gpu.has(info.feature))
      continue;
    if (info.since->isArchitectureSpecific()
            ? gpu.name != info.since->name
            : gpu.capability < info.since->capability)
      return error() << StringRef(gpu.name) << " cannot have '" << info.name
                     << "', which needs " << StringRef(info.since->name);
    if (info.needs && !gpu.has(*info.needs))
      return error() << "'" << info.name << "' needs '" << spell(*info.needs)
                     << "'";
  }
  if (gpu.maxCluster > 1 && !gpu.has(Feature::TransactionBarriers))
    return error() << "clusters need '" << spell(Feature::TransactionBarriers)
                   << "'";
  return success();
}

static LogicalResult verifyShapes(EmitError error, const Gpu &gpu,
                                  const Gpu &named) {
  for (const MmaShape &shape : gpu.mmaShapes) {
    const MmaShape *widest = named.findMma(shape.scope, shape.type);
    if (!widest || shape.m != widest->m || shape.k != widest->k ||
        shape.n < 8 || shape.n > widest->n || shape.n % 8 != 0)
      return error() << StringRef(gpu.name) << " has no instruction "
                     << spellShape(shape);
    if (gpu.findMma(shape.scope, shape.type) != &shape)
      return error() << spellShape(shape)
                     << " is the second shape for its scope and type";
  }
  return success();
}

LogicalResult TargetAttr::verify(EmitError error, Gpu gpu) {
  const Gpu *named = findTarget(gpu.name);
  assert(named && "a target is made from one that has a name");
  // The artifact records only the name, so the code must fit every GPU that
  // the name stands for. Their number of multiprocessors varies anyway, but the
  // cost models need room for a pair of blocks.
  constexpr std::pair<int64_t, int64_t> multiprocessors{2, 1024};
  for (const Limit &limit : limits) {
    auto [least, most] = limit.field == &Gpu::multiprocessors
                             ? multiprocessors
                             : std::pair(int64_t{1}, named->*limit.field);
    if (gpu.*limit.field < least || gpu.*limit.field > most)
      return error() << "'" << limit.name << "' must be from " << least
                     << " to " << most << " for " << StringRef(gpu.name)
                     << ", got " << gpu.*limit.field;
  }
  return success(succeeded(verifyFeatures(error, gpu)) &&
                 succeeded(verifyShapes(error, gpu, *named)));
}

LogicalResult ferrule::net::verifyTarget(Operation *op, Attribute target) {
  auto name = dyn_cast<StringAttr>(target);
  if (isa<TargetAttr>(target) || (name && findTarget(name.strref())))
    return success();
  return op->emitError("unknown target ")
         << target << "; there are " << listTargets();
}

//===----------------------------------------------------------------------===//
// Reading and setting
//===----------------------------------------------------------------------===//

const Gpu &ferrule::net::getTarget(Operation *op) {
  while (!op->hasAttr(targetAttribute) && op->getParentOp())
    op = op->getParentOp();
  if (auto target = op->getAttrOfType<TargetAttr>(targetAttribute))
    return target.getGpu();
  // An op's verifier may ask before that of the module has refused a name.
  auto name = op->getAttrOfType<StringAttr>(targetAttribute);
  const Gpu *named = name ? findTarget(name.strref()) : nullptr;
  return named ? *named : hopper;
}

void ferrule::net::setTarget(ModuleOp module, const Gpu &gpu) {
  if (getTarget(module) != gpu)
    module->setAttr(targetAttribute, TargetAttr::get(module.getContext(), gpu));
}

const MmaShape *ferrule::net::findMma(const Gpu &gpu, MmaScope scope,
                                      Type element) {
  if (scope == MmaScope::Warpgroup && !gpu.has(Feature::WarpgroupMma))
    return nullptr;
  if (element.isF32())
    return gpu.findMma(scope, MmaType::TF32);
  if (element.isF16())
    return gpu.findMma(scope, MmaType::F16);
  if (isByte(element))
    return gpu.findMma(scope, element.isInteger() ? MmaType::I8 : MmaType::FP8);
  return element.isBF16() ? gpu.findMma(scope, MmaType::BF16) : nullptr;
}
