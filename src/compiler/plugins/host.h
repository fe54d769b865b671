#pragma once

// Our side of tensorkiln/plugin.h.

#include <deque>

#include "frontends/common/user_converters.h"
#include "tensorkiln/plugin.h"

namespace tensorkiln::plugins {

const kiln_host& host();

/// Calls into a plugin. Gives its status, and with a failure, its message.
std::pair<kiln_status, std::string> call_out(const std::function<kiln_status()>& function);
/// Runs what a plugin called, and turns an exception into a status and a message.
kiln_status call_in(const std::function<void()>& function);

/// Owns the texts and lists that the kiln_datum which it makes point to.
class Exported {
 public:
  /// `handle` stands in for what has no form in C.
  kiln_datum add(const frontends::Datum& datum,
                 const std::function<kiln_datum(const frontends::Datum&)>& handle = {});

 private:
  std::deque<std::string> texts_;
  std::deque<std::vector<kiln_datum>> lists_;
};

/// These throw InputError.
std::string text_of(const kiln_datum& datum);
void add_kernel(const std::string& name, const std::string& target, kiln_kernel kernel,
                void* user_data);
frontends::UserConverter adapt_converter(kiln_converter converter, void* user_data);
kiln_datum build(kiln_graph& graph, const std::string& method, const kiln_datum& arguments);

}  // namespace tensorkiln::plugins
