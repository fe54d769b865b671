#include "verify/source.h"

#include "compiler/model_files.h"
#include "verify/verify.h"

namespace tensorkiln::verification {

Graph import_again(const CompiledModel& engine, const std::filesystem::path& path,
                   const frontends::ImportOptions& import) {
  CompileOptions options;
  options.target = engine.data().target;
  options.log_level = LogLevel::error;
  return import_model(path, import, options);
}

Graph import_for_inputs(const CompiledModel& engine, const std::filesystem::path& path,
                        frontends::ImportOptions import, const Types& inputs) {
  TK_REQUIRE(InputError, inputs.size() == engine.inputs().size(), "expected {} inputs, got {}",
             engine.inputs().size(), inputs.size());
  import.shapes.clear();
  import.examples.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    import.examples.emplace_back(engine.inputs()[i].name, inputs[i]);
  }
  if (!import.outputs.empty()) return import_again(engine, path, import);
  frontends::ImportOptions cut = import;
  cut.outputs = map(engine.outputs(), [](const TensorInfo& output) { return output.name; });
  try {
    return import_again(engine, path, cut);
  } catch (const InputError&) {
    return import_again(engine, path, import);  // The outputs were renamed.
  }
}

UnoptimisedModel::UnoptimisedModel(SharedModel engine, std::filesystem::path path,
                                   frontends::ImportOptions import)
    : engine_(std::move(engine)), path_(std::move(path)), import_(std::move(import)) {}

Tensors UnoptimisedModel::run(const Tensors& inputs) {
  return run_in_batches(*engine_, inputs, [&](const Tensors& batch) {
    const auto shapes =
        path_.empty() ? std::vector<Ints>() : map(batch, std::mem_fn(&Tensor::sizes));
    HostRunner& runner = *runners_.get(shapes, [&] {
      const Types types = map(batch, std::mem_fn(&Tensor::type));
      return std::make_shared<HostRunner>(compile_reference(
          path_.empty() ? engine_->graph() : import_for_inputs(*engine_, path_, import_, types),
          *engine_));
    });
    return runner.run(inputs_for_source(*engine_, runner.model().graph(), batch));
  });
}

}  // namespace tensorkiln::verification
