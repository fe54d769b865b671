#include "runtime/execution.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "model.h"
#include "runtime/execution_pool.h"

namespace tensorkiln::python {
namespace {

TensorView view_of_array(nb::handle object) {
  nb::ndarray<nb::ro> array;
  TK_REQUIRE(InputError, nb::try_cast(object, array, false),
             "expected an array of booleans, integers or floating-point numbers");
  TensorView view;
  view.data = const_cast<void*>(array.data());
  view.dtype = dtype_from_dlpack(array.dtype().code, array.dtype().bits, array.dtype().lanes);
  view.device = device_from_dlpack(array.device_type(), array.device_id());
  view.shape.assign(array.shape_ptr(), array.shape_ptr() + array.ndim());
  view.strides.assign(array.stride_ptr(), array.stride_ptr() + array.ndim());
  return view;
}

TensorView view_for(const CompiledModel& model, const char* kind, const TensorInfo& port,
                    nb::handle tensor) {
  TensorView view;
  try {
    view = view_of(tensor);
  } catch (const InputError& error) {
    fail<InputError>("{} '{}' must be {}: {}", kind, port.name, port.dtype, error.what());
  }
  // The runtime would copy a framework's tensor as it does an array, and so hide a slow mistake.
  TK_REQUIRE(InputError, !PyCapsule_CheckExact(tensor.ptr()) || view.device == model.device(),
             "{} '{}' must be on {}; got a tensor on {}", kind, port.name,
             to_string(model.device()), to_string(view.device));
  return view;
}

/// Binds the inputs, or else the outputs, in their order.
void bind_all(Execution& execution, const nb::list& tensors, bool inputs) {
  const CompiledModel& model = execution.model();
  const std::vector<TensorInfo>& ports = inputs ? model.inputs() : model.outputs();
  TK_ASSERT(tensors.size() == ports.size());
  const std::size_t first = inputs ? 0 : model.inputs().size();
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const nb::object tensor = tensors[i];
    execution.bind(static_cast<int>(first + i),
                   view_for(model, inputs ? "input" : "output", ports[i], tensor));
  }
}

std::vector<Ints> output_shapes(const Execution& execution) {
  const auto first = std::ssize(execution.model().inputs());
  return map(iota(first, first + std::ssize(execution.model().outputs())),
             [&](std::int64_t port) { return execution.shape(static_cast<int>(port)); });
}

void run(Execution& execution, const nb::list& outputs, std::uintptr_t stream) {
  bind_all(execution, outputs, false);
  const nb::gil_scoped_release unlocked;
  execution.run(reinterpret_cast<void*>(stream));  // NOLINT(performance-no-int-to-ptr)
}

/// `output(index, shape)` supplies each output, and keeps it alive.
void run_open(Execution& execution, std::uintptr_t stream, const nb::callable& output) {
  const CompiledModel& model = execution.model();
  const auto first = static_cast<int>(model.inputs().size());
  const auto supply = [&](int port, const Ints& sizes) {
    const nb::gil_scoped_acquire lock;
    return view_for(model, "output", model.outputs()[port - first], output(port - first, sizes));
  };
  for (int port = first; port < first + std::ssize(model.outputs()); ++port) {
    if (!model.is_open(port - first)) execution.bind(port, supply(port, execution.shape(port)));
  }
  const nb::gil_scoped_release unlocked;
  execution.run(reinterpret_cast<void*>(stream), supply);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

TensorView view_of(nb::handle tensor) {
  if (!PyCapsule_CheckExact(tensor.ptr())) return view_of_array(tensor);
  // A DLManagedTensor starts with its DLTensor.
  const void* managed = PyCapsule_GetPointer(tensor.ptr(), "dltensor");
  if (managed == nullptr) throw nb::python_error();
  return TensorView::from_dlpack(*static_cast<const nb::dlpack::dltensor*>(managed));
}

void bind_execution(nb::module_& module) {
  nb::class_<Execution>(module, "Execution")
      .def("__init__",
           [](Execution* self, const Model& model) {
             const nb::gil_scoped_release unlocked;
             new (self) Execution(model.compiled);
           })
      .def("bind_inputs",
           [](Execution& self, const nb::list& inputs) { bind_all(self, inputs, true); })
      .def("output_shapes", output_shapes)
      .def("run", run)
      .def("run_open", run_open);
  nb::class_<ExecutionPool>(module, "ExecutionPool")
      .def(nb::init<>())
      .def("take", &ExecutionPool::take)
      .def("give_back", &ExecutionPool::give_back)
      .def("check_errors", &ExecutionPool::check_errors, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tensorkiln::python
