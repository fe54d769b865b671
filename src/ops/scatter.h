#pragma once

#include "ops/gather.h"

namespace tensorkiln::ops {

/// How an update meets the element that is there. `min` and `max` pass NaN on.
enum class Update : std::uint8_t { replace, add, mul, min, max };

constexpr auto enum_names(Update) {
  return std::to_array<std::string_view>({"replace", "add", "mul", "min", "max"});
}

/// The first input, updated where `places` would read it. The indices follow it, and last come the
/// updates, in the shape that `places` gives. They are applied in row-major order.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  Gather places;
  Update update = Update::replace;

  void fields(auto& field) {
    places.fields(field);
    field("update", update);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
