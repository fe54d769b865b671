#pragma once

#include <nanobind/nanobind.h>

#include "tensorkiln/tensor.h"

namespace tensorkiln::python {

namespace nb = nanobind;

/// Views a DLPack capsule or a NumPy array, which the caller must keep alive. A capsule is only
/// looked into, so it still frees its tensor itself.
TensorView view_of(nb::handle tensor);

void bind_importer(nb::module_& module);
void bind_converters(nb::module_& module);
void bind_control(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_compiler(nb::module_& module);
void bind_model(nb::module_& module);
void bind_model_files(nb::module_& module);
void bind_execution(nb::module_& module);

}  // namespace tensorkiln::python
