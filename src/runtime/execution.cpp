#include "runtime/execution.h"

#include <new>

namespace tensorkiln {
namespace {

struct AddressRange {
  std::intptr_t begin;
  std::intptr_t end;
};

AddressRange addresses(const TensorView& tensor) {
  const auto start = reinterpret_cast<std::intptr_t>(tensor.data);
  if (contains(tensor.shape, 0)) return {start, start};
  AddressRange range{start, start + bytes_of(tensor.dtype)};
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const std::int64_t reach =
        (tensor.shape[axis] - 1) * tensor.strides[axis] * bytes_of(tensor.dtype);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool may_overlap(const TensorView& a, const TensorView& b) {
  const AddressRange x = addresses(a);
  const AddressRange y = addresses(b);
  return a.device == b.device && x.begin < y.end && y.begin < x.end;
}

/// False if each axis steps over all that the finer ones cover, as in any slice or transpose.
bool overlaps_itself(const TensorView& tensor) {
  if (is_dense(tensor.shape, tensor.strides)) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] > 1)
      axes.emplace_back(std::abs(tensor.strides[axis]), tensor.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  std::int64_t covered = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= covered) return true;
    covered += (size - 1) * stride;
  }
  return false;
}

/// Such as "[1..32, 3, 224, 224]".
std::string allowed_shape(const Shape& shape) {
  const auto axes = map(shape, [](const Dim& dim) {
    if (dim.is_static()) return dim.text();
    std::int64_t step = 1;
    std::int64_t offset = 0;
    const std::string range = fmt::format("{}..{}", dim.bounds().min, dim.bounds().max);
    const bool has_steps = dim.linear_in(step, offset) != nullptr && step != 1;
    return has_steps ? fmt::format("{} in steps of {}", range, step) : range;
  });
  return fmt::format("[{}]", fmt::join(axes, ", "));
}

}  // namespace

Execution::Execution(std::shared_ptr<const CompiledModel> model)
    : model_(std::move(model)),
      program_(*model_->built().programs.front()),
      executor_(program_.executor()),
      sequencer_(*model_, *executor_),
      alignment_(program_.alignment()),
      input_count_(static_cast<int>(model_->inputs().size())) {
  const Graph& graph = model_->graph();
  for (const Port& input : graph.inputs()) {
    slots_.push_back({fmt::format("input '{}'", input.name), graph.type(input.value)});
  }
  for (const Port& output : graph.outputs) {
    slots_.push_back({fmt::format("output '{}'", output.name), graph.type(output.value),
                      output.overwrites, model_->is_open(std::ssize(slots_) - input_count_)});
  }
}

int Execution::port(std::string_view name) const {
  std::vector<std::string_view> names;
  int port = 0;
  for (const auto* ports : {&model_->graph().inputs(), &model_->graph().outputs}) {
    for (const Port& candidate : *ports) {
      if (candidate.overwrites < 0 && candidate.name == name) return port;
      if (candidate.overwrites < 0) names.push_back(candidate.name);
      ++port;
    }
  }
  fail<InputError>("there is no input or output named '{}'; the names are {}", name,
                   fmt::join(names, ", "));
}

void Execution::bind(int port, const TensorView& tensor) {
  Slot& slot = slots_.at(port);
  TK_REQUIRE(InputError, tensor.dtype == slot.type.dtype, "{}: expected type {}, got {}",
             slot.label, slot.type.dtype, tensor.dtype);
  TK_REQUIRE(InputError, tensor.shape.size() == slot.type.shape.size(),
             "{}: expected shape {}, got {}", slot.label, allowed_shape(slot.type.shape),
             tensor.shape);
  TK_REQUIRE(InputError, tensor.strides.empty() || tensor.strides.size() == tensor.shape.size(),
             "{}: expected {} strides, got {}", slot.label, tensor.shape.size(),
             tensor.strides.size());
  TK_REQUIRE(InputError, tensor.device == model_->device() || tensor.device == Device{},
             "{}: expected device {}, got {}", slot.label, to_string(model_->device()),
             to_string(tensor.device));
  TK_REQUIRE(InputError, tensor.data != nullptr || contains(tensor.shape, 0),
             "{}: its data is a null pointer", slot.label);
  TK_REQUIRE(InputError, reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.dtype) == 0,
             "{}: its data is not aligned for {}", slot.label, tensor.dtype);
  if (port < input_count_) found_shapes_hold_ = false;
  ports_lie_apart_ = false;
  slot.tensor = tensor;
  if (tensor.strides.empty()) slot.tensor->strides = dense_strides(tensor.shape);
}

Bindings Execution::solve_symbols() const {
  Bindings bindings(model_->graph().symbols.size(), kUnbound);
  for (int port = 0; port < input_count_; ++port) {
    const Slot& slot = slots_[port];
    TK_REQUIRE(InputError, slot.tensor, "{} is not bound", slot.label);
    for (std::size_t axis = 0; axis < slot.type.shape.size(); ++axis) {
      const std::int64_t size = slot.tensor->shape[axis];
      const Dim& dim = slot.type.shape[axis];
      std::int64_t scale = 1;
      std::int64_t offset = 0;
      const Symbol* symbol = dim.linear_in(scale, offset);
      const Dim::Bounds bounds = dim.bounds();
      TK_REQUIRE(InputError,
                 size >= bounds.min && size <= bounds.max &&
                     (symbol == nullptr || (size - offset) % scale == 0),
                 "{}: expected shape {}, got {}", slot.label, allowed_shape(slot.type.shape),
                 slot.tensor->shape);
      if (symbol != nullptr && bindings[symbol->id] == kUnbound) {
        bindings[symbol->id] = (size - offset) / scale;
      }
    }
  }
  for (int port = 0; port < input_count_; ++port) check_shape(slots_[port], bindings);
  return bindings;
}

void Execution::check_shape(const Slot& slot, const Bindings& bindings) const {
  TK_REQUIRE(InputError, slot.tensor, "{} is not bound", slot.label);
  const Ints& sizes = slot.tensor->shape;
  const bool fits =
      std::equal(sizes.begin(), sizes.end(), slot.type.shape.begin(),
                 [&](std::int64_t size, const Dim& dim) { return size == dim.at(bindings); });
  TK_REQUIRE(InputError, fits, "{}: expected shape {}{}, got {}", slot.label,
             sizes_at(slot.type.shape, bindings),
             is_static(slot.type.shape) ? "" : " to agree with the inputs", sizes);
}

Ints Execution::shape(int port) const {
  const Slot& slot = slots_.at(port);
  if (is_static(slot.type.shape)) return static_sizes(slot.type.shape);
  if (found_shapes_hold_ && slot.found_shape) return *slot.found_shape;
  const Bindings bindings = solve_symbols();
  return map(slot.type.shape, [&](const Dim& size) {
    return size.is_bound(bindings) ? size.at(bindings) : size.bounds().max;
  });
}

bool Execution::find_ports_apart() const {
  std::vector<AddressRange> ranges;
  for (const Slot& slot : slots_) {
    if (slot.tensor) ranges.push_back(addresses(*slot.tensor));
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  const auto collide = [](const AddressRange& a, const AddressRange& b) { return b.begin < a.end; };
  return std::ranges::adjacent_find(ranges, collide) == ranges.end();
}

bool Execution::needs_staging(int port, const TensorView& tensor) const {
  if (tensor.device != model_->device() || !is_dense(tensor.shape, tensor.strides) ||
      reinterpret_cast<std::intptr_t>(tensor.data) % alignment_ != 0) {
    return true;
  }
  // An output must not be written while something in the same memory may still be read.
  if (port < input_count_ || ports_lie_apart_) return false;
  for (int other = 0; other < std::ssize(slots_); ++other) {
    const std::optional<TensorView>& bound = slots_[other].tensor;
    if (other != port && bound && may_overlap(tensor, *bound)) return true;
  }
  return false;
}

TensorView Execution::stage(Slot& slot) {
  const TensorView& tensor = slot.tensor.value();
  const std::int64_t bytes = product(tensor.shape) * bytes_of(tensor.dtype);
  if (bytes > slot.staging_bytes) {
    slot.staging.reset();  // First, so that the two never exist together.
    slot.staging_bytes = 0;
    slot.staging = executor_->allocate(bytes);
    slot.staging_bytes = bytes;
  }
  return {slot.staging.get(), tensor.dtype, tensor.shape, dense_strides(tensor.shape),
          model_->device()};
}

void Execution::check_outputs(const Bindings& bindings, bool has_allocator) {
  for (int port = input_count_; port < std::ssize(slots_); ++port) {
    Slot& slot = slots_[port];
    if (slot.overwrites >= 0) slot.tensor = slots_[slot.overwrites].tensor;
    if (slot.is_open) {
      slot.found_shape.reset();
      if (has_allocator) slot.tensor.reset();
      TK_REQUIRE(InputError, has_allocator || slot.tensor, "{} is not bound", slot.label);
      continue;
    }
    check_shape(slot, bindings);
    for (int input = 0; slot.overwrites >= 0 && input < input_count_; ++input) {
      TK_REQUIRE(InputError,
                 input == slot.overwrites || !may_overlap(*slot.tensor, *slots_[input].tensor),
                 "{} is written, so it must not share memory with {}",
                 slots_[slot.overwrites].label, slots_[input].label);
    }
    TK_REQUIRE(InputError, !overlaps_itself(slot.tensor.value()),
               "{} is written, but its elements share memory: shape {}, strides {}",
               slots_[slot.overwrites >= 0 ? slot.overwrites : port].label, slot.tensor->shape,
               slot.tensor->strides);
  }
}

TensorView Execution::readable(int port, void* stream) {
  const TensorView& tensor = slots_[port].tensor.value();
  if (contains(tensor.shape, 0) || !needs_staging(port, tensor)) return tensor;
  TensorView staged = stage(slots_[port]);
  executor_->copy(tensor, staged, stream);
  return staged;
}

void Execution::run_stretch(const Bindings& bindings, void* stream) {
  if (assumed_ != bindings) {
    sequencer_.check_assumptions(model_->routines().main, bindings);
    assumed_ = bindings;
  }
  std::vector<void*> ports(slots_.size());
  std::vector<std::pair<TensorView, const TensorView*>> results;
  for (int port = 0; port < std::ssize(slots_); ++port) {
    const TensorView& tensor = slots_[port].tensor.value();
    if (contains(tensor.shape, 0) || !needs_staging(port, tensor)) {
      ports[port] = tensor.data;
    } else if (port < input_count_) {
      ports[port] = readable(port, stream).data;
    } else {
      ports[port] = results.emplace_back(stage(slots_[port]), &tensor).first.data;
    }
  }
  executor_->run(program_, bindings, ports, stream);
  for (const auto& [staged, tensor] : results) executor_->copy(staged, *tensor, stream);
}

void Execution::run_stages(const Bindings& bindings, const Allocator& allocator, void* stream) {
  const auto output = [&](std::size_t index, const Ints& sizes) -> TensorView {
    const int port = input_count_ + static_cast<int>(index);
    Slot& slot = slots_[port];
    if (!slot.is_open) return slot.tensor.value();
    if (!slot.tensor) bind(port, allocator(port, sizes));
    TK_REQUIRE(InputError, is_dense(slot.tensor->shape, slot.tensor->strides),
               "{} must be dense, because its size depends on data", slot.label);
    TK_REQUIRE(InputError, product(sizes) <= product(slot.tensor->shape),
               "{}: the result's shape is {}, which does not fit the {} that is bound", slot.label,
               sizes, slot.tensor->shape);
    slot.found_shape = sizes;
    return {slot.tensor->data, slot.type.dtype, sizes, dense_strides(sizes), slot.tensor->device};
  };
  const auto destination = [&](std::size_t index, const Ints& sizes) -> std::optional<Held> {
    const TensorView tensor = output(index, sizes);
    if (needs_staging(input_count_ + static_cast<int>(index), tensor)) return std::nullopt;
    return Held{{tensor.data, tensor.dtype, sizes, dense_strides(sizes), tensor.device}};
  };

  std::vector<Held> inputs(input_count_);
  for (int port = 0; port < input_count_; ++port) inputs[port].view = readable(port, stream);
  std::vector<Held> results = sequencer_.run(inputs, bindings, destination, stream);
  // A result may be an input's own memory, which another result is about to overwrite.
  for (Held& result : results) {
    if (any_of(inputs, [&](const Held& input) { return may_overlap(result.view, input.view); })) {
      result = sequencer_.copy_of(result);
    }
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    const TensorView& result = results[index].view;
    const TensorView tensor = output(index, result.shape);
    if (tensor.data != result.data && !contains(result.shape, 0)) {
      executor_->copy(result, tensor, stream);
    }
  }
}

void Execution::run(void* stream, const Allocator& allocator) {
  const Bindings bindings = solve_symbols();
  check_outputs(bindings, allocator != nullptr);
  found_shapes_hold_ = true;
  // For a few, comparing every pair is quicker.
  constexpr std::size_t kFewPorts = 16;
  ports_lie_apart_ = slots_.size() > kFewPorts && find_ports_apart();
  executor_->begin(stream);
  try {
    if (model_->routines().is_one_stretch) {
      run_stretch(bindings, stream);
    } else {
      run_stages(bindings, allocator, stream);
    }
  } catch (const std::bad_alloc&) {
    executor_->end(stream);
    fail<DeviceError>("out of host memory");
  } catch (...) {
    executor_->end(stream);  // What was queued still uses the scratch memory.
    throw;
  }
  executor_->end(stream);
}

}  // namespace tensorkiln
