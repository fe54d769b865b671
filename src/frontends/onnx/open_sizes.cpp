#include "frontends/onnx/open_sizes.h"

namespace tensorkiln::frontends::onnx {

OpenSizes::OpenSizes(std::vector<FileInput> inputs, const ImportOptions& options)
    : inputs_(std::move(inputs)), options_(options), names_(inputs_.size()) {
  if (!options.examples.empty()) return;  // They settle every size.
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (const StatedShape* stated = stated_shape(i)) name_stated_axes(i, *stated);
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (stated_shape(i) == nullptr && inputs_[i].shape) name_open_axes(i);
  }
  if (open_.empty()) names_.assign(inputs_.size(), {});
}

const StatedShape* OpenSizes::stated_shape(std::size_t input) const {
  const auto is_name = [&](const InputKey& key) {
    return any_of(inputs_, [&](const FileInput& each) { return key == InputKey(each.name); });
  };
  for (const auto& item : options_.shapes) {
    const InputKey& key = item.first;
    if (key == InputKey(inputs_[input].name) || key == InputKey(static_cast<std::int64_t>(input)) ||
        (key == InputKey(std::to_string(input)) && !is_name(key))) {
      return &item.second;
    }
  }
  return nullptr;
}

void OpenSizes::name_stated_axes(std::size_t input, const StatedShape& stated) {
  const FileInput& file = inputs_[input];
  for (std::size_t axis = 0; axis < stated.size(); ++axis) {
    const std::string own = file.shape && axis < file.shape->size() ? (*file.shape)[axis].name : "";
    const bool is_taken = ranges_.contains(own) && !ranges_[own].has_sizes_of(stated[axis]);
    StatedAxis range = stated[axis];
    if (range.name.empty()) {
      range.name = own.empty() || is_taken ? fmt::format("{}_{}", file.name, axis) : own;
    }
    if (!own.empty()) ranges_.emplace(own, range);
    // The common rules refuse two ranges for one of the user's names, so each axis keeps its own.
    names_[input].push_back(fmt::format("{} {}", input, axis));
    ranges_[names_[input].back()] = range;
  }
}

void OpenSizes::name_open_axes(std::size_t input) {
  const std::vector<FileAxis>& axes = *inputs_[input].shape;
  const std::int64_t limit = default_limit(
      std::count_if(axes.begin(), axes.end(), [](const FileAxis& axis) { return !axis.size; }));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const FileAxis& axis = axes[i];
    const std::string name =
        axis.size || axis.name.empty() ? fmt::format("{}_{}", inputs_[input].name, i) : axis.name;
    names_[input].push_back(name);
    if (axis.size) {
      ranges_[name] = {*axis.size, *axis.size};
    } else if (ranges_.emplace(name, StatedAxis{1, limit, 1, i == 0 ? 1 : 256, name}).second) {
      open_.insert(name);
    } else if (open_.contains(name)) {
      ranges_[name].max = std::min(ranges_[name].max, limit);
    }
  }
}

Values OpenSizes::declare(Graph& graph) {
  ImportOptions options = options_;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (names_[i].empty()) continue;
    const StatedShape shape =
        map(names_[i], [&](const std::string& name) { return ranges_[name]; });
    const StatedShape* stated = stated_shape(i);
    if (stated == nullptr) options.shapes.emplace_back(inputs_[i].name, shape);
    for (std::size_t k = 0; k < options_.shapes.size(); ++k) {
      if (&options_.shapes[k].second == stated) options.shapes[k].second = shape;
    }
  }
  Values values = declare_inputs(graph, inputs_, options);
  sizes_.clear();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    for (std::size_t axis = 0; axis < names_[i].size(); ++axis) {
      sizes_[names_[i][axis]] = graph.type(values[i]).shape[axis];
    }
  }
  has_changed_ = false;
  return values;
}

void OpenSizes::narrow(const Dim& margin, const Graph& graph) {
  const Ints ids = margin.symbols();
  if (ids.empty() || !all_equal(ids, ids[0])) return;
  for (const std::string& name : open_) {
    if (sizes_[name].symbols() != Ints{ids[0]}) continue;
    Bindings bindings(graph.symbols.size());
    const auto holds = [&](std::int64_t size) {
      bindings[ids[0]] = size;
      return margin.at(bindings) >= 0;
    };
    StatedAxis range = ranges_[name];
    while (range.min <= range.max && !holds(range.min)) ++range.min;
    if (range.min > range.max) return;
    while (!holds(range.max)) --range.max;
    // The tuned size moves only with the ends, so that importing again comes to an end.
    const bool has_narrowed = !range.has_sizes_of(ranges_[name]);
    const std::int64_t tuned = range.opt.value();
    range.opt = std::clamp(tuned, range.min, range.max);
    ranges_[name] = range;
    has_changed_ = has_changed_ || has_narrowed;
    if (range.opt != tuned) throw ImportAgain();
  }
}

void OpenSizes::join(const Dim& a, const Dim& b) {
  const auto name_of = [&](const Dim& size) {
    const auto found = std::find_if(sizes_.begin(), sizes_.end(),
                                    [&](const auto& item) { return item.second == size; });
    return size.is_static() || found == sizes_.end() ? "" : found->first;
  };
  std::string leader = name_of(a);
  std::string follower = name_of(b);
  if (!open_.contains(follower)) std::swap(leader, follower);
  if (leader.empty() || !open_.contains(follower)) return;
  if (open_.contains(leader)) {
    StatedAxis& range = ranges_[leader];
    range.min = std::clamp(ranges_[follower].min, range.min, range.max);
    range.max = std::clamp(ranges_[follower].max, range.min, range.max);
    range.opt = std::clamp(range.opt.value(), range.min, range.max);
  }
  open_.erase(follower);
  for (std::vector<std::string>& names : names_) {
    std::replace(names.begin(), names.end(), follower, leader);
  }
  throw ImportAgain();
}

std::string OpenSizes::text() const {
  const auto describe = [&](const std::string& name) {
    return fmt::format("{}={}..{}", name, ranges_.at(name).min, ranges_.at(name).max);
  };
  return fmt::format("{}", fmt::join(map(open_, describe), ", "));
}

}  // namespace tensorkiln::frontends::onnx
