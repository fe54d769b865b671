#include "compiler/compiler.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "frontends/aten/importer.h"
#include "model.h"
#include "precision.h"

namespace tensorkiln::python {
namespace {

/// It holds no Python object, because an engine keeps its options and may die on any thread.
void log_to_python(LogLevel level, std::string_view record) {
  const nb::gil_scoped_acquire lock;
  try {
    nb::module_::import_("tensorkiln._log")
        .attr("emit")(std::string(enum_name(level)), nb::bytes(record.data(), record.size()));
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) throw;
    error.discard_as_unraisable("the tensorkiln logger");
  }
}

Options make_options(const std::string& target, int device, const std::string& tune, int threads,
                     std::optional<std::int64_t> workspace, const std::string& cache_dir,
                     const std::string& log_level) {
  Options options;
  options.target = target;
  options.device = device;
  options.tune = parse_enum<Tune>(tune, "tune");
  options.threads = threads;
  options.workspace = workspace.value_or(options.workspace);
  options.cache_dir = cache_dir;
  options.log_level = parse_enum<LogLevel>(log_level, "log_level");
  options.log = log_to_python;
  return options;
}

Model compile_import(frontends::aten::Importer& importer, const Options& base,
                     const std::optional<std::string>& precision, bool strict_nan,
                     const std::map<std::string, std::string>& metadata,
                     const std::string& call_structure, bool plan_only, bool fallback,
                     std::int64_t min_partition, const Refinements* refinements,
                     const std::string& architecture) {
  CompileOptions options{base,           std::nullopt, strict_nan, metadata,
                         call_structure, plan_only,    fallback,   min_partition};
  if (precision) options.precision = parse_enum<Precision>(*precision, "precision");
  options.architecture = architecture;
  return compile_refined(importer.finish(), options, refinements);
}

}  // namespace

void bind_compiler(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;

  nb::class_<Options>(module, "Options").def_ro("target", &Options::target);
  module.def("make_options", make_options, nb::arg("target"), nb::arg("device"), nb::arg("tune"),
             nb::arg("threads"), nb::arg("workspace").none(), nb::arg("cache_dir"),
             nb::arg("log_level"));

  module.def("compile", compile_import, nb::arg("importer"), nb::arg("options"),
             nb::arg("precision").none(), nb::arg("strict_nan"), nb::arg("metadata"),
             nb::arg("call_structure"), nb::arg("plan_only") = false, nb::arg("fallback") = true,
             nb::arg("min_partition") = 2, nb::arg("refinements").none() = nb::none(),
             nb::arg("architecture") = "", unlocked);
  module.def(
      "load",
      [](const std::string& path, const Options& options, bool plan_only) {
        return Model{load(path, options, plan_only)};
      },
      nb::arg("path"), nb::arg("options"), nb::arg("plan_only") = false, unlocked);
  module.def(
      "target_obstacle",
      [](const std::string& target, int device) {
        Options options;
        options.device = device;
        return target_obstacle(target, options);
      },
      nb::arg("target"), nb::arg("device") = 0, unlocked);
  module.def(
      "run_plan_on_cpu",
      [](const Model& model) {
        return Model{run_plan_on_cpu(*model.compiled), model.pinned};
      },
      unlocked);
  module.def(
      "compile_cuda_kernels",
      [](const Model& model, int capability) {
        return compile_cuda_kernels(*model.compiled, capability);
      },
      unlocked);
  module.def("add_library_folders", add_library_folders);
}

}  // namespace tensorkiln::python
