// A plugin's converter as the front ends call it.

#include <atomic>
#include <span>

#include "compiler/plugins/host.h"
#include "frontends/common/graph_methods.h"
#include "tensorkiln/values.h"

namespace tensorkiln::plugins {

using frontends::Data;
using frontends::Datum;

/// What one call of a converter has been handed.
class Exchange {
 public:
  explicit Exchange(Builder& b) : b_(b) {}

  kiln_datum to_c(const Datum& datum) {
    return exported_.add(datum, [&](const Datum& held) {
      // Counted for the whole process, so that a handle from another call is not taken for one of
      // ours.
      static std::atomic<std::int64_t> count = 0;
      const std::int64_t handle = ++count;
      handles_[handle] = held;
      return kiln_datum{held.as<Value>() != nullptr ? KILN_VALUE : KILN_SIZE, handle, 0, nullptr};
    });
  }

  kiln_datum build(const std::string& method, const kiln_datum& arguments) {
    return to_c(frontends::call_graph_method(b_, method, *from_c(arguments).as<Data>()));
  }

  /// Calls a converter or a block, which sets its result.
  Values results_of(const std::function<kiln_status(kiln_datum*)>& function) {
    kiln_datum raw{};
    const auto outcome = call_out([&] { return function(&raw); });
    if (outcome.first == KILN_DECLINED) throw frontends::Declined(outcome.second);
    if (outcome.first != KILN_OK) throw InputError(outcome.second);
    const Datum result = from_c(raw);
    return map(result.as<Data>() != nullptr ? *result.as<Data>() : Data{result},
               [](const Datum& each) {
                 TK_RULE(each.as<Value>() != nullptr, "a result is no value");
                 return *each.as<Value>();
               });
  }

 private:
  Datum from_c(const kiln_datum& datum) {
    switch (datum.kind) {
      case KILN_NONE: return {};
      case KILN_BOOLEAN: return datum.integer != 0;
      case KILN_INTEGER: return datum.integer;
      case KILN_REAL: return datum.real;
      case KILN_TEXT: return text_of(datum);
      case KILN_LIST:
        TK_RULE(datum.integer >= 0, "a list has {} items", datum.integer);
        return map(std::span(static_cast<const kiln_datum*>(datum.data), datum.integer),
                   [&](const kiln_datum& item) { return from_c(item); });
      case KILN_VALUE:
      case KILN_SIZE:
        TK_RULE(handles_.contains(datum.integer),
                "a value is from another call of the converter, or from a block that has ended");
        return handles_.at(datum.integer);
      case KILN_ARRAY: return copy_of(*static_cast<const kiln_tensor*>(datum.data));
      case KILN_BLOCK: return block_of(*static_cast<const kiln_block*>(datum.data));
    }
    fail<InputError>("{} is no kiln_kind", static_cast<int>(datum.kind));
  }

  static Tensor copy_of(const kiln_tensor& array) {
    using plugin::detail::KnownType;
    const DType dtype = plugin::detail::known_type(&KnownType::code, array.dtype).dtype;
    const Ints sizes(array.shape, array.shape + std::max(array.rank, 0));
    TK_RULE(all_of(sizes, [](std::int64_t size) { return size >= 0; }) &&
                (array.data != nullptr || product(sizes) == 0),
            "a constant of shape {} has a negative size or no data", sizes);
    return Tensor::borrow({array.data, dtype, sizes, dense_strides(sizes)}).clone(dtype);
  }

  frontends::Block block_of(kiln_block block) {
    return [this, block](const Values& parameters) {
      const std::int64_t last_outside = handles_.empty() ? 0 : handles_.rbegin()->first;
      Values results = results_of([&](kiln_datum* result) {
        return block.function(block.user_data, to_c(parameters), result);
      });
      handles_.erase(handles_.upper_bound(last_outside), handles_.end());
      return results;
    };
  }

  Builder& b_;
  Exported exported_;
  std::map<std::int64_t, Datum> handles_;
};

}  // namespace tensorkiln::plugins

struct kiln_graph : tensorkiln::plugins::Exchange {  // NOLINT(readability-identifier-naming)
  using Exchange::Exchange;
};

namespace tensorkiln::plugins {

kiln_datum build(kiln_graph& graph, const std::string& method, const kiln_datum& arguments) {
  return graph.build(method, arguments);
}

frontends::UserConverter adapt_converter(kiln_converter converter, void* user_data) {
  return [=](Builder& b, const frontends::UserCall& call) {
    kiln_graph graph(b);
    std::vector<frontends::UserArgument> given = call.operands;
    given.insert(given.end(), call.attributes.begin(), call.attributes.end());
    const auto arguments = map(given, [&](const frontends::UserArgument& each) {
      return kiln_argument{each.name.c_str(), graph.to_c(each.value)};
    });
    std::vector<std::uint8_t> was_read(given.size());
    const kiln_call raw{&host(),          user_data,        &graph,
                        arguments.data(), arguments.size(), call.operands.size(),
                        was_read.data()};
    Values values;
    try {
      values = graph.results_of([&](kiln_datum* result) { return converter(&raw, result); });
    } catch (const InputError& error) {
      fail<UnsupportedError>("its converter failed: {}", error.what());
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      TK_REQUIRE(UnsupportedError, was_read[i] != 0 || given[i].is_default,
                 "its converter does not read {}",
                 given[i].name.empty() ? fmt::format("operand {}", i)
                                       : fmt::format("the argument '{}'", given[i].name));
    }
    return values;
  };
}

}  // namespace tensorkiln::plugins
