//===- Sizes.cpp - What follows from the sizes of named dimensions --------===//

#include "ferrule/Artifact/Sizes.h"
#include "ferrule/Support/Error.h"

#include <algorithm>

using namespace ferrule;

static bool allows(const schema::DimT &dim, int64_t size) {
  return size >= dim.least && size <= dim.most && size % dim.multiple == 0;
}

static size_t findDim(const Program &program, std::string_view name) {
  return std::ranges::find(program.dims, name, &schema::DimT::name) -
         program.dims.begin();
}

size_t ferrule::checkSize(const Program &program, std::string_view name,
                          int64_t size) {
  size_t index = findDim(program, name);
  if (index == program.dims.size()) {
    std::string names;
    for (const auto &dim : program.dims)
      names += concat(names.empty() ? "'" : ", '", dim->name, "'");
    throw Error(FERRULE_INVALID_ARGUMENT, "the model has no dimension named '",
                name, "'; it has ", names.empty() ? "none" : names);
  }
  const schema::DimT &dim = *program.dims[index];
  if (!allows(dim, size))
    throw Error(FERRULE_INVALID_ARGUMENT, "dimension '", name, "' must be ",
                dim.multiple > 1 ? concat("a multiple of ", dim.multiple, " ")
                                 : "",
                "from ", dim.least, " to ", dim.most, ", got ", size);
  return index;
}

Sizes::Sizes(const Program &program)
    : program(&program),
      parsed(std::make_shared<std::unordered_map<std::string, Extent>>()) {
  for (const auto &dim : program.dims)
    sizes.push_back(dim->size);
}

void Sizes::setAll(const std::vector<uint32_t> &all) { sizes = all; }

void Sizes::set(std::string_view name, int64_t size) {
  sizes[checkSize(*program, name, size)] = size;
}

int64_t Sizes::evaluate(const std::string &formula) const {
  auto [known, isNew] = parsed->try_emplace(formula);
  if (isNew)
    known->second = Extent::parse(formula).value_or(0);
  return known->second.evaluate(
      [&](const std::string &name) { return sizes[findDim(*program, name)]; });
}

const std::string *Sizes::findUnmet(const schema::VariantT &variant) const {
  auto unmet = std::ranges::find_if(variant.when, [&](const auto &condition) {
    return evaluate(condition) == 0;
  });
  return unmet == variant.when.end() ? nullptr : &*unmet;
}

std::optional<size_t> Sizes::findVariant() const {
  for (size_t number = 0; number < program->variants.size(); ++number)
    if (!findUnmet(*program->variants[number]))
      return number;
  return program->variants.empty() ? std::optional<size_t>(0) : std::nullopt;
}

size_t Sizes::getVariant() const {
  if (std::optional<size_t> number = findVariant())
    return *number;
  std::string given;
  for (size_t index = 0; index < sizes.size(); ++index)
    given += concat(given.empty() ? "" : ", ", program->dims[index]->name,
                    " = ", sizes[index]);
  throw Error(FERRULE_INVALID_ARGUMENT, "the model needs ",
              *findUnmet(*program->variants.back()), ", but got ", given);
}

TensorType Sizes::getType(const schema::BufferT &buffer) const {
  TensorType type = ferrule::getType(buffer);
  for (size_t axis = 0; axis < buffer.formulas.size(); ++axis)
    type.shape[axis] = std::clamp<int64_t>(evaluate(buffer.formulas[axis]), 0,
                                           type.shape[axis]);
  return type;
}

uint32_t Sizes::countBlocks(const schema::KernelT &kernel,
                            uint32_t multiprocessors) const {
  // No grid is empty, so a kernel with no work runs one cluster.
  int64_t blocks =
      kernel.grid.empty()
          ? kernel.blocks
          : std::max<int64_t>(evaluate(kernel.grid), kernel.cluster);
  if (int64_t multiple = kernel.block_multiple; multiple > 0) {
    int64_t held =
        int64_t{multiprocessors} * kernel.resident / multiple * multiple;
    blocks = std::min(std::max(blocks, multiple),
                      std::max<int64_t>(held, kernel.least_blocks));
  }
  return std::min<int64_t>(blocks, kernel.blocks);
}

schema::TensorMapT Sizes::shrink(const schema::TensorMapT &map) const {
  schema::TensorMapT present = map;
  if (map.formulas.empty())
    return present;
  auto formula = map.formulas.begin();
  for (auto *list : {&present.extents, &present.strides})
    for (uint32_t &entry : *list)
      entry = std::clamp<int64_t>(evaluate(*formula++), 0, entry);
  for (int32_t &entry : present.last)
    entry = static_cast<int32_t>(evaluate(*formula++));
  return present;
}

bool ferrule::areDimsSound(const Program &program) {
  std::set<std::string_view> checked;
  auto isSound = [&](const std::string &formula) {
    if (!checked.insert(formula).second)
      return true;
    std::optional<Extent> extent = Extent::parse(formula);
    return extent &&
           std::ranges::all_of(extent->listSymbols(), [&](const auto &name) {
             return findDim(program, name) < program.dims.size();
           });
  };
  auto areSound = [&](const std::vector<std::string> &formulas, size_t count) {
    return formulas.empty() ||
           (formulas.size() == count && std::ranges::all_of(formulas, isSound));
  };
  auto isSoundDim = [](const auto &dim) {
    return dim->multiple > 0 && allows(*dim, dim->size);
  };
  auto isSoundBuffer = [&](const auto &buffer) {
    bool isPort = buffer->storage == schema::Storage::Input ||
                  buffer->storage == schema::Storage::Output;
    return areSound(buffer->formulas, isPort ? buffer->shape.size() : 0);
  };
  auto isSoundKernel = [&](const auto &kernel) {
    return (kernel->grid.empty() || isSound(kernel->grid)) &&
           std::ranges::all_of(kernel->maps, [&](const auto &map) {
             return areSound(map->formulas, map->extents.size() +
                                                map->strides.size() +
                                                map->last.size());
           });
  };
  auto isSoundVariant = [&](const auto &variant) {
    return std::ranges::all_of(variant->when, isSound) &&
           std::ranges::equal(variant->sizes, program.dims,
                              [](uint32_t size, const auto &dim) {
                                return allows(*dim, size);
                              }) &&
           (variant == program.variants.front()) == !variant->run;
  };
  return std::ranges::all_of(program.dims, isSoundDim) &&
         std::ranges::all_of(program.buffers, isSoundBuffer) &&
         std::ranges::all_of(program.kernels, isSoundKernel) &&
         std::ranges::all_of(program.variants, isSoundVariant);
}
