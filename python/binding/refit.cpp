#include "compiler/refit/refit.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "model.h"
#include "precision.h"

namespace tensorkiln::python {
namespace {

using refit::Architecture;
using Arrays = std::map<std::string, nb::handle>;

refit::Weights borrow_all(const Arrays& arrays) {
  refit::Weights tensors;
  for (const auto& [name, array] : arrays) {
    const TensorView view = view_of(array);
    TK_REQUIRE(InputError, view.device == Device{}, "'{}' must be in host memory", name);
    tensors[name] = Tensor::borrow(view);
  }
  return tensors;
}

/// One engine's refit: what it remembers, and how it is to be calibrated.
struct Refit {
  Model engine;
  Architecture architecture;
  RefitOptions options;

  Model with(const refit::Weights& weights) const {
    return {with_weights(*engine.compiled, architecture, weights, options), engine.pinned};
  }
};

Model from_description(const Refit& self, const Architecture& model, const Arrays& arrays,
                       const refit::Names& ignore) {
  refit::Weights tensors = borrow_all(arrays);
  const nb::gil_scoped_release unlocked;
  const Log log(self.engine.compiled->options());
  return self.with(match_described(self.architecture, model, std::move(tensors), ignore, log));
}

Model from_file(const Refit& self, const nb::bytes& path, const frontends::ImportOptions& given) {
  const std::string name(path.c_str(), path.size());
  const nb::gil_scoped_release unlocked;
  return self.with(match_file(*self.engine.compiled, self.architecture, name, given));
}

}  // namespace

void bind_refit(nb::module_& module) {
  nb::class_<Architecture>(module, "Architecture")
      .def("__init__",
           [](Architecture* self, const std::string& kind) {
             new (self) Architecture{parse_enum<refit::Kind>(kind, "the kind of model")};
           })
      .def_rw("obstacle", &Architecture::obstacle)
      .def_rw("state", &Architecture::state)
      .def_rw("traits", &Architecture::traits)
      .def_rw("in_training", &Architecture::in_training)
      .def_rw("interpreter", &Architecture::interpreter)
      .def_rw("ties", &Architecture::ties)
      .def("fix",
           [](Architecture& self, const Arrays& arrays) {
             for (const auto& [name, tensor] : borrow_all(arrays)) {
               self.fixed.emplace_back(name, refit::digest_of(tensor));
             }
           })
      .def("encode", refit::encode);

  nb::class_<Refit>(module, "Refit")
      .def(
          "__init__",
          [](Refit* self, const Model& engine, const Refinements& samples, bool keep_calibration) {
            new (self) Refit{engine,
                             refit::architecture_of(*engine.compiled),
                             {{}, samples.options.calibration, keep_calibration}};
          },
          nb::keep_alive<1, 3>())
      .def("wanted_tensors",
           [](const Refit& self) {
             return wanted_tensors(*self.engine.compiled, self.architecture);
           })
      .def("from_description", from_description)
      .def("from_file", from_file);
}

}  // namespace tensorkiln::python
