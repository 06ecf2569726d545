//===- Nesting.h - A guard for parsers that recurse -----------------------===//

#ifndef FERRULE_SUPPORT_NESTING_H
#define FERRULE_SUPPORT_NESTING_H

#include <string_view>

namespace ferrule {

/// Far more than any real file has, and far less than overflows a stack.
inline constexpr int maxNesting = 200;

/// How deep brackets nest in JSON or MLIR, outside strings and comments.
int measureNesting(std::string_view text);

} // namespace ferrule

#endif // FERRULE_SUPPORT_NESTING_H
