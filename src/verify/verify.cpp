#include "verify/verify.h"

#include <set>

#include "compiler/compiler.h"
#include "ir/magnitudes.h"
#include "ir/replay.h"
#include "support/progress.h"
#include "verify/bindings.h"
#include "verify/blame.h"
#include "verify/difference.h"
#include "verify/source.h"
#include "verify/tolerance.h"

namespace tensorkiln::verification {
namespace {

constexpr double kMostlyNoise = 0.1;

Reference own_reference(const CompiledModel& engine, const Graph& source, const Tensors& inputs) {
  Reference reference{std::string(UnoptimisedModel::kName)};
  if (any_of(source.nodes(), [](const Node& node) { return node.op.is_barrier(); })) {
    Watched watched = watch(*compile_reference(source, engine), inputs);
    reference.values = std::move(watched.values);
    reference.outputs = std::move(watched.outputs);
  } else {
    std::multimap<Value, std::string> labels;
    for (const Label& label : source.labels) labels.emplace(label.value, label.name);
    const auto keep = [&](Value value, const Tensor& tensor) {
      for (auto [label, end] = labels.equal_range(value); label != end; ++label) {
        reference.values[label->second] = tensor;
      }
    };
    reference.outputs = replay(source, inputs, bind_inputs(source, inputs), keep);
  }
  reference.outputs.resize(engine.outputs().size());
  return reference;
}

class Comparison {
 public:
  /// `outputs` are those of an ordinary call, with nothing added to the engine's plan.
  Comparison(const CompiledModel& engine, const Graph& source, const Tensors& inputs,
             const Tensors& outputs, const Reference& reference)
      : engine_(engine),
        outputs_(outputs),
        reference_(reference),
        as_read_(reference.values),
        source_(source, inputs_for_source(engine, source, inputs), reference.values),
        optimised_(engine.graph(), inputs, as_read_),
        unrounded_(engine.graph(), inputs, reference.values) {
    choose_survivors(bind_inputs(engine.graph(), inputs));
    own_ = watched(inputs, {});
    forced_ = replacements_.empty() ? own_ : watched(inputs, replacements_);
  }

  void compare_values(Report& report) {
    Values wrong;  // Those that stay so in the forced run, and spoil what follows them.
    const auto is_replaced = [&](const Label& label) { return replacements_.contains(label.name); };
    for (const Label& label : source_.labels()) {
      if (!survivors_.contains(label.name)) continue;
      const Piece source = source_.piece(label, is_replaced);
      const Piece optimised = optimised_.piece(*optimised_.find(label.name), is_replaced);
      const Piece unrounded = unrounded_.piece(*unrounded_.find(label.name), is_replaced);
      ValueReport value = measure(label, source, optimised, unrounded);
      if (value.made > value.tolerance) {
        value.is_at_fault = !any_of(wrong, [&](Value other) { return source.computes(other); });
        if (!is_replaced(label)) wrong.push_back(label.value);
      }
      if (value.is_at_fault && !verdict_) {
        const Tensor& actual = forced_.at(label.name);
        verdict_.emplace(blame(engine_, source_, reference_,
                               {label, source, optimised, actual, value.made, value.tolerance}));
        report.first_divergence = verdict_->divergence;
      }
      note_non_finite(label, report);
      // An output is nearly always a value that has just been compared under its own name.
      if (value.is_at_fault || !survivors_.at(label.name).label.empty() ||
          !(source.nodes().empty() || seen_.contains(label.value))) {
        report.values.push_back(std::move(value));
      }
      seen_.insert(label.value);
    }
  }

  void compare_outputs(Report& report) const {
    const auto never = [](const Label&) { return false; };
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Label& label = *source_.find(LabelledGraph::output_label(i));
      const Piece source = source_.piece(label, never);
      const Piece optimised = optimised_.piece(*optimised_.find(label.name), never);
      const Tensor& expected = reference_.outputs[i];
      const double error = relative_error(outputs_[i], expected);
      // Once a fault is known, no replay is needed to explain the error.
      const double bound = Tolerance(source, optimised, engine_.data().numerics.tf32)
                               .for_whole_model()
                               .with_quantization(optimised)
                               .bound(expected, report.ok() ? error : 0);
      report.outputs.push_back({engine_.outputs()[i].name, error, bound});
      if (error <= bound || !report.ok()) continue;
      const bool is_right_when_watched = relative_error(own_.at(label.name), expected) <= bound;
      report.first_divergence = {
          source_.origin(label.origin),
          Cause::unknown,
          is_right_when_watched
              ? "The output is right while the values between are copied out, and wrong otherwise, "
                "which points to the memory plan or a race."
              : "Each kernel is within its tolerance, but their errors add up to more than "
                "rounding explains.",
          {},
          error,
          bound};
    }
  }

  const std::optional<Verdict>& verdict() const { return verdict_; }
  bool has_values_between() const { return survivors_.size() > engine_.outputs().size(); }

 private:
  void choose_survivors(const Bindings& bindings) {
    for (Survivor& survivor : find_survivors(engine_)) {
      const Label* label = source_.find(survivor.label);
      if (label == nullptr || optimised_.find(survivor.label) == nullptr) continue;
      const Type& imported = source_.graph().type(label->value);
      const Tensor& expected = source_.expected(*label);
      const bool is_sized = is_bound(survivor.type.shape, bindings);
      const Ints sizes = is_sized ? sizes_at(survivor.type.shape, bindings) : Ints();
      // A call that was captured in other parts this time has other values under its labels.
      const bool is_real = is_float(survivor.type.dtype) || !survivor.quantization.empty();
      if (is_float(imported.dtype) != is_real ||
          (is_sized && is_static(imported.shape) && static_sizes(imported.shape) != sizes)) {
        continue;
      }
      if (survivor.is_replaceable && is_sized && sizes == expected.sizes) {
        Tensor stored = survivor.to_stored(expected);
        if (!survivor.quantization.empty()) as_read_[survivor.label] = survivor.from_stored(stored);
        if (!loses_finiteness(stored, expected)) replacements_[survivor.label] = std::move(stored);
      }
      survivors_[label->name] = std::move(survivor);
    }
    for (std::size_t i = 0; i < engine_.outputs().size(); ++i) {
      survivors_[LabelledGraph::output_label(i)] = {};
    }
  }

  NamedValues watched(const Tensors& inputs, const NamedValues& replacements) const {
    Watched run =
        has_values_between() ? watch(engine_, inputs, replacements) : Watched{{}, outputs_};
    for (auto& [label, value] : run.values) {
      if (survivors_.contains(label)) value = survivors_.at(label).from_stored(value);
    }
    for (std::size_t i = 0; i < run.outputs.size(); ++i) {
      run.values[LabelledGraph::output_label(i)] = run.outputs[i];
    }
    return std::move(run.values);
  }

  double framework_rounding(const Piece& piece) const {
    double sum = 0;
    for (const auto& [name, error] : reference_.rounding) {
      const Label* label = source_.find(name);
      if (label != nullptr && piece.computes(label->value)) sum += error;
    }
    return sum;
  }

  ValueReport measure(const Label& label, const Piece& source, const Piece& optimised,
                      const Piece& unrounded) const {
    const Survivor& survivor = survivors_.at(label.name);
    const Tensor& expected = source_.expected(label);
    const Tensor& own = own_.at(label.name);
    const Tensor& forced = forced_.at(label.name);
    Tolerance tolerance(source, optimised, engine_.data().numerics.tf32,
                        framework_rounding(source));
    tolerance.with_quantization(unrounded);
    const double made = relative_error(forced, expected);
    return {.name = survivor.label.empty() ? label.name.substr(1) : label.name,
            .origin = source_.origin(label.origin),
            .calls = map(source.origins(), [&](std::int64_t id) { return source_.origin(id); }),
            .kernel = survivor.kernel,
            .type = own.type().text(),
            .precision = std::string(tolerance.precision()),
            .error = relative_error(own, expected),
            .made = made,
            .inherited = relative_error(own, forced),
            .tolerance = tolerance.bound(expected, made)};
  }

  void note_non_finite(const Label& label, Report& report) const {
    const Tensor& own = own_.at(label.name);
    if (report.first_non_finite || !is_float(own.dtype) || magnitudes_of(own).all_finite) return;
    const Tensor& expected = source_.expected(label);
    const bool is_ours = loses_finiteness(own, expected);
    // An infinity that the reference has too is a mask.
    if (!is_ours && !has_nan(own)) return;
    const bool is_blamed = verdict_ && verdict_->divergence.cause == Cause::overflow;
    report.first_non_finite = {
        is_blamed ? verdict_->divergence.origin : source_.origin(label.origin), has_nan(own),
        !is_ours, magnitudes_of(expected).largest_finite};
  }

  const CompiledModel& engine_;
  const Tensors& outputs_;
  const Reference& reference_;
  NamedValues as_read_;  ///< The reference's values, quantized where the engine's are.
  LabelledGraph source_;
  LabelledGraph optimised_;
  LabelledGraph unrounded_;  ///< The optimised graph, with the reference's values as they are.
  /// Those that are compared. An output has an empty one.
  std::map<std::string, Survivor> survivors_;
  NamedValues replacements_;
  NamedValues own_;
  NamedValues forced_;
  std::set<Value> seen_;
  std::optional<Verdict> verdict_;
};

}  // namespace

Tensors inputs_for_source(const CompiledModel& engine, const Graph& source, const Tensors& inputs) {
  const auto names_of = [](const auto& ports) {
    return map(ports, [](const auto& port) { return port.name; });
  };
  const std::vector<std::string> ours = names_of(engine.inputs());
  const std::vector<std::string> theirs = names_of(source.inputs());
  TK_REQUIRE(InputError,
             ours.size() == theirs.size() && engine.graph().outputs.size() == source.outputs.size(),
             "the engine was not built from this model: it takes {} and gives {}, and the model "
             "takes {} and gives {}",
             ours, names_of(engine.graph().outputs), theirs, names_of(source.outputs));
  if (!std::is_permutation(ours.begin(), ours.end(), theirs.begin())) return inputs;
  return map(theirs, [&](const std::string& name) {
    return inputs.at(std::find(ours.begin(), ours.end(), name) - ours.begin());
  });
}

Report verify_engine(const SharedModel& engine, const Graph& source, const Tensors& inputs,
                     std::optional<Reference> reference, const std::filesystem::path& reproducer) {
  const Tensors outputs = HostRunner(engine).run(inputs);
  Report report;
  report.is_self_check = !reference;
  const Tensors source_inputs = inputs_for_source(*engine, source, inputs);
  if (!reference) reference = own_reference(*engine, source, source_inputs);
  report.reference = reference->name;
  TK_REQUIRE(InputError, reference->outputs.size() == outputs.size(),
             "the engine has {} outputs, and {} gives {}", outputs.size(), reference->name,
             reference->outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    reference->values[LabelledGraph::output_label(i)] = reference->outputs[i];
  }

  report_progress("comparing", 0, 0);
  Comparison comparison(*engine, source, inputs, outputs, *reference);
  comparison.compare_values(report);
  comparison.compare_outputs(report);
  if (engine->routines().delegate) {
    report.notes.emplace_back(
        "Only the outputs were compared, because TensorRT keeps the values between to itself. A "
        "row's error is that of all calls that lead to it.");
  } else if (!comparison.has_values_between() && source.origins.size() > 1) {
    report.notes.emplace_back(
        "Only the outputs were compared: the engine and the reference share no other value.");
  }
  for (const OutputReport& output : report.outputs) {
    if (!report.ok() || output.error < kMostlyNoise) continue;
    report.notes.push_back(fmt::format(
        "Rounding explains the error of '{}', but it is large: a higher precision would help.",
        output.name));
  }
  if (!reproducer.empty() && !report.ok()) {
    if (engine->routines().delegate && report.first_divergence->cause == Cause::unknown) {
      report.notes.emplace_back(
          "No reproducer was written, since it would not run in TensorRT: export the partitions.");
    } else if (comparison.verdict() &&
               write_reproducer(reproducer, *engine, *comparison.verdict())) {
      report.reproducer = reproducer.string();
      write_atomically(reproducer / "report.txt", {to_text(report)});
    } else {
      report.notes.emplace_back("No reproducer was written: what fails cannot stand alone.");
    }
  }
  return report;
}

}  // namespace tensorkiln::verification
