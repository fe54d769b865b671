#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/registry.h"

namespace tensorkiln::tensorrt {

constexpr std::string_view kName = "tensorrt";

/// A release of TensorRT, or of TensorRT-RTX, whose numbers are a line of their own.
struct Release {
  std::string number;
  bool is_rtx = false;

  /// From such as "8.6" or "rtx-1.7".
  static Release parse(std::string_view text);
  static Release newest(bool is_rtx = false);

  /// Such as "tensorrt:8.6" or "tensorrt:rtx-1.7".
  std::string target() const;
  /// Such as "TensorRT 8.6".
  std::string title() const;
  Environment environment() const;

  /// Whether it has what came with that release of TensorRT. RTX began after all that is asked.
  bool has(std::string_view since) const { return is_rtx || Version(number) >= Version(since); }
  /// Whether it can be expected to read what was written for the other.
  bool reads(const Release& other) const;
  /// The one at which partitions are written.
  std::int64_t opset() const;
};

/// Whether the target is "tensorrt", with or without a release.
bool is_target(std::string_view target);

/// The release that such a target names, with no number if it leaves that open. Throws InputError
/// for one that does not exist.
Release release_in(std::string_view target);

/// Those at which a partition may gain something, in order.
const std::vector<Release>& milestones();

}  // namespace tensorkiln::tensorrt
