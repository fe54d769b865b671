#pragma once

#include "binding.h"
#include "frontends/common/datum.h"

namespace tensorkiln::python {

/// A fixed size becomes an int.
nb::object to_python(const frontends::Datum& datum);
/// Throws InputError for an object that has no such form. An array is copied.
frontends::Datum to_datum(nb::handle object);

/// Calls a function of one of the package's modules, with the GIL held. The package's errors become
/// C++'s, so that no Python object travels through code that does not hold the GIL.
nb::object call_package(const char* module, const char* function, const nb::tuple& arguments);

}  // namespace tensorkiln::python
