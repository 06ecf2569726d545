//===- SequenceBuilder.h - Fusions into the launches of one sequence ------===//

#ifndef FERRULE_LIB_CONVERSION_SEQUENCEBUILDER_H
#define FERRULE_LIB_CONVERSION_SEQUENCEBUILDER_H

#include "dialects/Net/Loops.h"
#include "dialects/Plan/Plan.h"
#include "dialects/Tile/Tile.h"

#include "mlir/IR/IRMapping.h"

namespace ferrule {

/// Declares a buffer for a tensor of `type`.
plan::BufferOp addBuffer(mlir::OpBuilder &builder, mlir::Location loc,
                         mlir::Type type, plan::Storage storage,
                         llvm::StringRef name = {},
                         mlir::ElementsAttr value = {});

/// The kernels of a program. Equal fusions share one.
class KernelTable {
public:
  explicit KernelTable(plan::ProgramOp program) : program(program) {}
  /// These return the kernel's symbol.
  llvm::StringRef get(net::FusionOp fusion, llvm::ArrayRef<int64_t> invariant);
  llvm::StringRef get(net::CustomKernelOp op);

private:
  llvm::StringRef intern(mlir::OwningOpRef<mlir::Operation *> kernel);

  plan::ProgramOp program;
  llvm::StringMap<mlir::StringAttr> symbolsByText;
};

class SequenceBuilder {
public:
  /// `lasting` has the buffers that outlive a sequence, by the values that they
  /// hold. That of a loop's iteration is the table of its numbers.
  SequenceBuilder(plan::SequenceOp sequence, mlir::Block &model,
                  const mlir::IRMapping &lasting, KernelTable &kernels);

  /// Launches the fusions that lead to `results`, which go into `targets`.
  void build(mlir::ValueRange results, mlir::ValueRange targets);

private:
  mlir::Value addScratch(mlir::Location loc, mlir::Type type,
                         plan::Storage storage);
  mlir::Value addSlot(mlir::Value memory, mlir::Value iteration, uint32_t shift,
                      mlir::Value held);
  mlir::Value getCarrier(net::EnterOp loop, size_t number);
  mlir::Value locateCarried(net::EnterOp loop, size_t number,
                            mlir::Value iteration, uint32_t shift);
  bool isOwnTemporary(mlir::Value value, mlir::Operation *reader) const;
  mlir::Value findReplaced(mlir::OpResult result) const;
  mlir::Value place(mlir::Value result);
  void launch(net::FusionOp fusion, mlir::ValueRange results);
  void launch(net::CustomKernelOp op);
  void copy(mlir::Value value, mlir::Value target);
  void buildLoop(net::LeaveOp leave);
  void buildOps(net::EnterOp loop);

  plan::SequenceOp sequence;
  mlir::Block &model;
  const mlir::IRMapping &lasting;
  KernelTable &kernels;
  net::LoopNest nest;
  mlir::OpBuilder builder;
  /// The ops to run, by their loop.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Operation *>> work;
  mlir::IRMapping buffers, carriers, iterations;
  bool isTraining;
};

} // namespace ferrule

#endif // FERRULE_LIB_CONVERSION_SEQUENCEBUILDER_H
