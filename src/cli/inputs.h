#pragma once

#include <optional>

#include "ir/tensor.h"
#include "tensorkiln/engine.h"

namespace tensorkiln::cli {

/// The inputs that arguments of the form `[name=]file` give, in the engine's order. An array with
/// no name goes to the first input that has none yet.
std::vector<std::optional<Tensor>> read_inputs(const std::vector<TensorInfo>& inputs,
                                               const std::vector<std::string>& arguments);

/// The place of the named input. Throws InputError, listing the inputs, if there is none.
std::size_t find_input(const std::vector<TensorInfo>& inputs, std::string_view name);

/// Such as "float32[1..32, 3, 224, 224]".
std::string type_text(const TensorInfo& info);

}  // namespace tensorkiln::cli
