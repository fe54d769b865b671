#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "tensorkiln/tensor.h"
#include "text.h"

namespace tensorkiln::python {

namespace nb = nanobind;

/// Views a DLPack capsule or a NumPy array, which the caller must keep alive. A capsule is only
/// looked into, so it still frees its tensor itself.
TensorView view_of(nb::handle tensor);

/// A reference that may be dropped on any thread, and after the interpreter has ended.
inline std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire lock;
            Py_DECREF(held);
          }};
}

void watch_for_interrupts();
void bind_importer(nb::module_& module);
void bind_converters(nb::module_& module);
void bind_control(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_precision(nb::module_& module);
void bind_compiler(nb::module_& module);
void bind_model(nb::module_& module);
void bind_model_files(nb::module_& module);
void bind_refit(nb::module_& module);
void bind_execution(nb::module_& module);
void bind_verify(nb::module_& module);
void bind_evaluate(nb::module_& module);
void bind_tensorrt(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_report(nb::module_& module);

}  // namespace tensorkiln::python
