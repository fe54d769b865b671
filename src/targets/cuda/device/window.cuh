#pragma once

// Sliding windows for map.cuh. Rows are batch and position, and columns are channels. There are
// always three spatial axes; unused ones are literals that the compiler removes.

#include "map.cuh"

struct WindowAxis {
  Divisor results;
  Index size;    ///< Of the input.
  Index stride;  ///< In the input's memory.
  int taps;      ///< 0 if the window adapts to the sizes.
  int step;
  int dilation;
  int pad_before;
  int pad_after;
};

/// One axis of the window of one result.
struct Reach {
  Index start;
  Index taps;
  Index inside;  ///< Taps within the input.
  Index padded;  ///< Taps within the input and its padding.

  TK_INLINE Reach(const WindowAxis& axis, Index position) {
    if (axis.taps == 0) {
      const long long results = axis.results.value;
      start = static_cast<long long>(position) * axis.size / results;
      taps = inside = padded = ((position + 1LL) * axis.size + results - 1) / results - start;
      return;
    }
    start = position * axis.step - axis.pad_before;
    taps = axis.taps;
    const auto before = [&](Index limit) {
      return fn::min(fn::max<Index>(limit - start + axis.dilation - 1, 0) / axis.dilation, taps);
    };
    inside = before(axis.size) - before(0);
    padded = before(axis.size + axis.pad_after);
  }
};

template <class T, Access kAccess>
struct Image {
  const T* data;
  Index batch_stride;
  Index channel_stride;
  WindowAxis axes[3];

  /// Calls `visit(pixel, inside, z, y, x)` for each tap. `pixel` can be read even if the tap is in
  /// the padding, so that the loads need no branch and all start together.
  template <class Visit, class Finish>
  TK_INLINE void sweep(Index row, Visit visit, Finish finish) const {
    const Reach w(axes[2], axes[2].results.take(row));
    const Reach h(axes[1], axes[1].results.take(row));
    const Reach d(axes[0], axes[0].results.take(row));
    const T* image = data + row * batch_stride;
    for (Index z = 0; z < d.taps; ++z) {
#pragma unroll 3
      for (Index y = 0; y < h.taps; ++y) {
#pragma unroll 7
        for (Index x = 0; x < w.taps; ++x) {
          const Index at[3] = {d.start + z * axes[0].dilation, h.start + y * axes[1].dilation,
                               w.start + x * axes[2].dilation};
          bool inside = true;
          Index offset = 0;
#pragma unroll
          for (int i = 0; i < 3; ++i) {
            inside = inside && at[i] >= 0 && at[i] < axes[i].size;
            offset += at[i] * axes[i].stride;
          }
          visit(image + (inside ? offset : 0), inside, z, y, x);
        }
      }
    }
    finish(d, h, w);
  }

  template <int kLanes>
  TK_INLINE Lanes<T, kLanes> read(const T* pixel, Index channel) const {
    return load<kAccess, kLanes>(pixel + channel * channel_stride, channel_stride);
  }
};

enum class Pooling { max, sum, mean, padded_mean };

template <Pooling kKind, class Input>
struct Pool {
  Input input;

  template <class T, int kLanes>
  TK_INLINE void operator()(Index row, Index channel, T (&total)[kLanes]) const {
    const T neutral = kKind == Pooling::max ? __uint_as_float(0xff800000) : 0;
#pragma unroll
    for (T& lane : total) lane = neutral;
    const auto visit = [&](const auto* pixel, bool inside, Index, Index, Index) {
      const auto lanes = input.template read<kLanes>(pixel, channel);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const T value = inside ? convert<T>(widen(lanes.at[i])) : neutral;
        total[i] = kKind == Pooling::max ? fn::max(total[i], value) : total[i] + value;
      }
    };
    input.sweep(row, visit, [&](const Reach& d, const Reach& h, const Reach& w) {
      if (kKind != Pooling::mean && kKind != Pooling::padded_mean) return;
      const T scale = T(1) / (kKind == Pooling::mean ? d.inside * h.inside * w.inside
                                                     : d.padded * h.padded * w.padded);
#pragma unroll
      for (T& lane : total) lane *= scale;
    });
  }
};

/// Any convolution, without tensor cores: a rival where groups are narrow, else a last resort.
/// The lanes are filters of one group, or in a depthwise one, neighbouring groups.
template <class Input, class W, Access kWeightAccess>
struct DirectConv {
  Input input;
  const W* weights;
  Index weight_strides[5];  ///< Filter, channel, z, y, x.
  int group_filters;
  int group_channels;

  template <class T, int kLanes>
  TK_INLINE void operator()(Index row, Index filter, T (&sum)[kLanes]) const {
    const Index first_channel = filter / group_filters * group_channels;
    const auto visit = [&](const auto* pixel, bool inside, Index z, Index y, Index x) {
      const W* tap = weights + filter * weight_strides[0] + z * weight_strides[2] +
                     y * weight_strides[3] + x * weight_strides[4];
      for (int channel = 0; channel < group_channels; ++channel) {
        const auto a = input.template read<kLanes>(pixel, first_channel + channel);
        const auto b =
            load<kWeightAccess, kLanes>(tap + channel * weight_strides[1], weight_strides[0]);
#pragma unroll
        for (int i = 0; i < kLanes; ++i) sum[i] += (inside ? widen(a.at[i]) : 0) * widen(b.at[i]);
      }
    };
    input.sweep(row, visit, [](const Reach&, const Reach&, const Reach&) {});
  }
};
