#include "verify/verify.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "frontends/aten/importer.h"
#include "ir/magnitudes.h"
#include "model.h"
#include "tensors.h"
#include "verify/check.h"
#include "verify/difference.h"
#include "verify/recording.h"
#include "verify/source.h"

namespace tensorkiln::python {
namespace {

using frontends::ImportOptions;
using verification::Reference;

Graph import_for_inputs(const Model& engine, const nb::bytes& path, const ImportOptions& import,
                        const nb::list& inputs) {
  const Types types = map(to_tensors(inputs), std::mem_fn(&Tensor::type));
  const std::string file = to_string(path);
  const nb::gil_scoped_release unlocked;
  return verification::import_for_inputs(*engine.compiled, file, import, types);
}

NamedArrays to_named(const nb::dict& arrays) {
  NamedArrays named;
  for (const auto item : arrays)
    named.push_back({nb::cast<std::string>(item.first), to_tensor(item.second)});
  return named;
}

nb::tuple verify_engine(const Model& engine, const Graph& source, const nb::list& inputs,
                        const Reference* reference, const nb::bytes& reproducer,
                        const std::vector<std::string>& notes) {
  const Tensors tensors = to_tensors(inputs);
  const std::string folder = to_string(reproducer);
  verification::Report report;
  {
    const nb::gil_scoped_release unlocked;
    report = verification::verify_engine(
        engine.compiled, source, tensors,
        reference != nullptr ? std::optional(*reference) : std::nullopt, folder);
  }
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
  return to_forms(report);
}

/// `run` takes and gives lists of arrays, or gives None.
void check_file(const Model& engine, const nb::bytes& path, const ImportOptions& import,
                const std::optional<nb::list>& examples, const std::string& name, nb::handle run) {
  verification::Framework framework{name};
  if (!run.is_none()) {
    framework.run = [run](const Tensors& inputs) -> std::optional<Tensors> {
      const nb::gil_scoped_acquire lock;
      const nb::object outputs = run(to_arrays(inputs));
      return outputs.is_none() ? std::nullopt : std::optional(to_tensors(outputs));
    };
  }
  const auto given = examples ? std::optional(to_tensors(*examples)) : std::nullopt;
  const std::string file = to_string(path);
  const nb::gil_scoped_release unlocked;
  verification::check_engine(engine.compiled, file, import, given, framework,
                             Log(engine.compiled->options()));
}

}  // namespace

void bind_verify(nb::module_& module) {
  const auto names_of = [](const auto& items) {
    return map(items, [](const auto& item) { return item.name; });
  };
  nb::class_<Graph>(module, "SourceGraph")
      .def_static("of_importer",
                  [](frontends::aten::Importer& importer) { return importer.finish(); })
      .def_static("of_engine", [](const Model& engine) { return engine.compiled->graph(); })
      .def_static("of_file", import_for_inputs)
      .def("outputs", [=](const Graph& self) { return names_of(self.outputs); })
      .def("labels", [=](const Graph& self) { return names_of(self.labels); });

  nb::class_<Reference>(module, "Reference")
      .def("__init__", [](Reference* self, const std::string& name) { new (self) Reference{name}; })
      .def_static("of_recording",
                  [](const Model& engine, const Graph& source, const nb::list& inputs,
                     const nb::dict& arrays, const std::string& name) {
                    return verification::read_recording(*engine.compiled, source,
                                                        to_tensors(inputs), to_named(arrays), name);
                  })
      .def_rw("rounding", &Reference::rounding)
      .def("set_outputs",
           [](Reference& self, const nb::list& all) { self.outputs = to_tensors(all); })
      .def("add_value", [](Reference& self, const std::string& label, nb::handle value) {
        self.values[label] = to_tensor(value);
      });

  module.def("read_arrays", [](const nb::bytes& path) {
    nb::dict arrays;
    for (const NamedArray& array : read_arrays(to_string(path))) {
      arrays[nb::cast(array.name)] = to_array(array.tensor);
    }
    return arrays;
  });
  module.def("relative_error", [](nb::handle actual, nb::handle expected) {
    return verification::relative_error(Tensor::borrow(view_of(actual)),
                                        Tensor::borrow(view_of(expected)));
  });
  module.def("mask_ceiling",
             [](nb::handle array) { return mask_ceiling(Tensor::borrow(view_of(array))); });
  module.def("verify", verify_engine, nb::arg("engine"), nb::arg("source"), nb::arg("inputs"),
             nb::arg("reference").none(), nb::arg("reproducer"), nb::arg("notes"));
  module.def("check_file", check_file, nb::arg("engine"), nb::arg("path"), nb::arg("how"),
             nb::arg("examples").none(), nb::arg("name"), nb::arg("run").none());
}

}  // namespace tensorkiln::python
