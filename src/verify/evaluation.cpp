#include "verify/evaluation.h"

#include <array>
#include <cmath>
#include <span>

#include "verify/difference.h"
#include "verify/host_runner.h"

namespace tensorkiln::verification {
namespace {

/// For 95%, as are Student's for 1 to 9 degrees of freedom.
constexpr double kNormalQuantile = 1.96;
constexpr std::array kStudentQuantiles{12.706, 4.303, 3.182, 2.776, 2.571,
                                       2.447,  2.365, 2.306, 2.262};

/// One sample's scores, as classes by positions: a classifier has one position.
class Scores {
 public:
  /// Classes lie along axis 1. If they `are_expected`, a row's only long axis will do.
  Scores(const Tensor& row, bool are_expected)
      : values_(row.dense(DType::float64)), are_classes_(!is_float(row.dtype)) {
    const bool is_vector = are_expected && contains(row.sizes, row.elements());
    classes_ = are_classes_ ? 1 : is_vector ? row.elements() : row.rank() > 1 ? row.sizes[1] : 1;
    positions_ = classes_ == 0 ? 0 : row.elements() / classes_;
  }

  /// Integers are the predicted classes themselves.
  bool predicts() const { return positions_ > 0 && (are_classes_ || classes_ > 1); }
  std::int64_t classes() const { return classes_; }
  std::int64_t positions() const { return positions_; }

  /// With NaN it is -1, which is no class.
  std::int64_t best(std::int64_t position = 0) const {
    if (are_classes_) return static_cast<std::int64_t>(at(0, position));
    std::int64_t best = 0;
    for (std::int64_t i = 0; i < classes_; ++i) {
      if (std::isnan(at(i, position))) return -1;
      if (at(i, position) > at(best, position)) best = i;
    }
    return best;
  }

  /// Of equal scores the first ranks higher.
  bool has_among(std::int64_t label, std::int64_t k) const {
    if (are_classes_ || best() < 0) return best() == label;
    std::int64_t ahead = 0;
    for (std::int64_t i = 0; i < classes_; ++i) {
      ahead += at(i, 0) > at(label, 0) || (at(i, 0) == at(label, 0) && i < label) ? 1 : 0;
    }
    return ahead < k;
  }

 private:
  double at(std::int64_t index, std::int64_t position) const {
    return values_.as<double>()[index * positions_ + position];
  }

  Tensor values_;
  bool are_classes_;
  std::int64_t classes_;
  std::int64_t positions_;
};

/// A label is a class, or a row that is greatest at it.
std::int64_t class_of(const Tensor& label, const Scores& scores, std::int64_t sample) {
  if (label.elements() == scores.classes() && scores.classes() > 1) {
    const Tensor row = label.dense(DType::float64);
    const std::span values(row.as<double>(), row.elements());
    const auto best = std::ranges::max_element(values);
    TK_REQUIRE(InputError, std::ranges::count(values, *best) == 1 && !has_nan(row),
               "the label of sample {} marks no single class; give a metric of your own", sample);
    return best - values.begin();
  }
  TK_REQUIRE(InputError, label.elements() == 1, "sample {} must have one label; it has {}", sample,
             label.elements());
  const double value = label.item();
  const double end = scores.classes() > 1 ? static_cast<double>(scores.classes()) : 0x1p62;
  TK_REQUIRE(InputError, value == std::floor(value) && value >= 0 && value < end,
             "the label of sample {} is {}, which is none of the output's {} classes", sample,
             value, scores.classes());
  return static_cast<std::int64_t>(value);
}

/// Agresti and Min's interval for paired proportions, which holds when few pairs differ.
std::pair<double, double> paired_interval(double gained, double lost, double samples) {
  const double count = samples + 2;
  const double centre = (gained - lost) / count;
  const double reach =
      kNormalQuantile * std::sqrt(gained + lost + 1 - (gained - lost) * centre) / count;
  return {std::max(centre - reach, -1.0), std::min(centre + reach, 1.0)};
}

}  // namespace

Evaluation::Evaluation(const CompiledModel& engine, EvaluationOptions options,
                       std::string reference, bool is_self_check)
    : options_(std::move(options)),
      output_names_(map(engine.outputs(), [](const TensorInfo& output) { return output.name; })),
      report_{std::move(reference), is_self_check} {
  TK_REQUIRE(InputError, options_.max_drop >= 0, "max_drop must be 0 or more; got {}",
             options_.max_drop);
  TK_REQUIRE(InputError, options_.min_agreement >= 0 && options_.min_agreement <= 1,
             "min_agreement must be from 0 to 1; got {}", options_.min_agreement);
  TK_REQUIRE(InputError, options_.worst >= 0, "worst must be 0 or more; got {}", options_.worst);
  if (!options_.output.empty()) {
    scores_ = std::find(output_names_.begin(), output_names_.end(), options_.output) -
              output_names_.begin();
  }
  TK_REQUIRE(InputError, scores_ < output_names_.size(),
             "the engine has no output '{}'; its outputs are {}", options_.output, output_names_);
  if (options_.metric == "top5") std::swap(hits_[0], hits_[1]);
}

void Evaluation::add(std::int64_t count, const Tensors& ours, const Tensors& theirs,
                     const std::optional<Tensor>& labels, const std::vector<std::string>& names) {
  TK_REQUIRE(InputError, theirs.size() == ours.size(), "the engine has {} outputs, and {} gives {}",
             ours.size(), report_.reference, theirs.size());
  const auto has_rows = [&](const Tensor& each) {
    return each.rank() > 0 && each.sizes[0] == count;
  };
  TK_REQUIRE(InputError, !labels || has_rows(*labels) || count == 1,
             "a batch of {} samples has labels of the shape {}", count, labels->sizes);
  const bool has_scores = has_rows(ours[scores_]) && ours[scores_].sizes == theirs[scores_].sizes;
  TK_REQUIRE(InputError, has_scores || options_.metric.empty(),
             "{} needs a row of '{}' for each of a batch's {} samples; the engine gives the shape "
             "{}, and {} gives {}",
             options_.metric, output_names_[scores_], count, ours[scores_].sizes, report_.reference,
             theirs[scores_].sizes);
  // An output with no row for each sample counts for them all.
  double shared_error = 0;
  Ints by_row;
  for (std::int64_t i = 0; i < std::ssize(ours); ++i) {
    if (has_rows(ours[i]) && has_rows(theirs[i])) {
      by_row.push_back(i);
    } else {
      shared_error = std::max(shared_error, relative_error(ours[i], theirs[i]));
    }
  }
  for (std::int64_t row = 0; row < count; ++row) {
    const auto of = [&](const Tensor& batch) { return rows_of(batch, row, 1); };
    SampleReport sample{report_.samples++, row < std::ssize(names) ? names[row] : "", shared_error};
    for (const std::int64_t i : by_row) {
      sample.error = std::max(sample.error, relative_error(of(ours[i]), of(theirs[i])));
    }
    if (has_scores) {
      const auto label = labels && has_rows(*labels) ? of(*labels) : labels;
      compare_classes(of(ours[scores_]), of(theirs[scores_]), label, sample);
    }
    if (std::isinf(sample.error) && !first_non_finite_) {
      for (std::int64_t i = 0; i < std::ssize(ours); ++i) {
        if (loses_finiteness(ours[i], theirs[i])) first_non_finite_ = i;
      }
    }
    report_.mean_error += sample.error;
    report_.largest_error = std::max(report_.largest_error, sample.error);
    keep_if_worst(std::move(sample));
  }
}

void Evaluation::compare_classes(const Tensor& ours, const Tensor& theirs,
                                 const std::optional<Tensor>& label, SampleReport& sample) {
  const bool expects_classes = label || options_.min_agreement > 0;
  const Scores engine(ours, expects_classes);
  const Scores reference(theirs.dense(is_float(ours.dtype) ? DType::float64 : DType::int64),
                         expects_classes);
  const bool classifies = engine.predicts() && engine.positions() == 1;
  TK_REQUIRE(
      InputError, classifies || !label,
      "{} needs one score for each class, and a sample's '{}' has the shape {}; give a metric "
      "of your own, or no labels",
      options_.metric, output_names_[scores_], Ints(ours.sizes.begin() + 1, ours.sizes.end()));
  if (!engine.predicts()) return;
  double same = 0;
  for (std::int64_t at = 0; at < engine.positions(); ++at) {
    same += engine.best(at) == reference.best(at) ? 1 : 0;
  }
  agreeing_ += same / static_cast<double>(engine.positions());
  ++classified_;
  classified_by_reference_ += is_float(ours.dtype) && has_nan(theirs) ? 0 : 1;
  if (!classifies) return;
  sample.engine_class = engine.best();
  sample.reference_class = reference.best();
  if (!label) return;
  sample.label = class_of(*label, engine, sample.index);
  ++labelled_;
  classes_ = engine.classes();
  TK_REQUIRE(InputError, classes_ == 1 || classes_ > hits_.front().k,
             "{} cannot tell engines apart with only {} classes", options_.metric, classes_);
  for (Hits& hits : hits_) {
    const bool by_engine = engine.has_among(*sample.label, hits.k);
    const bool by_reference = reference.has_among(*sample.label, hits.k);
    if (by_engine && by_reference) ++hits.both;
    if (by_engine != by_reference) ++(by_engine ? hits.engine_only : hits.reference_only);
  }
}

void Evaluation::keep_if_worst(SampleReport sample) {
  const auto is_worse = [](const SampleReport& a, const SampleReport& b) {
    return std::pair(a.engine_class != a.reference_class, a.error) >
           std::pair(b.engine_class != b.reference_class, b.error);
  };
  std::vector<SampleReport>& worst = report_.worst;
  const auto place = std::upper_bound(worst.begin(), worst.end(), sample, is_worse);
  worst.insert(place, std::move(sample));
  if (std::ssize(worst) > options_.worst) worst.pop_back();
}

void Evaluation::add_metric(MetricReport metric, const std::vector<double>& differences) {
  if (differences.size() >= 2) {
    const auto parts = static_cast<double>(differences.size());
    const double mean = std::accumulate(differences.begin(), differences.end(), 0.0) / parts;
    double squares = 0;
    for (const double each : differences) squares += (each - mean) * (each - mean);
    const double quantile =
        kStudentQuantiles[std::min(differences.size() - 1, kStudentQuantiles.size()) - 1];
    const double reach = quantile * std::sqrt(squares / (parts - 1) / parts);
    const double centre = metric.engine - metric.reference;
    if (std::isfinite(reach)) metric.interval = {centre - reach, centre + reach};
  }
  report_.metrics.push_back(std::move(metric));
}

std::string Evaluation::progress(std::int64_t total) const {
  constexpr std::int64_t kWidth = 30;
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start_;
  const std::int64_t done = report_.samples;
  const double rate = static_cast<double>(done) / seconds.count();
  if (total < done || total == 0) return fmt::format("{} samples, {:.0f} a second ", done, rate);
  return fmt::format("[{:<{}}] {} of {} samples, {:.0f} a second ",
                     std::string(done * kWidth / total, '#'), kWidth, done, total, rate);
}

EvaluationReport Evaluation::finish() const {
  EvaluationReport report = report_;
  TK_REQUIRE(InputError, report.samples > 0, "the data set is empty");
  report.mean_error /= static_cast<double>(report.samples);
  if (classified_ > 0) report.agreement = agreeing_ / static_cast<double>(classified_);
  for (const Hits& hits : hits_) {
    const bool is_judged = &hits == &hits_.front();
    if (labelled_ == 0 || (!is_judged && hits.k > 1 && classes_ <= hits.k)) continue;
    const auto share = [&](std::int64_t count) {
      return static_cast<double>(count) / static_cast<double>(labelled_);
    };
    report.metrics.push_back({fmt::format("top{}", hits.k), share(hits.both + hits.engine_only),
                              share(hits.both + hits.reference_only),
                              paired_interval(static_cast<double>(hits.engine_only),
                                              static_cast<double>(hits.reference_only),
                                              static_cast<double>(labelled_))});
  }

  constexpr double kSlack = 1e-12;  // So that a drop of exactly the threshold passes.
  double least_agreement = options_.min_agreement;
  if (!report.metrics.empty()) {
    const MetricReport& judged = report.metrics.front();
    const double drop = (judged.reference - judged.engine) * (judged.higher_is_better ? 1 : -1);
    if (!(drop <= options_.max_drop + kSlack)) {
      report.failures.push_back(fmt::format("{} is worse by {:.4g}, and may be by {:.4g}",
                                            judged.name, drop, options_.max_drop));
    }
  } else if (report.agreement) {
    least_agreement = std::max(least_agreement, 1 - options_.max_drop);
  } else if (!(report.mean_error <= options_.max_drop)) {
    report.failures.push_back(fmt::format("the mean error is {:.2g}, and may be {:.4g}",
                                          report.mean_error, options_.max_drop));
  }
  if (first_non_finite_) {
    report.failures.push_back(fmt::format("'{}' has NaN or infinity where the reference has none",
                                          output_names_[*first_non_finite_]));
  }
  if (classified_ > 0 && classified_by_reference_ == 0) {
    report.failures.emplace_back("the reference has NaN among the scores of every sample");
  }
  if (report.agreement && report_.metrics.empty() && output_names_.size() > 1) {
    report.only_judged = output_names_[scores_];
  }
  TK_REQUIRE(InputError, report.agreement || least_agreement == 0,
             "min_agreement needs classes, and the output '{}' has none", output_names_[scores_]);
  if (report.agreement && *report.agreement + kSlack < least_agreement) {
    report.failures.push_back(fmt::format("the agreement is {:.4g}, and must be {:.4g}",
                                          *report.agreement, least_agreement));
  }
  return report;
}

}  // namespace tensorkiln::verification
