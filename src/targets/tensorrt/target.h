#pragma once

// TensorRT takes partitions of a model, and the CUDA target runs what lies between them.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/engine_file.h"
#include "targets/tensorrt/builds.h"
#include "targets/tensorrt/split.h"

namespace tensorkiln::tensorrt {

/// The release that a target means: the one that it names, else the installed one, else the newest.
Release resolve(std::string_view target);

/// What is asked of the partitions as they are made.
struct Demands {
  /// They are built at once, and so go round whatever the installed package rejects.
  bool builds = false;
  /// If false, one UnsupportedError lists all that TensorRT does not take.
  bool fallback = true;
};

/// A model's partitions for one release.
class Partitions final : public Delegate {
 public:
  Partitions(const EngineData& data, Release release, const Options& options, Demands demands);

  const Release& release() const { return release_; }
  /// The model with a barrier for each partition.
  const Graph& rest() const { return split_.rest; }
  const std::vector<Part>& parts() const { return split_.parts; }
  /// The stored plan, whatever it was built by; or else one that is built now.
  ForeignPlan plan(const Part& part) const;

  std::string_view runtime() const override { return kName; }
  CustomKernel kernel(const ops::Foreign& op, Device device) const override;
  std::vector<ForeignPlan> plans() const override;
  std::string reason(const Ints& origins) const override;

 private:
  bool find_rejections();
  /// TensorRT does not always name the node at fault, so this refuses the least halves of `nodes`
  /// for which `attempt` gives a reason.
  void blame(const Nodes& nodes, const std::string& reason,
             const std::function<std::string(const Part&)>& attempt);

  Release release_;
  Graph model_;
  Refusals refusals_;
  Split split_;
  mutable Builds builds_;
};

}  // namespace tensorkiln::tensorrt
