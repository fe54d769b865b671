// Runs an engine's PyTorch partitions. Tensors cross both ways by DLPack, with no copy.

#include <nanobind/ndarray.h>

#include "binding.h"
#include "runtime/external.h"

namespace tensorkiln::python {
namespace {

/// DLPack's DLManagedTensor, and what it points into.
struct Managed {
  nb::dlpack::dltensor tensor;
  Held* held;
  void (*deleter)(Managed*);
};

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : is_signed(dtype) ? Code::Int : Code::UInt;
  if (dtype == DType::boolean) code = Code::Bool;
  if (dtype == DType::bfloat16) code = Code::Bfloat;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

nb::object to_capsule(const Held& given) {
  constexpr const char* kUnused = "dltensor";  // Whoever takes the tensor renames the capsule.
  auto* held = new Held(given);
  TensorView& view = held->view;
  auto* managed = new Managed{{}, held, [](Managed* self) {
                                delete self->held;
                                delete self;
                              }};
  managed->tensor.data = view.data;
  managed->tensor.device = {
      view.device == Device{} ? nb::device::cpu::value : nb::device::cuda::value,
      view.device.index};
  managed->tensor.ndim = static_cast<std::int32_t>(view.shape.size());
  managed->tensor.dtype = dlpack_type(view.dtype);
  managed->tensor.shape = view.shape.data();
  managed->tensor.strides = view.strides.data();
  return nb::steal(PyCapsule_New(managed, kUnused, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kUnused));
    unused->deleter(unused);
  }));
}

ForeignProgram load_program(const ops::Foreign& op, Device device) {
  const nb::gil_scoped_acquire lock;
  const auto program =
      share(nb::module_::import_("tensorkiln._fallback")
                .attr("load")(nb::bytes(op.program.data(), op.program.size()), to_string(device)));
  return [program](const std::vector<Held>& inputs, void* stream) {
    const nb::gil_scoped_acquire run_lock;
    nb::list capsules;
    for (const Held& input : inputs) capsules.append(to_capsule(input));
    const nb::object results =
        nb::handle(program.get())(capsules, reinterpret_cast<std::uintptr_t>(stream));
    std::vector<Held> outputs;
    for (const nb::handle result : results) {
      Held& output = outputs.emplace_back(Held{view_of(result), share(nb::borrow(result))});
      if (output.view.strides.empty()) output.view.strides = dense_strides(output.view.shape);
    }
    return outputs;
  };
}

const AtLoad kRegistration([] { foreign_runtimes().add("pytorch", load_program); });

}  // namespace
}  // namespace tensorkiln::python
