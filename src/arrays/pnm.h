#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorkiln {

/// A PBM, PGM or PPM file of any form, rewritten with a byte from 0 to 255 for each value: the only
/// form that stb_image reads right. Nothing if it is no such file. Throws FormatError.
std::optional<std::string> as_plain_pnm(std::string_view file);

}  // namespace tensorkiln
