#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tensorkiln/options.h"
#include "tensorkiln/tensor.h"

namespace tensorkiln {

/// The sizes that one axis may have. A fixed axis has `min == max`.
struct AxisRange {
  std::int64_t min = 0;
  std::int64_t max = 0;
  /// The size that the engine is tuned for.
  std::int64_t opt = 0;
};

/// One input or output of an engine.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  std::vector<AxisRange> shape;
};

class CompiledModel;
class Execution;

/// One thread's means of running an engine. It owns the scratch memory and keeps the engine alive.
class TENSORKILN_API Context {
 public:
  explicit Context(std::unique_ptr<Execution> execution);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Names the memory of an input or an output, for every run until it is bound again.
  /// A CUDA engine also takes host memory, which it copies. An output whose size depends on data is
  /// bound dense, in the shape that `shape` gives before the run; the result fills its beginning.
  void bind(std::string_view name, const TensorView& tensor);

  /// Runs the engine. On CUDA the work is queued on `stream` (a `cudaStream_t`), and the call waits
  /// for it only if a tensor is in host memory, or a size or a branch depends on data.
  void run(void* stream = nullptr);

  /// A run whose results stay on the GPU returns before its indices are read. This waits for such
  /// runs and throws InputError if one met an index out of range; otherwise the next run does.
  void check_errors();

  /// The shape of an input or an output, given the inputs that are bound. A size that depends on
  /// data is the last run's, or its upper limit if an input has been bound since.
  std::vector<std::int64_t> shape(std::string_view name) const;

 private:
  std::unique_ptr<Execution> execution_;
};

/// A compiled model. It is immutable, cheap to copy, and may be shared between threads.
class TENSORKILN_API Engine {
 public:
  explicit Engine(std::shared_ptr<const CompiledModel> model);

  static Engine load(const std::filesystem::path& path, const Options& options = {});

  /// Writes the engine file. If that fails, a file that was at `path` is left whole.
  void save(const std::filesystem::path& path) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;
  /// What it needs beyond TensorKiln: the names of its custom kernels.
  std::vector<std::string> requirements() const;
  Device device() const;

  Context context() const;

 private:
  friend const CompiledModel& model_of(const Engine& engine) { return *engine.model_; }

  std::shared_ptr<const CompiledModel> model_;
};

}  // namespace tensorkiln
