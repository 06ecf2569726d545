//===- Calibration.h - A model, as the flags ask for it -------------------===//

#ifndef FERRULE_TOOLS_FERRULE_CALIBRATION_H
#define FERRULE_TOOLS_FERRULE_CALIBRATION_H

#include "ModelFile.h"

namespace ferrule::driver {

/// Gives `file` its sizes, and rewrites it for `--quantize` and
/// `--calibration`. Returns it.
const ModelFile &configure(ModelFile &file, const Options &options);

} // namespace ferrule::driver

#endif // FERRULE_TOOLS_FERRULE_CALIBRATION_H
