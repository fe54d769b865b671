#include "compiler/support_table.h"

#include "frontends/aten/call.h"
#include "frontends/common/user_converters.h"
#include "frontends/mxnet/call.h"
#include "frontends/onnx/call.h"
#include "targets/tensorrt/operators.h"

namespace tensorkiln {
namespace {

/// A key does not say whose it is, but ONNX's domains have dots, and PyTorch's namespaces cannot.
std::string frontend_of(const std::string& key) {
  const std::string space = key.substr(0, key.find("::"));
  if (space == "mxnet") return space;
  return space == "onnx" || contains(space, '.') ? "onnx" : "aten";
}

}  // namespace

std::vector<SupportRow> support_table() {
  std::vector<SupportRow> rows;
  const auto list = [&](const auto& registry) {
    for (const auto& entry : registry.entries()) {
      rows.push_back({entry.key, frontend_of(entry.key), entry.condition, entry.author});
    }
  };
  list(frontends::aten::converters());
  list(frontends::mxnet::converters());
  list(frontends::onnx::converters());
  list(frontends::user_converters());
  std::stable_sort(rows.begin(), rows.end(),
                   [](const SupportRow& a, const SupportRow& b) { return a.key < b.key; });
  return rows;
}

std::vector<SupportRow> tensorrt_table(const std::string& target) {
  tensorrt::Release release = tensorrt::release_in(target);
  if (release.is_rtx && release.number.empty()) release = tensorrt::Release::newest(true);
  const bool is_named = !release.number.empty();
  const auto applies = [&](Condition condition) {
    if (condition.target != tensorrt::kName) return false;
    std::erase_if(condition.versions,
                  [](const auto& item) { return !item.first.starts_with(tensorrt::kName); });
    return !is_named || condition.holds(release.environment());
  };
  std::vector<SupportRow> rows;
  for (const auto& entry : tensorrt::operators().entries()) {
    if (!applies(entry.condition)) continue;
    rows.push_back({entry.key, "onnx", entry.condition, entry.author});
    const bool is_rtx = entry.condition.versions.contains("tensorrt_rtx");
    for (const tensorrt::Limit& limit : entry.handler) {
      if (limit.binds(is_named ? release : tensorrt::Release::newest(is_rtx))) {
        rows.back().limits.push_back(limit.text);
      } else if (!is_named && !is_rtx) {
        rows.back().limits.push_back(fmt::format("{} before {}{}", limit.text, limit.lifted,
                                                 limit.stays_in_rtx ? " and in RTX" : ""));
      }
    }
  }
  for (SupportRow& row : support_table()) {
    if (applies(row.condition)) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace tensorkiln
