#include "runtime/external.h"

namespace tensorkiln {

Registry<KernelFactory>& custom_kernels() {
  static Registry<KernelFactory> kernels;
  return kernels;
}

Registry<std::function<ForeignProgram(const ops::Foreign&, Device)>>& foreign_runtimes() {
  static Registry<std::function<ForeignProgram(const ops::Foreign&, Device)>> runtimes;
  return runtimes;
}

CustomKernel find_kernel(const ops::Custom& op, Device device, const Options& options) {
  const std::string target = device == Device{} ? "cpu" : "cuda";
  const auto factory = custom_kernels().find(op.kernel, {target});
  const bool is_elsewhere = !custom_kernels().entries_for(op.kernel).empty();
  TK_REQUIRE(UnsupportedError, factory,
             "the engine needs the custom kernel '{}' for {}, which {}; name its library in "
             "`plugins` (--plugin), or register it first",
             op.kernel, target,
             is_elsewhere ? "is only registered for another target" : "is not registered");
  return (*factory)(op, device, options);
}

ForeignProgram find_program(const ops::Foreign& op, Device device) {
  const auto factory = foreign_runtimes().find(op.runtime);
  TK_REQUIRE(UnsupportedError, factory,
             "the engine requires {}, and so runs only from Python. To run it here, build it with "
             "fallback=False, and give a converter or a custom kernel for what that lists",
             op.runtime);
  return (*factory)(op, device);
}

}  // namespace tensorkiln
