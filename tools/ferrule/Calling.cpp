//===- Calling.cpp - How a model is called, to and from JSON --------------===//

#include "Calling.h"

#include "Json.h"
#include "ferrule/Support/Error.h"
#include "ferrule/Support/Nesting.h"

using namespace ferrule;
using namespace ferrule::driver;
namespace json = llvm::json;

using AxisOrders = std::vector<std::unique_ptr<schema::AxisOrderT>>;

static json::Object describeOrders(const AxisOrders &orders) {
  json::Object described;
  for (const auto &order : orders)
    described[toText(order->port)] = order->axes;
  return described;
}

json::Value driver::describeCalling(const Program &program) {
  const schema::CallingT plain;
  const schema::CallingT &calling = program.calling ? *program.calling : plain;
  json::Object aliases, fixed;
  for (const auto &weight : calling.fixed_weights)
    fixed[toText(weight->name)] = toText(weight->digest);
  for (const auto &alias : calling.aliases)
    aliases[toText(alias->name)] = toText(alias->weight);
  json::Array overlaps;
  for (const auto &pair : calling.overlaps)
    overlaps.push_back(json::Array{toText(pair->first), toText(pair->second)});
  json::Object updates, counts;
  for (const auto &update : calling.updated_inputs)
    updates[toText(update->output)] = toText(update->input);
  for (const auto &each : calling.counts)
    counts[toText(each->output)] =
        json::Array(llvm::map_range(each->axes, toText));
  return json::Object{
      {"input_orders", describeOrders(calling.input_orders)},
      {"output_orders", describeOrders(calling.output_orders)},
      {"unused_weights",
       json::Array(llvm::map_range(calling.unused_weights, toText))},
      {"aliases", std::move(aliases)},
      {"overlaps", std::move(overlaps)},
      {"updated_inputs", std::move(updates)},
      {"counts", std::move(counts)},
      {"fixed_weights", std::move(fixed)},
      {"scaled_weights",
       json::Array(llvm::map_range(calling.scaled_weights, toText))}};
}

static bool readOrders(json::ObjectMapper &fields, llvm::StringLiteral key,
                       AxisOrders &orders) {
  std::map<std::string, std::vector<int64_t>> byPort;
  if (!fields.mapOptional(key, byPort))
    return false;
  for (const auto &[port, axes] : byPort) {
    auto &order = *orders.emplace_back(std::make_unique<schema::AxisOrderT>());
    order.port = port;
    // An axis that does not fit must stay out of range, and not wrap around.
    for (int64_t axis : axes)
      order.axes.push_back(llvm::isUInt<8>(axis) ? axis : UINT8_MAX);
  }
  return true;
}

template <typename Entry, typename Value>
static void addEntries(std::vector<std::unique_ptr<Entry>> &list,
                       const std::map<std::string, Value> &map,
                       std::string Entry::*key, Value Entry::*value) {
  for (const auto &pair : map) {
    Entry &entry = *list.emplace_back(std::make_unique<Entry>());
    std::tie(entry.*key, entry.*value) = pair;
  }
}

/// Leaves `program` as it was if there is an error.
static llvm::Error parseCalling(Program &program, llvm::StringRef text) {
  if (measureNesting(text) > maxNesting)
    return llvm::createStringError("its brackets nest too deep");
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return value.takeError();

  auto calling = std::make_unique<schema::CallingT>();
  std::map<std::string, std::string> aliases, updates, fixed;
  std::map<std::string, std::vector<std::string>> counts;
  std::vector<std::vector<std::string>> overlaps;
  json::Path::Root root;
  json::ObjectMapper fields(*value, root);
  if (!fields || !readOrders(fields, "input_orders", calling->input_orders) ||
      !readOrders(fields, "output_orders", calling->output_orders) ||
      !fields.mapOptional("unused_weights", calling->unused_weights) ||
      !fields.mapOptional("aliases", aliases) ||
      !fields.mapOptional("overlaps", overlaps) ||
      !fields.mapOptional("updated_inputs", updates) ||
      !fields.mapOptional("counts", counts) ||
      !fields.mapOptional("fixed_weights", fixed) ||
      !fields.mapOptional("scaled_weights", calling->scaled_weights))
    return root.getError();
  addEntries(calling->aliases, aliases, &schema::AliasT::name,
             &schema::AliasT::weight);
  addEntries(calling->updated_inputs, updates, &schema::UpdateT::output,
             &schema::UpdateT::input);
  addEntries(calling->fixed_weights, fixed, &schema::FixedT::name,
             &schema::FixedT::digest);
  addEntries(calling->counts, counts, &schema::CountsT::output,
             &schema::CountsT::axes);
  for (const std::vector<std::string> &names : overlaps) {
    if (names.size() != 2)
      return llvm::createStringError("an overlap is not a pair of names");
    auto &pair =
        *calling->overlaps.emplace_back(std::make_unique<schema::OverlapT>());
    pair.first = names[0];
    pair.second = names[1];
  }
  if (std::optional<std::string> fault = findFault(program, *calling))
    return llvm::createStringError(*fault);
  program.calling = std::move(calling);
  return llvm::Error::success();
}

void driver::readCalling(Program &program, const std::string &path) {
  Mapping file = Mapping::ofFile(path);
  if (llvm::Error error = parseCalling(program, asText(file.getBytes())))
    throw Error(FERRULE_BAD_FILE, "'", path,
                "' does not say how to call the model: ",
                llvm::toString(std::move(error)));
}

void driver::migrateCalling(Program &program) {
  llvm::StringRef comment =
      llvm::StringRef(program.source).rsplit("\n// ferrule.python: ").second;
  // If it cannot be read, it is an ordinary comment.
  if (!program.calling && !comment.empty())
    llvm::consumeError(parseCalling(program, comment.split('\n').first));
}
