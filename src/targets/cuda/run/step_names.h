#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace tensorkiln::cuda {

/// NVTX ranges, by which Nsight's tools name a program's kernels. It is empty unless one listens.
class StepNames {
 public:
  /// Open on this thread while it lives.
  class Range {
   public:
    Range(const StepNames& names, std::size_t step);
    Range(const Range&) = delete;
    Range& operator=(const Range&) = delete;
    ~Range();

   private:
    bool is_open_;
  };

  StepNames(std::size_t steps, const std::function<std::string(std::size_t)>& name_step);

 private:
  std::vector<std::string> names_;
};

}  // namespace tensorkiln::cuda
