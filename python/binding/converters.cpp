// Converters that are written in Python: their registry, and the builder that they add nodes with.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "frontends/aten/importer.h"
#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/gather.h"

namespace tensorkiln::python {
namespace {

using frontends::aten::Call;
using frontends::aten::Importer;
using Versions = std::map<std::string, std::string>;
/// The key, the target, the versions, and whether a user wrote it.
using Row = std::tuple<std::string, std::string, Versions, bool>;

/// It holds numbers for functions that Python keeps, because it outlives the interpreter.
Registry<int>& python_converters() {
  static Registry<int> registry;
  return registry;
}

void add_converter(const std::string& key, int number, const std::string& target,
                   const Versions& versions) {
  Condition condition{target};
  for (const auto& item : versions) condition.versions.emplace(item.first, item.second);
  python_converters().add(key, number, std::move(condition), Author::user);
}

std::vector<Row> converter_rows() {
  const auto describe = [](const auto& entry) {
    Versions versions;
    for (const auto& item : entry.condition.versions) versions[item.first] = item.second.text();
    return Row(entry.key, entry.condition.target, versions, entry.author == Author::user);
  };
  std::vector<Row> rows = map(frontends::aten::converters().entries(), describe);
  for (const auto& entry : python_converters().entries()) rows.push_back(describe(entry));
  return rows;
}

std::vector<std::string> converter_conditions(const std::string& key) {
  const auto text = [](const auto& entry) { return entry.condition.text(); };
  std::vector<std::string> texts = map(frontends::aten::converters().entries_for(key), text);
  for (const auto& entry : python_converters().entries_for(key)) texts.push_back(text(entry));
  return texts;
}

Values convert_with(Importer& importer, const nb::callable& function, const Types& results,
                    int origin) {
  const auto converter = [&](Builder& builder, Call& /*call*/) {
    return nb::cast<Values>(function(nb::cast(&builder, nb::rv_policy::reference)));
  };
  return importer.apply(converter, {}, results, origin);
}

DType dtype_named(const std::string& name) { return parse_enum<DType>(name, "dtype"); }

void bind_builder(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def("dtype", [](const Builder& b, Value x) { return std::string(name_of(b.dtype(x))); })
      .def("shape", [](const Builder& b, Value x) { return b.shape(x); })
      .def("size_value", frontends::size_value)
      .def("apply",
           [](Builder& b, const std::string& name, const Values& operands) {
             return b.apply(parse_enum<ops::Fn>(name, "the function"),
                            {operands.begin(), operands.end()});
           })
      .def("cast",
           [](Builder& b, Value x, const std::string& to) { return b.cast(x, dtype_named(to)); })
      .def("widen", &Builder::widen)
      .def("reshape", &Builder::reshape)
      .def("transpose", &Builder::transpose)
      .def("slice", &Builder::slice)
      .def("broadcast", &Builder::broadcast)
      .def("concat", &Builder::concat)
      .def("reduce",
           [](Builder& b, const std::string& kind, Value x, const Ints& axes, bool keep_axes) {
             return b.reduce(parse_enum<ops::Reduction>(kind, "kind"), x, axes, keep_axes);
           })
      .def("matmul", frontends::matmul)
      .def("softmax", frontends::softmax)
      .def("log_softmax", frontends::log_softmax)
      .def("standardize", frontends::standardize)
      .def("gather",
           [](Builder& b, Value x, Value indices, std::int64_t axis) {
             return b.emit(ops::Gather{{b.wrap_axis(x, axis)}, true}, {x, indices});
           })
      .def("attention", [](Builder& b, const Values& operands,
                           double scale) { return b.emit(ops::Attention{scale}, operands); })
      .def("conv",
           [](Builder& b, Value x, Value weight, const Ints& size, const Ints& stride,
              const Ints& dilation, const Ints& padding, std::int64_t groups) {
             return b.emit(ops::Conv{{size, stride, dilation, padding, padding}, groups},
                           {x, weight});
           })
      .def("pool", [](Builder& b, const std::string& kind, Value x, const Ints& size,
                      const Ints& stride, const Ints& dilation, const Ints& padding) {
        const ops::Window window{size, stride, dilation, padding, padding};
        return b.emit(ops::Pool{parse_enum<ops::Pooling>(kind, "kind"), window}, {x});
      });
}

}  // namespace

void bind_converters(nb::module_& module) {
  bind_builder(module);
  module.def("add_converter", add_converter);
  module.def("find_converter", [](const Importer& importer, const std::string& key) {
    return python_converters().find(key, importer.environment());
  });
  module.def("converter_rows", converter_rows);
  module.def("converter_conditions", converter_conditions);
  module.def("convert_with", convert_with);
  module.def("size_text", [](const Dim& size) { return size.text(); });
  module.def("size_bounds",
             [](const Dim& size) { return std::pair(size.bounds().min, size.bounds().max); });
}

}  // namespace tensorkiln::python
