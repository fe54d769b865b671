#pragma once

// The innermost loops over int8. Like those of vector_loops.h they are chosen for the processor.
// Products are taken in 16 bits and summed in 32, which is exact on all of them.

#include "targets/cpu/loops/vector_loops.h"

namespace tensorkiln::cpu {

/// The rows that `multiply_strip` takes at once.
constexpr std::int64_t kStripRows = 6;

/// The filters in a panel of weights, which is laid out as [depth / 2, filters, 2].
std::int64_t panel_width();

/// `sums[row, filter] = rows[row, :] . panel[filter, :]`. The depth is even.
void multiply_strip(const std::int16_t* rows, const std::int8_t* panel, std::int64_t depth,
                    std::int32_t* sums, std::int64_t sums_stride);

/// `sums[i] += a[i] * b[i]`.
void add_products(const std::int8_t* a, const std::int8_t* b, std::int32_t* sums,
                  std::int64_t count);

/// A ScalingEpilogue for some consecutive channels of one pixel.
struct Scaling {
  const float* scale;
  const float* bias;
  const std::int8_t* residual;  ///< May be null.
  float residual_scale;
  float low;
  float high;
  std::int32_t zero;
};

void scale_sums(const std::int32_t* sums, const Scaling& scaling, float* out, std::int64_t count);
/// Rounds too.
void scale_sums(const std::int32_t* sums, const Scaling& scaling, std::int8_t* out,
                std::int64_t count);

/// The maximum of the rows that start at the given places, element by element.
void max_of_rows(const std::int8_t* first, const Stretches& rows, std::int8_t* out,
                 std::int64_t width);

void convert(const std::int8_t* from, std::int16_t* to, std::int64_t count);
void convert(const std::int8_t* from, float* to, std::int64_t count);
/// Truncates and wraps around, as a cast does.
void convert(const float* from, std::int8_t* to, std::int64_t count);

}  // namespace tensorkiln::cpu
