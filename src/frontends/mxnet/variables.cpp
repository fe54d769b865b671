#include <charconv>

#include "frontends/mxnet/import.h"
#include "support/text.h"

namespace tensorkiln::frontends::mxnet {
namespace {

std::optional<std::int64_t> read_integer(const char* name) {
  const std::string text = lower_case(trim(environment_variable(name)));
  if (text.empty()) return std::nullopt;
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  std::int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  TK_REQUIRE(InputError, parsed.ptr == end && parsed.ec == std::errc(),
             "{} must be an integer; got '{}'", name, text);
  return value;
}

}  // namespace

Variables read_variables() {
  const Variables variables{read_integer("MXNET_TENSORRT_VERBOSE").value_or(0) != 0,
                            read_integer("MXNET_TENSORRT_USE_FP16").value_or(0) != 0,
                            read_integer("MXNET_TENSORRT_MAX_BATCH_SIZE")};
  TK_REQUIRE(InputError, variables.max_batch_size.value_or(1) >= 1,
             "MXNET_TENSORRT_MAX_BATCH_SIZE must be 1 or more; got {}", *variables.max_batch_size);
  return variables;
}

}  // namespace tensorkiln::frontends::mxnet
