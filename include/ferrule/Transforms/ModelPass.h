//===- ModelPass.h - Passes that need a valid model -----------------------===//

#ifndef FERRULE_TRANSFORMS_MODELPASS_H
#define FERRULE_TRANSFORMS_MODELPASS_H

#include "dialects/Net/Model.h"

namespace ferrule {

/// `ferrule-opt` may give a pass any function. One that derives from this, with
/// its `Generated` base, fails on all but a model.
template <typename Generated>
struct ModelPass : Generated {
  using Generated::Generated;

  virtual void runOnModel(mlir::func::FuncOp model) = 0;

  void runOnOperation() final {
    if (mlir::failed(net::verifyModel(this->getOperation())))
      return this->signalPassFailure();
    runOnModel(this->getOperation());
  }
};

} // namespace ferrule

#endif // FERRULE_TRANSFORMS_MODELPASS_H
