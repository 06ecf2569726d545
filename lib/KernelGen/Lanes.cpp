//===- Lanes.cpp - The threads of a block that share a row ----------------===//

#include "Lanes.h"

using namespace mlir;
using namespace ferrule;
using namespace ferrule::net;

Lanes::Lanes(KernelBuilder &builder, int64_t count, bool across)
    : b(builder), count(count), slotCount(b.getThreadCount() / count),
      across(across && count > 1), stride(this->across ? slotCount : 1),
      groupSize(std::clamp<int64_t>(tile::warpSize / stride, 1, count)),
      groups(count / groupSize),
      // Where groups lie side by side, a wide load is quicker than the shuffles
      // that it saves.
      reads(std::max(groups / groupSize,
                     across ? 1 : std::min<int64_t>(groups, 8))) {
  AffineExpr thread = b.getThreadId();
  slot =
      b.bound(across ? thread % slotCount : thread.floorDiv(count), slotCount);
  lane = across ? thread.floorDiv(slotCount) : thread % count;
}

Scalars Lanes::shuffle(Scalars values, int64_t mask) {
  for (Scalar &value : values)
    value = b.shuffle(value, mask * stride);
  return values;
}

Scalars Lanes::butterfly(const Summary &summary, Scalars numbers,
                         int64_t width) {
  for (int64_t mask = width / 2; mask > 0; mask /= 2)
    numbers = summary.merge(numbers, shuffle(numbers, mask));
  return numbers;
}

AffineExpr Lanes::locate(int64_t numbers, int64_t number,
                         AffineExpr group) const {
  return across ? (group + number * groups) * slotCount + slot.index
                : (slot.index * numbers + number) * groups + group;
}

Reader Lanes::publish(const Scalars &numbers) {
  int64_t size = std::ssize(numbers);
  Value shared = b.allocateShared(slotCount * size * groups,
                                  numbers.front().getValue().getType());
  SmallVector<Write> writes;
  for (int64_t number : llvm::seq(size))
    writes.push_back(
        {locate(size, number, lane.floorDiv(groupSize)), numbers[number]});
  store(b, shared, writes, both(slot.inside, b.isBelow(lane % groupSize, 1)));
  b.barrier();
  return {b, shared, /*invariant=*/false};
}

Scalars Lanes::merge(const Summary &summary, Scalars numbers, bool forAll) {
  numbers = butterfly(summary, numbers, groupSize);
  if (groups == 1)
    return numbers;
  Reader reader = publish(numbers);
  int64_t size = std::ssize(numbers);
  auto mergeGroups = [&] {
    Scalars merged;
    for (int64_t step : llvm::seq(reads)) {
      Scalars next = llvm::map_to_vector(llvm::seq(size), [&](int64_t number) {
        return reader.read(locate(size, number, getFirstRead() + step));
      });
      merged = step == 0 ? next : summary.merge(merged, next);
    }
    return butterfly(summary, merged, groups / reads);
  };
  if (forAll)
    return mergeGroups();
  return b.branch(b.isBelow(lane, groupSize),
                  numbers.front().getValue().getType(), size, mergeGroups,
                  [&] { return numbers; });
}

Lanes::Prefix Lanes::scan(ReduceKind kind, Scalar value) {
  double neutral = getNeutralValue(kind);
  Prefix own{value.like(neutral), value};
  for (int64_t mask = 1; mask < groupSize; mask *= 2) {
    Scalar other = shuffle({own.total}, mask).front();
    own = {select(b.isBelow(lane.floorDiv(mask) % 2, 1), own.before,
                  combine(kind, other, own.before)),
           combine(kind, own.total, other)};
  }
  if (groups == 1)
    return own;

  Reader reader = publish({own.total});
  Totals totals(kind, value.getValue().getType(), 2);
  Scalars sums = totals.ofNothing(b, 1);
  for (int64_t step : llvm::seq(reads)) {
    AffineExpr group = getFirstRead() + step;
    Scalar total = reader.read(locate(1, 0, group));
    Scalar isBefore = b.compute(group) < b.compute(lane.floorDiv(groupSize));
    sums = totals.merge(sums, {selectIf(isBefore, total, neutral), total});
  }
  // The next iteration publishes in the same place.
  b.barrier();
  sums = butterfly(totals, sums, groups / reads);
  return {combine(kind, sums[0], own.before), sums[1]};
}

Scalars Lanes::exchange(Scalars values, int64_t mask) {
  if (mask < groupSize)
    return mask == 0 ? values : shuffle(values, mask);
  int64_t threads = b.getThreadCount();
  if (exchanged)
    b.barrier();
  else
    exchanged = b.allocateShared(std::ssize(values) * threads,
                                 values.front().getValue().getType());
  for (auto [number, value] : llvm::enumerate(values))
    store(b, exchanged, Write{b.getThreadId() + number * threads, value});
  b.barrier();
  AffineExpr partner =
      b.exclusiveOr(b.getThreadId(), b.index(mask * stride), threads);
  for (auto [number, value] : llvm::enumerate(values))
    value = load(b, exchanged, partner + number * threads);
  return values;
}
