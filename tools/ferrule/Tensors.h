//===- Tensors.h - Where a command's tensors come from and go to ----------===//

#ifndef FERRULE_TOOLS_FERRULE_TENSORS_H
#define FERRULE_TOOLS_FERRULE_TENSORS_H

#include "Commands.h"
#include "ModelFile.h"

namespace ferrule::driver {

/// Adds the sizes that `given`, a tensor for `port`, says and `sizes` lacks.
void readSizes(const Port &port, const Tensor &given,
               std::map<std::string, int64_t> &sizes);
/// Gives `file` the sizes that `--dim` and the shapes of the inputs say.
void applySizes(ModelFile &file, const Options &options);

/// From `--input` and `--inputs`, or else drawn from the seed.
NamedTensors gatherInputs(const ModelFile &file, const Options &options);
using NamedBytes = std::map<std::string, SharedBytes>;
/// From `--weights`, or else from the artifact, or else drawn from the seed.
/// Large ones stay in files.
NamedBytes findWeights(const ModelFile &file, const Options &options);
/// Copies of those.
NamedTensors gatherWeights(const ModelFile &file, const Options &options);

/// Does nothing if `folder` is empty.
void createFolder(const std::string &folder);

/// Writes the outputs where `--output` and `--outputs` say, if anywhere.
void writeOutputs(const Options &options, const ModelFile &file,
                  const std::vector<Tensor> &outputs);

/// Writes `weights`, with `states` in the place of theirs, as safetensors.
void writeCheckpoint(const std::string &path, NamedTensors weights,
                     const NamedTensors &states);

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_TENSORS_H
