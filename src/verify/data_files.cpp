#include "verify/data_files.h"

#include <array>

#include "verify/recording.h"

namespace tensorkiln::verification {
namespace {

constexpr std::array<std::string_view, 6> kLabelNames{"labels", "label",   "y",
                                                      "target", "targets", "softmax_label"};

class ArrayDataSet final : public DataSet {
 public:
  ArrayDataSet(const std::filesystem::path& path, const CompiledModel& engine)
      : infos_(engine.inputs()) {
    const std::vector<std::string> all = ArrayStream::names_in(path);
    const auto wanted = map(infos_, [](const TensorInfo& input) { return input.name; });
    std::vector<std::string> rest = all;
    std::erase_if(rest, [&](const std::string& name) { return contains(wanted, name); });
    const auto unnamed = std::ssize(wanted) - (std::ssize(all) - std::ssize(rest));
    auto labels =
        std::find_first_of(rest.begin(), rest.end(), kLabelNames.begin(), kLabelNames.end());
    // Beside named inputs, one more array may be anything, so it must look like labels.
    const auto is_one_for_each = [&](const std::string& name) {
      return ArrayStream(path, name).sizes() == Ints{ArrayStream(path, wanted.at(0)).sizes()[0]};
    };
    if (labels == rest.end() && !wanted.empty() && std::ssize(rest) == unnamed + 1 &&
        (unnamed > 0 || is_one_for_each(rest.back()))) {
      --labels;
    }
    if (labels != rest.end()) {
      labels_.emplace(path, *labels);
      rest.erase(labels);
    }
    TK_REQUIRE(InputError, !wanted.empty() && (unnamed == 0 || std::ssize(rest) == unnamed),
               "{} must have an array for each of the inputs {}, and may have 'labels'; it has {}",
               path.string(), wanted, all);
    auto next = rest.begin();
    for (const std::string& name : wanted) {
      inputs_.emplace_back(path, contains(all, name) ? name : *next++);
    }
    const auto has_size = [&](const ArrayStream& array) { return array.sizes()[0] == size(); };
    TK_REQUIRE(InputError, all_of(inputs_, has_size) && (!labels_ || has_size(*labels_)),
               "the arrays of {} differ in their number of samples", path.string());
  }

  std::int64_t size() const override { return inputs_.front().sizes()[0]; }

  Batch take(std::int64_t count) override {
    Batch batch;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor rows = inputs_[i].take(count);
      // Pixels that are stored as bytes would need a scale that only the user knows.
      const bool converts = is_float(rows.dtype) && is_float(infos_[i].dtype);
      batch.inputs.push_back(converts ? rows.dense(infos_[i].dtype) : rows);
    }
    if (labels_) batch.labels = labels_->take(count);
    return batch;
  }

 private:
  std::vector<TensorInfo> infos_;
  std::vector<ArrayStream> inputs_;
  std::optional<ArrayStream> labels_;
};

}  // namespace

std::unique_ptr<DataSet> open_data_set(const std::filesystem::path& path,
                                       const CompiledModel& engine, const ImageOptions& images) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return open_image_folder(path, engine, images);
  TK_REQUIRE(
      InputError,
      !images.resize && !images.scale && images.mean.empty() && images.std.empty() && !images.bgr,
      "resize, scale, mean, std and bgr are for a folder of images, and {} is none", path.string());
  return std::make_unique<ArrayDataSet>(path, engine);
}

std::int64_t default_batch(const CompiledModel& engine) {
  constexpr std::int64_t kFew = 32;
  if (engine.inputs().empty() || engine.inputs()[0].shape.empty()) return 1;
  const AxisRange& axis = engine.inputs()[0].shape[0];
  return std::max({axis.opt, std::min(axis.max, kFew), std::int64_t{1}});
}

RecordedOutputs::RecordedOutputs(const std::filesystem::path& path, const CompiledModel& engine)
    : name_(path) {
  for (const std::string& name :
       find_recorded_outputs(engine, nullptr, ArrayStream::names_in(path), name_)) {
    outputs_.emplace_back(path, name);
  }
}

Tensors RecordedOutputs::take(std::int64_t count) {
  Tensors rows;
  for (ArrayStream& output : outputs_) {
    TK_REQUIRE(InputError, output.rows_left() >= count,
               "{} has outputs for {} samples, and the data set has more", name_,
               output.sizes()[0]);
    rows.push_back(output.take(count));
  }
  return rows;
}

void RecordedOutputs::expect_end() const {
  for (const ArrayStream& output : outputs_) {
    TK_REQUIRE(InputError, output.rows_left() == 0,
               "{} has outputs for {} samples, and the data set has {}", name_, output.sizes()[0],
               output.sizes()[0] - output.rows_left());
  }
}

}  // namespace tensorkiln::verification
