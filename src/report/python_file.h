#pragma once

#include <filesystem>
#include <string>

namespace tensorkiln::report {

/// The text as Python reads it, in UTF-8 and with "\n" between lines. Throws InputError if the file
/// cannot be opened, or is not in the encoding that it declares.
std::string read_python_file(const std::filesystem::path& path);

}  // namespace tensorkiln::report
