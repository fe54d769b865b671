#pragma once

// The elementwise functions on consecutive carriers; see ir/elements.h.

#include "ops/elementwise.h"

namespace tensorkiln::ops {

/// The operands of a function, of which the first is replaced by its results. Truth is 0 or 1.
template <class T>
struct Lanes {
  T* a;
  const T* b;
  const T* c;
  std::int64_t count;

  void each(auto function) const {
    for (std::int64_t i = 0; i < count; ++i) a[i] = static_cast<T>(function(a[i], b[i]));
  }
  void each_unary(T (*function)(T)) const {
    each([&](T x, T) { return function(x); });
  }
};

/// `dtype` is that of the operands. The results are not yet narrowed to it. There is no `cast`.
void apply(Fn fn, DType dtype, const Lanes<double>& lanes);
void apply(Fn fn, DType dtype, const Lanes<std::int64_t>& lanes);

}  // namespace tensorkiln::ops
