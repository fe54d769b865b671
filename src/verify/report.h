#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "ir/origin.h"
#include "support/enums.h"

namespace tensorkiln::verification {

/// One value of the engine beside the reference's. Errors are those of `relative_error`.
struct ValueReport {
  std::string name;
  Origin origin;              ///< The call whose result it is.
  std::vector<Origin> calls;  ///< All that lie between it and the values that were compared before.
  std::string kernel;
  std::string type;
  std::string precision;
  double error = 0;      ///< In an ordinary run.
  double made = 0;       ///< When its kernels start from the reference's values.
  double inherited = 0;  ///< What starting from the engine's own values changes.
  double tolerance = 0;  ///< For `made`.
  bool is_at_fault = false;
};

struct OutputReport {
  std::string name;
  double error = 0;
  double tolerance = 0;
};

enum class Cause : std::uint8_t {
  converter,
  kernel,
  fusion,
  pass,
  overflow,
  underflow,
  capture,
  unknown,
};

constexpr auto enum_names(Cause) {
  return std::to_array<std::string_view>(
      {"converter", "kernel", "fusion", "pass", "overflow", "underflow", "capture", "unknown"});
}

struct Divergence {
  Origin origin;
  Cause cause = Cause::unknown;
  std::string explanation;
  std::vector<Origin> group;  ///< The calls that were computed with it.
  double error = 0;
  double tolerance = 0;
};

struct NonFinite {
  Origin origin;
  bool is_nan = false;
  /// Whether the reference has the NaN too, so that it comes from the model or its inputs.
  bool is_in_reference = false;
  double largest = 0;  ///< The reference's largest finite magnitude there.
};

struct Report {
  std::string reference;
  bool is_self_check = false;
  std::vector<ValueReport> values;  ///< In the model's order.
  std::vector<OutputReport> outputs;
  std::optional<Divergence> first_divergence;
  std::optional<NonFinite> first_non_finite;
  std::string reproducer;  ///< The folder that was written, if any.
  std::vector<std::string> notes;

  bool ok() const { return !first_divergence; }
};

/// An infinite error is null.
nlohmann::ordered_json to_json(const Report& report);
std::string to_text(const Report& report);

}  // namespace tensorkiln::verification
