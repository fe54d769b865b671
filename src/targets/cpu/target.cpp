#include "targets/cpu/target.h"

#include "ops/conv.h"
#include "ops/matmul.h"
#include "passes/passes.h"
#include "support/recent.h"
#include "targets/cpu/schedule.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

constexpr std::size_t kShapesKept = 16;

Tensor allocate_bytes(std::int64_t bytes) { return Tensor::empty(DType::uint8, {bytes}); }

class CpuProgram final : public Program {
 public:
  CpuProgram(const BuildRequest& request, bool use_onednn)
      : plan_(request.plan),
        numerics_(request.numerics),
        wanted_threads_(request.options.threads),
        use_onednn_(use_onednn),
        tuned_(specialise(plan_.tuned, ThreadScope(wanted_threads_))) {}

  std::unique_ptr<Executor> executor() const override;
  std::vector<std::string> kernels() const override { return tuned_.kernel_names(); }
  std::int64_t workspace_bytes() const override { return tuned_.workspace_bytes(); }

  int wanted_threads() const { return wanted_threads_; }
  Schedule specialise(const Bindings& bindings, const ThreadScope& scope) const {
    return {{plan_, weights_, numerics_, scope.threads(), use_onednn_}, bindings};
  }

 private:
  const Plan& plan_;
  Numerics numerics_;
  int wanted_threads_;
  bool use_onednn_;
  mutable PackedWeights weights_;
  Schedule tuned_;  ///< It never runs, but keeps the weights packed while contexts come and go.
};

class CpuExecutor final : public Executor {
 public:
  void run(const Program& any, const Bindings& bindings, const std::vector<void*>& ports,
           void*) override {
    const auto& program = static_cast<const CpuProgram&>(any);
    const ThreadScope scope(program.wanted_threads());
    // Kernels are made for a number of threads, which changes in a forked process.
    if (std::exchange(threads_, scope.threads()) != scope.threads()) schedules_.clear();
    Schedule& schedule =
        schedules_.try_emplace(&program, kShapesKept).first->second.get(bindings, [&] {
          return program.specialise(bindings, scope);
        });
    if (arena_.data == nullptr || arena_.elements() < schedule.arena_bytes()) {
      arena_ = {};  // Freed first, so that the two never exist together.
      arena_ = allocate_bytes(schedule.arena_bytes());
    }
    std::vector<double> seconds;
    schedule.run(ports, arena_.data, timer ? &seconds : nullptr);
    if (timer) timer(program, bindings, seconds);
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    const Tensor memory = allocate_bytes(bytes);
    return {memory.owner, memory.data};
  }

  void copy(const TensorView& from, const TensorView& to, void*) override {
    tensorkiln::copy(Tensor::borrow(from), Tensor::borrow(to));
  }

 private:
  int threads_ = 0;
  std::map<const Program*, Recent<Bindings, Schedule>> schedules_;
  Tensor arena_;
};

std::unique_ptr<Executor> CpuProgram::executor() const { return std::make_unique<CpuExecutor>(); }

bool is_product(const Step& step) {
  return step.as<ops::Conv>() != nullptr || step.as<ops::MatMul>() != nullptr;
}

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(bool wants_onednn) : wants_onednn_(wants_onednn) {}

  std::string_view name() const override { return "cpu"; }
  Device device(const Options&) const override { return {}; }
  std::string obstacle(const Options&) const override { return ""; }
  Abilities abilities() const override { return {}; }

  Graph lower(Graph graph, Numerics, const Log& log) const override {
    return run_passes(
        std::move(graph),
        {{"spell_composites", [](const Graph& g) { return spell_composites(g, nullptr); }}}, log);
  }

  std::unique_ptr<Program> build(const BuildRequest& request) const override {
    TK_REQUIRE(InputError, request.options.threads >= 0, "threads must not be negative; got {}",
               request.options.threads);
    const bool use_onednn = wants_onednn_ && !onednn_kernels().entries().empty();
    if (!use_onednn && any_of(request.plan.steps, is_product)) {
      request.log(LogLevel::warning,
                  "TensorKiln was built without oneDNN, so convolutions and matmuls on the CPU are "
                  "slow. Install it (libdnnl-dev on Debian and Ubuntu) and build again.");
    }
    return std::make_unique<CpuProgram>(request, use_onednn);
  }

 private:
  bool wants_onednn_;
};

}  // namespace

const Target& target() {
  static const CpuTarget kTarget(true);
  return kTarget;
}

const Target& target_without_onednn() {
  static const CpuTarget kTarget(false);
  return kTarget;
}

}  // namespace tensorkiln::cpu
