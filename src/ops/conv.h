#pragma once

#include "ops/window.h"

namespace tensorkiln::ops {

/// Cross-correlation of [N, C, ...] with weights [K, C / groups, ...]. A bias is a separate add.
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  std::int64_t groups = 1;

  void fields(auto& field) {
    window.fields(field);
    field("groups", groups);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
