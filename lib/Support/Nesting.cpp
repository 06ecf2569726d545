//===- Nesting.cpp - A guard for parsers that recurse ---------------------===//

#include "ferrule/Support/Nesting.h"

#include <algorithm>

using namespace std::string_view_literals;

int ferrule::measureNesting(std::string_view text) {
  int depth = 0;
  int deepest = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size(); ++at) {
    std::string_view rest = text.substr(at);
    if (rest.front() == '"')
      inString = !inString;
    else if (inString ? rest.front() == '\\' : rest.starts_with("->"))
      ++at;
    else if (inString)
      continue;
    else if (rest.starts_with("//"))
      at += std::min(rest.find('\n'), rest.size());
    else if ("([{<"sv.find(rest.front()) != std::string_view::npos)
      deepest = std::max(deepest, ++depth);
    else if (")]}>"sv.find(rest.front()) != std::string_view::npos)
      depth = std::max(depth - 1, 0);
  }
  return deepest;
}
