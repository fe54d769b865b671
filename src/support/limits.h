#pragma once

// What a model or a file may hold, far above any real one. docs/safety.md lists these.

#include <cstdint>

namespace tensorkiln::limits {

/// Of a tensor in a file.
constexpr std::int64_t kStoredAxes = 32;
/// Of a value in a graph, where a converter may have split each axis in two.
constexpr std::int64_t kAxes = 2 * kStoredAxes;
/// In a file, and in the graph that is made of it.
constexpr std::int64_t kNodes = 1'000'000;
/// Of branches, loops and functions within each other.
constexpr int kNesting = 64;
/// What the sparse tensors of one file may grow to, in all.
constexpr std::int64_t kDensifiedBytes = std::int64_t{1} << 30;
/// Of a window's stride, dilation and padding, which kernels multiply by the strides of tensors.
constexpr std::int64_t kWindowStep = (std::int64_t{1} << 31) - 1;
/// Of an ONNX sequence, or of a slice that `unique` compares. Each piece becomes nodes of its own.
constexpr std::int64_t kPieces = 1 << 14;

}  // namespace tensorkiln::limits
