#include <new>

#include "binding.h"

namespace tensorkiln::python {
namespace {

void raise(const char* name, const Error& error) {
  const nb::object type = nb::module_::import_("tensorkiln._errors").attr(name);
  // A message may quote the bytes of a damaged file.
  const std::string_view text = error.what();
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  PyErr_SetObject(type.ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UnsupportedError& error) {
    raise("UnsupportedError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const FormatError& error) {
    raise("FormatError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  } catch (const InternalError& error) {
    raise("InternalError", error);
  } catch (const Error& error) {
    raise("Error", error);
  } catch (const std::bad_alloc&) {
    raise("DeviceError", DeviceError("out of host memory"));
  }
}

}  // namespace
}  // namespace tensorkiln::python

NB_MODULE(_native, module) {
  using namespace tensorkiln::python;
  // Engines in global variables are still alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = TENSORKILN_VERSION;
  watch_for_interrupts();
  bind_importer(module);
  bind_converters(module);
  bind_kernels(module);
  bind_control(module);
  bind_model(module);
  bind_precision(module);
  bind_compiler(module);
  bind_model_files(module);
  bind_refit(module);
  bind_execution(module);
  bind_verify(module);
  bind_evaluate(module);
  bind_tensorrt(module);
  bind_profile(module);
  bind_report(module);
}
