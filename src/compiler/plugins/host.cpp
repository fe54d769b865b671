#include "compiler/plugins/host.h"

#include <span>

#include "tensorkiln/converter.h"

namespace tensorkiln::plugins {
namespace {

using frontends::Data;
using frontends::Datum;

thread_local std::string last_message;

kiln_status note_failure(kiln_status status, const char* message) {
  last_message = message == nullptr ? "" : message;
  return status;
}

const char* last_error() { return last_message.c_str(); }

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

kiln_status register_kernel(const char* name, const char* target, kiln_kernel kernel,
                            void* user_data) {
  return call_in(
      [&] { add_kernel(text_or_empty(name), text_or_empty(target), kernel, user_data); });
}

kiln_status register_converter(const char* key, const char* target, const kiln_argument* versions,
                               std::size_t version_count, kiln_converter converter,
                               void* user_data) {
  return call_in([&] {
    TK_REQUIRE(InputError, converter != nullptr, "a converter must be a function");
    std::map<std::string, std::string> ranges;
    for (const kiln_argument& each : std::span(versions, version_count)) {
      ranges[text_or_empty(each.name)] = text_of(each.value);
    }
    frontends::add_user_converter(text_or_empty(key), adapt_converter(converter, user_data),
                                  text_or_empty(target), ranges);
  });
}

kiln_status build_node(kiln_graph* graph, const char* method, const kiln_datum* arguments,
                       std::size_t count, kiln_datum* result) {
  const kiln_datum list{KILN_LIST, static_cast<std::int64_t>(count), 0, arguments};
  return call_in([&] { *result = build(*graph, text_or_empty(method), list); });
}

}  // namespace

const kiln_host& host() {
  static constexpr kiln_host kHost{note_failure, last_error, register_kernel, register_converter,
                                   build_node};
  return kHost;
}

std::pair<kiln_status, std::string> call_out(const std::function<kiln_status()>& function) {
  last_message.clear();
  const kiln_status status = function();
  if (status == KILN_OK) return {status, ""};
  return {status, last_message.empty() ? "it gave no reason" : last_message};
}

kiln_status call_in(const std::function<void()>& function) {
  try {
    function();
    return KILN_OK;
  } catch (const frontends::Declined& reason) {
    return note_failure(KILN_DECLINED, reason.what());
  } catch (const InputError& error) {
    return note_failure(KILN_BAD_INPUT, error.what());
  } catch (const std::exception& error) {
    return note_failure(KILN_FAILED, error.what());
  }
}

kiln_datum Exported::add(const Datum& datum,
                         const std::function<kiln_datum(const Datum&)>& handle) {
  if (datum.is_none()) return {KILN_NONE, 0, 0, nullptr};
  if (const auto* truth = datum.as<bool>()) return {KILN_BOOLEAN, *truth ? 1 : 0, 0, nullptr};
  if (const auto* real = datum.as<double>()) return {KILN_REAL, 0, *real, nullptr};
  if (const auto* size = datum.as<Dim>(); size != nullptr && size->is_static()) {
    return {KILN_INTEGER, size->value(), static_cast<double>(size->value()), nullptr};
  }
  if (const auto* text = datum.as<std::string>()) {
    return {KILN_TEXT, std::ssize(*text), 0, texts_.emplace_back(*text).c_str()};
  }
  const auto* items = datum.as<Data>();
  if (items == nullptr) return handle(datum);
  auto list = map(*items, [&](const Datum& item) { return add(item, handle); });
  return {KILN_LIST, std::ssize(*items), 0, lists_.emplace_back(std::move(list)).data()};
}

std::string text_of(const kiln_datum& datum) {
  TK_REQUIRE(InputError, datum.kind == KILN_TEXT && datum.integer >= 0 && datum.data != nullptr,
             "expected a kiln_datum of the kind KILN_TEXT");
  return {static_cast<const char*>(datum.data), static_cast<std::size_t>(datum.integer)};
}

}  // namespace tensorkiln::plugins

tensorkiln::plugin::Registry tensorkiln::plugin::registry() { return Registry(&plugins::host()); }
