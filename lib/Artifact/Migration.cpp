//===- Migration.cpp - Programs of earlier format versions ----------------===//
//
// In version 1, all that varies does so in proportion to dimensions.
//
//===----------------------------------------------------------------------===//

#include "ferrule/Artifact/Sizes.h"

#include <algorithm>
#include <utility>

using namespace ferrule;

static std::vector<std::string> spellAll(const Extents &extents) {
  std::vector<std::string> formulas;
  for (const Extent &extent : extents)
    formulas.push_back(extent.spell());
  return formulas;
}

/// Makes `extents[place]`, which is for the largest size of `dim`, follow it.
static bool scale(const Program &program, Extents &extents, size_t place,
                  size_t dim) {
  if (place >= extents.size() || dim >= program.dims.size() ||
      program.dims[dim]->most == 0)
    return false;
  extents[place] = extents[place].floorDiv(program.dims[dim]->most) *
                   Extent::symbol(program.dims[dim]->name);
  return true;
}

static bool migrate(const Program &program, schema::BufferT &buffer) {
  if (buffer.dims.empty())
    return true;
  Extents extents(buffer.shape.begin(), buffer.shape.end());
  for (size_t axis = 0; int32_t dim : std::exchange(buffer.dims, {}))
    if (++axis; dim >= 0 && !scale(program, extents, axis - 1, dim))
      return false;
  buffer.formulas = spellAll(extents);
  return true;
}

static bool migrate(const Program &program, schema::TensorMapT &map) {
  if (map.scales.empty())
    return true;
  Extents extents(map.extents.begin(), map.extents.end());
  extents.insert(extents.end(), map.strides.begin(), map.strides.end());
  for (schema::Scale each : std::exchange(map.scales, {}))
    if (!scale(program, extents, each.place(), each.dim()))
      return false;
  extents.insert(extents.end(), map.last.begin(), map.last.end());
  map.formulas = spellAll(extents);
  return true;
}

static bool migrate(const Program &program, schema::KernelT &kernel) {
  constexpr size_t maxTilings = 3;
  if (kernel.tilings.size() > maxTilings)
    return false;
  if (kernel.base_blocks > 0) {
    Extent blocks = std::exchange(kernel.base_blocks, 0);
    for (schema::Tiling tiling : std::exchange(kernel.tilings, {})) {
      if (tiling.dim() >= program.dims.size())
        return false;
      blocks = blocks * (Extent::symbol(program.dims[tiling.dim()]->name) *
                         tiling.unit())
                            .ceilDiv(tiling.tile());
    }
    kernel.grid = blocks.spell();
  }
  return std::ranges::all_of(
      kernel.maps, [&](const auto &map) { return migrate(program, *map); });
}

bool ferrule::migrateDims(Program &program) {
  auto migrateEach = [&](const auto &each) { return migrate(program, *each); };
  return std::ranges::all_of(program.buffers, migrateEach) &&
         std::ranges::all_of(program.kernels, migrateEach);
}
