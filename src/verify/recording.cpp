#include "verify/recording.h"

#include "verify/difference.h"

namespace tensorkiln::verification {
namespace {

NamedValues by_name(const NamedArrays& arrays) {
  NamedValues values;
  for (const NamedArray& array : arrays) values[array.name] = array.tensor;
  return values;
}

/// NumPy has no bfloat16, so float32 stands in for it.
Tensor as_input(const Tensor& array, const TensorInfo& input) {
  const bool stands_in = input.dtype == DType::bfloat16 && array.dtype == DType::float32;
  return stands_in ? array.dense(DType::bfloat16) : array;
}

}  // namespace

std::vector<std::string> find_recorded_outputs(const CompiledModel& engine, const Graph* source,
                                               const std::vector<std::string>& names,
                                               const std::string& recording) {
  return map(iota(0, std::ssize(engine.outputs())), [&](std::int64_t i) {
    std::vector<std::string> choices{engine.outputs()[i].name};
    if (source != nullptr && i < std::ssize(source->outputs)) {
      choices.insert(choices.begin(), source->outputs[i].name);
    }
    const Graph& graph = source != nullptr ? *source : engine.graph();
    for (auto label = graph.labels.rbegin(); label != graph.labels.rend(); ++label) {
      if (label->value == graph.outputs.at(i).value) choices.push_back(label->name);
    }
    choices.push_back(fmt::format("arr_{}", i));
    if (engine.outputs().size() == 1) choices.emplace_back();  // A .npy file's one array.
    const auto found =
        std::find_first_of(choices.begin(), choices.end(), names.begin(), names.end());
    constexpr std::size_t kMostNamed = 8;
    TK_REQUIRE(InputError, found != choices.end(),
               "{} has no array for the output '{}'; it has {}{}", recording,
               engine.outputs()[i].name,
               std::vector(names.end() - std::min(names.size(), kMostNamed), names.end()),
               names.size() > kMostNamed ? " and more" : "");
    return *found;
  });
}

Reference read_recording(const CompiledModel& engine, const Graph& source, const Tensors& inputs,
                         const NamedArrays& arrays, const std::string& name) {
  Reference reference{name, {}, by_name(arrays)};
  for (std::size_t i = 0; i < std::min(inputs.size(), engine.inputs().size()); ++i) {
    const TensorInfo& input = engine.inputs()[i];
    const auto own = reference.values.find(input.name);
    TK_REQUIRE(InputError,
               own == reference.values.end() ||
                   relative_error(inputs[i], as_input(own->second, input)) == 0,
               "the input '{}' differs from that of {}; give no inputs, to use those", input.name,
               name);
  }
  inputs_for_source(engine, source, inputs);  // Throws unless their outputs correspond.
  const auto names = map(arrays, [](const NamedArray& array) { return array.name; });
  for (const std::string& output : find_recorded_outputs(engine, &source, names, name)) {
    reference.outputs.push_back(reference.values.at(output));
  }
  return reference;
}

Tensors recorded_inputs(const CompiledModel& engine, const NamedArrays& arrays,
                        const std::string& name) {
  const NamedValues values = by_name(arrays);
  return map(engine.inputs(), [&](const TensorInfo& input) {
    TK_REQUIRE(InputError, values.contains(input.name),
               "no inputs were given, and {} has no array for the input '{}'", name, input.name);
    return as_input(values.at(input.name), input);
  });
}

}  // namespace tensorkiln::verification
