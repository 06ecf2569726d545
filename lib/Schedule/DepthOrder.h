//===- DepthOrder.h - The order in which a contraction sums ---------------===//

#ifndef FERRULE_SCHEDULE_DEPTHORDER_H
#define FERRULE_SCHEDULE_DEPTHORDER_H

#include "ferrule/Analysis/Anchors.h"

namespace ferrule {

/// Has the operands trade places, along with their maps.
void swapOperands(net::ContractOp op);

/// Reverses each summed dimension that runs backwards through the first
/// operand, as the taps of a transposed convolution do. TMA only walks
/// forwards.
void sumForwards(net::ContractOp op);

/// Has the summed dimensions run in the order of the activations' memory.
void sortDepth(net::ContractOp op);

/// Moves the first summed dimension last, if threads can then gather patches at
/// less cost than a launch would repack the activations.
bool prepareToSlide(net::ContractOp op);

/// The dimension of the activations that holds channels, and how many of them
/// one sum takes: the longest summed dimension that no position slides along.
std::pair<int64_t, int64_t> findChannels(const Contraction &shape);

} // namespace ferrule

#endif // FERRULE_SCHEDULE_DEPTHORDER_H
