//===- Stacks.h - Fiber stacks with guard pages, kept for reuse -----------===//

#ifndef FERRULE_LIB_SIMULATOR_STACKS_H
#define FERRULE_LIB_SIMULATOR_STACKS_H

#include <boost/context/protected_fixedsize_stack.hpp>

#include <vector>

namespace ferrule::sim {

class Stacks {
public:
  using Stack = boost::context::stack_context;

  Stacks() = default;
  Stacks(const Stacks &) = delete;
  Stacks &operator=(const Stacks &) = delete;
  ~Stacks() {
    for (Stack &stack : spare)
      source.deallocate(stack);
  }

  /// The allocator that Boost.Context copies into each fiber.
  struct Handle {
    Stack allocate() const {
      if (pool->spare.empty())
        return pool->source.allocate();
      Stack stack = pool->spare.back();
      pool->spare.pop_back();
      return stack;
    }
    void deallocate(Stack &stack) const { pool->spare.push_back(stack); }

    Stacks *pool;
  };

private:
  boost::context::protected_fixedsize_stack source{size_t{512} << 10};
  std::vector<Stack> spare;
};

} // namespace ferrule::sim

#endif // FERRULE_LIB_SIMULATOR_STACKS_H
