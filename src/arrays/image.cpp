#include "arrays/image.h"

#include <cmath>
#include <limits>

#include "arrays/pnm.h"
#include "support/file.h"

#ifdef TENSORKILN_STB
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_STDIO
#define STBI_NO_HDR
#define STBI_NO_LINEAR
#define STBI_NO_PIC
#define STBI_NO_PSD
#define STBI_FAILURE_USERMSG
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>
#endif

namespace tensorkiln {
namespace {

Tensor decode([[maybe_unused]] std::string_view bytes, [[maybe_unused]] int channels) {
#ifdef TENSORKILN_STB
  TK_REQUIRE(FormatError, bytes.size() < std::numeric_limits<int>::max(), "it is too large");
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  // A header of a few bytes can state any size, and the decoder would fill it.
  constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
  constexpr std::int64_t kMostPixelsPerByte = 1 << 14;
  stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                        static_cast<int>(bytes.size()), &width, &height, &stored_channels);
  TK_REQUIRE(
      FormatError,
      std::abs(std::int64_t{width} * height) <=
          std::min(kMostPixels, kMostPixelsPerByte * std::ssize(bytes)),
      "it claims {} by {} pixels, which is over the limit or more than its {} bytes can hold",
      width, height, bytes.size());
  const std::shared_ptr<void> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                            static_cast<int>(bytes.size()), &width, &height, &stored_channels,
                            channels),
      stbi_image_free);
  const char* reason = stbi_failure_reason();
  TK_REQUIRE(FormatError, pixels && width > 0 && height > 0, "{}",
             reason != nullptr ? reason : "it is damaged");
  const Ints sizes{height, width, channels};
  return {DType::uint8, sizes, dense_strides(sizes), static_cast<std::byte*>(pixels.get()), pixels};
#else
  fail<UnsupportedError>(
      "TensorKiln was built without stb_image (libstb-dev), and reads no images");
#endif
}

/// EXIF's number for how a JPEG is stored; 1 is upright.
int orientation_of(std::string_view file) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::size_t kEntryBytes = 12;
  const std::size_t start =
      file.starts_with("\xff\xd8") ? file.substr(0, 1 << 17).find(kExif) : file.npos;
  if (start == file.npos) return 1;
  const std::string_view tiff = file.substr(start + kExif.size());
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::uint32_t value = 0;
    for (std::size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value =
          value << 8 | static_cast<std::uint8_t>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return static_cast<int>(number(entry + 8, 2));
  }
  return 1;
}

Tensor upright(Tensor image, int orientation) {
  const auto flip = [&](int axis) {
    image.data += (image.sizes[axis] - 1) * image.strides[axis];
    image.strides[axis] *= -1;
  };
  if (contains(Ints{3, 4, 6, 7}, orientation)) flip(0);
  if (contains(Ints{2, 3, 7, 8}, orientation)) flip(1);
  if (orientation >= 5 && orientation <= 8) {
    std::swap(image.sizes[0], image.sizes[1]);
    std::swap(image.strides[0], image.strides[1]);
  }
  return image.dense(DType::uint8);
}

/// Resizes the first axis of a float32 image, and swaps it with the second.
Tensor resize_and_turn(const Tensor& image, std::int64_t size) {
  const Tensor from = image.dense(DType::float32);
  const std::int64_t row = from.sizes[1] * from.sizes[2];
  Tensor to = Tensor::empty(DType::float32, {size, from.sizes[1], from.sizes[2]});
  const double scale = static_cast<double>(from.sizes[0]) / static_cast<double>(size);
  const double reach = std::max(scale, 1.0);
  for (std::int64_t i = 0; i < size; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale - 0.5;
    const auto first = std::max<std::int64_t>(std::llround(std::ceil(centre - reach)), 0);
    const auto last =
        std::min<std::int64_t>(std::llround(std::floor(centre + reach)), from.sizes[0] - 1);
    float* result = to.as<float>() + i * row;
    std::fill_n(result, row, 0);
    float total = 0;
    for (std::int64_t at = first; at <= last; ++at) {
      const auto weight =
          static_cast<float>(1 - std::abs(static_cast<double>(at) - centre) / reach);
      const float* source = from.as<float>() + at * row;
      for (std::int64_t k = 0; k < row; ++k) result[k] += weight * source[k];
      total += weight;
    }
    for (std::int64_t k = 0; k < row; ++k) result[k] /= total;
  }
  std::swap(to.sizes[0], to.sizes[1]);
  std::swap(to.strides[0], to.strides[1]);
  return to;
}

}  // namespace

Tensor read_image(const std::filesystem::path& path, int channels) {
  const MappedFile file(path);
  try {
    if (const auto plain = as_plain_pnm(file.bytes())) return decode(*plain, channels);
    return upright(decode(file.bytes(), channels), orientation_of(file.bytes()));
  } catch (const FormatError& error) {
    fail<FormatError>("cannot read the image {}: {}", path.string(), error.what());
  }
}

Tensor resize_image(const Tensor& image, std::int64_t height, std::int64_t width) {
  return resize_and_turn(resize_and_turn(image, height), width).dense(DType::float32);
}

}  // namespace tensorkiln
