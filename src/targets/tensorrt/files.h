#pragma once

// Takes partitions out of a model, for programs that use TensorRT themselves.

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/compiled_model.h"

namespace tensorkiln::tensorrt {

struct WrittenFile {
  std::filesystem::path path;
  /// For ONNX, the shell command that builds it.
  std::string command;
};

/// Whether the name asks for TensorRT's plan, and not for ONNX.
bool is_plan_name(const std::filesystem::path& path);

/// Writes a model that was planned for TensorRT. Several partitions go to such as "net.0.onnx" and
/// "net.1.onnx". It warns if the files are not the whole model.
std::vector<WrittenFile> write_files(const CompiledModel& model, const std::filesystem::path& path);

}  // namespace tensorkiln::tensorrt
