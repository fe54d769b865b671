#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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
  std::optional<std::string> only_judged = {};  ///< The output, if there are others.
  double mean_error = 0;
  double largest_error = 0;
  /// Those with another class first, and then by their error.
  std::vector<SampleReport> worst = {};
  std::vector<std::string> failures = {};  ///< A sentence for each threshold that is passed.

  bool ok() const { return failures.empty(); }
};

nlohmann::ordered_json to_json(const EvaluationReport& report);
std::string to_text(const EvaluationReport& report);

}  // namespace tensorkiln::verification
