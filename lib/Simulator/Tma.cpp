//===- Tma.cpp - Bulk copies through tensor maps --------------------------===//

#include "Emulation.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

using namespace ferrule;
using namespace ferrule::sim;

/// TMA's unit, in bytes.
constexpr size_t chunk = 16;

/// Hardware may write at any time from a copy's start, so what was there is
/// gone, even for a load that is still under way.
static void beginWriting(const Block &block, std::byte *place, size_t bytes,
                         const char *source) {
  auto accesses =
      std::span(block.unfenced)
          .subspan((place - block.shared.data()) / chunk, bytes / chunk);
  if (std::ranges::any_of(accesses, std::identity()))
    fault("writes shared memory asynchronously with no fence after a thread's "
          "access to it, for ",
          source);
  std::fill_n(place, bytes, poison);
}

namespace {

/// One copy: a box of a global tensor, and its place in shared memory.
class Copy {
public:
  using Point = std::array<int64_t, 5>;

  Copy(const std::byte *buffer, uint32_t number, Point corner, Point offsets,
       const char *source);

  size_t getBytes() const { return rows * rowBytes; }
  void spoil(Block &block) const {
    beginWriting(block, block.shared.data() + start, getBytes(), source);
  }
  void load(Block &block) const;
  void store(const Block &block) const;

private:
  /// Calls `visit` with each element's offset in shared memory, and its address
  /// in the tensor or null.
  void
  forEachElement(const std::function<void(size_t, std::byte *)> &visit) const;
  void advance(Point &at) const;

  const schema::TensorMapT &map;
  std::byte *tensor;
  size_t start, elementBytes, rowBytes, rows = 1;
  Point corner, offsets;
  const char *source;
};

} // namespace

Copy::Copy(const std::byte *buffer, uint32_t number, Point corner,
           Point offsets, const char *source)
    : map(Cluster::getCurrent().getLaunch().maps.at(number)),
      start(buffer - self().block->shared.data()),
      elementBytes(ferrule::getBytes(static_cast<DType>(map.element))),
      rowBytes(map.box.front() * elementBytes), corner(corner),
      offsets(offsets), source(source) {
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  tensor = reinterpret_cast<std::byte *>(
               Cluster::getCurrent().getLaunch().arguments[map.argument]) +
           map.offset * elementBytes;
  for (size_t dim = 1; dim < map.box.size(); ++dim)
    rows *= map.box[dim];
  if (start % 128 != 0 || corner[0] * elementBytes % chunk != 0)
    fault("copies a box that is misaligned, for ", source);
  for (size_t dim = 0; dim < map.steps.size(); ++dim)
    if (corner[dim + 1] < map.first[dim] || corner[dim + 1] > map.last[dim] ||
        offsets[dim + 1] < 0 || offsets[dim + 1] >> 16 / map.steps.size() != 0)
      fault("copies from a pixel outside the map's window, for ", source);
}

/// Moves `at` on to the box's next row.
void Copy::advance(Point &at) const {
  size_t last = map.extents.size() - 1;
  for (size_t dim = 1; dim < last; ++dim) {
    bool isTiled = map.steps.empty();
    at[dim] += isTiled ? 1 : map.steps[dim - 1];
    if (isTiled ? at[dim] < corner[dim] + map.box[dim]
                : at[dim] <= map.last[dim - 1])
      return;
    at[dim] = isTiled ? corner[dim] : map.first[dim - 1];
  }
  ++at[last];
}

void Copy::forEachElement(
    const std::function<void(size_t, std::byte *)> &visit) const {
  Point at = corner;
  for (size_t row = 0; row < rows; ++row, advance(at)) {
    bool isInside = true;
    int64_t first = 0;
    for (size_t dim = 1; dim < map.extents.size(); ++dim) {
      int64_t position = at[dim] + offsets[dim];
      isInside &= position >= 0 && position < map.extents[dim];
      first += position * map.strides[dim];
    }
    for (int64_t column = 0; column < map.box[0]; ++column) {
      int64_t position = corner[0] + column;
      visit(swizzle(start + row * rowBytes + column * elementBytes, rowBytes),
            isInside && position >= 0 && position < map.extents[0]
                ? tensor + (first + position) * elementBytes
                : nullptr);
    }
  }
}

void Copy::load(Block &block) const {
  if (block.hasExited())
    fault("a bulk copy reaches block ", block.id, " after it has exited, for ",
          source);
  forEachElement([&](size_t offset, const std::byte *element) {
    float bits = 0;
    if (element)
      std::memcpy(&bits, element, elementBytes);
    if (map.tf32)
      bits = roundToTF32(bits);
    std::memcpy(&block.shared[offset], &bits, elementBytes);
  });
}

void Copy::store(const Block &block) const {
  forEachElement([&](size_t offset, std::byte *element) {
    if (element)
      std::memcpy(element,
                  readAsynchronously(block, offset / chunk * chunk, source) +
                      offset % chunk,
                  elementBytes);
  });
}

static void bulkLoad(const std::byte *buffer, const std::byte *barrier,
                     uint32_t map, uint32_t blocks, const char *source,
                     int32_t c0, int32_t c1, int32_t c2, int32_t c3, int32_t c4,
                     int32_t o1, int32_t o2, int32_t o3) {
  Cluster &cluster = Cluster::getCurrent();
  Copy copy(buffer, map, {c0, c1, c2, c3, c4}, {0, o1, o2, o3, 0}, source);
  if (blocks > cluster.getBlocks().size())
    fault("copies to ", blocks, " blocks of a cluster of ",
          cluster.getBlocks().size(), ", for ", source);
  ptrdiff_t barrierOffset = barrier - self().block->shared.data();
  for (Block &block : blocks > 1 ? cluster.getBlocks().first(blocks)
                                 : std::span(self().block, 1)) {
    TransactionBarrier &arrivals =
        findMbarrier(block.shared.data() + barrierOffset, source);
    copy.spoil(block);
    cluster.complete([copy, &block, &arrivals] {
      copy.load(block);
      countBytes(arrivals, -static_cast<int64_t>(copy.getBytes()));
    });
  }
}

static void bulkStore(const std::byte *buffer, uint32_t map, const char *source,
                      int32_t c0, int32_t c1, int32_t c2, int32_t c3,
                      int32_t c4) {
  if (std::min({c0, c1, c2, c3, c4}) < 0)
    fault("stores a box that starts before its tensor, for ", source);
  Copy copy(buffer, map, {c0, c1, c2, c3, c4}, {}, source);
  bool isEager = Cluster::getCurrent().isEager();
  if (isEager)
    copy.store(*self().block);
  self().bulkStores.emplace_back([copy, isEager] {
    if (!isEager)
      copy.store(*self().block);
  });
}

static void bulkSend(const std::byte *from, std::byte *to,
                     const std::byte *barrier, uint32_t bytes,
                     const char *source) {
  const Block &sender = *self().block;
  const Block &receiver = findOwner(to, source);
  TransactionBarrier &arrivals = findMbarrier(barrier, source);
  beginWriting(receiver, to, bytes, source);
  Cluster::getCurrent().complete([=, &sender, &receiver, &arrivals] {
    if (sender.hasExited() || receiver.hasExited())
      fault("a copy from block ", sender.id, " reaches block ", receiver.id,
            " after one has exited, for ", source);
    for (size_t done = 0; done < bytes; done += chunk)
      std::copy_n(readAsynchronously(sender, from - sender.shared.data() + done,
                                     source),
                  chunk, to + done);
    countBytes(arrivals, -int64_t{bytes});
  });
}

static void bulkWait(uint32_t pending) {
  for (Deferred &stores = self().bulkStores; stores.size() > pending;
       stores.erase(stores.begin()))
    stores.front()();
}

void sim::defineTma(Functions &functions) {
  functions.define("prefetch_map", +[](uint32_t) {});
  functions.define("bulk_load", bulkLoad);
  functions.define("bulk_store", bulkStore);
  functions.define("bulk_send", bulkSend);
  functions.define("bulk_wait", bulkWait);
}
