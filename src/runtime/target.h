#pragma once

#include <functional>
#include <map>
#include <memory>

#include "plan/planner.h"

namespace tensorkiln {

/// The kernel that won the timing, by a digest of the problem and the machine.
using Choices = std::map<std::string, std::string>;

/// How the arithmetic may be done. It is fixed when a model is compiled.
struct Numerics {
  bool tf32 = false;
  /// NaN and infinity must pass through convolutions, matmuls and what is fused with them.
  bool strict_nan = false;
};

class Program;

/// Told, after a run of a program, how many seconds each of its steps took.
using StepTimer = std::function<void(const Program&, const Bindings&, const std::vector<double>&)>;

/// One context's scratch memory on a device, and its means of running a model's plans there.
/// Used by one thread at a time. `stream` is a CUDA stream, and means nothing to the CPU.
class Executor {
 public:
  virtual ~Executor() = default;

  /// `ports` holds the inputs, then the outputs: on the device, dense, row-major and aligned to
  /// Program::alignment. No output overlaps anything else.
  virtual void run(const Program& program, const Bindings& bindings,
                   const std::vector<void*>& ports, void* stream) = 0;

  virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  /// Copies between tensors of one type and shape, with any strides, on the host or the device.
  /// The strides are given. Host memory is done with when this returns.
  virtual void copy(const TensorView& from, const TensorView& to, void* stream) = 0;

  /// These bracket the copies and the runs of one call.
  virtual void begin(void* /*stream*/) {}
  virtual void end(void* /*stream*/) {}
  /// Returns when the stream's work is done.
  virtual void wait(void* /*stream*/) {}

  /// A device may find a bad index after the call has returned. Of the calls so far, `undecided`
  /// says that one may yet fail, and `failed` that one has and nobody was told.
  enum class Outcome : std::uint8_t { good, undecided, failed };
  /// It does not wait.
  virtual Outcome outcome() { return Outcome::good; }
  /// Waits until that is decided, and throws InputError for a failure, once.
  virtual void check_errors() {}

  /// While it is set, each run waits for the device and reports to it.
  StepTimer timer;
};

/// A plan made ready for a device: kernels chosen and weights packed. Shared between threads.
class Program {
 public:
  virtual ~Program() = default;

  /// It runs any program of this target and device, and must not outlive one that it has run.
  virtual std::unique_ptr<Executor> executor() const = 0;
  /// In bytes. An element's own alignment is always kept.
  virtual std::int64_t alignment() const { return 1; }
  /// By step, the name of the kernel that runs it.
  virtual std::vector<std::string> kernels() const = 0;
  /// Scratch bytes that the kernels need at the tuned shape, beyond the plan's buffers.
  virtual std::int64_t workspace_bytes() const = 0;
  virtual Choices choices() const { return {}; }
};

/// The plan outlives the program that is built from it; the rest does not.
struct BuildRequest {
  const Plan& plan;
  const Options& options;
  Numerics numerics;
  const Choices& choices;  ///< From the engine file.
  const Log& log;
  /// What a profiler calls the step of that index. May be empty.
  std::function<std::string(std::size_t)> name_step = {};
};

/// A kind of hardware that plans run on.
class Target {
 public:
  virtual ~Target() = default;

  virtual std::string_view name() const = 0;
  virtual Device device(const Options& options) const = 0;
  /// Why it cannot run here, or "" if it can.
  virtual std::string obstacle(const Options& options) const = 0;
  virtual Abilities abilities() const = 0;
  /// Rewrites an optimised graph into what suits the hardware. Needs no device.
  virtual Graph lower(Graph graph, Numerics /*numerics*/, const Log& /*log*/) const {
    return graph;
  }
  virtual std::unique_ptr<Program> build(const BuildRequest& request) const = 0;
};

}  // namespace tensorkiln
