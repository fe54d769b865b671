#include "data.h"

#include <nanobind/stl/vector.h>

#include "frontends/common/user_converters.h"

namespace tensorkiln::python {

using frontends::Data;
using frontends::Datum;

nb::object to_python(const Datum& datum) {
  if (const auto* truth = datum.as<bool>()) return nb::cast(*truth);
  if (const auto* real = datum.as<double>()) return nb::cast(*real);
  if (const auto* value = datum.as<Value>()) return nb::cast(Value(*value));
  if (const auto* size = datum.as<Dim>()) {
    return size->is_static() ? nb::cast(size->value()) : nb::cast(Dim(*size));
  }
  if (const auto* text = datum.as<std::string>()) return nb::cast(*text);
  if (const auto* items = datum.as<Data>()) {
    nb::list list;
    for (const Datum& item : *items) list.append(to_python(item));
    return list;
  }
  TK_ASSERT(datum.is_none());
  return nb::none();
}

Datum to_datum(nb::handle object) {
  if (object.is_none()) return {};
  if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyLong_Check(object.ptr())) {
    std::int64_t whole = 0;
    TK_RULE(nb::try_cast(object, whole), "{} does not fit in int64", nb::str(object).c_str());
    return whole;
  }
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (nb::isinstance<Dim>(object)) return nb::cast<Dim>(object);
  if (nb::isinstance<Value>(object)) return nb::cast<Value>(object);
  if (nb::isinstance<nb::list>(object)) {
    Data items;
    for (const nb::handle item : object) items.push_back(to_datum(item));
    return items;
  }
  if (PyCallable_Check(object.ptr()) != 0) {
    return frontends::Block([function = nb::borrow(object)](const Values& parameters) {
      return nb::cast<Values>(function(Values(parameters)));
    });
  }
  const Tensor array = Tensor::borrow(view_of(object));
  const Tensor owned = Tensor::empty(array.dtype, array.sizes);
  copy(array, owned);
  return owned;
}

nb::object call_package(const char* module, const char* function, const nb::tuple& arguments) {
  try {
    return nb::module_::import_(module).attr(function)(*arguments);
  } catch (const nb::python_error& error) {
    const nb::module_ errors = nb::module_::import_("tensorkiln._errors");
    const auto message = [&] { return *to_datum(nb::str(error.value())).as<std::string>(); };
    if (error.matches(errors.attr("Decline"))) throw frontends::Declined(message());
    if (error.matches(errors.attr("UnsupportedError"))) throw UnsupportedError(message());
    if (error.matches(errors.attr("InputError"))) throw InputError(message());
    throw;
  }
}

}  // namespace tensorkiln::python
