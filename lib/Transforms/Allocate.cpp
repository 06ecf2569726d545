//===- Allocate.cpp - Offsets for buffers ---------------------------------===//

#include "ferrule/Support/Gpu.h"
#include "ferrule/Transforms/Passes.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/MapVector.h"

#include <numeric>

using namespace mlir;
using namespace ferrule::plan;

namespace ferrule {
#define GEN_PASS_DEF_PLANALLOCATE
#include "ferrule/Transforms/Passes.h.inc"
} // namespace ferrule

static int64_t roomFor(BufferOp buffer) {
  return llvm::divideCeilSigned(buffer.getBytes(), ferrule::bufferAlignment) *
         ferrule::bufferAlignment;
}

/// Lays out the buffers of the given storages in `block` one after another.
static void placeInTurn(Block &block, std::initializer_list<Storage> storages) {
  int64_t offset = 0;
  for (BufferOp buffer : block.getOps<BufferOp>())
    if (llvm::is_contained(storages, buffer.getStorage())) {
      buffer.setOffset(offset);
      offset += roomFor(buffer);
    }
}

namespace {

/// A temporary buffer, and the launches that use it, by their number.
struct Life {
  BufferOp buffer;
  SmallVector<size_t> users = {};
  /// From when to when it must be kept. That may reach beyond its users.
  size_t first = SIZE_MAX, last = 0;
  int64_t offset = 0, room = roomFor(buffer);

  int64_t getEnd() const { return offset + room; }
};

class Arena {
public:
  explicit Arena(SequenceOp sequence);
  void assignOffsets();

private:
  void extendOverLoops(SequenceOp sequence);
  int64_t measurePeak() const;
  bool mayMeet(const Life &a, const Life &b) const;
  int64_t place(int64_t budget);

  SmallVector<LaunchOp> launches;
  SmallVector<Life, 0> lives;
  /// For each launch, those that data flow puts before it.
  SmallVector<BitVector> ancestors;
};

} // namespace

Arena::Arena(SequenceOp sequence) {
  sequence.walk([&](LaunchOp launch) { launches.push_back(launch); });
  ancestors.assign(launches.size(), BitVector(launches.size()));
  llvm::MapVector<Operation *, Life> found;
  DenseMap<Operation *, size_t> writers;
  for (auto [time, launch] : llvm::enumerate(launches)) {
    for (BufferOp buffer : llvm::map_range(launch.getArguments(), getBuffer)) {
      if (auto writer = writers.find(buffer); writer != writers.end()) {
        ancestors[time] |= ancestors[writer->second];
        ancestors[time].set(writer->second);
      }
      if (buffer.getStorage() != Storage::Temporary)
        continue;
      Life &life = found.insert({buffer, {buffer}}).first->second;
      life.users.push_back(time);
      life.first = life.users.front();
      life.last = time;
    }
    for (Value written : launch.getWrites())
      writers[getBuffer(written)] = time;
  }
  llvm::append_range(lives, llvm::make_second_range(found));
  extendOverLoops(sequence);
}

/// What a loop gets from outside, it needs again in each iteration. What it
/// leaves behind holds the rows of earlier iterations.
void Arena::extendOverLoops(SequenceOp sequence) {
  sequence.walk([&](LoopOp loop) {
    auto isInside = [&](LaunchOp launch) { return loop->isAncestor(launch); };
    size_t first = llvm::find_if(launches, isInside) - launches.begin();
    size_t last = first + llvm::count_if(launches, isInside) - 1;
    for (Life &life : lives)
      if (life.first < first && life.last >= first)
        life.last = std::max(life.last, last);
      else if (life.first <= last && life.last > last)
        life.first = std::min(life.first, first);
  });
}

/// The most bytes that are live at once, if launches run one by one.
int64_t Arena::measurePeak() const {
  SmallVector<int64_t> changes(launches.size() + 1);
  for (const Life &life : lives) {
    changes[life.first] += life.room;
    changes[life.last + 1] -= life.room;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  assert(changes.back() == 0 && "every life ends within the sequence");
  return *llvm::max_element(changes);
}

static bool overlapInTurn(const Life &a, const Life &b) {
  return a.first <= b.last && b.first <= a.last;
}

/// Whether both can be live at once, if launches run side by side.
bool Arena::mayMeet(const Life &a, const Life &b) const {
  const Life &earlier = a.first < b.first ? a : b;
  const BitVector &done = ancestors[std::max(a.first, b.first)];
  return overlapInTurn(a, b) || !llvm::all_of(earlier.users, [&](size_t user) {
           return done.test(user);
         });
}

/// Puts each buffer at the lowest offset where it adds no edge or, if that is
/// beyond `budget`, at the lowest that is free. Returns the bytes taken.
int64_t Arena::place(int64_t budget) {
  SmallVector<const Life *> placed; // By offset.
  int64_t end = 0;
  for (Life &life : lives) {
    auto avoid = [&](auto conflicts) {
      life.offset = 0;
      for (const Life *other : placed) {
        if (other->offset >= life.getEnd())
          break;
        if (other->getEnd() > life.offset && conflicts(life, *other))
          life.offset = other->getEnd();
      }
    };
    avoid(std::bind_front(&Arena::mayMeet, this));
    if (life.getEnd() > budget)
      avoid(overlapInTurn);
    assert(life.offset % ferrule::bufferAlignment == 0 &&
           "a buffer is not aligned");
    assert(llvm::none_of(placed,
                         [&](const Life *other) {
                           return other->offset < life.getEnd() &&
                                  life.offset < other->getEnd() &&
                                  overlapInTurn(life, *other);
                         }) &&
           "buffers that are live at once share bytes");
    end = std::max(end, life.getEnd());
    placed.insert(llvm::partition_point(placed,
                                        [&](const Life *other) {
                                          return other->offset < life.offset;
                                        }),
                  &life);
  }
  return end;
}

void Arena::assignOffsets() {
  llvm::stable_sort(
      lives, [](const Life &a, const Life &b) { return a.room > b.room; });
  int64_t budget = measurePeak() * 5 / 4;
  if (int64_t tightest = place(0); place(budget) > std::max(budget, tightest))
    place(0);
  for (Life &life : lives)
    life.buffer.setOffset(life.offset);
}

namespace {
struct PlanAllocate : ferrule::impl::PlanAllocateBase<PlanAllocate> {
  void runOnOperation() override {
    Block &program = *getOperation().getBody();
    placeInTurn(program, {Storage::Weight, Storage::Constant});
    placeInTurn(program, {Storage::Prepared});
    for (SequenceOp sequence : program.getOps<SequenceOp>()) {
      placeInTurn(*sequence.getBody(), {Storage::State});
      Arena(sequence).assignOffsets();
    }
  }
};
} // namespace
