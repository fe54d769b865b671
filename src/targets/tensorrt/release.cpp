#include "targets/tensorrt/release.h"

#include <array>
#include <utility>

namespace tensorkiln::tensorrt {
namespace {

constexpr std::string_view kRtx = "rtx";

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == std::string_view::npos &&
         text.front() != '.' && text.back() != '.' && text.find("..") == std::string_view::npos;
}

}  // namespace

Release Release::parse(std::string_view text) {
  if (!text.starts_with(kRtx)) return {std::string(text)};
  return {std::string(text.substr(std::min(text.size(), kRtx.size() + 1))), true};
}

Release Release::newest(bool is_rtx) { return {is_rtx ? "1.7" : "11.1", is_rtx}; }

std::string Release::target() const {
  return fmt::format("{}:{}{}", kName, is_rtx ? "rtx-" : "", number);
}

std::string Release::title() const {
  return fmt::format("TensorRT{} {}", is_rtx ? "-RTX" : "", number);
}

Environment Release::environment() const {
  return {std::string(kName), {{is_rtx ? "tensorrt_rtx" : "tensorrt", Version(number)}}};
}

bool Release::reads(const Release& other) const {
  return other.is_rtx ? is_rtx : has(other.number);
}

std::int64_t Release::opset() const {
  // Later releases read up to 24, which has nothing more that partitions use.
  constexpr auto kOpsets = std::to_array<std::pair<std::string_view, int>>(
      {{"10.0", 20}, {"9.0", 19}, {"8.4", 17}, {"8.0", 13}, {"7.0", 11}, {"6.0", 10}});
  for (const auto& [since, opset] : kOpsets) {
    if (has(since)) return opset;
  }
  return 9;
}

bool is_target(std::string_view target) { return target.substr(0, target.find(':')) == kName; }

Release release_in(std::string_view target) {
  if (target == kName) return {};
  const std::string_view text = target.substr(kName.size() + 1);
  Release release = Release::parse(text);
  const VersionRange known(release.is_rtx ? ">=1,<2" : ">=5.1,<12");
  TK_REQUIRE(InputError,
             text == kRtx || (release.target() == target && is_number(release.number) &&
                              known.contains(Version(release.number))),
             "a TensorRT target is 'tensorrt', one from 'tensorrt:5.1' to 'tensorrt:11.x', "
             "'tensorrt:rtx' or 'tensorrt:rtx-1.x'; got '{}'",
             target);
  return release;
}

const std::vector<Release>& milestones() {
  static const std::vector<Release> kReleases{{"5.1"}, {"6.0"}, {"7.0"}, {"8.0"},  {"8.2"}, {"8.4"},
                                              {"8.5"}, {"8.6"}, {"9.0"}, {"10.0"}, {"11.0"}};
  return kReleases;
}

}  // namespace tensorkiln::tensorrt
