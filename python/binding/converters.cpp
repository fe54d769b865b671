// Users' converters: those that are written in Python, and the call of any for an ATen node.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "compiler/support_table.h"
#include "data.h"
#include "frontends/aten/importer.h"
#include "frontends/common/graph_methods.h"
#include "frontends/common/user_converters.h"

namespace tensorkiln::python {
namespace {

using frontends::user_converters;
using frontends::UserArgument;
using frontends::UserCall;
using frontends::aten::Call;
using frontends::aten::Importer;
using Versions = std::map<std::string, std::string>;
/// The key, the front end, the target, the versions, and whether a user wrote it.
using Row = std::tuple<std::string, std::string, std::string, Versions, bool>;

/// It holds the number of a function that Python keeps, because it outlives the interpreter.
struct PythonConverter {
  int number;

  Values operator()(Builder& b, const UserCall& call) const {
    const nb::gil_scoped_acquire lock;
    const auto listed = [](const std::vector<UserArgument>& arguments) {
      nb::list list;
      for (const UserArgument& each : arguments) {
        list.append(nb::make_tuple(to_python(each.name), to_python(each.value), each.is_default));
      }
      return list;
    };
    const nb::tuple arguments = nb::make_tuple(number, nb::cast(&b, nb::rv_policy::reference),
                                               listed(call.operands), listed(call.attributes));
    return nb::cast<Values>(call_package("tensorkiln._converters", "run_numbered", arguments));
  }
};

/// Its number, or -1 for one that is not written in Python.
std::optional<int> find_converter(const Importer& importer, const std::string& key) {
  const auto converter = user_converters().find(key, importer.environment());
  if (!converter) return std::nullopt;
  const auto* python = converter->target<PythonConverter>();
  return python != nullptr ? python->number : -1;
}

std::vector<Row> converter_rows() {
  return map(support_table(), [](const SupportRow& row) {
    Versions versions;
    for (const auto& item : row.condition.versions) versions[item.first] = item.second.text();
    return Row(row.key, row.frontend, row.condition.target, versions, row.author == Author::user);
  });
}

std::string describe_absence(const std::string& key) {
  const auto text = [](const auto& entry) { return entry.condition.text(); };
  return frontends::describe_absence(key,
                                     map(frontends::aten::converters().entries_for(key), text));
}

Values convert_with(Importer& importer, const nb::callable& function, const Types& results,
                    int origin) {
  const auto converter = [&](Builder& builder, Call& /*call*/) {
    return nb::cast<Values>(function(nb::cast(&builder, nb::rv_policy::reference)));
  };
  return importer.apply(converter, {}, results, origin);
}

/// The values, or else why it declined.
std::pair<std::optional<Values>, std::string> convert_by_user(Builder& b, const Importer& importer,
                                                              const std::string& key,
                                                              const nb::list& operands,
                                                              const nb::list& attributes,
                                                              std::size_t results) {
  const auto read = [](const nb::list& list) {
    std::vector<UserArgument> arguments;
    for (const nb::handle each : list) {
      arguments.push_back(
          {nb::cast<std::string>(each[0]), to_datum(each[1]), nb::cast<bool>(each[2])});
    }
    return arguments;
  };
  const frontends::UserOutcome outcome = frontends::convert_by_user(
      b, key, importer.environment(), {read(operands), read(attributes), results});
  return {outcome.values, outcome.refusal};
}

}  // namespace

void bind_converters(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def("widen", &Builder::widen)
      .def("convert_by_user", convert_by_user)
      .def("call", [](Builder& b, const std::string& method, const nb::list& arguments) {
        return to_python(
            frontends::call_graph_method(b, method, *to_datum(arguments).as<frontends::Data>()));
      });
  module.def("add_converter", [](const std::string& key, int number, const std::string& target,
                                 const Versions& versions) {
    frontends::add_user_converter(key, PythonConverter{number}, target, versions);
  });
  module.def("find_converter", find_converter);
  module.def("converter_rows", converter_rows);
  module.def("describe_absence", describe_absence);
  module.def("convert_with", convert_with);
  module.def("size_text", [](const Dim& size) { return size.text(); });
  module.def("size_bounds",
             [](const Dim& size) { return std::pair(size.bounds().min, size.bounds().max); });
}

}  // namespace tensorkiln::python
