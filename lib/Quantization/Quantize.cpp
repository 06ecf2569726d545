//===- Quantize.cpp - A float model into a quantised one ------------------===//

#include "Probe.h"
#include "Rounding.h"
#include "dialects/Net/Model.h"
#include "ferrule/Analysis/Describe.h"
#include "ferrule/Transforms/Fusions.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

using Peaks = DenseMap<Value, double>;

/// Each layer is run twice on the float model's activations, so that its error
/// is its own.
static std::vector<LayerError> measureErrors(ModuleOp module,
                                             ArrayRef<Layer> layers,
                                             const Peaks &peaks, Scheme scheme,
                                             const SampleRunner &run) {
  Probe probe(module, ReduceKind::Sum);
  SmallVector<std::string> names;
  for (Layer layer : layers) {
    double peak = peaks.lookup(layer.op->getOperand(0));
    std::string name = describe(layer.op->getLoc());
    Value exact = probe.getCopy(layer.op->getResult(0));
    layer.op = exact.getDefiningOp();
    auto [x, weights] = roundWeights(layer, scheme);
    TensorBuilder b = buildAfter(exact);
    Operation *rounded = b.clone(*layer.op);
    rounded->setOperand(0, quantizesActivations(scheme)
                               ? roundActivations(x, peak, scheme)
                               : x);
    rounded->setOperand(1, weights);
    exact = b.widen(exact);
    Value change = b.make<SubOp>(b.widen(rounded->getResult(0)), exact);
    probe.read("change of " + name, b.make<MulOp>(change, change));
    probe.read("size of " + name, b.make<MulOp>(exact, exact));
    if (!llvm::is_contained(names, name))
      names.push_back(name);
  }
  llvm::StringMap<double> squares = probe.measure(run);
  std::vector<LayerError> errors;
  for (const std::string &name : names) {
    double error = std::sqrt(squares.lookup("change of " + name) /
                             squares.lookup("size of " + name));
    if (std::isfinite(error))
      errors.push_back({name, error});
  }
  std::ranges::stable_sort(errors, std::greater(), &LayerError::error);
  return errors;
}

std::vector<LayerError> ferrule::quantize(ModuleOp module,
                                          const QuantizeOptions &options,
                                          const SampleRunner &run) {
  Scheme scheme = options.scheme;
  SmallVector<Layer> layers = selectLayers(module, options);
  SetVector<Value> images;
  SetVector<Value> activations;
  Peaks peaks;
  if (quantizesActivations(scheme)) {
    activations = images = findImages(layers);
    for (const Layer &layer : layers)
      activations.insert(layer.op->getOperand(0));
    peaks = measurePeaks(module, activations.getArrayRef(), run);
    // The samples say nothing of a layer that they do not reach.
    activations.remove_if([&](Value x) { return peaks.at(x) == 0; });
    llvm::erase_if(layers, [&](const Layer &layer) {
      return !activations.contains(layer.op->getOperand(0));
    });
  }
  if (layers.empty())
    emitWarning(module.getLoc(), "no layer of the model gains by this "
                                 "quantisation, so all stay in floats");
  std::vector<LayerError> errors;
  if (options.reports)
    errors = measureErrors(module, layers, peaks, scheme, run);

  DenseSet<Operation *> quantized;
  for (const Layer &layer : layers) {
    layer.op->setOperands(0, 2, roundWeights(layer, scheme));
    quantized.insert(layer.op);
  }
  // All are rounded before any is replaced, since a sign is known only from the
  // ops as they were written.
  auto uses = llvm::map_to_vector(activations, [](Value x) {
    return llvm::to_vector(llvm::make_pointer_range(x.getUses()));
  });
  auto rounded = llvm::map_to_vector(activations, [&](Value x) {
    return roundActivations(x, peaks.at(x), scheme);
  });
  for (auto [x, own, codes] : llvm::zip_equal(activations, uses, rounded))
    for (OpOperand *use : own)
      if (Operation *user = use->getOwner();
          (quantized.contains(user) && use->getOperandNumber() == 0) ||
          (images.contains(x) && isa<AddOp, MaxPoolOp, AvgPoolOp>(user)))
        use->set(codes);
  for (func::FuncOp branch : getBranches(module))
    eraseDeadOps(branch.front());
  return errors;
}
