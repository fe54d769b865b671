#include "frontends/aten/importer.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "compiler/targets.h"

namespace tensorkiln::python {
namespace {

using frontends::aten::Argument;
using frontends::aten::Arguments;
using frontends::aten::Importer;

Argument to_argument(nb::handle object) {
  if (object.is_none()) return std::monostate{};
  if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (nb::isinstance<Dim>(object)) return nb::cast<Dim>(object);
  if (nb::isinstance<Value>(object)) return nb::cast<Value>(object);
  if (nb::isinstance<nb::list>(object)) {
    if (Shape sizes; nb::try_cast(object, sizes)) return sizes;
    if (Values values; nb::try_cast(object, values)) return values;
    if (std::vector<frontends::MaybeValue> some; nb::try_cast(object, some)) return some;
    if (std::vector<double> numbers; nb::try_cast(object, numbers)) return numbers;
  }
  return std::string(nb::str(object).c_str());
}

void bind_types(nb::module_& module) {
  nb::class_<Dim>(module, "Size")
      .def(nb::init<std::int64_t>())
      .def("__add__", [](const Dim& a, const Dim& b) { return a + b; })
      .def("__sub__", [](const Dim& a, const Dim& b) { return a - b; })
      .def("__mul__", [](const Dim& a, const Dim& b) { return a * b; })
      .def("__floordiv__",
           [](const Dim& a, const Dim& b) {
             TK_SUPPORTED(b.bounds().min >= 0, "a size is divided by {}, which may be negative", b);
             return floor_div(a, b);
           })
      .def("min", [](const Dim& a, const Dim& b) { return min(a, b); })
      .def("max", [](const Dim& a, const Dim& b) { return max(a, b); });

  nb::class_<Type>(module, "Type")
      .def("__init__", [](Type* self, const std::string& dtype, Shape shape) {
        const auto names = enum_names(DType{});
        TK_SUPPORTED(contains(names, dtype), "the type {} is not supported", dtype);
        new (self) Type{parse_enum<DType>(dtype, "the type"), std::move(shape)};
      });

  nb::class_<Value>(module, "Value").def_ro("id", &Value::id);
}

}  // namespace

void bind_importer(nb::module_& module) {
  bind_types(module);

  nb::class_<Importer>(module, "Importer")
      .def("__init__",
           [](Importer* self, const std::string& target, const std::string& torch_version) {
             Environment environment = environment_of(target);
             environment.versions.emplace("torch", torch_version);
             new (self) Importer(std::move(environment));
           })
      .def("has_converter", &Importer::has_converter)
      .def("add_symbol", &Importer::add_symbol)
      .def("add_origin",
           [](Importer& self, const std::string& call, const std::string& path,
              const std::string& file, int line, const std::string& function,
              const std::string& source) {
             self.add_origin({call, path, file, line, function, source});
           })
      .def("add_input", &Importer::add_input)
      .def("add_constant", [](Importer& self, const std::string& name,
                              nb::handle data) { return self.add_constant(name, view_of(data)); })
      .def("add_output", &Importer::add_output)
      .def("add_label",
           [](Importer& self, const std::string& name, Value value, int origin) {
             self.builder().graph().labels.push_back({name, value, origin});
           })
      .def("convert",
           [](Importer& self, const std::string& key, const nb::dict& named, const Types& results,
              int origin) {
             Arguments arguments;
             for (const auto item : named) {
               arguments.emplace(nb::cast<std::string>(item.first), to_argument(item.second));
             }
             return self.convert(key, std::move(arguments), results, origin);
           })
      .def("placeholder", &Importer::placeholder);

  module.def("converter_keys", [] {
    return map(frontends::aten::converters().entries(),
               [](const auto& entry) { return entry.key; });
  });
}

}  // namespace tensorkiln::python
