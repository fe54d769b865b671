#include "precision.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

namespace tensorkiln::python {
namespace {

void add_override(Refinements& self, const std::string& key, const std::string& precision,
                  const std::optional<Ints>& origins) {
  self.options.precision_overrides[key] =
      parse_enum<Precision>(precision, fmt::format("the precision of '{}'", key));
  if (origins) self.override_origins[key] = *origins;
}

/// `next` gives a dictionary of arrays, which it keeps alive until its next call, or None.
void set_calibration(Refinements& self, nb::handle next) {
  self.options.calibration = [next]() -> std::optional<Sample> {
    const nb::gil_scoped_acquire lock;
    const nb::object arrays = next();
    if (arrays.is_none()) return std::nullopt;
    Sample sample;
    for (const auto [name, array] : nb::cast<nb::dict>(arrays)) {
      sample[nb::cast<std::string>(name)] = view_of(array);
    }
    return sample;
  };
}

}  // namespace

Model compile_refined(Graph graph, CompileOptions options, const Refinements* refinements) {
  if (refinements != nullptr) {
    options.refinements = refinements->options;
    options.override_origins = refinements->override_origins;
  }
  Model model;
  options.refinements.on_pinned = [&](const PrecisionOverrides& found) {
    model.pinned = map(found, [](const auto& item) { return item.first; });
  };
  model.compiled = compile(std::move(graph), options);
  return model;
}

void bind_precision(nb::module_& module) {
  nb::class_<Refinements>(module, "Refinements")
      .def(
          "__init__",
          [](Refinements* self, const std::optional<std::string>& method,
             std::optional<double> tolerance) {
            PrecisionOptions options{.tolerance = tolerance};
            if (method) {
              options.calibration_method =
                  parse_enum<CalibrationMethod>(*method, "calibration_method");
            }
            new (self) Refinements{options, {}};
          },
          nb::arg("method").none(), nb::arg("tolerance").none())
      .def("add_override", add_override, nb::arg("key"), nb::arg("precision"),
           nb::arg("origins").none())
      .def("set_calibration", set_calibration, nb::keep_alive<1, 2>());
}

}  // namespace tensorkiln::python
