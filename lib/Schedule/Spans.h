//===- Spans.h - The keys that each block of queries sees -----------------===//

#ifndef FERRULE_LIB_SCHEDULE_SPANS_H
#define FERRULE_LIB_SCHEDULE_SPANS_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// Builds the `spans` of `op`, which has a mask, just before it.
mlir::Value buildSpans(net::Attending op);

} // namespace ferrule

#endif // FERRULE_LIB_SCHEDULE_SPANS_H
