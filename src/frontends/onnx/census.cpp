#include "frontends/onnx/census.h"

#include <array>
#include <cstdint>
#include <optional>

#include "support/check.h"
#include "support/limits.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// The messages that lead to nodes or to weights. `data` is not looked into; `other` always is.
enum class Part : std::uint8_t {
  model,
  training,
  function,
  graph,
  node,
  attribute,
  sparse,
  tensor,
  data,
  other
};

struct Nesting {
  Part outer;
  std::uint64_t field;  ///< As ONNX's schema numbers it.
  Part inner;
};

Part part_in(Part outer, std::uint64_t field) {
  using enum Part;
  constexpr auto kNestings = std::to_array<Nesting>({
      {model, 7, graph},         {model, 20, training},   {model, 25, function},
      {training, 1, graph},      {training, 2, graph},    {function, 7, node},
      {function, 11, attribute}, {graph, 1, node},        {graph, 5, tensor},
      {graph, 15, sparse},       {node, 5, attribute},    {attribute, 4, data},
      {attribute, 5, tensor},    {attribute, 6, graph},   {attribute, 10, tensor},
      {attribute, 11, graph},    {attribute, 22, sparse}, {attribute, 23, sparse},
      {sparse, 1, tensor},       {sparse, 2, tensor},
  });
  for (const Nesting& each : kNestings) {
    if (each.outer == outer && each.field == field) return each.inner;
  }
  return outer == tensor ? data : other;
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

class Census {
 public:
  void count(Part part, std::string_view bytes, int depth) {
    constexpr std::int64_t kMostParts = 10 * limits::kNodes;
    constexpr int kParsersDepth = 128;
    TK_REQUIRE(FormatError, part != Part::node || ++nodes_ <= limits::kNodes,
               "it has more than {} nodes, which is the limit", limits::kNodes);
    TK_REQUIRE(FormatError, ++parts_ <= kMostParts,
               "it has more than {} names, attributes and other parts, which is the limit",
               kMostParts);
    if (part == Part::data || depth > kParsersDepth) return;
    enum WireType : std::uint8_t { kVarint, kFixed64, kBytes, kGroup, kGroupEnd, kFixed32 };
    while (const std::optional<std::uint64_t> tag = take_varint(bytes)) {
      // As in the parser, a tag has 32 bits.
      const auto field = static_cast<std::uint32_t>(*tag) >> 3;
      const std::uint64_t type = *tag & 7;
      std::optional<std::uint64_t> length = type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
      if (type == kBytes) length = take_varint(bytes);
      if (field == 0 || !length || *length > bytes.size()) return;
      if (type == kVarint) take_varint(bytes);
      if (type == kBytes) count(part_in(part, field), bytes.substr(0, *length), depth + 1);
      bytes.remove_prefix(*length);
    }
  }

 private:
  std::int64_t nodes_ = 0;
  std::int64_t parts_ = 0;
};

}  // namespace

void check_counts(std::string_view model) { Census().count(Part::model, model, 0); }

}  // namespace tensorkiln::frontends::onnx
