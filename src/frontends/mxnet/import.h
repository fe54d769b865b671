#pragma once

#include "frontends/common/model_file.h"

namespace tensorkiln::frontends::mxnet {

/// Reads a symbol file and its weights.
Graph import_file(const std::filesystem::path& path, const ImportOptions& options);

/// MXNet names a checkpoint by its prefix. This gives the symbol file for one, and any other path
/// as it is.
std::filesystem::path complete_prefix(const std::filesystem::path& path);

/// The settings of MXNet's own TensorRT integration.
struct Variables {
  bool verbose = false;
  bool use_fp16 = false;
  std::optional<std::int64_t> max_batch_size = {};
};

/// From the environment's `MXNET_TENSORRT_*`. Throws InputError for a value that makes no sense.
Variables read_variables();

}  // namespace tensorkiln::frontends::mxnet
