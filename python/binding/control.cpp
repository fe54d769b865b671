// What the importer needs beyond converters: branches, loops, sizes from data, and partitions.

#include "frontends/common/control.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "frontends/aten/importer.h"
#include "ops/external.h"
#include "plan/partition.h"

namespace tensorkiln::python {
namespace {

using frontends::Block;
using frontends::aten::Importer;
/// Whether it is refused, whether it is pinned, its operands and its calls.
using UnitRow = std::tuple<bool, bool, Ints, Ints>;

/// PyTorch took the operands, so a rule that refuses them is our limit.
template <class Build>
auto at_origin(Importer& importer, int origin, Build build) {
  Builder& b = importer.builder();
  b.provenance = {origin};
  try {
    return build(b);
  } catch (const InputError& error) {
    throw UnsupportedError(error.what());
  }
}

Values branch(Importer& importer, int origin, Value condition, const Block& then,
              const Block& otherwise) {
  return at_origin(importer, origin,
                   [&](Builder& b) { return frontends::branch(b, condition, then, otherwise); });
}

Values repeat_while(Importer& importer, int origin, const Values& carried, const Block& step) {
  return at_origin(importer, origin,
                   [&](Builder& b) { return frontends::repeat_while(b, carried, step); });
}

Values scan(Importer& importer, int origin, const Values& carried, const Values& sliced,
            const Block& step) {
  return at_origin(importer, origin, [&](Builder& b) {
    return frontends::scan(b, b.size(sliced.at(0), 0), carried, sliced, step);
  });
}

void measure(Importer& importer, int origin, Value integer, const Dim& size) {
  at_origin(importer, origin, [&](Builder& b) { frontends::measure(b, integer, size); });
}

void assume(Importer& importer, int origin, const Dim& margin, const std::string& text) {
  at_origin(importer, origin, [&](Builder& b) { b.assume(margin, text); });
}

Values call_pytorch(Importer& importer, const Ints& origins, const std::string& program,
                    const std::string& reason, const Values& inputs, const Types& results) {
  return at_origin(importer, origins.empty() ? -1 : static_cast<int>(origins[0]), [&](Builder& b) {
    return b.emit_all(ops::Foreign{"pytorch", program, results, origins, reason}, inputs);
  });
}

auto find_pieces(const std::vector<UnitRow>& rows, std::int64_t min_calls) {
  const auto to_unit = [](const UnitRow& row) {
    const auto& [refused, pinned, operands, calls] = row;
    return Unit{refused  ? Unit::Fate::refused
                : pinned ? Unit::Fate::pinned
                         : Unit::Fate::taken,
                operands, calls};
  };
  return map(partition(map(rows, to_unit), min_calls),
             [](const Piece& piece) { return std::pair(piece.is_taken, piece.units); });
}

}  // namespace

void bind_control(nb::module_& module) {
  module.def("branch", branch);
  module.def("repeat_while", repeat_while);
  module.def("scan", scan);
  module.def("measure", measure);
  module.def("assume", assume);
  module.def("call_pytorch", call_pytorch);
  module.def("partition", find_pieces);
  module.def("unknown_size",
             [](Importer& importer, std::int64_t min, std::int64_t max, std::int64_t opt) {
               return importer.builder().unknown_size(min, max, opt);
             });
  module.def("shape_of", [](Importer& importer, Value x) { return importer.builder().shape(x); });
  module.def("size_opt", [](const Dim& size) { return size.opt(); });
}

}  // namespace tensorkiln::python
