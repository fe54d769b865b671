#include "verify/check.h"

#include "compiler/model_files.h"
#include "compiler/report.h"
#include "ops/control.h"
#include "support/progress.h"
#include "verify/bindings.h"
#include "verify/difference.h"
#include "verify/made_up_input.h"
#include "verify/source.h"
#include "verify/tolerance.h"
#include "verify/verify.h"

namespace tensorkiln::verification {
namespace {

// ResNet-50 at batch 32 is within all of these but the last.
constexpr double kMostWork = 2e11;
constexpr std::int64_t kLargestBuffer = std::int64_t{1} << 28;
constexpr std::int64_t kMostBytesWritten = std::int64_t{1} << 33;
constexpr double kMostWorkToReplay = 1e10;
constexpr std::int64_t kMostWeightBytes = std::int64_t{1} << 30;

bool may_never_end(const Graph& graph) {
  return any_of(graph.nodes(), [](const Node& node) {
    const auto* loop = node.op.as<ops::Loop>();
    return (loop != nullptr && loop->conditional) ||
           any_of(node.op.bodies(), [](const Body& body) { return may_never_end(*body); });
  });
}

bool has_small_buffers(const CompiledModel& model, const Bindings& bindings) {
  std::int64_t total = 0;
  for (const Plan& plan : model.plans()) {
    for (const Buffer& buffer : plan.buffers) {
      if (buffer.kind == Buffer::Kind::constant) continue;
      const Dim& size = buffer.bytes;
      const std::int64_t bytes = size.is_bound(bindings) ? size.at(bindings) : size.opt();
      total += bytes;
      if (bytes > kLargestBuffer || total > kMostBytesWritten) return false;
    }
  }
  return true;
}

/// Repeats or drops elements along each axis, so that they stay valid.
Tensor resized(Tensor tensor, const Ints& sizes) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.sizes[axis] == sizes[axis]) continue;
    Ints shape = tensor.sizes;
    shape[axis] = sizes[axis];
    const Tensor result = Tensor::empty(tensor.dtype, shape);
    TK_REQUIRE(InputError, tensor.sizes[axis] > 0, "an empty example cannot be repeated");
    for (std::int64_t at = 0; at < sizes[axis]; at += tensor.sizes[axis]) {
      shape[axis] = std::min(tensor.sizes[axis], sizes[axis] - at);
      copy(tensor.restrided(shape, {to_shape(tensor.strides)}),
           result.restrided(shape, {to_shape(result.strides), at * result.strides[axis]}));
    }
    tensor = result;
  }
  return tensor;
}

class Checker {
 public:
  Checker(const SharedModel& engine, std::function<Graph()> import,
          const std::optional<Tensors>& examples, const Framework& framework, const Log& log)
      : engine_(engine),
        graph_(engine->graph()),
        import_(std::move(import)),
        examples_(examples),
        framework_(framework),
        log_(log) {}

  void run() {
    if (!examples_ && may_never_end(graph_)) {
      return skip("made-up inputs", "a loop might never end");
    }
    const Tensors first = examples_ ? *examples_ : Tensors();
    const Bindings given = bind_inputs(graph_, first);
    std::vector<Bindings> done;
    for (const auto end : {&Symbol::opt, &Symbol::min, &Symbol::max}) {
      Bindings point(graph_.symbols.size(), kUnbound);
      std::vector<std::string> sizes;
      for (const Symbol& symbol : input_symbols()) {
        point[symbol.id] = examples_ && end == &Symbol::opt ? given[symbol.id] : symbol.*end;
        sizes.push_back(fmt::format("{}={}", symbol.name, point[symbol.id]));
      }
      if (contains(done, point)) continue;
      std::string where = examples_ ? "the examples" : "made-up inputs";
      if (!done.empty()) where += fmt::format(" at {}", fmt::join(sizes, ", "));
      done.push_back(point);
      try {
        compare(point, where);
      } catch (const InternalError&) {
        throw;
      } catch (const Error& error) {
        skip(where, error.what());
      }
    }
  }

 private:
  std::vector<Symbol> input_symbols() const {
    std::vector<Symbol> symbols = graph_.symbols;
    std::erase_if(symbols, [&](const Symbol& symbol) {
      return !any_of(graph_.inputs(), [&](const Port& input) {
        return any_of(graph_.type(input.value).shape,
                      [&](const Dim& size) { return contains(size.symbols(), symbol.id); });
      });
    });
    return symbols;
  }

  void skip(const std::string& where, std::string_view reason) const {
    log_(LogLevel::info, "The engine was not checked for {}: {}", where, reason);
  }

  Tensors inputs_at(const Bindings& point) const {
    return map(iota(0, std::ssize(graph_.inputs())), [&](std::int64_t i) {
      const Ints sizes = sizes_at(graph_.type(graph_.inputs()[i].value).shape, point);
      return examples_ ? resized(examples_->at(i), sizes)
                       : made_up_input(engine_->inputs()[i], sizes);
    });
  }

  Tensors run_unoptimised(const Tensors& inputs) {
    if (!unoptimised_) unoptimised_.emplace(compile_reference(import_(), *engine_));
    const CompiledModel& model = unoptimised_->model();
    const Tensors given = inputs_for_source(*engine_, model.graph(), inputs);
    TK_REQUIRE(Error, has_small_buffers(model, bind_inputs(model.graph(), given)),
               "that would take too long");
    return unoptimised_->run(given);
  }

  void compare(const Bindings& point, const std::string& where) {
    TK_REQUIRE(Error, has_small_buffers(*engine_, point), "that would take too long");
    const Tensors inputs = inputs_at(point);
    const auto known = [&](Value value) -> const Tensor* {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (graph_.inputs()[i].value == value) return &inputs[i];
      }
      return nullptr;
    };
    const auto pieces = map(graph_.outputs, [&](const Port& output) {
      return Piece(graph_, output.value, known, point);
    });
    TK_REQUIRE(Error, all_of(pieces, [](const Piece& piece) { return piece.work() <= kMostWork; }),
               "that would take too long");

    report_progress("checking", 0, 0);
    const Tensors actual = HostRunner(engine_).run(inputs);
    std::optional<Tensors> expected = framework_.run ? framework_.run(inputs) : std::nullopt;
    const std::string other = expected ? framework_.name : "the unoptimised model (a self-check)";
    if (!expected) expected = run_unoptimised(inputs);
    TK_REQUIRE(Error, expected->size() == actual.size(), "{} has other outputs", other);
    // Fused products and pools promise nothing for NaN.
    TK_REQUIRE(Error, examples_ || !any_of(*expected, has_nan), "the model gives NaN");
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Tensor& wanted = expected->at(i);
      const double error = relative_error(actual[i], wanted);
      double bound = Tolerance(pieces[i], pieces[i], engine_->data().numerics.tf32)
                         .for_whole_model()
                         .with_budget(kMostWorkToReplay)
                         .bound(wanted, error);
      // INT8 is judged on a data set. This only tells a result that has lost its meaning.
      constexpr double kInt8Bound = 0.5;
      if (pieces[i].quantizes()) bound = std::max(bound, kInt8Bound);
      if (error <= bound) continue;
      const std::string problem =
          actual[i].sizes != wanted.sizes
              ? fmt::format("the shape {}, and not {}", actual[i].sizes, wanted.sizes)
              : fmt::format("a relative error of {:.2g}, above {:.2g}", error, bound);
      log_(LogLevel::warning,
           "The engine and {} disagree for {}: '{}' has {}. `verify` finds where.", other, where,
           engine_->outputs()[i].name, problem);
    }
    log_(LogLevel::info, "The engine was checked against {} for {}", other, where);
  }

  const SharedModel& engine_;
  const Graph& graph_;
  std::function<Graph()> import_;
  const std::optional<Tensors>& examples_;
  const Framework& framework_;
  const Log& log_;
  std::optional<HostRunner> unoptimised_;
};

}  // namespace

void check_engine(const SharedModel& engine, const std::filesystem::path& path,
                  const frontends::ImportOptions& import, const std::optional<Tensors>& examples,
                  const Framework& framework, const Log& log) {
  if (engine->if_built() == nullptr) {
    return log(LogLevel::info, "The engine was not checked, because it cannot run here");
  }
  if (weight_bytes(*engine) > kMostWeightBytes) {
    return log(LogLevel::info,
               "The engine was not checked, because that takes two more copies of its weights; "
               "`verify` checks it");
  }
  const auto import_source = [&] { return import_again(*engine, path, import); };
  Checker(engine, import_source, examples, framework, log).run();
}

SharedModel compile_and_check(const std::filesystem::path& path, const BuildOptions& options) {
  SharedModel engine = compile_file(path, options);
  if (options.check) check_engine(engine, path, import_options(options), {}, {}, Log(options));
  return engine;
}

}  // namespace tensorkiln::verification

namespace tensorkiln {

Engine compile(const std::filesystem::path& path, const BuildOptions& options) {
  return Engine(verification::compile_and_check(path, options));
}

}  // namespace tensorkiln
