#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tensorkiln {

/// XXH3, 64 bits. It detects damage, and is no defence against forgery.
std::uint64_t checksum(std::string_view bytes);

/// XXH3, 128 bits, as 32 hexadecimal digits: a name for the content.
std::string digest(std::string_view bytes);

}  // namespace tensorkiln
