//===- Sizes.cpp - What follows from the sizes of named dimensions --------===//

#include "ferrule/Artifact/Artifact.h"
#include "ferrule/Support/Error.h"

#include <utility>

using namespace ferrule;

Sizes ferrule::getDefaultSizes(const Program &program) {
  Sizes sizes;
  for (const auto &dim : program.dims)
    sizes.push_back(dim->size);
  return sizes;
}

static bool allows(const schema::DimT &dim, int64_t size) {
  return size >= dim.least && size <= dim.most && size % dim.multiple == 0;
}

size_t ferrule::checkSize(const Program &program, std::string_view name,
                          int64_t size) {
  std::string names;
  for (size_t index = 0; index < program.dims.size(); ++index) {
    const schema::DimT &dim = *program.dims[index];
    names += concat(names.empty() ? "'" : ", '", dim.name, "'");
    if (dim.name != name)
      continue;
    if (allows(dim, size))
      return index;
    throw Error(FERRULE_INVALID_ARGUMENT, "dimension '", name, "' must be ",
                dim.multiple > 1 ? concat("a multiple of ", dim.multiple, " ")
                                 : "",
                "from ", dim.least, " to ", dim.most, ", got ", size);
  }
  throw Error(FERRULE_INVALID_ARGUMENT, "the model has no dimension named '",
              name, "'; it has ", names.empty() ? "none" : names);
}

TensorType ferrule::getType(const Program &program,
                            const schema::BufferT &buffer, const Sizes &sizes) {
  TensorType type = getType(buffer);
  for (size_t axis = 0; axis < buffer.dims.size(); ++axis)
    if (int32_t dim = buffer.dims[axis]; dim >= 0)
      type.shape[axis] =
          type.shape[axis] / program.dims[dim]->most * sizes[dim];
  return type;
}

std::vector<std::string> ferrule::nameAxes(const Program &program,
                                           const schema::BufferT &buffer) {
  std::vector<std::string> names(buffer.shape.size());
  for (size_t axis = 0; axis < buffer.dims.size(); ++axis)
    if (buffer.dims[axis] >= 0)
      names[axis] = program.dims[buffer.dims[axis]]->name;
  return names;
}

uint32_t ferrule::countBlocks(const schema::KernelT &kernel, const Sizes &sizes,
                              uint32_t multiprocessors) {
  uint64_t blocks = kernel.base_blocks > 0 ? kernel.base_blocks : kernel.blocks;
  for (const schema::Tiling &tiling : kernel.tilings) {
    uint64_t extent = uint64_t{sizes[tiling.dim()]} * tiling.unit();
    blocks = std::min<uint64_t>(blocks, kernel.blocks) *
             std::min<uint64_t>((extent + tiling.tile() - 1) / tiling.tile(),
                                kernel.blocks);
  }
  if (uint32_t multiple = kernel.block_multiple; multiple > 0) {
    uint64_t held =
        uint64_t{multiprocessors} * kernel.resident / multiple * multiple;
    blocks = std::min(blocks, std::max<uint64_t>(held, kernel.least_blocks));
  }
  return std::min<uint64_t>(blocks, kernel.blocks);
}

schema::TensorMapT ferrule::shrink(const Program &program,
                                   schema::TensorMapT map, const Sizes &sizes) {
  size_t rank = map.extents.size();
  for (const schema::Scale &scale : map.scales) {
    uint32_t &length =
        (scale.place() < rank ? map.extents
                              : map.strides)[scale.place() % rank];
    length = length / program.dims[scale.dim()]->most * sizes[scale.dim()];
  }
  return map;
}

bool ferrule::areDimsSound(const Program &program) {
  size_t count = program.dims.size();
  auto isSoundDim = [](const auto &dim) {
    return dim->least > 0 && dim->multiple > 0 && allows(*dim, dim->size);
  };
  auto isSoundBuffer = [&](const auto &buffer) {
    return buffer->dims.empty() ||
           ((buffer->storage == schema::Storage::Input ||
             buffer->storage == schema::Storage::Output) &&
            std::ranges::equal(
                buffer->dims, buffer->shape, [&](int32_t dim, int64_t extent) {
                  return dim < 0 || (std::cmp_less(dim, count) &&
                                     extent % program.dims[dim]->most == 0);
                }));
  };
  auto isSoundKernel = [&](const auto &kernel) {
    for (const auto &map : kernel->maps)
      for (const schema::Scale &scale : map->scales)
        if (scale.dim() >= count || scale.place() >= 2 * map->extents.size())
          return false;
    return std::ranges::all_of(
        kernel->tilings, [&](const schema::Tiling &tiling) {
          return tiling.dim() < count && tiling.unit() > 0 && tiling.tile() > 0;
        });
  };
  return std::ranges::all_of(program.dims, isSoundDim) &&
         std::ranges::all_of(program.buffers, isSoundBuffer) &&
         std::ranges::all_of(program.kernels, isSoundKernel);
}
