#pragma once

// The attributes of a custom kernel, as ops::Custom holds them.

#include "frontends/common/datum.h"

namespace tensorkiln::frontends {

using KernelAttributes = std::map<std::string, Datum>;

/// Throws InputError for what is not fixed at build time, such as a value or a size that varies.
std::string encode_attributes(const KernelAttributes& attributes);
/// Throws FormatError.
KernelAttributes decode_attributes(const std::string& json);

}  // namespace tensorkiln::frontends
