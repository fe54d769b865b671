#pragma once

#include <mutex>

#include "runtime/built_model.h"
#include "runtime/engine_file.h"
#include "tensorkiln/engine.h"

namespace tensorkiln {

/// What stands behind an Engine. All methods are safe from many threads.
class CompiledModel {
 public:
  /// `routines` is the data's graph, planned for the target.
  CompiledModel(EngineData data, Routines routines, const Target& target, Options options);

  const EngineData& data() const { return data_; }
  const Graph& graph() const { return data_.graph; }
  const Routines& routines() const { return routines_; }
  const std::vector<Plan>& plans() const { return routines_.plans; }
  const Target& target() const { return target_; }
  const Options& options() const { return options_; }
  Device device() const { return target_.device(options_); }

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  /// Without the ones that only overwrite an input.
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  /// Whether the shape of the graph's output of that index depends on data.
  bool is_open(std::int64_t output) const { return open_outputs_.at(output); }

  /// The names of the foreign runtimes and custom kernels that it runs.
  std::vector<std::string> requirements() const;

  /// Builds on first use, so that a model can be compiled and saved with no device.
  const BuiltModel& built() const;
  /// Null until `built` has succeeded.
  const BuiltModel* if_built() const;

  void save(const std::filesystem::path& path) const;

 private:
  EngineData data_;
  Routines routines_;
  const Target& target_;
  Options options_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<bool> open_outputs_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const BuiltModel> built_;
};

}  // namespace tensorkiln
