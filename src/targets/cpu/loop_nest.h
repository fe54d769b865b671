#pragma once

#include "ir/layout.h"

namespace tensorkiln::cpu {

/// Loops with static sizes that walk several tensors in step.
class LoopNest {
 public:
  struct Loop {
    std::int64_t size;
    Ints strides;  ///< By tensor.
  };

  explicit LoopNest(const Loops& loops) : tensors_(loops.strides.size()) {
    for (std::size_t i = 0; i < loops.sizes.size(); ++i) {
      loops_.push_back({loops.sizes[i].value(),
                        map(loops.strides, [&](const Shape& taken) { return taken[i].value(); })});
    }
  }

  /// Removes the innermost loop, for the kernel to run itself. When none is left it has size 1.
  Loop take_innermost() {
    if (loops_.empty()) return {1, Ints(tensors_, 0)};
    Loop loop = std::move(loops_.back());
    loops_.pop_back();
    return loop;
  }

  std::int64_t iterations() const {
    std::int64_t count = 1;
    for (const Loop& loop : loops_) count *= loop.size;
    return count;
  }

  /// In elements.
  std::int64_t offset(std::size_t tensor, std::int64_t iteration) const {
    std::int64_t result = 0;
    for (auto loop = loops_.rbegin(); loop != loops_.rend() && iteration != 0; ++loop) {
      result += iteration % loop->size * loop->strides[tensor];
      iteration /= loop->size;
    }
    return result;
  }

 private:
  std::size_t tensors_;
  std::vector<Loop> loops_;
};

}  // namespace tensorkiln::cpu
