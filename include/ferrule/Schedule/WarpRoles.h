//===- WarpRoles.h - The warps of a specialised block, and their registers ===//

#ifndef FERRULE_SCHEDULE_WARPROLES_H
#define FERRULE_SCHEDULE_WARPROLES_H

#include "ferrule/Support/Gpu.h"

namespace ferrule {

/// The threads of a `tile.specialize`.
struct WarpRoles {
  /// Has the producers give up all but `producerNeeds` registers a thread, if
  /// the consumers would otherwise have fewer than `consumerWants`. `resident`
  /// blocks share a multiprocessor.
  void plan(const Gpu &gpu, int64_t resident, int64_t consumerWants,
            int64_t producerNeeds);
  /// What a producer's thread needs if it holds so many registers of a stage.
  static int64_t countProducerNeeds(int64_t held) {
    constexpr int64_t overhead = 40;
    return (held + overhead + 7) / 8 * 8;
  }
  /// Whether an MMA of `n` columns fits the registers that a thread starts
  /// with. ptxas wants that of each instruction.
  bool canIssue(int64_t n) const { return registers >= n / 2 + 32; }
  bool sharesRegisters() const { return consumerRegisters != registers; }

  /// Warpgroups. With no producers, one more warp starts the TMA copies.
  int64_t consumers, producers;
  int64_t threads = 0;
  /// The registers that a thread starts with, and what each side then keeps.
  int64_t registers = 0, consumerRegisters = 0, producerRegisters = 0;
};

} // namespace ferrule

#endif // FERRULE_SCHEDULE_WARPROLES_H
