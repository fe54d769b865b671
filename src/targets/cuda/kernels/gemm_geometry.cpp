#include "targets/cuda/kernels/gemm_geometry.h"

#include "ops/conv.h"
#include "targets/cuda/kernels/gemm_tiles.h"

namespace tensorkiln::cuda {
namespace {

template <class T>
std::vector<T> at(const Shape& values, const Frame& frame) {
  return map(values, [&](const Dim& value) { return static_cast<T>(value.at(frame.bindings)); });
}

/// Drivers up to 13.1 set a flag that lets the engine read beyond a tensor under 128 KiB.
void mend(CUtensorMap& map, std::uint64_t bytes) {
  int version = 0;
  TK_DRIVER(cuDriverGetVersion, &version);
  if (version <= 13010 && bytes < 131072) map.opaque[1] &= ~(std::uint64_t{1} << 21);
}

MapEncoder matrix_map(const Operand& x, const Geometry& geometry, int rows) {
  return [=](const Frame& frame) {
    const auto sizes = at<cuuint64_t>({geometry.channels, geometry.rows()}, frame);
    const auto strides = at<cuuint64_t>({geometry.strides[0] * Geometry::kUnitBytes}, frame);
    const auto box = at<cuuint32_t>({kTileDepth, rows}, frame);
    const auto steps = at<cuuint32_t>({1, 1}, frame);
    CUtensorMap map{};
    TK_DRIVER(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, frame.address(x),
              sizes.data(), strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
              CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    mend(map, (sizes[1] - 1) * strides[0] + sizes[0] * Geometry::kUnitBytes);
    return map;
  };
}

/// How far the corner of the last window may lie beyond the last pixel.
std::int64_t overhang(const ops::Window& window, int axis) {
  return window.pad_after[axis] - (window.size[axis] - 1) * window.dilation[axis];
}

MapEncoder window_map(const Operand& x, const Geometry& geometry, int rows) {
  return [=](const Frame& frame) {
    const auto& [window, input] = std::tie(geometry.window, geometry.input);
    const auto sizes = at<cuuint64_t>({geometry.channels, input[2], input[1], input[0]}, frame);
    auto strides = at<cuuint64_t>({geometry.strides.rbegin(), geometry.strides.rend()}, frame);
    cuuint64_t bytes = sizes[0] * Geometry::kUnitBytes;
    for (int axis = 0; axis < 3; ++axis) {
      strides[axis] = sizes[axis + 1] == 1 ? bytes : strides[axis] * Geometry::kUnitBytes;
      bytes += (sizes[axis + 1] - 1) * strides[axis];
    }
    const auto first = at<int>({-window.pad_before[1], -window.pad_before[0]}, frame);
    const auto last = at<int>({overhang(window, 1), overhang(window, 0)}, frame);
    const auto steps = at<cuuint32_t>({1, window.stride[1], window.stride[0], 1}, frame);
    CUtensorMap map{};
    TK_DRIVER(cuTensorMapEncodeIm2col, &map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, frame.address(x),
              sizes.data(), strides.data(), first.data(), last.data(), kTileDepth, rows,
              steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    mend(map, bytes);
    return map;
  };
}

}  // namespace

std::optional<Geometry> find_geometry(const Step& step) {
  const Operand& x = step.inputs[0];
  const Operand& weights = step.inputs[1];
  const auto* conv = step.as<ops::Conv>();
  Geometry geometry;
  geometry.channel_axis = conv != nullptr ? 1 : x.rank() - 1;
  geometry.channels = x.shape[geometry.channel_axis].value();
  geometry.columns = step.output.shape[geometry.channel_axis].value();
  geometry.weight_order = conv != nullptr ? channels_last(weights.rank()) : AxisOrder{1, 0};
  if (conv == nullptr && weights.rank() != 2) return std::nullopt;

  const auto product = as_matrix_product(step);
  if (const auto matrix = product ? product->matrix(x) : std::nullopt) {
    geometry.window = ops::Window{}.with_rank(2);
    geometry.input = geometry.result = {product->rows, 1, 1};
    geometry.strides = {matrix->row_stride, 0, 0};
  } else if (conv != nullptr && conv->groups == 1 && conv->window.rank() <= 2) {
    const auto pixels = [](Shape values, const Dim& missing) {
      values.erase(values.begin() + 1);
      if (values.size() == 2) values.insert(values.begin() + 1, missing);
      return values;
    };
    geometry.window = conv->window.with_rank(2);
    geometry.input = pixels(x.shape, 1);
    geometry.result = pixels(step.output.shape, 1);
    geometry.strides = pixels(broadcast_strides(x.shape, x.strides, x.shape), 0);
  } else {
    return std::nullopt;
  }
  const std::int64_t per_unit = Geometry::kUnitBytes / bytes_of(x.dtype);
  const std::int64_t chunk = Geometry::kChunk * per_unit;
  const bool aligned =
      geometry.channels > 0 && geometry.channels % chunk == 0 &&
      x.strides[geometry.channel_axis] == 1 && x.offset.divisible_by(chunk) &&
      all_of(geometry.strides, [&](const Dim& s) { return s.divisible_by(chunk); });
  if (!aligned) return std::nullopt;
  geometry.channels /= per_unit;
  for (Dim& stride : geometry.strides) stride = floor_div(stride, Dim(per_unit));
  return geometry;
}

std::optional<MapEncoder> find_input_map(const Problem& problem, const Geometry& geometry,
                                         int rows) {
  const Operand& x = problem.step.inputs[0];
  // A map holds an address, and so cannot follow the caller's tensors.
  if (problem.is_port(x)) return std::nullopt;
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_apart = geometry.strides[axis].bounds().min >= geometry.channels;
    if (geometry.input[axis] != 1 && !is_apart) return std::nullopt;
  }
  if (geometry.is_matrix()) {
    return geometry.strides[0] == 0 ? std::nullopt : std::optional(matrix_map(x, geometry, rows));
  }
  const ops::Window& window = geometry.window;
  const bool fits = all_of(std::array{0, 1}, [&](int axis) {
    return window.stride[axis] <= 8 && geometry.input[axis + 1].bounds().min > 0 &&
           std::max({window.pad_before[axis], window.pad_after[axis],
                     (window.size[axis] - 1) * window.dilation[axis]}) < 128;
  });
  if (!fits || geometry.channels % kTileDepth != 0) return std::nullopt;
  return window_map(x, geometry, rows);
}

}  // namespace tensorkiln::cuda
