#include "targets/cpu/loops/wide_loops.h"

#include "ir/elements.h"
#include "ops/lanes.h"

namespace tensorkiln::cpu {
namespace {

using ops::Fn;

/// Rounds or wraps the values to `dtype`, and leaves them as a register holds that.
template <class T>
void hold(const T* values, std::int64_t count, DType dtype, std::byte* out) {
  const DType held = held_type(dtype);
  if (held == dtype) return store(values, count, {out, 1, dtype});
  alignas(T) std::array<std::byte, kTileElements * sizeof(std::int64_t)> narrowed;
  const Run run{narrowed.data(), 1, dtype};
  store(values, count, run);
  if (held == DType::float32) return load(run, count, reinterpret_cast<float*>(out));
  load(run, count, reinterpret_cast<std::int64_t*>(out));
}

template <class T>
TermLoop cast_loop(DType dtype) {
  return [dtype](const auto& arguments, std::byte* out, std::int64_t count) {
    hold(reinterpret_cast<const T*>(arguments[0]), count, dtype, out);
  };
}

template <class T>
TermLoop function_loop(Fn fn, DType operands, DType dtype) {
  return [=](const auto& arguments, std::byte* out, std::int64_t count) {
    const auto argument = [&](int i) { return reinterpret_cast<const T*>(arguments[i]); };
    std::array<T, kTileElements> wide;
    T* results = dtype == kCarrierType<T> ? reinterpret_cast<T*>(out) : wide.data();
    if (fn == Fn::select) {
      std::copy_n(reinterpret_cast<const float*>(arguments[0]), count, results);
    } else {
      std::copy_n(argument(0), count, results);
    }
    ops::apply(fn, operands, ops::Lanes<T>{results, argument(1), argument(2), count});
    if (results == wide.data()) hold(results, count, dtype, out);
  };
}

}  // namespace

DType held_type(DType dtype) {
  if (compute_type(dtype) == DType::float32 || dtype == DType::boolean) return DType::float32;
  return is_float(dtype) ? DType::float64 : DType::int64;
}

TermLoop wide_loop(const Term& term, DType operands) {
  if (held_type(operands) == DType::float32) return cast_loop<float>(term.dtype);
  return with_carrier(operands, [&]<class T>(T) {
    return term.fn == Fn::cast ? cast_loop<T>(term.dtype)
                               : function_loop<T>(term.fn, operands, term.dtype);
  });
}

}  // namespace tensorkiln::cpu
