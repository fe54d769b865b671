#pragma once

// Each of our readers, as a function of bytes. The fuzzers and the replay of their corpus share it.

#include <filesystem>
#include <string_view>
#include <vector>

namespace tensorkiln::fuzz {

/// Stands between the files or sections that make up one input.
constexpr std::string_view kPartSeparator = "\n#part\n";

std::vector<std::string_view> split_parts(std::string_view bytes);

std::vector<std::string_view> reader_names();

/// Gives whether the input was accepted. A refusal is right; InternalError, and any exception that
/// is not ours, is a finding and passes through. `folder` is for scratch files.
bool feed(std::string_view reader, std::string_view bytes, const std::filesystem::path& folder);

}  // namespace tensorkiln::fuzz
