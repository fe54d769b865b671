#pragma once

// Converters in C++: the twin of Python's `tk.converter`. See docs/converters.md.
//
//     TENSORKILN_PLUGIN(registry) {
//       registry.add_converter("mylib::swish", [](Graph& graph, Call& call) {
//         const Value x = call[0].value();
//         return graph.mul(x, graph.sigmoid(x));
//       });
//     }
//
// All of it is inline, over the C interface of plugin.h, so a plugin links to no library of ours.

#include <list>
#include <map>
#include <mutex>

#include "tensorkiln/graph.h"

namespace tensorkiln::plugin {

/// The arguments of one node. One that the converter does not ask for must have its default.
class Call {
 public:
  explicit Call(const kiln_call& call) : call_(call) {}

  std::size_t operand_count() const { return call_.operand_count; }
  /// An operand. Past the last it is none.
  Argument operator[](std::size_t position) {
    return position < operand_count() ? read(position) : Argument(&call_, {});
  }
  /// An attribute, or an operand of a PyTorch operator, by name. It is none if the node lacks it.
  Argument operator[](std::string_view name) {
    for (std::size_t i = 0; i < call_.argument_count; ++i) {
      if (name == call_.arguments[i].name) return read(i);
    }
    return {&call_, {}};
  }

 private:
  Argument read(std::size_t index) {
    call_.was_read[index] = 1;
    return {&call_, call_.arguments[index].value};
  }

  const kiln_call& call_;
};

/// May throw Decline.
using Converter = std::function<Results(Graph&, Call&)>;

/// When a converter applies. The default is always.
struct Condition {
  /// "cpu", "cuda" or "tensorrt".
  std::string target = {};
  /// Such as `{{"torch", ">=2.8,<3"}}`, for "torch", "opset" and "tensorrt".
  std::map<std::string, std::string> versions = {};
};

/// What is added stays for the life of the process, and wins over what is built in.
class Registry {
 public:
  explicit Registry(const kiln_host* host) : host_(host) {}

  /// `key` is such as "aten::tanh", "aten::add.Tensor", "onnx::Relu", "com.example::Op" or
  /// "mxnet::Pooling". Throws InputError.
  void add_converter(const std::string& key, Converter converter, const Condition& when = {}) {
    std::vector<kiln_argument> versions;
    for (const auto& item : when.versions) {
      const auto length = static_cast<std::int64_t>(item.second.size());
      versions.push_back({item.first.c_str(), {KILN_TEXT, length, 0, item.second.data()}});
    }
    std::list<Converter> added;
    added.push_back(std::move(converter));
    detail::check(host_, host_->add_converter(key.c_str(), when.target.c_str(), versions.data(),
                                              versions.size(), convert, &added.front()));
    // The host points to it from now on.
    static std::list<Converter> kept;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    kept.splice(kept.end(), added);
  }

  /// `target` is "cpu" or "cuda". Throws InputError.
  void add_kernel(const std::string& name, const std::string& target, kiln_kernel kernel,
                  void* user_data = nullptr) {
    detail::check(host_, host_->add_kernel(name.c_str(), target.c_str(), kernel, user_data));
  }

 private:
  static kiln_status convert(const kiln_call* raw, kiln_datum* result) {
    return detail::guarded(raw->host, [&] {
      Graph graph(*raw);
      Call call(*raw);
      *result = detail::hand_over(raw, (*static_cast<Converter*>(raw->user_data))(graph, call));
    });
  }

  const kiln_host* host_;
};

/// For a program that links to libtensorkiln, and so needs no plugin.
TENSORKILN_API Registry registry();

}  // namespace tensorkiln::plugin

/// Starts the definition of a plugin's entry point, which takes a Registry and may throw.
#define TENSORKILN_PLUGIN(registry)                                                           \
  static void tensorkiln_plugin_body(::tensorkiln::plugin::Registry&);                        \
  KILN_PLUGIN(host) {                                                                         \
    ::tensorkiln::plugin::Registry own(host);                                                 \
    return ::tensorkiln::plugin::detail::guarded(host, [&] { tensorkiln_plugin_body(own); }); \
  }                                                                                           \
  static void tensorkiln_plugin_body(::tensorkiln::plugin::Registry&(registry))
