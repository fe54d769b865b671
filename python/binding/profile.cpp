#include "profile/profile.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

namespace tensorkiln::python {
namespace {

auto profile_calls(Execution& execution, const nb::callable& call, int calls) {
  const nb::gil_scoped_release unlocked;
  const auto locked_call = [&] {
    const nb::gil_scoped_acquire lock;
    call();
  };
  const Profile kernels = profile(execution, locked_call, calls);
  const auto rows = map(kernels, [](const KernelProfile& k) {
    const auto calls = map(k.origins, [](const Origin& origin) {
      return std::tuple(origin.call, origin.module, origin.file, origin.line);
    });
    return std::tuple(calls, k.index, k.work, k.result, k.kernel, k.seconds * 1e6, k.operations,
                      k.bytes, k.bound(), k.efficiency());
  });
  return std::tuple(rows, to_text(kernels));
}

}  // namespace

void bind_profile(nb::module_& module) { module.def("profile", profile_calls); }

}  // namespace tensorkiln::python
