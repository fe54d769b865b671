#include "runtime/sequencer.h"

#include <bit>
#include <charconv>

#include "ops/control.h"
#include "support/progress.h"

namespace tensorkiln {
namespace {

/// What TensorRT asks of every tensor.
constexpr std::int64_t kDelegateAlignment = 256;

constexpr const char* kTripsVariable = "TENSORKILN_MAX_LOOP_TRIPS";

/// For all the loops of one call together, so that nesting them does not multiply it.
std::int64_t most_loop_trips() {
  const std::string text = environment_variable(kTripsVariable);
  if (text.empty()) return 1'000'000;
  std::int64_t trips = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), trips);
  TK_REQUIRE(InputError, error == std::errc() && end == text.data() + text.size() && trips > 0,
             "{} must be a positive whole number; got '{}'", kTripsVariable, text);
  return trips;
}

/// Gives each symbol of the type that has no value the one that the sizes imply, and checks the
/// rest.
void unify(const Type& type, const TensorView& tensor, Bindings& bindings) {
  const Ints& sizes = tensor.shape;
  TK_REQUIRE(InputError, tensor.dtype == type.dtype && std::ssize(sizes) == type.rank(),
             "expected {}, got {}{}: a value's type and number of axes are fixed in an engine, and "
             "cannot depend on data",
             type.text(), tensor.dtype, sizes);
  for (int axis = 0; axis < type.rank(); ++axis) {
    std::int64_t scale = 1;
    std::int64_t offset = 0;
    const Symbol* symbol = type.shape[axis].linear_in(scale, offset);
    if (symbol == nullptr || bindings[symbol->id] != kUnbound) continue;
    const Dim::Bounds bounds = type.shape[axis].bounds();
    TK_REQUIRE(InputError, sizes[axis] >= bounds.min && sizes[axis] <= bounds.max,
               "a size that depends on data is {}, outside the range {}..{} that the engine allows",
               sizes[axis], bounds.min, bounds.max);
    bindings[symbol->id] = (sizes[axis] - offset) / scale;
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Dim& size = type.shape[axis];
    TK_REQUIRE(InputError, size.is_bound(bindings) && size.at(bindings) == sizes[axis],
               "a size that depends on data is {}, where the model needs {}", sizes[axis],
               size.is_bound(bindings) ? Dim(size.at(bindings)) : size);
  }
}

/// `count` places of a dense tensor along axis 0, or with no count, one place without that axis.
Held slice_of(Held whole, std::int64_t first, std::optional<std::int64_t> count = {}) {
  TensorView& view = whole.view;
  view.data = static_cast<std::byte*>(view.data) + first * view.strides[0] * bytes_of(view.dtype);
  if (count) {
    view.shape[0] = *count;
  } else {
    view.shape.erase(view.shape.begin());
    view.strides.erase(view.strides.begin());
  }
  return whole;
}

Ints with_count(std::int64_t count, Ints sizes) {
  sizes.insert(sizes.begin(), count);
  return sizes;
}

/// An error that already names its line.
struct PlacedError : InputError {
  using InputError::InputError;
};

}  // namespace

struct Sequencer::Frame {
  const Routine& routine;
  Bindings bindings;
  const Destination& destination;
  std::vector<Held> values;
};

Sequencer::Sequencer(const CompiledModel& model, Executor& executor)
    : model_(model),
      built_(model.built()),
      executor_(executor),
      alignment_(model.routines().delegate ? kDelegateAlignment
                                           : built_.programs.front()->alignment()),
      most_trips_(most_loop_trips()) {}

std::vector<Held> Sequencer::run(std::vector<Held> inputs, const Bindings& bindings,
                                 const Destination& destination, void* stream) {
  stream_ = stream;
  trips_ = 0;
  return run(model_.routines().main, std::move(inputs), bindings, destination);
}

std::vector<Held> Sequencer::run(const Routine& routine, std::vector<Held> inputs,
                                 Bindings bindings, const Destination& destination) {
  Frame frame{routine, std::move(bindings), destination, std::vector<Held>(routine.types.size())};
  const auto keep = [&](const Values& values, std::vector<Held> tensors, bool may_give_sizes) {
    TK_REQUIRE(InputError, tensors.size() == values.size(), "expected {} tensors, got {}",
               values.size(), tensors.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (may_give_sizes) unify(routine.types[values[i].id], tensors[i].view, frame.bindings);
      frame.values[values[i].id] = usable(std::move(tensors[i]));
    }
  };
  const auto read_all = [&](const Values& values) {
    return map(values, [&](Value value) { return frame.values[value.id]; });
  };

  for (const auto& [value, index] : routine.constants) {
    frame.values[value.id] = built_.constants[index];
  }
  keep(routine.inputs, std::move(inputs), true);
  check_assumptions(routine, frame.bindings);
  for (const Stage& stage : routine.stages) {
    if (!stage.barrier) {
      keep(stage.outputs, run_stretch(stage, read_all(stage.inputs), frame), false);
    } else {
      try {
        keep(stage.outputs, run_barrier(stage, read_all(stage.inputs), frame), true);
      } catch (const PlacedError&) {
        throw;
      } catch (const InputError& error) {
        fail<PlacedError>("{}{}", error.what(),
                          place_of(stage.origins.empty() ? -1 : stage.origins[0]));
      }
      check_assumptions(routine, frame.bindings);
    }
    for (const Value value : stage.finished) frame.values[value.id] = {};
  }
  return read_all(routine.outputs);
}

std::vector<Held> Sequencer::run_stretch(const Stage& stage, const std::vector<Held>& inputs,
                                         Frame& frame) {
  std::vector<Held> outputs = place_outputs(stage, frame);
  std::vector<void*> ports = map(inputs, [](const Held& input) { return input.view.data; });
  for (const Held& output : outputs) ports.push_back(output.view.data);
  // Sizes that it does not depend on must not make it specialise again.
  Bindings own = model_.routines().plans[stage.plan].tuned;
  for (const std::int64_t id : stage.symbols) own[id] = frame.bindings[id];
  executor_.run(*built_.programs[stage.plan], own, ports, stream_);
  return outputs;
}

std::vector<Held> Sequencer::place_outputs(const Stage& stage, const Frame& frame) {
  const Values& results = frame.routine.outputs;
  return map(stage.outputs, [&](Value value) {
    const Type& type = frame.routine.types[value.id];
    const Ints sizes = sizes_at(type.shape, frame.bindings);
    const std::size_t index = std::find(results.begin(), results.end(), value) - results.begin();
    const std::optional<Held> wanted = index < results.size() && frame.destination
                                           ? frame.destination(index, sizes)
                                           : std::nullopt;
    const bool fits =
        wanted && reinterpret_cast<std::intptr_t>(wanted->view.data) % alignment_ == 0;
    return fits ? *wanted : allocate(type.dtype, sizes);
  });
}

std::vector<Held> Sequencer::run_barrier(const Stage& stage, std::vector<Held> inputs,
                                         Frame& frame) {
  const Op& op = stage.barrier.value();
  if (op.is<ops::Measure>()) {
    return {{{nullptr, DType::uint8, {read<std::int64_t>(inputs[0]), 0}, {0, 0}, model_.device()}}};
  }
  if (op.is<ops::Loop>()) return run_loop(stage, std::move(inputs), frame);
  if (op.is<ops::If>()) {
    const bool holds = read<std::uint8_t>(inputs[0]) != 0;
    const auto border = inputs.begin() + 1 + std::ssize(stage.bodies[0].inputs);
    return holds ? run(stage.bodies[0], {inputs.begin() + 1, border}, frame.bindings, {})
                 : run(stage.bodies[1], {border, inputs.end()}, frame.bindings, {});
  }
  const auto& external = built_.externals[stage.external];
  if (const auto* program = std::get_if<ForeignProgram>(&external)) {
    return (*program)(inputs, stream_);
  }
  std::vector<Held> outputs = place_outputs(stage, frame);
  const auto view_of = [](const Held& tensor) { return tensor.view; };
  std::get<CustomKernel>(external)(map(inputs, view_of), map(outputs, view_of), stream_);
  return outputs;
}

std::vector<Held> Sequencer::run_loop(const Stage& stage, std::vector<Held> inputs,
                                      const Frame& frame) {
  const ops::Loop& loop = *stage.barrier->as<ops::Loop>();
  const std::int64_t trips = loop.trips.at(frame.bindings);
  if (!loop.conditional) expect_trips(trips);
  std::vector<Held> stacks(loop.results.size() - loop.carried);
  std::int64_t place = 0;
  const auto slot = [&](Held& stack, DType dtype, const Ints& sizes) {
    if (stack.view.shape.empty()) {
      stack = allocate(dtype, with_count(loop.conditional ? 16 : trips, sizes));
    } else if (place == stack.view.shape[0]) {
      const Held larger = allocate(dtype, with_count(2 * place, slice_of(stack, 0).view.shape));
      copy(stack.view, slice_of(larger, 0, place).view);
      stack = larger;
    }
    Held slice = slice_of(stack, place);
    TK_REQUIRE(InputError, slice.view.shape == sizes, "a loop stacks values of shapes {} and {}",
               slice.view.shape, sizes);
    return slice;
  };
  // The body writes straight into a stack, unless that may move or the value goes round again.
  const Destination destination = [&](std::size_t index, const Ints& sizes) -> std::optional<Held> {
    if (static_cast<std::int64_t>(index) < loop.carried || loop.conditional) return std::nullopt;
    return slot(stacks[index - loop.carried], loop.results[index].dtype, sizes);
  };

  std::int64_t trip = 0;
  for (; loop.conditional ? read<std::uint8_t>(inputs[0]) != 0 : trip < trips; ++trip) {
    expect_trips(1);
    ++trips_;
    poll_interrupt();
    TK_REQUIRE(InputError, stacks.empty() || trip < loop.results.back().shape[0].bounds().max,
               "a loop stacks more than the {} values that the engine allows", trip);
    place = loop.reverse ? trips - 1 - trip : trip;
    std::vector<Held> arguments = inputs;
    for (std::int64_t i = loop.carried; i < loop.carried + loop.sliced; ++i) {
      arguments[i] = slice_of(inputs[i], place);
    }
    const std::vector<Held> results =
        run(stage.bodies[0], std::move(arguments), frame.bindings, destination);
    std::copy_n(results.begin(), loop.carried, inputs.begin());
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const TensorView& result = results[loop.carried + i].view;
      copy(result, slot(stacks[i], result.dtype, result.shape).view);
    }
  }

  inputs.resize(loop.carried);
  for (const Held& stack : stacks) {
    const Type& type = loop.results[inputs.size()];
    const auto if_never_run = [&](const Dim& size) {
      return size.is_bound(frame.bindings) ? size.at(frame.bindings) : size.bounds().min;
    };
    inputs.push_back(trip > 0 ? slice_of(stack, 0, trip)
                              : allocate(type.dtype, map(type.shape, if_never_run)));
  }
  return inputs;
}

void Sequencer::expect_trips(std::int64_t count) const {
  TK_REQUIRE(InputError, count <= most_trips_ - trips_,
             "the loops of one call may make {} trips, and this one needs more; if it does end, "
             "raise the limit with {}",
             most_trips_, kTripsVariable);
}

void Sequencer::check_assumptions(const Routine& routine, const Bindings& bindings) const {
  for (const Assumption& each : routine.assumptions) {
    TK_REQUIRE(PlacedError, !each.margin.is_bound(bindings) || each.margin.at(bindings) >= 0,
               "the model needs {}{}", each.text, place_of(each.origin));
  }
}

std::string Sequencer::place_of(std::int64_t origin) const {
  if (origin < 0) return "";
  const Origin& call = model_.graph().origins[origin];
  return fmt::format("\n  {} at {}", call.call, call.place());
}

Held Sequencer::allocate(DType dtype, const Ints& sizes) {
  const std::int64_t bytes = product(sizes) * bytes_of(dtype);
  const auto is_free = [](const Block& block) { return block.memory.use_count() == 1; };
  // The blocks ascend in size, so this is the tightest fit.
  auto block = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& candidate) {
    return candidate.bytes >= bytes && is_free(candidate);
  });
  if (block == blocks_.end()) {
    // One that is too small makes way, so that growing sizes do not add blocks for ever.
    const auto smaller = std::find_if(blocks_.rbegin(), blocks_.rend(), is_free);
    if (smaller != blocks_.rend()) blocks_.erase(std::next(smaller).base());
    const auto step = static_cast<std::int64_t>(std::bit_floor(std::uint64_t(bytes) | 2048) / 8);
    const std::int64_t rounded = round_up(std::max<std::int64_t>(bytes, 1), step);
    block = std::find_if(blocks_.begin(), blocks_.end(),
                         [&](const Block& other) { return other.bytes >= rounded; });
    block = blocks_.insert(block, {executor_.allocate(rounded), rounded});
  }
  return {{block->memory.get(), dtype, sizes, dense_strides(sizes), model_.device()},
          block->memory};
}

Held Sequencer::copy_of(const Held& tensor) {
  Held result = allocate(tensor.view.dtype, tensor.view.shape);
  copy(tensor.view, result.view);
  return result;
}

Held Sequencer::usable(Held tensor) {
  TensorView& view = tensor.view;
  if (view.device != model_.device() || !is_dense(view.shape, view.strides) ||
      reinterpret_cast<std::intptr_t>(view.data) % alignment_ != 0) {
    return copy_of(tensor);
  }
  view.strides = dense_strides(view.shape);
  return tensor;
}

void Sequencer::copy(const TensorView& from, const TensorView& to) {
  if (from.data != to.data && !contains(from.shape, 0)) executor_.copy(from, to, stream_);
}

template <class T>
T Sequencer::read(const Held& scalar) {
  T value{};
  executor_.copy(scalar.view, {&value, scalar.view.dtype, {}, {}, {}}, stream_);
  executor_.wait(stream_);  // Raises a bad index now, before anything is decided by what it read.
  return value;
}

}  // namespace tensorkiln
