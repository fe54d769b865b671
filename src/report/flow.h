#pragma once

// A planned model as one list of what runs, with what each entry reads and the memory in use.

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/compiled_model.h"

namespace tensorkiln::report {

/// A kernel, a barrier, or one of the model's inputs and outputs.
struct FlowNode {
  std::string kind;  ///< "input", "output", "kernel", or a barrier's operator such as "loop".
  std::string work;  ///< Such as "conv+add+max", or the name of an input.
  std::string result = {};
  std::string target = {};
  bool is_fallback = false;  ///< Whether that is not the chosen target.
  Ints origins = {};
  Ints reads = {};  ///< Earlier nodes.
  int depth = 0;    ///< In how many branches and loops it lies.
  /// For a kernel: its step, its number in the plan's table, and the shape that it is tuned for.
  const Step* step = nullptr;
  std::int64_t kernel = -1;
  const Bindings* tuned = nullptr;
  /// While it runs: the bytes alive in the arena, and those of the tensors between stages.
  std::int64_t arena_bytes = 0;
  std::int64_t held_bytes = 0;
};

/// A scratch buffer's place in the arena, from one node to another inclusive.
struct FlowBuffer {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// Sizes are those at the tuned shape. It points into the model.
struct Flow {
  std::vector<FlowNode> nodes;
  std::vector<FlowBuffer> buffers;
};

Flow trace_flow(const CompiledModel& model);

}  // namespace tensorkiln::report
