//===- Arc4Random.cpp - The one function that glibc 2.35 lacks ------------===//
//
// LLVM's libraries name temporary files with `arc4random`, if they were built
// on glibc 2.36. With this definition, the tools also start on Ubuntu 22.04.
//
//===----------------------------------------------------------------------===//

#include <cstdint>
#include <random>

extern "C" uint32_t arc4random() noexcept { return std::random_device()(); }
