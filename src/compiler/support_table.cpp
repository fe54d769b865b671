#include "compiler/support_table.h"

#include "frontends/aten/call.h"
#include "frontends/common/user_converters.h"
#include "frontends/mxnet/call.h"
#include "frontends/onnx/call.h"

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

}  // namespace tensorkiln
