#include "model.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "compiler/report.h"
#include "compiler/targets.h"
#include "export/export.h"

namespace tensorkiln::python {
namespace {

auto describe(const std::vector<TensorInfo>& ports) {
  return map(ports, [](const TensorInfo& port) {
    const auto ranges = map(
        port.shape, [](const AxisRange& axis) { return std::tuple(axis.min, axis.max, axis.opt); });
    return std::tuple(port.name, std::string(name_of(port.dtype)), ranges);
  });
}

Ints written_inputs(const Model& model) {
  Ints inputs;
  for (const Port& output : model.compiled->graph().outputs) {
    if (output.overwrites >= 0) inputs.push_back(output.overwrites);
  }
  return inputs;
}

std::pair<std::int64_t, std::int64_t> activation_bytes(const Model& model) {
  const Placement placement = largest_placement(*model.compiled);
  return {placement.bytes, placement.peak_alive};
}

auto partitions(const Model& model) {
  return map(find_partitions(*model.compiled), [&](const Partition& partition) {
    const auto calls = map(partition.origins, [&](std::int64_t id) {
      return model.compiled->graph().origins[id].call;
    });
    return std::tuple(partition.target, calls, partition.reason);
  });
}

/// Each of the user's calls, with what became of it.
auto fates(const Model& model) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (std::string& fate : describe_fates(*model.compiled)) {
    pairs.emplace_back(model.compiled->graph().origins[pairs.size()].call, std::move(fate));
  }
  return pairs;
}

void export_onnx(const Model& model, const nb::bytes& path_bytes, std::int64_t opset,
                 const std::vector<std::string>& lacks, std::int64_t most_inline_bytes) {
  const std::string path(path_bytes.c_str(), path_bytes.size());
  const nb::gil_scoped_release unlocked;
  const onnx_export::Dialect dialect{opset, {lacks.begin(), lacks.end()}};
  onnx_export::save(to_onnx(model.compiled->graph(), dialect), path, most_inline_bytes);
}

}  // namespace

void bind_model(nb::module_& module) {
  // Whatever may build the program, or wait for a thread that does, must let that thread log.
  const nb::call_guard<nb::gil_scoped_release> unlocked;

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& self) { return describe(self.compiled->inputs()); })
      .def("outputs", [](const Model& self) { return describe(self.compiled->outputs()); })
      .def("has_open_outputs",
           [](const Model& self) {
             return any_of(iota(0, std::ssize(self.compiled->outputs())),
                           [&](std::int64_t index) { return self.compiled->is_open(index); });
           })
      .def("written_inputs", written_inputs)
      .def("metadata", [](const Model& self) { return self.compiled->data().metadata; })
      .def("call_structure", [](const Model& self) { return self.compiled->data().call_structure; })
      .def("target", [](const Model& self) { return target_name(*self.compiled); })
      .def("device", [](const Model& self) { return to_string(self.compiled->device()); })
      .def("partitions", partitions)
      .def("requirements", [](const Model& self) { return self.compiled->requirements(); })
      .def("steps",
           [](const Model& self) {
             return map(all_steps(*self.compiled), std::mem_fn(&Step::summary));
           })
      .def("precisions",
           [](const Model& self) {
             return map(all_steps(*self.compiled), [](const Step* step) {
               return std::string(enum_name(step->op ? step->precision : step->output.dtype));
             });
           })
      .def("fates", fates)
      .def_ro("pinned", &Model::pinned)
      .def("activation_bytes", activation_bytes)
      .def("export_onnx", export_onnx, nb::arg("path"), nb::arg("opset"),
           nb::arg("lacks") = std::vector<std::string>(),
           nb::arg("most_inline_bytes") = onnx_export::kMostInlineBytes)
      .def(
          "kernels", [](const Model& self) { return self.compiled->built().kernels(); }, unlocked)
      .def(
          "workspace_bytes",
          [](const Model& self) { return self.compiled->built().workspace_bytes(); }, unlocked)
      .def(
          "describe_plan", [](const Model& self) { return describe_plan(*self.compiled); },
          unlocked)
      .def(
          "save", [](const Model& self, const std::string& path) { self.compiled->save(path); },
          unlocked);
}

}  // namespace tensorkiln::python
