// Settles the type of each input of a model file, from what the file and the user say.

#include <charconv>

#include "frontends/common/model_file.h"

namespace tensorkiln::frontends {
namespace {

std::size_t position_of(const InputKey& key, const std::vector<std::string>& names,
                        std::string_view setting) {
  const auto* name = std::get_if<std::string>(&key);
  std::int64_t position = name == nullptr ? std::get<std::int64_t>(key) : -1;
  if (name != nullptr) {
    const auto found = std::find(names.begin(), names.end(), *name);
    if (found != names.end()) return found - names.begin();
    const char* end = name->data() + name->size();
    if (std::from_chars(name->data(), end, position).ptr != end) position = -1;
  }
  TK_REQUIRE(InputError, position >= 0 && position < std::ssize(names),
             "{} must name one of the inputs '{}'; got {}", setting, fmt::join(names, "', '"),
             name != nullptr ? fmt::format("'{}'", *name) : fmt::format("position {}", position));
  return position;
}

template <class T>
std::vector<const T*> by_position(const ByInput<T>& given, const std::vector<std::string>& names,
                                  std::string_view setting) {
  std::vector<const T*> result(names.size());
  for (const auto& item : given) {
    const std::size_t position = position_of(item.first, names, setting);
    TK_REQUIRE(InputError, result[position] == nullptr, "{} names the input '{}' twice", setting,
               names[position]);
    result[position] = &item.second;
  }
  return result;
}

/// Everything that is said of one axis.
struct Axis {
  std::size_t input;
  std::size_t index;
  std::string label;
  FileAxis file;
  std::optional<StatedAxis> stated;
  std::optional<std::int64_t> example;
  std::optional<Dim> size = {};
};

class Declaration {
 public:
  Declaration(Graph& graph, const std::vector<FileInput>& inputs, const ImportOptions& options)
      : graph_(graph),
        inputs_(inputs),
        options_(options),
        names_(map(inputs, [](const FileInput& input) { return input.name; })),
        shapes_(by_position(options.shapes, names_, "shapes")),
        types_(by_position(options.types, names_, "types")),
        examples_(by_position(options.examples, names_, "an example")) {}

  Values declare() {
    for (std::size_t i = 0; i < inputs_.size(); ++i) collect_axes(i);
    if (options_.max_batch) state_batch_range();
    for (Axis& axis : axes_) {
      if (axis.stated) settle_stated(axis);
    }
    std::vector<Shape> shapes(inputs_.size());
    for (Axis& axis : axes_) {
      if (!axis.stated) settle_unstated(axis);
      shapes[axis.input].push_back(*axis.size);
    }
    Values values;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      values.push_back(graph_.add_input(names_[i], {dtype_of(i), shapes[i]}));
    }
    return values;
  }

 private:
  DType dtype_of(std::size_t i) const {
    const FileInput& input = inputs_[i];
    const DType dtype = types_[i] != nullptr      ? *types_[i]
                        : examples_[i] != nullptr ? examples_[i]->dtype
                                                  : input.dtype;
    TK_REQUIRE(InputError, input.is_hint || dtype == input.dtype,
               "the input '{}' has the type {}; got {}", input.name, input.dtype, dtype);
    return dtype;
  }

  void collect_axes(std::size_t i) {
    const FileInput& input = inputs_[i];
    const StatedShape* stated = shapes_[i];
    const Type* example = examples_[i];
    TK_REQUIRE(InputError, example != nullptr || options_.examples.empty(),
               "the input '{}' has no example; the inputs are '{}'", input.name,
               fmt::join(names_, "', '"));
    const bool is_given = stated != nullptr || example != nullptr;
    const bool file_counts = input.shape && !(input.is_hint && is_given);
    TK_REQUIRE(InputError, is_given || file_counts,
               "the file does not state the shape of the input '{0}'; give an example, or a shape "
               "such as {0}=1..8,3,224,224",
               input.name);
    const std::size_t rank = file_counts          ? input.shape->size()
                             : example != nullptr ? example->shape.size()
                                                  : stated->size();
    TK_REQUIRE(InputError, stated == nullptr || stated->size() == rank,
               "the shape of '{}' must have {} axes; got {}", input.name, rank, stated->size());
    TK_REQUIRE(InputError, example == nullptr || example->shape.size() == rank,
               "the example of '{}' must have {} axes; got {}", input.name, rank, example->text());
    for (std::size_t k = 0; k < rank; ++k) {
      Axis axis{i, k, fmt::format("axis {} of '{}'", k, input.name), {}, {}, {}};
      if (file_counts) axis.file = (*input.shape)[k];
      if (axis.file.name == "?") axis.file.name.clear();  // Some exporters' word for unknown.
      if (stated != nullptr) axis.stated = (*stated)[k];
      if (example != nullptr) axis.example = example->shape[k].value();
      axes_.push_back(std::move(axis));
    }
  }

  /// The first input's axis 0 is the batch, and so is any other's that has its size.
  void state_batch_range() {
    const auto size_of = [](const Axis& axis) {
      return axis.example ? axis.example : axis.file.size;
    };
    if (axes_.empty() || axes_[0].stated) return;
    const std::optional<std::int64_t> batch = size_of(axes_[0]);
    const std::int64_t most = std::max(*options_.max_batch, batch.value_or(1));
    if (most > *options_.max_batch) {
      options_.log(LogLevel::info, "The largest batch is raised from {} to the input's {}",
                   *options_.max_batch, most);
    }
    for (Axis& axis : axes_) {
      if (axis.index != 0 || axis.stated || size_of(axis) != batch) continue;
      axis.stated = {1, most, 1, batch, "batch"};
      axis.file.size.reset();
    }
  }

  void settle_stated(Axis& axis) {
    const StatedAxis& stated = *axis.stated;
    TK_REQUIRE(InputError, !axis.example || stated.allows(*axis.example),
               "{} is stated as {}; its example has {}", axis.label, stated.text(), *axis.example);
    TK_REQUIRE(InputError, !axis.file.size || (!stated.varies() && stated.min == axis.file.size),
               "{} is stated as {}; the file fixes it at {}", axis.label, stated.text(),
               *axis.file.size);
    if (!stated.varies()) {
      axis.size = stated.min;
    } else if (const Axis* twin = find_twin(axis)) {
      TK_REQUIRE(InputError, twin->stated->has_sizes_of(stated),
                 "{} and {} have one name, and so must have one range; got {} and {}", twin->label,
                 axis.label, twin->stated->text(), stated.text());
      follow(axis, *twin);
    } else {
      axis.size = add_range(axis);
    }
  }

  void settle_unstated(Axis& axis) {
    if (axis.file.size) {
      TK_REQUIRE(InputError, !axis.example || axis.example == axis.file.size,
                 "the file fixes {} at {}; its example has {}", axis.label, *axis.file.size,
                 *axis.example);
      axis.size = *axis.file.size;
    } else if (const Axis* twin = find_twin(axis);
               twin != nullptr && twin->example == axis.example) {
      axis.size = twin->size;
    } else {
      TK_REQUIRE(InputError, axis.example,
                 "the file does not state the size of {}{}; give an example, or a shape such as {}",
                 axis.label, axis.file.name.empty() ? "" : fmt::format(" ({})", axis.file.name),
                 suggestion(axis.input));
      axis.size = *axis.example;
    }
  }

  static void follow(Axis& axis, const Axis& twin) {
    TK_REQUIRE(InputError, axis.example == twin.example,
               "{} and {} have one name, and so must have one size in the examples", twin.label,
               axis.label);
    axis.size = twin.size;
  }

  /// A stated axis, settled already, that this one equals.
  const Axis* find_twin(const Axis& axis) const {
    const std::string name = axis.stated ? axis.stated->name : "";
    for (const Axis& other : axes_) {
      if (!other.size || !other.stated || (axis.stated && !other.stated->varies())) continue;
      // Exporters reuse a name for unrelated axes, so the user's word outweighs the file's.
      const bool may_equal = name.empty() && axis.example == other.example &&
                             (!axis.stated || axis.stated->has_sizes_of(*other.stated));
      const bool named_alike = !axis.file.name.empty() && axis.file.name == other.file.name;
      const bool placed_alike =
          options_.join_alike_axes && axis.index == other.index && (axis.stated || axis.example);
      if ((!name.empty() && name == other.stated->name) ||
          (may_equal && (named_alike || placed_alike))) {
        return &other;
      }
    }
    return nullptr;
  }

  Dim add_range(const Axis& axis) {
    const StatedAxis& range = *axis.stated;
    std::string name = range.name.empty() ? axis.file.name : range.name;
    if (name.empty()) name = fmt::format("{}_{}", names_[axis.input], axis.index);
    // The symbol counts steps, so that what divides the step is known to divide the size.
    if (range.step != 1) name += "_steps";
    while (any_of(graph_.symbols, [&](const Symbol& symbol) { return symbol.name == name; })) {
      name += '_';
    }
    const std::int64_t opt = range.opt.value_or(axis.example.value_or(range.max));
    const Dim steps =
        graph_.add_symbol(name, range.min / range.step, range.max / range.step, opt / range.step);
    return steps * range.step + range.min % range.step;
  }

  std::string suggestion(std::size_t input) const {
    const auto axis_text = [](const FileAxis& axis) {
      return axis.size ? std::to_string(*axis.size) : "1..32";
    };
    return fmt::format("{}={}", names_[input],
                       fmt::join(map(*inputs_[input].shape, axis_text), ","));
  }

  Graph& graph_;
  const std::vector<FileInput>& inputs_;
  const ImportOptions& options_;
  std::vector<std::string> names_;
  std::vector<const StatedShape*> shapes_;
  std::vector<const DType*> types_;
  std::vector<const Type*> examples_;
  std::vector<Axis> axes_;
};

}  // namespace

Values declare_inputs(Graph& graph, const std::vector<FileInput>& inputs,
                      const ImportOptions& options) {
  return Declaration(graph, inputs, options).declare();
}

}  // namespace tensorkiln::frontends
