//===- TestBench.h - One fusion alone on the GPU --------------------------===//

#ifndef FERRULE_LIB_TUNING_TESTBENCH_H
#define FERRULE_LIB_TUNING_TESTBENCH_H

#include "dialects/Net/Net.h"
#include "ferrule/Tuning/Tuner.h"

namespace ferrule {

/// Runs a fusion under different schedules, on made-up data, and compares each
/// result with that of a plain schedule. Results stay on the GPU.
class TestBench {
public:
  TestBench(const Track &track, net::FusionOp fusion,
            const CompileOptions &options);

  /// Threads may call this side by side.
  mlir::FailureOr<Artifact> compile(mlir::Attribute schedule) const;

  /// The microseconds of a replay, or nothing if its result is wrong.
  std::optional<double> time(const Artifact &artifact, int samples);

private:
  std::unique_ptr<Instance> load(Artifact artifact,
                                 const Device::Memory &result);
  void drawData();
  void prepareCheck(int64_t elements);
  bool isRight();

  const Track &track;
  const std::shared_ptr<Device> &device;
  CompileOptions options;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  TensorType resultType;
  NamedTensors weights;
  std::map<std::string, std::unique_ptr<Device::Memory>> inputs;
  std::unique_ptr<Device::Memory> expected, actual;
  std::unique_ptr<Instance> comparer;
};

} // namespace ferrule

#endif // FERRULE_LIB_TUNING_TESTBENCH_H
