#pragma once

#include <map>
#include <string>

#include "runtime/compiled_model.h"

namespace tensorkiln::verification {

/// By label.
using NamedValues = std::map<std::string, Tensor>;

/// A labelled value that an engine keeps in memory.
struct Survivor {
  std::string label;
  Type type;           ///< As it is stored.
  std::string kernel;  ///< The one that writes it last, such as "3 (conv+add+max)"; or empty.
  /// Whether the memory is its own, so that another value can be put there.
  bool is_replaceable = false;
  /// If the memory holds the value quantized: the scale, and perhaps the zero point.
  Tensors quantization = {};

  Tensor to_stored(const Tensor& value) const;
  Tensor from_stored(const Tensor& stored) const;
};

/// Those of the main graph. What lies inside a branch or a loop has no label.
std::vector<Survivor> find_survivors(const CompiledModel& model);

struct Watched {
  NamedValues values;
  Tensors outputs;  ///< All of the graph's.
};

/// Runs the model's own steps, with the kernels that it chose, and copies out each survivor as soon
/// as it is computed. One that `replacements` has is then overwritten, so that the following steps
/// start from that value.
Watched watch(const CompiledModel& model, const Tensors& inputs,
              const NamedValues& replacements = {});

}  // namespace tensorkiln::verification
