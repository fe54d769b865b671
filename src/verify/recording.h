#pragma once

// Results that a framework wrote to a .npz file, as `record_mxnet.py` does.

#include "arrays/array_files.h"
#include "verify/verify.h"

namespace tensorkiln::verification {

/// For each of the engine's outputs, the name of its array: its own, that which the model gives it,
/// or the one that `numpy.savez` makes up for its position. Throws InputError if there is none.
std::vector<std::string> find_recorded_outputs(const CompiledModel& engine, const Graph* source,
                                               const std::vector<std::string>& names,
                                               const std::string& recording);

/// Throws InputError if the arrays hold other inputs than these.
Reference read_recording(const CompiledModel& engine, const Graph& source, const Tensors& inputs,
                         const NamedArrays& arrays, const std::string& name);

/// In the engine's order. Throws InputError if one is missing.
Tensors recorded_inputs(const CompiledModel& engine, const NamedArrays& arrays,
                        const std::string& name);

}  // namespace tensorkiln::verification
