#include "report/chrome_trace.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "ir/short_place.h"
#include "report/flow.h"

namespace tensorkiln::report {
namespace {

using Json = nlohmann::ordered_json;

enum Track : std::uint8_t { kModuleTrack = 1, kKernelTrack = 2 };

/// "a.b" lies in "a" and in "a.b". ONNX's exporters part the names with slashes.
std::vector<std::string> enclosing_modules(const std::string& path) {
  const char separator = path.find('/') != std::string::npos ? '/' : '.';
  constexpr std::size_t kDeepest = 32;
  std::vector<std::string> modules;
  for (std::size_t end = 0; end < path.size() && modules.size() < kDeepest;) {
    end = path.find(separator, end + 1);
    modules.push_back(path.substr(0, end));
  }
  return modules;
}

class TraceWriter {
 public:
  explicit TraceWriter(const std::string& device) {
    add("M", "process_name", kKernelTrack, {{"name", "TensorKiln on " + device}});
    add("M", "thread_name", kModuleTrack, {{"name", "Modules"}});
    add("M", "thread_name", kKernelTrack, {{"name", "Kernels"}});
  }

  void add_kernel(const Json& kernel, const FlowNode& node, const std::vector<Origin>& calls) {
    enter(enclosing_modules(calls.empty() ? "" : calls[0].module));
    set_memory(node.arena_bytes + node.held_bytes);
    Json details = kernel;
    details["calls"] =
        map(calls, [](const Origin& call) { return call.call + place_in_brackets(call); });
    add("B", node.work, kKernelTrack, details);
    nanoseconds_ += std::llround(1e3 * kernel.at("microseconds").get<double>());
    add("E", node.work, kKernelTrack);
  }

  std::string finish() {
    enter({});
    set_memory(0);
    const Json trace{{"displayTimeUnit", "ns"}, {"traceEvents", events_}};
    return trace.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }

 private:
  /// Slices are a begin and an end, since with durations, rounding could make neighbours overlap.
  void add(const char* phase, const std::string& name, Track track, Json details = Json::object()) {
    events_.push_back({{"ph", phase},
                       {"name", name},
                       {"pid", 1},
                       {"tid", static_cast<int>(track)},
                       {"ts", static_cast<double>(nanoseconds_) / 1e3},
                       {"args", std::move(details)}});
  }

  void set_memory(std::int64_t bytes) { add("C", "Activations", kKernelTrack, {{"bytes", bytes}}); }

  void enter(const std::vector<std::string>& modules) {
    const auto shared = static_cast<std::size_t>(
        std::mismatch(open_.begin(), open_.end(), modules.begin(), modules.end()).first -
        open_.begin());
    for (; open_.size() > shared; open_.pop_back()) add("E", open_.back(), kModuleTrack);
    for (std::size_t i = shared; i < modules.size(); ++i) add("B", modules[i], kModuleTrack);
    open_ = modules;
  }

  Json events_ = Json::array();
  std::vector<std::string> open_;
  std::int64_t nanoseconds_ = 0;
};

}  // namespace

std::string make_chrome_trace(const CompiledModel& model, const Json& profile) {
  const Flow flow = trace_flow(model);
  std::map<std::int64_t, const FlowNode*> kernels;
  for (const FlowNode& node : flow.nodes) kernels[node.kernel] = &node;
  TraceWriter writer(to_string(model.device()));
  for (const Json& kernel : profile) {
    const FlowNode& node = *kernels.at(kernel.at("index"));
    const auto call = [&](std::int64_t id) { return model.graph().origins[id]; };
    writer.add_kernel(kernel, node, map(node.origins, call));
  }
  return writer.finish();
}

}  // namespace tensorkiln::report
