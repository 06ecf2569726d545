//===- Fuzz.h - Random programs, checked against the reference ------------===//

#ifndef FERRULE_FUZZ_FUZZ_H
#define FERRULE_FUZZ_FUZZ_H

#include "ferrule/Pipelines/Compiler.h"
#include "ferrule/Runtime/Device.h"

namespace ferrule::fuzz {

/// Whether a seed's program keeps to small integers, on which results are
/// exact.
inline bool isOnIntegers(uint64_t seed) { return seed % 3 == 0; }

/// The text of a valid model for `gpu`. A seed always gives the same one.
std::string generateProgram(mlir::MLIRContext &context, uint64_t seed,
                            const Gpu &gpu = hopper);

/// What the audits so far have reached, and how closely they could look.
struct Coverage {
  /// How often each op, and each kind of schedule, has run.
  std::map<std::string, size_t> ops, schedules;
  size_t launches = 0;
  /// The elements that were compared. Some had to be exact, and for some,
  /// rounding left so much room that a wrong value might have passed.
  size_t elements = 0, exact = 0, loose = 0;

  /// The ops that a person may write, and the kinds of schedule, that have not.
  std::vector<std::string> listMissing(mlir::MLIRContext &context) const;
};

struct Audit {
  std::shared_ptr<Device> device;
  /// Which code the device runs.
  CompileOptions options;
  /// Changes the IR after each stage, so that tests can plant a fault.
  std::function<void(mlir::ModuleOp, Stage)> tamper = {};
  Coverage coverage = {};

  /// Runs `model` with fusion on and off, on tensors and with schedules drawn
  /// from `seed`, and throws unless
  ///  - each launch is within rounding of the reference on its actual inputs,
  ///  - the outputs are within rounding of the reference on the model, and
  ///  - the graph gives the same bits as its kernels launched one by one.
  void check(mlir::ModuleOp model, uint64_t seed);
};

} // namespace ferrule::fuzz

#endif // FERRULE_FUZZ_FUZZ_H
