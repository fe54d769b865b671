#pragma once

#include "frontends/common/model_file.h"
#include "support/recent.h"
#include "verify/host_runner.h"

namespace tensorkiln::verification {

/// Imports a model file again, quietly, as it was for the engine.
Graph import_again(const CompiledModel& engine, const std::filesystem::path& path,
                   const frontends::ImportOptions& import);

/// The same for inputs of these types, which are in the engine's order. With no `import.outputs`,
/// the graph is cut at the values that the engine's outputs are named after, if it has them.
Graph import_for_inputs(const CompiledModel& engine, const std::filesystem::path& path,
                        frontends::ImportOptions import, const Types& inputs);

/// The other side of a self-check over many batches. It compiles the unoptimised model for the
/// shapes that come, and keeps the last few.
class UnoptimisedModel {
 public:
  static constexpr std::string_view kName = "TensorKiln's own reference";

  /// With no path, the engine's own graph stands for the model.
  UnoptimisedModel(SharedModel engine, std::filesystem::path path, frontends::ImportOptions import);

  std::string name() const {
    return std::string(kName) + (path_.empty() ? " for the engine's optimised graph" : "");
  }
  /// It takes any number of samples.
  Tensors run(const Tensors& inputs);

 private:
  SharedModel engine_;
  std::filesystem::path path_;
  frontends::ImportOptions import_;
  Recent<std::vector<Ints>, std::shared_ptr<HostRunner>> runners_{4};
};

}  // namespace tensorkiln::verification
