//===- Choice.cpp - The family that a contraction will run in -------------===//

#include "ferrule/Analysis/Choice.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

/// In the order of `Reading`.
constexpr std::array<StringLiteral, 4> readings{"direct", "streamed", "tiled",
                                                "lines"};

Choice Choice::of(ContractOp op) {
  if (std::optional<Choice> recorded = find(op))
    return *recorded;
  auto *chooser = op->getDialect()->getRegisteredInterface<FamilyChooser>();
  assert(chooser && "the families must be registered with the dialects");
  return chooser->choose(op);
}

std::optional<Choice> Choice::find(ContractOp op) {
  auto fields = op->getAttrOfType<DictionaryAttr>(choiceAttribute);
  if (!fields)
    return std::nullopt;
  auto family = fields.getAs<StringAttr>("family");
  auto reads = fields.getAs<StringAttr>("reads");
  const auto *reading = llvm::find(readings, reads ? reads.strref() : "");
  if (!family || reading == readings.end())
    return std::nullopt;
  return Choice{family.strref(),
                static_cast<Reading>(reading - readings.begin()),
                fields.contains("fuses_row_op"), fields.contains("may_stream")};
}

void Choice::record(ContractOp op) const {
  Builder b(op.getContext());
  NamedAttrList fields;
  fields.set("family", b.getStringAttr(family));
  fields.set("reads", b.getStringAttr(readings[llvm::to_underlying(reading)]));
  if (fusesRowOp)
    fields.set("fuses_row_op", b.getUnitAttr());
  if (mayStream)
    fields.set("may_stream", b.getUnitAttr());
  op->setAttr(choiceAttribute, fields.getDictionary(op.getContext()));
}
