#include "profile/profile.h"

#include "binding.h"
#include "report/chrome_trace.h"
#include "tensors.h"

namespace tensorkiln::python {
namespace {

nb::tuple profile_calls(Execution& execution, const nb::callable& call, int calls) {
  const auto locked_call = [&] {
    const nb::gil_scoped_acquire lock;
    call();
  };
  Profile kernels;
  {
    const nb::gil_scoped_release unlocked;
    kernels = profile(execution, locked_call, calls);
  }
  const std::string trace = report::make_chrome_trace(execution.model(), to_json(kernels));
  return nb::make_tuple(to_forms(kernels), nb::bytes(trace.data(), trace.size()));
}

}  // namespace

void bind_profile(nb::module_& module) { module.def("profile", profile_calls); }

}  // namespace tensorkiln::python
