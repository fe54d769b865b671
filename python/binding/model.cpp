#include "model.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "compiler/report.h"
#include "plan/memory.h"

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
  const Plan& plan = model.compiled->plan();
  const Placement placement = place_buffers(plan, plan.tuned);
  return {placement.bytes, placement.peak_alive};
}

}  // namespace

void bind_model(nb::module_& module) {
  // Whatever may build the program, or wait for a thread that does, must let that thread log.
  const nb::call_guard<nb::gil_scoped_release> unlocked;

  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& self) { return describe(self.compiled->inputs()); })
      .def("outputs", [](const Model& self) { return describe(self.compiled->outputs()); })
      .def("written_inputs", written_inputs)
      .def("metadata", [](const Model& self) { return self.compiled->data().metadata; })
      .def("call_structure", [](const Model& self) { return self.compiled->data().call_structure; })
      .def("target", [](const Model& self) { return std::string(self.compiled->target().name()); })
      .def("device", [](const Model& self) { return to_string(self.compiled->device()); })
      .def("calls",
           [](const Model& self) {
             return map(self.compiled->graph().origins, [](const Origin& at) { return at.call; });
           })
      .def("steps",
           [](const Model& self) {
             return map(self.compiled->plan().steps,
                        [](const Step& step) { return step.summary(); });
           })
      .def("activation_bytes", activation_bytes)
      .def(
          "kernels", [](const Model& self) { return self.compiled->program().kernels(); }, unlocked)
      .def(
          "workspace_bytes",
          [](const Model& self) { return self.compiled->program().workspace_bytes(); }, unlocked)
      .def(
          "describe_plan", [](const Model& self) { return describe_plan(*self.compiled); },
          unlocked)
      .def(
          "save", [](const Model& self, const std::string& path) { self.compiled->save(path); },
          unlocked);
}

}  // namespace tensorkiln::python
