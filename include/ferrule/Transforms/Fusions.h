//===- Fusions.h - Building fusions from ops ------------------------------===//

#ifndef FERRULE_TRANSFORMS_FUSIONS_H
#define FERRULE_TRANSFORMS_FUSIONS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// The runs of channels that a `net.swap` exchanges in whole registers.
inline constexpr int64_t swappedRun = 8;

/// The value that `value` is a view of, or else itself.
mlir::Value skipViews(mlir::Value value);
/// What is prepared from a prepared value need not keep that alive.
mlir::Value skipPrepared(mlir::Value value);
/// Whether `value` is sure to lie in memory, whatever is fused.
bool isInMemory(mlir::Value value);
/// Whether `value` is a weight, a constant or prepared from those.
bool isInvariant(mlir::Value value);
/// The op that takes `weights` out of their words, if they are packed.
net::UnpackOp findUnpacking(mlir::Value weights);
/// Whether `op` is among those that make such weights of their words and
/// scales. Its result must never be stored.
bool unpacksWeights(mlir::Operation *op);
/// The invariant input of which `op`'s right operand is a view, if there is one
/// and `op` is in a fusion.
mlir::Value findStoredWeights(net::ContractOp op);
/// Whether `op` is in a fusion whose kernel starts while another still runs.
bool overlapsLaunch(mlir::Operation *op);
/// The one op that takes `value` on in an epilogue, if there is one.
mlir::Operation *findSuccessor(mlir::Value value);
/// Whether a row op is in line to join the epilogue of `op`.
bool leadsToRowOp(net::ContractOp op);

/// Builds a fusion that computes `results` with copies of `ops`, which are in
/// program order. Whatever else they read becomes its inputs.
net::FusionOp buildFusion(mlir::OpBuilder &builder,
                          llvm::ArrayRef<mlir::Operation *> ops,
                          mlir::ValueRange results);

/// Does what `--net-fuse` does, to the ops of a model that are in no fusion
/// yet.
llvm::LogicalResult fuseOps(mlir::Block &body, bool isolate = false);

/// One fusion with the ops of both, in no block yet. It has the results of
/// `reader`, after those of `maker` if it `keepsMade`.
mlir::OwningOpRef<net::FusionOp>
joinFusions(net::FusionOp maker, net::FusionOp reader, bool keepsMade);

/// The same with the results of both, if `reader` has no anchor and can join
/// the epilogue of `maker`. Otherwise null.
mlir::OwningOpRef<net::FusionOp> absorbFusion(net::FusionOp maker,
                                              net::FusionOp reader);

/// A copy of `fusion` just before it, which is yet to yield its `results`.
net::FusionOp copyFusion(net::FusionOp fusion, mlir::TypeRange results);
/// Gives `fusion` one more input, and returns that as its body sees it.
mlir::Value addInput(net::FusionOp fusion, mlir::Value input);

/// Replaces `fusion` by one without the results that nothing uses.
void dropUnusedResults(net::FusionOp fusion);
/// Erases the ops and inputs of `fusion` that no result needs.
void dropUnusedInputs(net::FusionOp fusion);

/// Whether `value` is the next value of a state.
bool isUpdate(mlir::Value value);

/// Whether a fusion can write `output`, an operand of the return, in place:
/// no earlier output and no prepared value needs the same result, and an
/// overwrite is of the state that it updates.
bool hasOwnFusion(mlir::OpOperand &output);

/// `ops` are in one block.
inline void sortInProgramOrder(llvm::MutableArrayRef<mlir::Operation *> ops) {
  llvm::sort(ops, std::mem_fn(&mlir::Operation::isBeforeInBlock));
}

/// Erases the ops of `block` whose results are not used.
void eraseDeadOps(mlir::Block &block);

} // namespace ferrule

#endif // FERRULE_TRANSFORMS_FUSIONS_H
