#include "compiler/model_files.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "frontends/onnx/import.h"
#include "model.h"
#include "precision.h"

namespace tensorkiln::python {
namespace {

using frontends::ImportOptions;
using frontends::InputKey;
using frontends::StatedAxis;

/// Min, max, step, opt and name.
using Axis =
    std::tuple<std::int64_t, std::int64_t, std::int64_t, std::optional<std::int64_t>, std::string>;

std::string bytes_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<Axis> parse_shape(const std::string& text) {
  return map(frontends::parse_shape(text), [](const StatedAxis& axis) {
    return Axis(axis.min, axis.max, axis.step, axis.opt, axis.name);
  });
}

void add_shape(ImportOptions& self, const InputKey& input, const std::vector<Axis>& axes) {
  self.shapes.emplace_back(input, map(axes, [](const Axis& axis) {
                             const auto& [min, max, step, opt, name] = axis;
                             return StatedAxis{min, max, step, opt, name};
                           }));
}

void add_example(ImportOptions& self, const InputKey& input, const std::string& dtype,
                 const Ints& sizes) {
  self.examples.emplace_back(
      input, Type{parse_enum<DType>(dtype, "the type of an example"), to_shape(sizes)});
}

void set_weights(ImportOptions& self, const std::map<std::string, nb::handle>& arrays) {
  self.weights.emplace();
  for (const auto& item : arrays) {
    const Tensor borrowed = Tensor::borrow(view_of(item.second));
    const Tensor owned = Tensor::empty(borrowed.dtype, borrowed.sizes);
    copy(borrowed, owned);
    self.weights->emplace(item.first, owned);
  }
}

Model compile_model_file(const nb::bytes& path_bytes, const ImportOptions& import,
                         const Options& base, bool has_log_level,
                         const std::optional<std::string>& precision, bool strict_nan,
                         const std::map<std::string, std::string>& metadata, bool plan_only,
                         bool fallback, std::int64_t min_partition,
                         const Refinements* refinements) {
  const std::string path = bytes_of(path_bytes);
  const nb::gil_scoped_release unlocked;
  CompileOptions options;
  static_cast<Options&>(options) = base;
  if (!has_log_level) options.log_level.reset();
  if (precision) options.precision = parse_enum<Precision>(*precision, "precision");
  options.strict_nan = strict_nan;
  options.metadata = metadata;
  options.plan_only = plan_only;
  options.fallback = fallback;
  options.min_partition = min_partition;
  Graph graph = import_model(path, import, options);
  return compile_refined(std::move(graph), options, refinements);
}

}  // namespace

void bind_model_files(nb::module_& module) {
  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init<>())
      .def_rw("outputs", &ImportOptions::outputs)
      .def_rw("output_names", &ImportOptions::output_names)
      .def("add_shape", add_shape)
      .def("add_example", add_example)
      .def("set_contents",
           [](ImportOptions& self, const nb::bytes& model) { self.contents = bytes_of(model); })
      .def("set_params",
           [](ImportOptions& self, const nb::bytes& path) { self.params = bytes_of(path); })
      .def("set_weights", set_weights);
  module.def("parse_shape", parse_shape);
  module.def("find_deciding_inputs", [](const nb::bytes& model, const ImportOptions& how) {
    return frontends::onnx::find_deciding_inputs({model.c_str(), model.size()}, how);
  });
  module.def("compile_file", compile_model_file, nb::arg("path"), nb::arg("how"),
             nb::arg("options"), nb::arg("has_log_level"), nb::arg("precision").none(),
             nb::arg("strict_nan"), nb::arg("metadata"), nb::arg("plan_only"),
             nb::arg("fallback") = true, nb::arg("min_partition") = 2,
             nb::arg("refinements").none() = nb::none());
}

}  // namespace tensorkiln::python
