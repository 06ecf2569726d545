//===- Handwritten.cpp - The family of kernels that come with a model -----===//

#include "ferrule/Families/Family.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::tile;

static FuncOp findKernel(Operation *user, Attribute schedule) {
  return user->getParentOfType<ModuleOp>().lookupSymbol<FuncOp>(
      cast<HandwrittenAttr>(schedule).getKernel());
}

namespace {

class HandwrittenFamily final : public Family {
public:
  StringRef getName() const override { return "handwritten"; }
  bool owns(Attribute schedule) const override {
    return isa<HandwrittenAttr>(schedule);
  }
  Reading getReading() const override { return Reading::Direct; }

  Fit applies(const Anchors & /*anchors*/) const override {
    return {Fit::Never, "only a schedule can name one", /*isObvious=*/true};
  }
  Candidates enumerate(const Anchors & /*anchors*/,
                       bool /*strict*/) const override {
    return {};
  }
  /// Nothing is known but that it takes a launch.
  void price(const Anchors & /*anchors*/, const Prices &prices,
             MutableArrayRef<Candidate> candidates) const override {
    for (Candidate &candidate : candidates)
      candidate.time = prices.launch;
  }

  std::optional<StringRef> verify(const Anchors &anchors,
                                  Attribute schedule) const override {
    FuncOp written = findKernel(anchors.getOwner(), schedule);
    if (!written || !written.isBlockLevel())
      return "the module has no block-level tile.func of that name";
    SmallVector<Type> types(
        anchors.getOwner()->getRegion(0).getArgumentTypes());
    llvm::append_range(
        types,
        anchors.getOwner()->getRegion(0).front().back().getOperandTypes());
    if (TypeRange(written.getBody()->getArgumentTypes()) != TypeRange(types))
      return "the function must take the fusion's operands, and then its "
             "results";
    if (net::hasDims(written))
      return "the model's sizes must be fixed";
    return std::nullopt;
  }

  LogicalResult generate(FuncOp func, KernelOp kernel) const override {
    FuncOp written = findKernel(kernel, kernel.getSchedule());
    func.setBlocks(written.getBlocks());
    func.setThreads(written.getThreads());
    func.setCluster(written.getCluster());
    func.setResident(written.getResident());
    func.setPersistent(written.getPersistent());
    func.setInvariant(kernel.getInvariant());
    func.getRegion().getBlocks().clear();
    IRMapping mapping;
    written.getRegion().cloneInto(&func.getRegion(), mapping);
    return success();
  }
};

} // namespace

const Family &ferrule::getHandwrittenFamily() {
  static const HandwrittenFamily family;
  return family;
}
