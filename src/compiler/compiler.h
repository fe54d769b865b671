#pragma once

#include "runtime/compiled_model.h"
#include "tensorkiln/compile.h"

namespace tensorkiln {

constexpr auto enum_names(Precision) {
  return std::to_array<std::string_view>({"fp32", "tf32", "fp16", "bf16", "int8"});
}

constexpr auto enum_names(CalibrationMethod) {
  return std::to_array<std::string_view>({"minmax", "percentile", "entropy"});
}

struct CompileOptions : Options {
  std::optional<Precision> precision;  ///< By default the model's own.
  bool strict_nan = false;
  std::map<std::string, std::string> metadata;
  std::string call_structure;
  bool plan_only = false;  ///< Builds no kernels until something needs them.
  /// Whether what TensorRT does not take may run on the CUDA target.
  bool fallback = true;
  std::int64_t min_partition = 2;
  PrecisionOptions refinements = {};
  /// The origins that an override covers, where the front end knows more than their names tell.
  std::map<std::string, Ints> override_origins = {};
  /// From the front end, for `refit`; see refit/architecture.h.
  std::string architecture = {};
};

/// Optimises, plans and builds an imported graph. The target "auto" is the GPU if there is one.
/// At verbose level it reports what became of each of the graph's origins.
std::shared_ptr<const CompiledModel> compile(Graph graph, const CompileOptions& options);

std::shared_ptr<const CompiledModel> load(const std::filesystem::path& path, const Options& options,
                                          bool plan_only = false);

/// The engine of another optimised graph, on the target of `like` and with its tuned choices.
std::shared_ptr<const CompiledModel> rebuild(Graph graph, const CompiledModel& like);
/// An optimised graph in FP32, on whatever can run it here.
std::shared_ptr<const CompiledModel> compile_probe(Graph graph, const CompiledModel& like);

/// An imported graph with no optimisation and no fusion between calls, on the target of `like`.
std::shared_ptr<const CompiledModel> compile_plain(const Graph& graph, const CompiledModel& like,
                                                   DType precision);
/// The same in FP32, and on the CPU unless the graph runs code from outside.
std::shared_ptr<const CompiledModel> compile_reference(const Graph& graph,
                                                       const CompiledModel& like);

/// Why the target cannot run here, or "" if it can. Throws InputError for an unknown name.
std::string target_obstacle(const std::string& name, const Options& options = {});

// These two let a machine with no GPU check most of the CUDA target.

/// The same plan, with its fusion, layouts and buffers, run by the CPU target.
std::shared_ptr<const CompiledModel> run_plan_on_cpu(const CompiledModel& model);

/// Compiles the plan's generated kernels for a compute capability such as 90, and gives their
/// number. Throws DeviceError if NVRTC or the CUDA target is absent.
int compile_cuda_kernels(const CompiledModel& model, int capability);

/// Adds folders in which to look for CUDA's libraries before the system's.
void add_library_folders(const std::vector<std::string>& folders);

}  // namespace tensorkiln
