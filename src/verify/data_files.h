#pragma once

// Data sets and recorded outputs on disk, read a batch at a time.

#include "arrays/array_files.h"
#include "runtime/compiled_model.h"
#include "verify/options.h"

namespace tensorkiln::verification {

struct Batch {
  Tensors inputs;  ///< In the engine's order.
  std::optional<Tensor> labels = {};
  std::vector<std::string> names = {};
};

class DataSet {
 public:
  virtual ~DataSet() = default;

  virtual std::int64_t size() const = 0;
  /// The next `count` samples, or all that are left. There must be one.
  virtual Batch take(std::int64_t count) = 0;
};

/// A folder of images with a subfolder for each class, or a .npz or .npy file.
std::unique_ptr<DataSet> open_data_set(const std::filesystem::path& path,
                                       const CompiledModel& engine, const ImageOptions& images);
std::unique_ptr<DataSet> open_image_folder(const std::filesystem::path& folder,
                                           const CompiledModel& engine, const ImageOptions& images);

/// How many samples to run at a time: as many as the engine is tuned for, and at least a few.
std::int64_t default_batch(const CompiledModel& engine);

/// A framework's outputs for a whole data set.
class RecordedOutputs {
 public:
  RecordedOutputs(const std::filesystem::path& path, const CompiledModel& engine);

  /// Throws InputError if there are too few.
  Tensors take(std::int64_t count);
  /// Throws InputError unless all have been taken.
  void expect_end() const;

 private:
  std::string name_;
  std::vector<ArrayStream> outputs_;
};

}  // namespace tensorkiln::verification
