#pragma once

#include <filesystem>

#include "ir/tensor.h"

namespace tensorkiln {

/// A JPEG, PNG, BMP, GIF, TGA, PPM or PGM file as uint8 [height, width, channels], upright as its
/// EXIF data says. `channels` is 1 or 3. Throws FormatError, naming the file.
Tensor read_image(const std::filesystem::path& path, int channels);

/// To float32, by bilinear interpolation that averages where it shrinks, as Pillow's does.
Tensor resize_image(const Tensor& image, std::int64_t height, std::int64_t width);

}  // namespace tensorkiln
