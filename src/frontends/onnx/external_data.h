#pragma once

#include <filesystem>
#include <map>

#include "ir/tensor.h"

namespace tensorkiln::frontends::onnx {

/// Reads the weights that a model keeps in files beside its own.
class ExternalData {
 public:
  /// The path is empty for a model that is not in a file.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// `count` bytes, from where a tensor's entries say. Throws FormatError.
  Tensor read(const std::map<std::string, std::string>& entries, std::int64_t count);

 private:
  struct File {
    std::map<std::pair<std::int64_t, std::int64_t>, Tensor> parts = {};  ///< By offset and count.
    std::int64_t bytes_read = 0;
  };

  std::filesystem::path locate(std::string location) const;

  std::filesystem::path model_;
  std::map<std::filesystem::path, File> files_;
};

}  // namespace tensorkiln::frontends::onnx
