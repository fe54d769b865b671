#pragma once

#include "targets/cuda/run/program.h"

namespace tensorkiln::cuda {

/// What TENSORKILN_CUDA_GRAPHS asks for.
enum class Graphs : std::uint8_t {
  off,    ///< A profiler may need each kernel launched inside its NVTX range.
  safe,   ///< Captures only with a permit.
  whole,  ///< The user promises that no thread synchronises the GPU.
};

constexpr auto enum_names(Graphs) {
  return std::to_array<std::string_view>({"off", "safe", "whole"});
}

Graphs requested_graphs();

/// A whole plan at one shape, ready to be launched again and again. It is one CUDA graph, unless a
/// library's kernels must stay out because there can be no capture.
class Recording {
 public:
  /// The stream of `frame` must be idle, and nobody else's.
  Recording(const CudaProgram& program, const Frame& frame, Graphs graphs);

  /// `make_frame` is called if some steps are in no graph.
  void launch(const std::vector<void*>& ports, CUstream stream,
              const std::function<Frame()>& make_frame);

 private:
  /// Steps that follow each other. Without a graph they are launched singly.
  struct Piece {
    std::size_t begin, end;
    Handle<CUgraph> graph = {};
    Handle<CUgraphExec> executable = {};
    std::vector<PortUse> port_uses = {};

    void aim_at(const std::vector<void*>& ports);
  };

  bool try_to_capture(Piece& piece, Frame frame, Graphs graphs);
  void assemble(Piece piece, Frame frame);
  void launch_steps(const Piece& piece, Frame& frame) const;

  const CudaProgram* program_;
  std::vector<std::shared_ptr<const void>> retained_;
  std::vector<Piece> pieces_;
};

}  // namespace tensorkiln::cuda
