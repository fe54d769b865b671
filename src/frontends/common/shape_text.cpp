#include "frontends/common/shape_text.h"

#include <charconv>

#include "support/check.h"
#include "support/limits.h"
#include "support/text.h"

namespace tensorkiln::frontends {
namespace {

constexpr std::int64_t kLargestSize = (std::int64_t{1} << 62) - 1;

class AxisReader {
 public:
  explicit AxisReader(std::string_view text) : whole_(text), rest_(text) {}

  StatedAxis read() {
    StatedAxis axis;
    if (const std::size_t equals = rest_.rfind('='); equals != std::string_view::npos) {
      axis.name = trim(rest_.substr(0, equals));
      expect(!axis.name.empty());
      rest_.remove_prefix(equals + 1);
    }
    axis.min = axis.max = number();
    if (accept("..")) {
      axis.max = number();
      if (accept("/")) axis.step = number();
      if (accept("@")) axis.opt = number();
      TK_REQUIRE(InputError, axis.min >= 1 && axis.step >= 1,
                 "the numbers of a range must be integers of 1 or more; got '{}'", whole_);
    }
    expect(rest_.empty());
    TK_REQUIRE(InputError, axis.allows(axis.max),
               "a range must reach max from min in whole steps; got '{}'", whole_);
    TK_REQUIRE(InputError, axis.allows(axis.opt.value_or(axis.min)),
               "opt must be one of the range's sizes; got '{}'", whole_);
    return axis;
  }

 private:
  void expect(bool condition) const {
    TK_REQUIRE(InputError, condition,
               "an axis must be a size or a range, as in 1..32 or side=320..1280/32; got '{}'",
               whole_);
  }

  bool accept(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::int64_t number() {
    rest_ = trim(rest_);
    std::int64_t value = -1;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value).ptr;
    expect(value >= 0 && value <= kLargestSize);
    rest_ = trim(rest_.substr(end - rest_.data()));
    return value;
  }

  std::string_view whole_;
  std::string_view rest_;
};

}  // namespace

std::string StatedAxis::text() const {
  if (!varies()) return std::to_string(min);
  return fmt::format("{}{}{}..{}{}", name, name.empty() ? "" : "=", min, max,
                     step == 1 ? "" : fmt::format("/{}", step));
}

StatedShape parse_shape(std::string_view text) {
  if (trim(text).empty()) return {};
  const std::vector<std::string_view> axes = split(text, ',');
  TK_REQUIRE(InputError, std::ssize(axes) <= limits::kStoredAxes,
             "a shape has {} axes, and the limit is {}", axes.size(), limits::kStoredAxes);
  return map(axes, [](std::string_view axis) { return AxisReader(trim(axis)).read(); });
}

}  // namespace tensorkiln::frontends
