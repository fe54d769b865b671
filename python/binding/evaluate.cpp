#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "model.h"
#include "tensors.h"
#include "verify/data_files.h"
#include "verify/evaluation.h"
#include "verify/source.h"

namespace tensorkiln::python {
namespace {

using namespace verification;

/// Binds a method from tensors to tensors. An engine may log, or call PyTorch, from any thread.
template <class Runner>
auto unlocked(Tensors (Runner::*method)(const Tensors&)) {
  return [method](Runner& self, const nb::list& inputs) {
    Tensors tensors = to_tensors(inputs);
    {
      const nb::gil_scoped_release released;
      tensors = (self.*method)(tensors);
    }
    return to_arrays(tensors);
  };
}

struct OpenDataSet {
  std::unique_ptr<DataSet> samples;
};

void bind_runners(nb::module_& module) {
  nb::class_<HostRunner>(module, "HostRunner")
      .def("__init__",
           [](HostRunner* self, const Model& engine) {
             const nb::gil_scoped_release released;
             new (self) HostRunner(engine.compiled);
           })
      .def("run", unlocked(&HostRunner::run))
      .def("run_samples", unlocked(&HostRunner::run_samples));
  nb::class_<UnoptimisedModel>(module, "UnoptimisedModel")
      .def("__init__",
           [](UnoptimisedModel* self, const Model& engine, const nb::bytes& path,
              const frontends::ImportOptions& import) {
             new (self) UnoptimisedModel(engine.compiled, to_string(path), import);
           })
      .def("run", unlocked(&UnoptimisedModel::run))
      .def_prop_ro("name", &UnoptimisedModel::name);
  module.def("run_in_batches",
             [](const Model& engine, const nb::list& inputs, const nb::callable& run) {
               return to_arrays(run_in_batches(
                   *engine.compiled, to_tensors(inputs),
                   [&](const Tensors& batch) { return to_tensors(run(to_arrays(batch))); }));
             });
  module.def("to_array", [](nb::handle tensor) { return to_array(to_tensor(tensor)); });
}

void bind_files(nb::module_& module) {
  nb::class_<OpenDataSet>(module, "DataSet")
      .def(
          "__init__",
          [](OpenDataSet* self, const nb::bytes& path, const Model& engine,
             std::optional<int> resize, std::optional<double> scale,
             const std::vector<double>& mean, const std::vector<double>& std, bool bgr) {
            new (self) OpenDataSet{
                open_data_set(to_string(path), *engine.compiled, {resize, scale, mean, std, bgr})};
          },
          nb::arg("path"), nb::arg("engine"), nb::arg("resize").none(), nb::arg("scale").none(),
          nb::arg("mean"), nb::arg("std"), nb::arg("bgr"))
      .def("size", [](const OpenDataSet& self) { return self.samples->size(); })
      .def("take", [](OpenDataSet& self, std::int64_t count) {
        const Batch batch = self.samples->take(count);
        const auto names = map(batch.names, [](const std::string& name) {
          return nb::bytes(name.data(), name.size());
        });
        return nb::make_tuple(to_arrays(batch.inputs),
                              batch.labels ? to_array(*batch.labels) : nb::none(), names);
      });
  nb::class_<RecordedOutputs>(module, "RecordedOutputs")
      .def("__init__",
           [](RecordedOutputs* self, const nb::bytes& path, const Model& engine) {
             new (self) RecordedOutputs(to_string(path), *engine.compiled);
           })
      .def("take",
           [](RecordedOutputs& self, std::int64_t count) { return to_arrays(self.take(count)); })
      .def("expect_end", &RecordedOutputs::expect_end);
  module.def("default_batch", [](const Model& engine) { return default_batch(*engine.compiled); });
}

}  // namespace

void bind_evaluate(nb::module_& module) {
  bind_runners(module);
  bind_files(module);
  nb::class_<Evaluation>(module, "Evaluation")
      .def("__init__",
           [](Evaluation* self, const Model& engine, const std::string& metric,
              const std::string& output, double max_drop, double min_agreement, int worst,
              const nb::bytes& reference, bool is_self_check) {
             new (self)
                 Evaluation(*engine.compiled, {metric, output, max_drop, min_agreement, worst},
                            to_string(reference), is_self_check);
           })
      .def(
          "add",
          [](Evaluation& self, std::int64_t count, const nb::list& ours, const nb::list& theirs,
             nb::handle labels, const std::vector<nb::bytes>& names) {
            self.add(count, to_tensors(ours), to_tensors(theirs),
                     labels.is_none() ? std::nullopt : std::optional(to_tensor(labels)),
                     map(names, [](const nb::bytes& name) { return to_string(name); }));
          },
          nb::arg("count"), nb::arg("ours"), nb::arg("theirs"), nb::arg("labels").none(),
          nb::arg("names"))
      .def("add_metric",
           [](Evaluation& self, const std::string& name, double engine, double reference,
              bool higher_is_better, const std::vector<double>& differences) {
             self.add_metric({name, engine, reference, {}, higher_is_better}, differences);
           })
      .def("progress", &Evaluation::progress)
      .def("finish", [](const Evaluation& self) { return to_forms(self.finish()); });
}

}  // namespace tensorkiln::python
