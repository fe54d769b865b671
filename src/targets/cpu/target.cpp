#include "targets/cpu/target.h"

#include "ops/composite.h"
#include "passes/passes.h"
#include "support/recent.h"
#include "targets/cpu/fork.h"
#include "targets/cpu/pages.h"
#include "targets/cpu/schedule.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/tuner.h"

namespace tensorkiln::cpu {
namespace {

constexpr std::size_t kShapesKept = 16;
/// OpenMP ends the process when it cannot start a thread.
constexpr int kMostThreads = 1024;

class CpuProgram final : public Program {
 public:
  CpuProgram(const BuildRequest& request, bool use_onednn)
      : plan_(request.plan),
        numerics_(request.numerics),
        wanted_threads_(request.options.threads),
        use_onednn_(use_onednn),
        tuning_(tune(request, kernel_request(ThreadScope(wanted_threads_)))),
        tuned_(specialise(plan_.tuned, ThreadScope(wanted_threads_))) {}

  std::unique_ptr<Executor> executor() const override;
  std::vector<std::string> kernels() const override { return tuned_.kernel_names(); }
  std::int64_t workspace_bytes() const override { return tuned_.workspace_bytes(); }
  Choices choices() const override { return tuning_.choices; }

  int wanted_threads() const { return wanted_threads_; }
  Schedule specialise(const Bindings& bindings, const ThreadScope& scope) const {
    return {kernel_request(scope), tuning_.methods, bindings};
  }

 private:
  KernelRequest kernel_request(const ThreadScope& scope) const {
    return {plan_, weights_, numerics_, scope.threads(), use_onednn_, preferred_};
  }

  const Plan& plan_;
  Numerics numerics_;
  int wanted_threads_;
  bool use_onednn_;
  std::string preferred_ = environment_variable("TENSORKILN_KERNELS");
  mutable PackedWeights weights_;
  Tuning tuning_;   ///< Every shape uses its methods, and so the same packed weights.
  Schedule tuned_;  ///< It never runs, but keeps the weights packed while contexts come and go.
};

class CpuExecutor final : public Executor {
 public:
  void run(const Program& any, const Bindings& bindings, const std::vector<void*>& ports,
           void*) override {
    const auto& program = static_cast<const CpuProgram&>(any);
    run_with_pool(program.wanted_threads(), [&] { run_here(program, bindings, ports); });
  }

  std::shared_ptr<void> allocate(std::int64_t bytes) override {
    const Tensor memory = Tensor::empty(DType::uint8, {bytes});
    return {memory.owner, memory.data};
  }

  void copy(const TensorView& from, const TensorView& to, void*) override {
    tensorkiln::copy(Tensor::borrow(from), Tensor::borrow(to));
  }

 private:
  void run_here(const CpuProgram& program, const Bindings& bindings,
                const std::vector<void*>& ports) {
    const ThreadScope scope(program.wanted_threads());
    // Kernels are made for a number of threads, which is 1 inside a caller's parallel region.
    if (std::exchange(threads_, scope.threads()) != scope.threads()) schedules_.clear();
    Schedule& schedule =
        schedules_.try_emplace(&program, kShapesKept).first->second.get(bindings, [&] {
          return program.specialise(bindings, scope);
        });
    if (arena_.data == nullptr || arena_.elements() < schedule.arena_bytes()) {
      arena_ = {};  // Freed first, so that the two never exist together.
      arena_ = allocate_pages(schedule.arena_bytes());
    }
    std::vector<double> seconds;
    schedule.run(ports, arena_.data, timer ? &seconds : nullptr);
    if (timer) timer(program, bindings, seconds);
  }

  int threads_ = 0;
  std::map<const Program*, Recent<Bindings, Schedule>> schedules_;
  Tensor arena_;
};

std::unique_ptr<Executor> CpuProgram::executor() const { return std::make_unique<CpuExecutor>(); }

bool has_kernel(const Graph& graph, const Node& node) {
  const Type& type = graph.type(node.output());
  if (type.dtype != DType::float32) return false;
  // Along other axes the spelled-out form needs no transposing copies.
  const auto* normalize = node.op.as<ops::Normalize>();
  return normalize != nullptr ? normalize->axes == Ints{type.rank() - 1}
                              : node.op.is<ops::Attention>();
}

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(bool wants_onednn) : wants_onednn_(wants_onednn) {}

  std::string_view name() const override { return "cpu"; }
  Device device(const Options&) const override { return {}; }
  std::string obstacle(const Options&) const override { return ""; }
  Abilities abilities() const override { return {.conv_prologue = true}; }

  Graph lower(Graph graph, Numerics, const Log& log) const override {
    return run_passes(
        std::move(graph),
        {{"spell_composites", [](const Graph& g) { return spell_composites(g, has_kernel); }}},
        log);
  }

  std::unique_ptr<Program> build(const BuildRequest& request) const override {
    const int threads = request.options.threads;
    const int most = std::max(kMostThreads, usable_cores());
    TK_REQUIRE(InputError, threads >= 0 && threads <= most, "threads must be from 0 to {}; got {}",
               most, threads);
    std::unique_ptr<Program> program;
    run_with_pool(threads, [&] { program = std::make_unique<CpuProgram>(request, wants_onednn_); });
    return program;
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
