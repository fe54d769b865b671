#pragma once

#include <bit>
#include <cstdint>

namespace tensorkiln {

/// IEEE binary16, for storage. Conversion rounds to nearest, ties to even.
struct Float16 {
  std::uint16_t bits = 0;

  Float16() = default;
  explicit Float16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7fffffff;
    std::uint32_t result = 0;
    if (magnitude >= 0x47800000) {  // 65536 or more, or not a number
      result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {
      // A subnormal. Floats near 0.5 are spaced as subnormal halves are, so the addition rounds.
      result = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    } else {
      result = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<std::uint16_t>(result | ((word >> 16) & 0x8000));
  }

  explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fff;
    float value = 0;
    if (magnitude < 0x400) {
      value = static_cast<float>(magnitude) * 0x1p-24F;
    } else {
      const std::uint32_t rebias = magnitude < 0x7c00 ? 0x38000000 : 0x70000000;
      value = std::bit_cast<float>((magnitude << 13) + rebias);
    }
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

/// The upper half of a float, for storage.
struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = static_cast<std::uint16_t>(is_nan ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

}  // namespace tensorkiln
