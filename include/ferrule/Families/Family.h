//===- Family.h - One way of turning a fusion into a kernel ---------------===//

#ifndef FERRULE_FAMILIES_FAMILY_H
#define FERRULE_FAMILIES_FAMILY_H

#include "dialects/Tile/Tile.h"
#include "ferrule/Analysis/Anchors.h"
#include "ferrule/Analysis/Choice.h"
#include "ferrule/Families/Prices.h"
#include "ferrule/Schedule/Packing.h"

namespace ferrule {

/// A schedule, and the nanoseconds that its launch is estimated to add to a
/// replayed graph. The times of all families can be compared.
struct Candidate {
  mlir::Attribute schedule;
  double time = 0;
  /// The part of that which comes of the launch before, and which a timing of
  /// this kernel alone cannot show.
  double unseen = 0;
};
using Candidates = llvm::SmallVector<Candidate, 0>;

/// Global memory that a kernel needs beside its operands and its results.
struct Scratch {
  mlir::MemRefType type;
  /// Whether it must start as zeros. The kernel leaves it so.
  bool isState;
};

/// Whether a family is a candidate for a fusion.
struct Fit {
  enum Level : uint8_t {
    Applies,
    /// It could run the fusion, but is taken only if no other family applies.
    LastResort,
    Never,
  };
  Level level = Applies;
  /// Why it does not apply, as a clause that `--explain` prints.
  llvm::StringRef reason = {};
  /// Whether `--explain` leaves that out, since no one would expect the family.
  bool isObvious = false;
};

inline constexpr llvm::StringLiteral needsTilesReason =
    "the epilogue needs whole tiles of one product";
inline constexpr llvm::StringLiteral needsThreadsReason =
    "it can take no norm before a product, and write no state in place";
inline constexpr llvm::StringLiteral prenormReason =
    "it can take no norm before a product";

/// A kind of kernel: which fusions it takes, its schedules, their prices, and
/// its generator. A family has no state. To add one, implement this class in a
/// file of lib/Families, and list it in `getFamilies`.
class Family {
public:
  virtual ~Family() = default;

  virtual llvm::StringRef getName() const = 0;
  /// What `ferrule inspect` calls a kernel with `schedule`.
  virtual llvm::StringRef getKernelKind(const Anchors & /*anchors*/,
                                        mlir::Attribute /*schedule*/) const {
    return getName();
  }
  /// Whether `schedule` is one of this family's attributes.
  virtual bool owns(mlir::Attribute schedule) const = 0;
  virtual Reading getReading() const = 0;

  /// Whether the family should be priced for a fusion. This must be cheap.
  virtual Fit applies(const Anchors &anchors) const = 0;
  /// The schedules that are worth pricing, for a fusion that `applies` does not
  /// rule out. There may be none. All pass `verify` and, if `strict`, none
  /// multiplies in TF32.
  virtual Candidates enumerate(const Anchors &anchors, bool strict) const = 0;
  /// Sets the times of `candidates`, whose schedules pass `verify`. They come
  /// together so that the fusion is analysed only once.
  virtual void price(const Anchors &anchors, const Prices &prices,
                     llvm::MutableArrayRef<Candidate> candidates) const = 0;

  /// Why `schedule` cannot run the fusion, or nothing. A schedule that is given
  /// by hand need only pass this, whatever `applies` says.
  virtual std::optional<llvm::StringRef>
  verify(const Anchors &anchors, mlir::Attribute schedule) const = 0;
  /// Whether `schedule` would multiply f32 operands in TF32.
  virtual bool usesTF32(mlir::Attribute /*schedule*/) const { return false; }
  /// Emits remarks on what `schedule` does that a user might not expect.
  virtual void explain(const Anchors & /*anchors*/,
                       mlir::Attribute /*schedule*/) const {}

  /// The order in which the kernel wants constant weights, if it has one.
  virtual std::optional<Packing>
  getPacking(const Anchors & /*anchors*/, mlir::Attribute /*schedule*/) const {
    return std::nullopt;
  }
  /// The buffers that the kernel takes after its results.
  virtual llvm::SmallVector<Scratch>
  getScratch(const Anchors & /*anchors*/, mlir::Attribute /*schedule*/) const {
    return {};
  }
  /// Fills in `func`, which has been declared for `kernel`.
  virtual mlir::LogicalResult generate(tile::FuncOp func,
                                       tile::KernelOp kernel) const = 0;
};

const Family &getAttentionFamily();
const Family &getChainFamily();
const Family &getGemvFamily();
const Family &getGenericFamily();
const Family &getHandwrittenFamily();
const Family &getStreamFamily();
const Family &getTensorCoreFamily();

/// All families. Of two with the same price, the earlier is taken.
llvm::ArrayRef<const Family *> getFamilies();
/// The family that owns `schedule`, or null if it is no schedule.
const Family *findFamily(mlir::Attribute schedule);

} // namespace ferrule

#endif // FERRULE_FAMILIES_FAMILY_H
