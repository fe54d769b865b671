#include "targets/cpu/loops/integer_loops.h"

#include <cstring>
#include <type_traits>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/loops/integer_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/loops/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorkiln::cpu::HWY_NAMESPACE {
namespace {

using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::int8_t;

/// Calls `Loop::at(tag, i, arguments...)` for whole vectors of `T`, then for each element left.
template <class Loop, class T, class... Arguments>
HWY_INLINE void in_vectors(int64_t count, Arguments... arguments) {
  const hn::ScalableTag<T> all;
  int64_t i = 0;
  for (; i + lanes(all) <= count; i += lanes(all)) Loop::at(all, i, arguments...);
  for (; i < count; ++i) Loop::at(hn::CappedTag<T, 1>(), i, arguments...);
}

template <class D>
HWY_INLINE auto load_bytes(D d, const int8_t* from) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<int8_t, D>(), from));
}

template <class D, class V>
HWY_INLINE void store_bytes(D /*d*/, V whole, int8_t* to) {
  const hn::Rebind<int8_t, D> bytes;
  hn::StoreU(hn::DemoteTo(bytes, whole), bytes, to);
}

struct AddProducts {
  template <class D>
  static HWY_INLINE void at(D d, int64_t i, const int8_t* a, const int8_t* b, int32_t* sums) {
    const hn::Rebind<int16_t, D> half;
    const auto products = hn::Mul(load_bytes(half, a + i), load_bytes(half, b + i));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::PromoteTo(d, products)), d, sums + i);
  }
};

struct Scale {
  template <class D, class Out>
  static HWY_INLINE void at(D d, int64_t i, const int32_t* sums, Scaling by, Out* out) {
    const hn::Rebind<int32_t, D> whole;
    auto x = hn::MulAdd(hn::ConvertTo(d, hn::LoadU(whole, sums + i)), hn::LoadU(d, by.scale + i),
                        hn::LoadU(d, by.bias + i));
    if (by.residual != nullptr) {
      x = hn::MulAdd(hn::ConvertTo(d, load_bytes(whole, by.residual + i)),
                     hn::Set(d, by.residual_scale), x);
    }
    x = hn::Min(hn::Max(x, hn::Set(d, by.low)), hn::Set(d, by.high));
    if constexpr (std::is_same_v<Out, float>) {
      hn::StoreU(x, d, out + i);
    } else {
      store_bytes(d, hn::Add(hn::NearestInt(x), hn::Set(whole, by.zero)), out + i);
    }
  }
};

struct MaxOfRows {
  template <class D>
  static HWY_INLINE void at(D d, int64_t i, const int8_t* first, Stretches rows, int8_t* out) {
    auto highest = hn::Set(d, -128);
    for (int64_t z = 0; z < rows[0].count; ++z) {
      for (int64_t y = 0; y < rows[1].count; ++y) {
        const int8_t* line = first + z * rows[0].stride + y * rows[1].stride + i;
        for (int64_t x = 0; x < rows[2].count; ++x) {
          highest = hn::Max(highest, hn::LoadU(d, line + x * rows[2].stride));
        }
      }
    }
    hn::StoreU(highest, d, out + i);
  }
};

struct Convert {
  template <class D>
  static HWY_INLINE void at(D d, int64_t i, const int8_t* from, int16_t* to) {
    hn::StoreU(load_bytes(d, from + i), d, to + i);
  }
  template <class D>
  static HWY_INLINE void at(D d, int64_t i, const int8_t* from, float* to) {
    hn::StoreU(hn::ConvertTo(d, load_bytes(hn::Rebind<int32_t, D>(), from + i)), d, to + i);
  }
  template <class D>
  static HWY_INLINE void at(D d, int64_t i, const float* from, int8_t* to) {
    const auto whole = hn::ConvertTo(hn::Rebind<int32_t, D>(), hn::LoadU(d, from + i));
    store_bytes(d, hn::ShiftRight<24>(hn::ShiftLeft<24>(whole)), to + i);
  }
};

}  // namespace

int64_t width_of_panel() { return 2 * lanes(hn::ScalableTag<int32_t>()); }

#if HWY_TARGET == HWY_SCALAR
void strip(const int16_t* rows, const int8_t* panel, int64_t depth, int32_t* sums, int64_t stride) {
  for (int64_t i = 0; i < kStripRows * 2; ++i) {
    int32_t& sum = sums[i / 2 * stride + i % 2] = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += rows[i / 2 * depth + k] * panel[k / 2 * 4 + i % 2 * 2 + k % 2];
    }
  }
}
#else
// Vectors of a length that only the processor knows cannot be in an array.
#define TK_EACH_ROW(X) X(0) X(1) X(2) X(3) X(4) X(5)
#define TK_DECLARE(r) \
  auto left##r = hn::Zero(d), left_rest##r = left##r, right##r = left##r, right_rest##r = left##r;
#define TK_ACCUMULATE(r)                                                      \
  std::memcpy(&pair, rows + (r)*depth + k, sizeof pair);                      \
  x = hn::BitCast(half, hn::Set(d, pair));                                    \
  left##r = hn::ReorderWidenMulAccumulate(d, x, left, left##r, left_rest##r); \
  right##r = hn::ReorderWidenMulAccumulate(d, x, right, right##r, right_rest##r);
#define TK_STORE(r)                                                                    \
  hn::StoreU(hn::RearrangeToOddPlusEven(left##r, left_rest##r), d, sums + (r)*stride); \
  hn::StoreU(hn::RearrangeToOddPlusEven(right##r, right_rest##r), d, sums + (r)*stride + lanes(d));

void strip(const int16_t* rows, const int8_t* panel, int64_t depth, int32_t* sums, int64_t stride) {
  const hn::ScalableTag<int32_t> d;
  const hn::ScalableTag<int16_t> half;
  TK_EACH_ROW(TK_DECLARE)
  for (int64_t k = 0; k < depth; k += 2, panel += 2 * lanes(half)) {
    const auto left = load_bytes(half, panel);
    const auto right = load_bytes(half, panel + lanes(half));
    int32_t pair = 0;
    auto x = hn::Zero(half);
    TK_EACH_ROW(TK_ACCUMULATE)
  }
  TK_EACH_ROW(TK_STORE)
}
#undef TK_STORE
#undef TK_ACCUMULATE
#undef TK_DECLARE
#undef TK_EACH_ROW
#endif

void products(const int8_t* a, const int8_t* b, int32_t* sums, int64_t count) {
  in_vectors<AddProducts, int32_t>(count, a, b, sums);
}
void scale_to_floats(const int32_t* sums, const Scaling& scaling, float* out, int64_t count) {
  in_vectors<Scale, float>(count, sums, scaling, out);
}
void scale_to_bytes(const int32_t* sums, const Scaling& scaling, int8_t* out, int64_t count) {
  in_vectors<Scale, float>(count, sums, scaling, out);
}
void maxima(const int8_t* first, const Stretches& rows, int8_t* out, int64_t width) {
  in_vectors<MaxOfRows, int8_t>(width, first, rows, out);
}
void bytes_to_pairs(const int8_t* from, int16_t* to, int64_t count) {
  in_vectors<Convert, int16_t>(count, from, to);
}
void bytes_to_floats(const int8_t* from, float* to, int64_t count) {
  in_vectors<Convert, float>(count, from, to);
}
void floats_to_bytes(const float* from, int8_t* to, int64_t count) {
  in_vectors<Convert, float>(count, from, to);
}

}  // namespace tensorkiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorkiln::cpu {
namespace {

HWY_EXPORT(width_of_panel);
HWY_EXPORT(strip);
HWY_EXPORT(products);
HWY_EXPORT(scale_to_floats);
HWY_EXPORT(scale_to_bytes);
HWY_EXPORT(maxima);
HWY_EXPORT(bytes_to_pairs);
HWY_EXPORT(bytes_to_floats);
HWY_EXPORT(floats_to_bytes);

}  // namespace

std::int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(width_of_panel)(); }

void multiply_strip(const std::int16_t* rows, const std::int8_t* panel, std::int64_t depth,
                    std::int32_t* sums, std::int64_t sums_stride) {
  HWY_DYNAMIC_DISPATCH(strip)(rows, panel, depth, sums, sums_stride);
}

void add_products(const std::int8_t* a, const std::int8_t* b, std::int32_t* sums,
                  std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(products)(a, b, sums, count);
}

void scale_sums(const std::int32_t* sums, const Scaling& scaling, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_to_floats)(sums, scaling, out, count);
}

void scale_sums(const std::int32_t* sums, const Scaling& scaling, std::int8_t* out,
                std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_to_bytes)(sums, scaling, out, count);
}

void max_of_rows(const std::int8_t* first, const Stretches& rows, std::int8_t* out,
                 std::int64_t width) {
  HWY_DYNAMIC_DISPATCH(maxima)(first, rows, out, width);
}

void convert(const std::int8_t* from, std::int16_t* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(bytes_to_pairs)(from, to, count);
}

void convert(const std::int8_t* from, float* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(bytes_to_floats)(from, to, count);
}

void convert(const float* from, std::int8_t* to, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(floats_to_bytes)(from, to, count);
}

}  // namespace tensorkiln::cpu
#endif
