#include "cli/inputs.h"

#include "arrays/array_files.h"

namespace tensorkiln::cli {
namespace {

std::vector<std::string> names_of(const std::vector<TensorInfo>& inputs) {
  return map(inputs, [](const TensorInfo& input) { return input.name; });
}

NamedArrays read_argument(const std::vector<TensorInfo>& inputs, const std::string& argument) {
  const std::size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    const std::string name = inputs[find_input(inputs, argument.substr(0, equals))].name;
    const std::string path = argument.substr(equals + 1);
    NamedArrays arrays = read_arrays(path);
    if (arrays.size() > 1)
      std::erase_if(arrays, [&](const auto& array) { return array.name != name; });
    TK_REQUIRE(InputError, arrays.size() == 1, "{} has no array named '{}'", path, name);
    return {{name, arrays[0].tensor}};
  }
  NamedArrays arrays = read_arrays(argument);
  for (NamedArray& array : arrays) {
    // This is what numpy.savez calls the arrays that it was given no name for.
    if (array.name.starts_with("arr_") && !contains(names_of(inputs), array.name))
      array.name.clear();
  }
  return arrays;
}

}  // namespace

std::size_t find_input(const std::vector<TensorInfo>& inputs, std::string_view name) {
  const std::vector<std::string> names = names_of(inputs);
  const auto found = std::find(names.begin(), names.end(), name);
  TK_REQUIRE(InputError, found != names.end(), "the engine has no input '{}'; its inputs are: {}",
             name, fmt::join(names, ", "));
  return found - names.begin();
}

std::vector<std::optional<Tensor>> read_inputs(const std::vector<TensorInfo>& inputs,
                                               const std::vector<std::string>& arguments) {
  NamedArrays arrays;
  for (const std::string& argument : arguments) {
    for (NamedArray& array : read_argument(inputs, argument)) arrays.push_back(std::move(array));
  }
  std::stable_partition(arrays.begin(), arrays.end(),
                        [](const NamedArray& array) { return !array.name.empty(); });

  std::vector<std::optional<Tensor>> tensors(inputs.size());
  for (const NamedArray& array : arrays) {
    const std::size_t place =
        array.name.empty()
            ? std::find(tensors.begin(), tensors.end(), std::nullopt) - tensors.begin()
            : find_input(inputs, array.name);
    TK_REQUIRE(InputError, place < inputs.size(), "expected {} inputs ({}), got {} arrays",
               inputs.size(), fmt::join(names_of(inputs), ", "), arrays.size());
    TK_REQUIRE(InputError, !tensors[place], "input '{}' is given twice", array.name);
    // NumPy has no bfloat16, so float32 stands in for it.
    const bool narrows =
        inputs[place].dtype == DType::bfloat16 && array.tensor.dtype == DType::float32;
    tensors[place] = narrows ? array.tensor.dense(DType::bfloat16) : array.tensor;
  }
  return tensors;
}

std::string type_text(const TensorInfo& info) {
  const auto axes = map(info.shape, [](const AxisRange& axis) {
    return axis.min == axis.max ? std::to_string(axis.min)
                                : fmt::format("{}..{}", axis.min, axis.max);
  });
  return fmt::format("{}[{}]", info.dtype, fmt::join(axes, ", "));
}

}  // namespace tensorkiln::cli
