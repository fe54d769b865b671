#pragma once

#include <chrono>

#include "runtime/compiled_model.h"
#include "verify/evaluation_report.h"
#include "verify/options.h"

namespace tensorkiln::verification {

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
  std::int64_t classified_by_reference_ = 0;
  std::optional<std::int64_t> first_non_finite_;  ///< An output, which is finite in the reference.
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tensorkiln::verification
