#pragma once

// Finds a model's tensor for each weight of an engine. All throw InputError, naming what differs,
// for a model of another architecture.

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "compiler/refit/architecture.h"
#include "runtime/compiled_model.h"

namespace tensorkiln::refit {

/// By the names that the engine has for them. They may be borrowed.
using Weights = std::map<std::string, Tensor>;

/// The paths of the tensors that `match_described` reads.
Names wanted_tensors(const CompiledModel& engine, const Architecture& architecture);

/// For a PyTorch model. With the kind `none`, the description is of a `state_dict` alone.
Weights match_described(const Architecture& engine, const Architecture& model, Weights tensors,
                        Names ignore, const Log& log);

/// For an ONNX model, an MXNet symbol or a `.params` file. Of `given`, only the contents, the
/// params and the weights count. With no path, those are MXNet's weights alone.
Weights match_file(const CompiledModel& engine, const Architecture& architecture,
                   const std::filesystem::path& path, const frontends::ImportOptions& given);

}  // namespace tensorkiln::refit
