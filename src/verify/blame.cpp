#include "verify/blame.h"

#include "compiler/compiler.h"
#include "ir/magnitudes.h"
#include "ir/replay.h"
#include "verify/bindings.h"
#include "verify/difference.h"
#include "verify/tolerance.h"

namespace tensorkiln::verification {
namespace {

constexpr double kLargestHalf = 65504;
constexpr double kSmallestNormalHalf = 0x1p-14;
constexpr std::string_view kOutputPrefix = "\noutput ";  // No framework's name starts so.

bool is_output(const Label& label) { return label.name.starts_with(kOutputPrefix); }

bool is_too_small_for_half(const Tensor& tensor) {
  const double largest = is_float(tensor.dtype) ? magnitudes_of(tensor).largest_finite : 0;
  return largest > 0 && largest < kSmallestNormalHalf;
}

/// One of the user's calls, from the reference's values of its operands.
struct Call {
  const Label* label;
  Piece piece;
};

class Judge {
 public:
  Judge(const CompiledModel& engine, const LabelledGraph& source, const Reference& reference,
        const Fault& fault)
      : engine_(engine), source_(source), reference_(reference), fault_(fault) {
    for (const Label& label : source.labels()) {
      const bool is_last = label.name == fault.label.name;
      if (is_last || (!is_output(label) && fault.source.computes(label.value))) {
        calls_.push_back(
            {&label, source.piece(label, [](const Label& l) { return !is_output(l); })});
      }
      if (is_last) break;
    }
  }

  Verdict run() const {
    if (auto verdict = find_wrong_converter()) return *verdict;
    if (auto verdict = find_range_fault()) return *verdict;
    // Alone, a call would run on the built-in target, which says nothing of another runtime.
    const bool is_delegated = engine_.routines().delegate != nullptr;
    if (auto verdict = is_delegated ? std::nullopt : find_wrong_kernel()) return *verdict;
    const std::optional<double> error = error_by_reference(fault_.optimised, fault_.label);
    if (!error) {
      return of_group(fault_.label, Cause::unknown,
                      "It lies in or beside a branch, a loop or code from outside, which cannot be "
                      "rerun in parts.");
    }
    if (*error > fault_.tolerance) {
      return of_group(fault_.label, Cause::pass,
                      "Each operator is right alone, and the optimised graph is wrong: a pass has "
                      "changed its meaning, or the engine was built from other weights.");
    }
    if (is_delegated) {
      return of_group(fault_.label, Cause::unknown,
                      "Each converter is right, and so is the optimised graph. The fault lies in a "
                      "TensorRT partition or in a kernel between them, at any call that leads to "
                      "this output.");
    }
    return of_group(fault_.label, Cause::fusion,
                    "Each operator is right alone, and so is the optimised graph; only the fused "
                    "form is wrong.");
  }

 private:
  std::optional<double> error_by_reference(const Piece& piece, const Label& label) const {
    const std::optional<Graph> graph = piece.has_barrier() ? std::nullopt : piece.extract();
    if (!graph) return std::nullopt;
    return relative_error(replay(*graph, piece.inputs(), {}, {}).front(), source_.expected(label));
  }

  /// `like` is the piece whose precision it was run in.
  double tolerance(const Call& call, const Piece& like, double error) const {
    const auto rounding = reference_.rounding.find(call.label->name);
    return Tolerance(call.piece, like, engine_.data().numerics.tf32,
                     rounding == reference_.rounding.end() ? 0 : rounding->second)
        .bound(source_.expected(*call.label), error);
  }

  std::optional<Verdict> find_wrong_converter() const {
    for (const Call& call : calls_) {
      const double error = error_by_reference(call.piece, *call.label).value_or(0);
      const double bound = tolerance(call, call.piece, error);
      if (error <= bound) continue;
      if (is_output(*call.label) && call.piece.nodes().empty()) {
        return of_call(call, error, bound, Cause::capture,
                       "The captured graph gives another result than the model itself.");
      }
      if (call.piece.origins().size() > 1) {
        return of_call(call, error, bound, Cause::unknown,
                       "The imported graph is wrong, but the reference has no values between "
                       "these calls to tell at which.");
      }
      return of_call(call, error, bound, Cause::converter,
                     "The operator is wrong alone and unoptimised: what it was converted to "
                     "computes something else.");
    }
    return std::nullopt;
  }

  std::optional<Verdict> find_range_fault() const {
    if (fault_.optimised.precision() != DType::float16) return std::nullopt;
    const auto first_call = [&](const auto& misfits) -> const Label& {
      const auto call = std::find_if(calls_.begin(), calls_.end(), [&](const Call& each) {
        return misfits(source_.expected(*each.label));
      });
      return call == calls_.end() ? fault_.label : *call->label;
    };
    const Tensor& expected = source_.expected(fault_.label);
    if (loses_finiteness(fault_.actual, expected)) {
      const Label& label = first_call([](const Tensor& value) {
        return is_float(value.dtype) && magnitudes_of(value).largest_finite > kLargestHalf;
      });
      return of_group(label, Cause::overflow,
                      "A value passes 65504, the largest in FP16. Pin it to FP32, or use BF16.");
    }
    if (!is_too_small_for_half(expected) &&
        !any_of(fault_.source.inputs(), is_too_small_for_half)) {
      return std::nullopt;
    }
    return of_group(first_call(is_too_small_for_half), Cause::underflow,
                    "A whole tensor lies below 6.1e-5, where FP16 loses digits. Pin it to FP32, or "
                    "use BF16.");
  }

  std::optional<Verdict> find_wrong_kernel() const {
    for (const Call& call : calls_) {
      const std::optional<Graph> graph = call.piece.extract();
      if (!graph || call.piece.nodes().empty()) continue;
      HostRunner alone(compile_plain(*graph, engine_, fault_.optimised.precision()));
      const double error =
          relative_error(alone.run(call.piece.inputs()).front(), source_.expected(*call.label));
      const double bound = tolerance(call, fault_.optimised, error);
      if (error <= bound) continue;
      return of_call(call, error, bound, Cause::kernel,
                     fmt::format("The operator is wrong when it runs alone on the {} target{}.",
                                 engine_.target().name(),
                                 call.piece.has_barrier() ? "" : ", and its converter is right"));
    }
    return std::nullopt;
  }

  Verdict of_group(const Label& label, Cause cause, std::string explanation) const {
    const auto group =
        map(fault_.source.origins(), [&](std::int64_t id) { return source_.origin(id); });
    return {{source_.origin(label.origin), cause, std::move(explanation), group, fault_.error,
             fault_.tolerance},
            fault_.optimised,
            source_.expected(fault_.label)};
  }

  Verdict of_call(const Call& call, double error, double bound, Cause cause,
                  std::string explanation) const {
    Divergence divergence = of_group(*call.label, cause, std::move(explanation)).divergence;
    divergence.error = error;
    divergence.tolerance = bound;
    return {divergence, call.piece, source_.expected(*call.label),
            cause == Cause::kernel ? fault_.optimised.precision() : DType::float32};
  }

  const CompiledModel& engine_;
  const LabelledGraph& source_;
  const Reference& reference_;
  const Fault& fault_;
  std::vector<Call> calls_;
};

}  // namespace

LabelledGraph::LabelledGraph(const Graph& graph, const Tensors& inputs, const NamedValues& values)
    : graph_(graph), values_(values), labels_(graph.labels), bindings_(bind_inputs(graph, inputs)) {
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs_[graph.inputs()[i].value] = inputs[i];
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const Value value = graph.outputs[i].value;
    const Node* node = graph.producer(value);
    labels_.push_back({output_label(i), value, node != nullptr ? node->provenance.origin : -1});
  }
  std::erase_if(labels_, [&](const Label& label) { return !values.contains(label.name); });
  for (std::size_t i = 0; i < labels_.size(); ++i) {
    places_[labels_[i].name] = i;
    places_of_value_.emplace(labels_[i].value, i);
    bind_sizes(graph.type(labels_[i].value), expected(labels_[i]).sizes, bindings_);
  }
}

std::string LabelledGraph::output_label(std::size_t index) {
  return fmt::format("{}{}", kOutputPrefix, index);
}

const Label* LabelledGraph::find(const std::string& name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &labels_[place->second];
}

Piece LabelledGraph::piece(const Label& label,
                           const std::function<bool(const Label&)>& starts) const {
  const std::size_t place = places_.at(label.name);
  const auto known = [&](Value value) -> const Tensor* {
    if (inputs_.contains(value)) return &inputs_.at(value);
    for (auto [other, end] = places_of_value_.equal_range(value); other != end; ++other) {
      const Label& earlier = labels_[other->second];
      if (other->second < place && starts(earlier)) return &expected(earlier);
    }
    return nullptr;
  };
  return {graph_, label.value, known, bindings_};
}

Verdict blame(const CompiledModel& engine, const LabelledGraph& source, const Reference& reference,
              const Fault& fault) {
  return Judge(engine, source, reference, fault).run();
}

}  // namespace tensorkiln::verification
