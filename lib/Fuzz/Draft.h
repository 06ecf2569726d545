//===- Draft.h - A random program as it grows -----------------------------===//

#ifndef FERRULE_LIB_FUZZ_DRAFT_H
#define FERRULE_LIB_FUZZ_DRAFT_H

#include "Dice.h"
#include "dialects/Net/Model.h"

namespace ferrule::fuzz {

/// Hands out operands, old and new, and adds the ops that turn out valid.
class Draft : public mlir::ImplicitLocOpBuilder {
public:
  Draft(mlir::MLIRContext &context, uint64_t seed);

  /// An odd, prime, unit or round extent of at most `most`.
  int64_t drawExtent(int64_t most);
  net::Shape drawShape(int64_t rank, int64_t mostElements);
  mlir::Type drawFloatType();

  /// A new input, weight or constant.
  mlir::Value makeSource(net::ShapeRef shape, mlir::Type element);
  /// The same, but seldom an input.
  mlir::Value makeParameter(net::ShapeRef shape, mlir::Type element);
  /// Some float value, most likely the newest.
  mlir::Value pick();
  /// The same, reshaped if its rank is not from `least` to `most`.
  mlir::Value pickOfRank(int64_t least, int64_t most);
  /// A value of `other`'s element type that broadcasts with it. If it is an old
  /// one, it closes a diamond.
  mlir::Value pickPartner(mlir::Value other);

  mlir::Value reshape(mlir::Value value, net::ShapeRef shape);
  mlir::Value reshapeToRank(mlir::Value value, int64_t rank);
  mlir::Value convert(mlir::Value value, mlir::Type element);
  /// `|value| + 1/2`
  mlir::Value makePositive(mlir::Value value);

  /// The attributes of an op to be. Null ones are left out.
  using Attributes =
      llvm::SmallVector<std::pair<llvm::StringRef, mlir::Attribute>>;
  mlir::Attribute list(net::ShapeRef values) {
    return getDenseI64ArrayAttr(values);
  }
  mlir::Attribute flag(bool isSet) { return isSet ? getUnitAttr() : nullptr; }

  /// Adds the op if it is valid and not too large, and else returns null. Null
  /// operands are left out. Without `type`, the op infers it.
  mlir::Value tryAdd(llvm::StringRef name, llvm::ArrayRef<mlir::Value> operands,
                     const Attributes &attributes = {}, mlir::Type type = {});

  /// Lets later ops pick the results of one that was built directly.
  void offer(mlir::ValueRange results) { llvm::append_range(values, results); }

  /// Adds a loop whose body `grow` fills.
  void addLoop(llvm::function_ref<void()> grow);
  void addWhile(llvm::function_ref<void()> grow);
  void addIf(llvm::function_ref<void()> grow);
  /// Adds a state that scatters update, and offers it before and after each.
  void addCache();
  /// Writes `row`, which is 1 by N, somewhere in a new state.
  void writeToCache(mlir::Value row);

  /// Returns everything that is not used and a few things that are.
  mlir::OwningOpRef<mlir::ModuleOp> finish();

  Dice dice;
  const bool isOnIntegers;

private:
  mlir::Value makeConstant(mlir::RankedTensorType type);
  mlir::Value makeWeight(mlir::RankedTensorType type);
  mlir::Value makeInput(mlir::RankedTensorType type);

  /// The elements of `value`, cut or repeated to fill `type`.
  mlir::Value fitTo(mlir::Value value, mlir::RankedTensorType type);

  /// `table` with some slices replaced or added to.
  mlir::Value scatterInto(mlir::Value table);
  /// The next value of what a loop has `carried`.
  mlir::Value advance(mlir::Value carried);
  /// A number from -2 to 2, which no rounding can change.
  mlir::Value drawExactNumber();

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp model;
  /// How many elements a tensor may have. A few programs get long rows.
  int64_t maxElements;
  mlir::Type mainType;
  llvm::SmallVector<mlir::Value> values;
  /// The states whose next values are settled.
  llvm::DenseMap<mlir::Value, mlir::Value> updates;
  int weightCount = 0;
};

// Each of these tries to add one op of its kind, and whatever that needs.
void addUnary(Draft &draft);
/// Successive turns go through all unary ops, some of which chance would miss.
void addUnaryInTurn(Draft &draft, uint64_t turn);
void addBinary(Draft &draft);
void addSelection(Draft &draft);
void addView(Draft &draft);
void addConcat(Draft &draft);
void addGather(Draft &draft);
/// A scan, a sort, a scatter, or another op that works with integers.
void addIndexing(Draft &draft);
void addIndexingInTurn(Draft &draft, uint64_t turn);
void addConv(Draft &draft);
void addProduct(Draft &draft);
void addPool(Draft &draft);
/// Starts a branch of its own, with a layer that fills tensor-core tiles.
void addLargeLayer(Draft &draft);
/// The same, with a row op or a second product that its kernel can take along.
void addJoinedLayer(Draft &draft);
/// A gate, or a norm between products, that their kernels can take along.
void addFeedForward(Draft &draft);
/// The same with few rows and long lines of weights, and with a cache to write.
void addDecoderLayer(Draft &draft);
/// A convolution, and the statistics of its images or of its batch.
void addImageStatistics(Draft &draft);
/// Two layers whose results a third reads as one concat.
void addBranches(Draft &draft);
/// A layer with dequantised operands, whose result may be quantised again.
void addQuantizedLayer(Draft &draft, bool mayUseFloat8);
void addAttention(Draft &draft);
void addRowOp(Draft &draft);
void addNorm(Draft &draft);
void addDropout(Draft &draft);
void addGradient(Draft &draft);
void addAttentionGradient(Draft &draft);

} // namespace ferrule::fuzz

#endif // FERRULE_LIB_FUZZ_DRAFT_H
