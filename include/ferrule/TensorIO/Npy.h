//===- Npy.h - NumPy's .npy files -----------------------------------------===//

#ifndef FERRULE_TENSORIO_NPY_H
#define FERRULE_TENSORIO_NPY_H

#include "ferrule/Support/File.h"
#include "ferrule/Support/Tensor.h"

namespace ferrule {

/// Reads either byte order, and C or Fortran order. Errors speak of `path`.
Tensor parseNpy(Bytes file, const std::string &path);

/// NumPy has no bf16, so that is written as f32.
void writeNpy(const std::string &path, const Tensor &tensor);

/// Whether NumPy lacks `type`, so that f32 stands for it.
bool isForeignToNumpy(DType type);

} // namespace ferrule

#endif // FERRULE_TENSORIO_NPY_H
