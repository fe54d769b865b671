#pragma once

#include <mutex>

#include "runtime/engine_file.h"
#include "tensorkiln/engine.h"

namespace tensorkiln {

/// What stands behind an Engine. All methods are safe from many threads.
class CompiledModel {
 public:
  /// `graph` is the data's graph, lowered for the target, and `plan` is the plan of that.
  CompiledModel(EngineData data, Graph graph, Plan plan, const Target& target, Options options);

  const EngineData& data() const { return data_; }
  const Graph& graph() const { return graph_; }
  const Plan& plan() const { return plan_; }
  const Target& target() const { return target_; }
  const Options& options() const { return options_; }
  Device device() const { return target_.device(options_); }

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  /// Without the ones that only overwrite an input.
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  /// Builds the program on first use, so that a model can be compiled and saved with no device.
  const Program& program() const;
  /// Null until `program` has succeeded.
  const Program* program_if_built() const;

  void save(const std::filesystem::path& path) const;

 private:
  EngineData data_;
  Graph graph_;
  Plan plan_;
  const Target& target_;
  Options options_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Program> program_;
};

}  // namespace tensorkiln
