#pragma once

#include <filesystem>
#include <string_view>

namespace tensorkiln::frontends {

/// What a file seems to be from its first bytes, whatever it is called.
enum class FileFormat : std::uint8_t { unknown, onnx, json, mxnet_params, zip, npy, engine };

FileFormat detect_format(std::string_view bytes);

/// Throws FormatError if the bytes are what a failed download leaves in a file's place: nothing, a
/// Git LFS pointer or a web page.
void reject_failed_download(const std::filesystem::path& path, std::string_view bytes);

}  // namespace tensorkiln::frontends
