#pragma once

// The outer form of an engine file: numbered blocks of bytes, with every byte of the file checked.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace tensorkiln {

using Sections = std::vector<std::string_view>;

/// Each section starts at a multiple of 64 bytes. The file is replaced atomically.
void write_sections(const std::filesystem::path& path, const Sections& sections);

/// Views into `file`. Throws FormatError, with the cause, unless it is exactly as it was written.
Sections read_sections(std::string_view file);

}  // namespace tensorkiln
