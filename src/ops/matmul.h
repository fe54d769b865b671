#pragma once

#include "ir/op.h"

namespace tensorkiln::ops {

/// [..., M, K] times either one matrix [K, N], or [..., K, N] with the same leading axes.
struct MatMul {
  static constexpr std::string_view kName = "matmul";

  void fields(auto&) {}
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

}  // namespace tensorkiln::ops
