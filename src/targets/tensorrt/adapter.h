#pragma once

// TensorRT itself is reached through its Python package, so the binding supplies the adapter.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/delegate.h"
#include "runtime/target.h"
#include "targets/tensorrt/part.h"

namespace tensorkiln::tensorrt {

/// A partition, and how it is to be built.
struct Job {
  const Part& part;
  const Options& options;
  Numerics numerics;
  std::string gpu;  ///< Such as "NVIDIA H100 (SM90)", or empty if there is none.
};

/// TensorRT's own words for what it does not take.
struct Rejection {
  std::string node;  ///< The name of an ONNX node, or empty for the whole partition.
  std::string message;
};

/// An installed package. Calls come with the GPU current, if there is one.
class Adapter {
 public:
  virtual ~Adapter() = default;

  virtual Release release() const = 0;
  /// Why it cannot build, or "" if it can.
  virtual std::string obstacle(const std::string& gpu) const = 0;
  /// Plans serve only where this is the same.
  virtual std::string identity(const std::string& gpu) const = 0;
  virtual std::vector<Rejection> parse(const Job& job) const = 0;
  /// Sets the plan's bytes and owner. On failure it gives TensorRT's words instead.
  virtual std::string build(const Job& job, ForeignPlan& plan) const = 0;
  /// Empty if TensorRT refuses the plan.
  virtual CustomKernel load(const Job& job, const ForeignPlan& plan) const = 0;
};

/// Runs a loaded partition with its GPU current.
struct OnGpu {
  CustomKernel kernel;
  int index;

  void operator()(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs,
                  void* stream) const;
};

/// Gives the package that is installed, or null. Of two, the argument chooses. It is empty itself
/// outside Python.
std::function<std::shared_ptr<const Adapter>(bool prefers_rtx)>& adapter_finder();

}  // namespace tensorkiln::tensorrt
