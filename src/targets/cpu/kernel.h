#pragma once

#include "plan/split.h"
#include "runtime/target.h"
#include "targets/cpu/packed_weights.h"

namespace tensorkiln::cpu {

/// Where an operand with static sizes starts.
struct Address {
  explicit Address(const Operand& operand)
      : buffer(operand.buffer), bytes(operand.offset.value() * bytes_of(operand.dtype)) {}

  int buffer;
  std::int64_t bytes;
};

/// The memory of one run.
struct Memory {
  std::byte* const* buffers;  ///< By the plan's numbers.
  std::byte* workspace;       ///< The buffer kWorkspace.
  std::byte* scratch;         ///< The running kernel's own; see Kernel::scratch_bytes.

  std::byte* start(int buffer) const { return buffer == kWorkspace ? workspace : buffers[buffer]; }
  std::byte* at(const Address& address) const { return start(address.buffer) + address.bytes; }
  float* floats(const Address& address) const { return reinterpret_cast<float*>(at(address)); }
};

/// One step, made ready for one shape. Used by one thread at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::string name() const = 0;
  virtual std::int64_t scratch_bytes() const { return 0; }
  virtual void run(const Memory& memory) = 0;
  /// Runs, and gives the seconds of each step that it does the work of.
  virtual std::vector<double> run_timed(const Memory& memory);
};

struct KernelRequest {
  const Plan& plan;
  PackedWeights& weights;
  Numerics numerics;
  int threads;
  bool use_onednn;
  /// TENSORKILN_KERNELS: the start of the name of a method to use wherever it applies.
  std::string_view preferred;
};

/// Takes a step whose sizes are static and not 0. Gives null if it has no kernel for the step.
using KernelFactory = std::unique_ptr<Kernel> (*)(const Step&, const KernelRequest&);

/// By operator name; kFormula stands for a step with no operator. For products see methods.h.
Registry<KernelFactory>& own_kernels();
constexpr std::string_view kFormula = "formula";

Step with_static_sizes(Step step, const Bindings& bindings);
bool has_empty_operand(const Step& step);

/// The kernel for a step with static sizes: for a product that of `method` if it applies, else the
/// most promising. The reference evaluation takes what no other does.
std::unique_ptr<Kernel> make_kernel(const Step& step, const KernelRequest& request,
                                    std::string_view method = {});

}  // namespace tensorkiln::cpu
