#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "targets/tensorrt/adapter.h"

namespace tensorkiln::tensorrt {

/// Null if no package is installed, and outside Python.
std::shared_ptr<const Adapter> find_adapter(bool prefers_rtx);

/// Why partitions for that release cannot be built here, in one line; or "" if they can.
std::string find_obstacle(const Release& release, const Options& options);

/// TensorRT's plans for one model: those from its file, and those that had to be built.
/// Safe from many threads.
class Builds {
 public:
  Builds(Release release, Options options, Numerics numerics,
         const std::vector<ForeignPlan>& stored);

  /// What the parser does not take of a partition. One that has a plan is not parsed again.
  std::vector<Rejection> parse(const Part& part);
  /// Makes sure that it has a plan that serves here, or gives TensorRT's words for the failure.
  std::string try_to_build(const Part& part);
  /// The same, but a failure is an UnsupportedError.
  ForeignPlan build(const Part& part);
  void forget(const Part& part);
  CustomKernel load(const Part& part, Device device);

  /// The plan that it has, whichever release or GPU that is for.
  std::optional<ForeignPlan> find(const Part& part) const;

 private:
  const Adapter& adapter();
  Job job(const Part& part) const { return {part, options_, numerics_, gpu_}; }
  std::string digest_of(const Part& part) const;
  bool is_current(const std::string& digest);
  void on_gpu(const std::function<void()>& work) const;

  Release release_;
  Options options_;
  Numerics numerics_;
  mutable std::recursive_mutex mutex_;
  std::shared_ptr<const Adapter> adapter_;
  std::string gpu_;
  std::map<std::string, ForeignPlan> plans_;  ///< By digest.
};

}  // namespace tensorkiln::tensorrt
