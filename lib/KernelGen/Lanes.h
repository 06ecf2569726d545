//===- Lanes.h - The threads of a block that share a row ------------------===//

#ifndef FERRULE_LIB_KERNELGEN_LANES_H
#define FERRULE_LIB_KERNELGEN_LANES_H

#include "Memory.h"
#include "Summary.h"

namespace ferrule {

/// Divides a block into *slots* of `count` lanes each, and passes numbers
/// between the lanes of a slot. Those are adjacent threads or, if `across`,
/// interleaved with the other slots'. The whole block takes part in each step.
///
/// A slot's lanes within one warp are a *group*, and meet by shuffles. Groups
/// meet in shared memory.
class Lanes {
public:
  Lanes(KernelBuilder &builder, int64_t count, bool across);

  int64_t getCount() const { return count; }
  AffineExpr getLane() const { return lane; }
  int64_t getSlotCount() const { return slotCount; }
  const Bounded &getSlot() const { return slot; }

  /// Merges the `numbers` of all lanes. Unless they are `forAll`, only the
  /// first lane is sure to get the result.
  Scalars merge(const Summary &summary, Scalars numbers, bool forAll);

  struct Prefix {
    /// Of the lanes before this one, and of all.
    Scalar before, total;
  };
  Prefix scan(net::ReduceKind kind, Scalar value);

  /// The `values` of lane `lane xor mask`.
  Scalars exchange(Scalars values, int64_t mask);

private:
  Scalars shuffle(Scalars values, int64_t mask);
  /// Merges among lanes that differ by less than `width`.
  Scalars butterfly(const Summary &summary, Scalars numbers, int64_t width);

  /// Has each group's first lane put its `numbers` in shared memory.
  Reader publish(const Scalars &numbers);
  AffineExpr locate(int64_t numbers, int64_t number, AffineExpr group) const;
  /// The first of the `reads` groups whose numbers this lane takes.
  AffineExpr getFirstRead() const { return lane % (groups / reads) * reads; }

  KernelBuilder &b;
  int64_t count, slotCount;
  bool across;
  /// The distance between neighbouring lanes, and the lanes of a group.
  int64_t stride, groupSize, groups, reads;
  Bounded slot;
  AffineExpr lane;
  mlir::Value exchanged;
};

} // namespace ferrule

#endif // FERRULE_LIB_KERNELGEN_LANES_H
