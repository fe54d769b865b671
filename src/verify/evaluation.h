#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>

#include "runtime/compiled_model.h"
#include "verify/options.h"

namespace tensorkiln::verification {

struct MetricReport {
  std::string name;
  double engine = 0;
  double reference = 0;
  /// The 95% confidence interval of `engine - reference`, if there were samples enough for one.
  std::optional<std::pair<double, double>> interval;
  bool higher_is_better = true;
};

struct SampleReport {
  std::int64_t index = 0;
  std::string name;
  double error = 0;
  /// Where the output has classes, and the data set labels.
  std::optional<std::int64_t> label = {};
  std::optional<std::int64_t> engine_class = {};
  std::optional<std::int64_t> reference_class = {};
};

struct EvaluationReport {
  std::string reference;
  bool is_self_check = false;
  std::int64_t samples = 0;
  std::vector<MetricReport> metrics = {};  ///< The first is the one that is judged.
  /// The share of predicted classes that are the same, where the output has classes.
  std::optional<double> agreement = {};
  double mean_error = 0;
  double largest_error = 0;
  /// Those with another class first, and then by their error.
  std::vector<SampleReport> worst = {};
  std::vector<std::string> failures = {};  ///< A sentence for each threshold that is passed.

  bool ok() const { return failures.empty(); }
};

nlohmann::ordered_json to_json(const EvaluationReport& report);
std::string to_text(const EvaluationReport& report);

/// Sums up two sides' outputs over a data set, in memory that does not grow with it.
class Evaluation {
 public:
  /// Throws InputError for options that make no sense.
  Evaluation(const CompiledModel& engine, EvaluationOptions options, std::string reference,
             bool is_self_check);

  /// The outputs for `count` samples. `names` may be empty.
  void add(std::int64_t count, const Tensors& ours, const Tensors& theirs,
           const std::optional<Tensor>& labels, const std::vector<std::string>& names);
  /// A metric that the caller has computed. `differences` are those of parts of the data set that
  /// share no sample, and give the interval.
  void add_metric(MetricReport metric, const std::vector<double>& differences);

  /// A line that shows how far it is. `total` is 0 if unknown.
  std::string progress(std::int64_t total) const;
  EvaluationReport finish() const;

 private:
  /// How often each side, and only that side, has the label among its first `k` classes.
  struct Hits {
    std::int64_t k;
    std::int64_t both = 0;
    std::int64_t engine_only = 0;
    std::int64_t reference_only = 0;
  };

  void compare_classes(const Tensor& ours, const Tensor& theirs, const std::optional<Tensor>& label,
                       SampleReport& sample);
  void keep_if_worst(SampleReport sample);

  EvaluationOptions options_;
  std::vector<std::string> output_names_;
  std::size_t scores_ = 0;  ///< The output.
  EvaluationReport report_;
  std::vector<Hits> hits_{{1}, {5}};
  std::int64_t labelled_ = 0;
  std::int64_t classes_ = 0;
  double agreeing_ = 0;
  std::int64_t classified_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tensorkiln::verification
