#include "targets/cuda/run/tuner.h"

#include "support/hash.h"
#include "support/parallel.h"
#include "support/progress.h"
#include "targets/cuda/api/nvrtc.h"
#include "targets/cuda/run/stopwatch.h"

namespace tensorkiln::cuda {
namespace {

/// TENSORKILN_KERNELS narrows the choice to that name, or else to any that start with it.
Candidates allowed(Candidates candidates) {
  const std::string prefix = environment_variable("TENSORKILN_KERNELS");
  const bool is_whole = any_of(candidates, [&](const Candidate& c) { return c.name == prefix; });
  const auto is_named = [&](const Candidate& candidate) {
    return is_whole ? candidate.name == prefix : candidate.name.starts_with(prefix);
  };
  if (prefix.empty() || !any_of(candidates, is_named)) return candidates;
  std::stable_partition(candidates.begin(), candidates.end(), is_named);
  for (Candidate& candidate : candidates) {
    if (!is_named(candidate)) candidate.promise = Promise::last_resort;
  }
  return candidates;
}

class Tuner {
 public:
  Tuner(const BuildRequest& request, Resources& resources)
      : request_(request),
        resources_(resources),
        gpu_(resources.gpu()),
        cache_(request.options.cache_dir, "tuning") {}

  Selection run() {
    const auto count = std::ssize(request_.plan.steps);
    candidates_.resize(count);
    keys_.resize(count);
    obstacles_.resize(count);
    run_in_parallel(count, [&](std::int64_t step) { list_candidates(step); });

    Selection selection;
    Ints to_time;
    for (std::int64_t step = 0; step < count; ++step) {
      const std::string& key = keys_[step];
      if (key.empty() || selection.choices.contains(key)) continue;
      if (const auto known = recall(key)) {
        selection.choices[key] = *known;
      } else if (request_.options.tune != Tune::none) {
        selection.choices[key] = "";
        to_time.push_back(step);
      }
    }
    request_.log(LogLevel::info, "Timing the kernels of {} problems; {} more are already known",
                 to_time.size(), selection.choices.size() - to_time.size());
    // In rounds, which bounds the memory that the candidates' weights take.
    constexpr std::ptrdiff_t kRound = 16;
    for (auto first = to_time.begin(); first != to_time.end();) {
      const auto last = first + std::min(kRound, to_time.end() - first);
      report_progress("timing kernels", first - to_time.begin(), std::ssize(to_time));
      time_steps({first, last}, selection.choices);
      first = last;
    }

    std::vector<std::optional<StepKernels>> made(count);
    in_parallel(
        count,
        [&](std::int64_t step, LibraryHandles& handles) {
          const auto choice = selection.choices.find(keys_[step]);
          made[step] =
              make_chosen(step, choice != selection.choices.end() ? choice->second : "", handles);
        },
        "compiling kernels");
    std::erase(obstacles_, "");
    if (!obstacles_.empty()) {
      request_.log(LogLevel::warning, "{} layers will run on a slow kernel: {}", obstacles_.size(),
                   obstacles_[0]);
    }
    for (std::optional<StepKernels>& kernels : made)
      selection.steps.push_back(std::move(kernels.value()));
    return selection;
  }

 private:
  void list_candidates(std::int64_t index) {
    const Step& step = request_.plan.steps[index];
    candidates_[index] = allowed(find_candidates(
        {request_.plan, step, gpu_.machine(), request_.numerics, request_.options}));
    const auto rivals =
        std::count_if(candidates_[index].begin(), candidates_[index].end(),
                      [](const Candidate& c) { return c.promise != Promise::last_resort; });
    if (rivals < 2) return;
    keys_[index] = digest(fmt::format(
        "{} {} {} {} {} {} {} {}", gpu_.name(), toolchain_fingerprint(), step.signature(),
        request_.plan.tuned, request_.numerics.tf32, request_.numerics.strict_nan,
        request_.options.workspace, environment_variable("TENSORKILN_KERNELS")));
  }

  std::optional<std::string> recall(const std::string& key) const {
    if (request_.options.tune == Tune::full) return cache_.get(key + " full");
    const auto stored = request_.choices.find(key);
    return stored != request_.choices.end() ? stored->second : cache_.get(key);
  }

  /// Each task gets library handles that no other thread is using.
  void in_parallel(std::int64_t count,
                   const std::function<void(std::int64_t, LibraryHandles&)>& task,
                   std::string_view stage = {}) {
    run_in_parallel(
        count,
        [&](std::int64_t index) {
          const Gpu::Scope scope(gpu_);
          LibraryHandles handles;
          task(index, handles);
        },
        stage);
  }

  struct Trial {
    std::int64_t step;
    const Candidate* candidate;
    std::optional<StepKernels> kernels = {};
    std::string failure = {};
  };

  void time_steps(const Ints& steps, Choices& choices) {
    const Promise least = request_.options.tune == Tune::full ? Promise::unlikely : Promise::likely;
    std::vector<Trial> trials;
    for (const std::int64_t step : steps) {
      for (const Candidate& candidate : candidates_[step]) {
        if (candidate.promise <= least) trials.push_back({step, &candidate});
      }
    }
    in_parallel(std::ssize(trials), [&](std::int64_t index, LibraryHandles& handles) {
      try {
        trials[index].kernels.emplace(*trials[index].candidate, resources_, handles);
      } catch (const DeviceError& error) {
        trials[index].failure = error.what();
      }
    });

    LibraryHandles handles;
    Stopwatch stopwatch(gpu_, request_.plan, handles);
    std::map<std::int64_t, double> best;
    for (Trial& trial : trials) {
      poll_interrupt();
      const std::optional<double> time = measure(stopwatch, trial);
      request_.log(LogLevel::debug, "Kernel {} as {}: {}", trial.step, trial.candidate->name,
                   time ? fmt::format("{:.2f} us", *time) : trial.failure);
      if (!time || (best.contains(trial.step) && best[trial.step] <= *time)) continue;
      best[trial.step] = *time;
      choices[keys_[trial.step]] = trial.candidate->name;
    }
    for (const auto& timed : best) {
      const std::string& key = keys_[timed.first];
      cache_.put(key, choices[key]);
      if (request_.options.tune == Tune::full) cache_.put(key + " full", choices[key]);
    }
  }

  std::optional<double> measure(Stopwatch& stopwatch, Trial& trial) const {
    constexpr int kAttempts = 4;
    for (int attempt = 0; trial.kernels && attempt < kAttempts; ++attempt) {
      try {
        return stopwatch.time(request_.plan.steps[trial.step], *trial.kernels);
      } catch (const CaptureSpoiled& error) {
        trial.failure = error.what();
      } catch (const DeviceError& error) {
        trial.failure = error.what();
        break;
      }
    }
    return std::nullopt;
  }

  /// The named candidate, or the first one that can be made here.
  StepKernels make_chosen(std::int64_t step, const std::string& name, LibraryHandles& handles) {
    Candidates& candidates = candidates_[step];
    std::stable_partition(candidates.begin(), candidates.end(),
                          [&](const Candidate& candidate) { return candidate.name == name; });
    for (std::size_t i = 0; i + 1 < candidates.size(); ++i) {
      try {
        return {candidates[i], resources_, handles};
      } catch (const DeviceError& error) {
        const bool falls_far = candidates[i].promise != Promise::last_resort &&
                               candidates[i + 1].promise == Promise::last_resort;
        if (falls_far) obstacles_[step] = error.what();
      }
    }
    return {candidates.back(), resources_, handles};
  }

  const BuildRequest& request_;
  Resources& resources_;
  const Gpu& gpu_;
  DiskCache cache_;
  std::vector<Candidates> candidates_;
  std::vector<std::string> keys_;       ///< By step; empty where there is nothing to choose.
  std::vector<std::string> obstacles_;  ///< By step, why only a last resort was left.
};

}  // namespace

Selection select_kernels(const BuildRequest& request, Resources& resources) {
  return Tuner(request, resources).run();
}

}  // namespace tensorkiln::cuda
