#include <array>
#include <cmath>

#include "arrays/image.h"
#include "support/text.h"
#include "verify/data_files.h"

namespace tensorkiln::verification {
namespace {

namespace fs = std::filesystem;

/// With kinds that cannot be read, as leaving those out would change the result silently.
constexpr auto kImageSuffixes = std::to_array<std::string_view>(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png",  ".bmp",  ".gif",  ".tga",  ".pnm", ".ppm",
     ".pgm", ".pbm",  ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".jp2", ".jxl"});

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator first(folder, error);
  TK_REQUIRE(InputError, !error, "cannot read {}: {}", folder.string(), error.message());
  std::vector<fs::path> entries(first, {});
  std::erase_if(entries, [](const fs::path& entry) {
    return entry.filename().native().starts_with('.') || entry.filename() == "__MACOSX";
  });
  std::sort(entries.begin(), entries.end());
  return entries;
}

class ImageFolder final : public DataSet {
 public:
  ImageFolder(fs::path folder, const CompiledModel& engine, ImageOptions options)
      : folder_(std::move(folder)), options_(std::move(options)) {
    read_input(engine);
    check_options();
    std::int64_t classes = 0;
    for (const fs::path& entry : entries_of(folder_)) {
      if (fs::is_directory(entry)) add_images(entry, classes++);
    }
    has_labels_ = classes > 0;
    if (!has_labels_) add_images(folder_, 0);
    TK_REQUIRE(InputError, !files_.empty(), "{} has no images", folder_.string());
  }

  std::int64_t size() const override { return std::ssize(files_); }

  Batch take(std::int64_t count) override {
    count = std::min(count, size() - next_);
    Tensor pixels = Tensor::empty(DType::float32, {count, height_, width_, channels_});
    const Tensor labels = Tensor::empty(DType::int64, {count});
    Batch batch;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto& [path, label] = files_[next_++];
      prepare(read_image(path, static_cast<int>(channels_)),
              pixels.as<float>() + i * pixels.strides[0]);
      labels.as<std::int64_t>()[i] = label;
      batch.names.push_back(path.lexically_relative(folder_));
    }
    if (!is_channels_last_) {
      pixels.sizes = pick(pixels.sizes, {0, 3, 1, 2});
      pixels.strides = pick(pixels.strides, {0, 3, 1, 2});
    }
    batch.inputs = {pixels.dense(dtype_)};
    if (has_labels_) batch.labels = labels;
    return batch;
  }

 private:
  void read_input(const CompiledModel& engine) {
    const bool takes_one = engine.inputs().size() == 1 && engine.inputs()[0].shape.size() == 4;
    const Ints sizes =
        takes_one ? map(engine.inputs()[0].shape, std::mem_fn(&AxisRange::opt)) : Ints(4);
    is_channels_last_ = sizes[1] != 1 && sizes[1] != 3;
    channels_ = sizes[is_channels_last_ ? 3 : 1];
    height_ = sizes[is_channels_last_ ? 1 : 2];
    width_ = sizes[is_channels_last_ ? 2 : 3];
    TK_REQUIRE(
        InputError, (channels_ == 1 || channels_ == 3) && height_ > 0 && width_ > 0,
        "a folder of images needs an engine with one input, NCHW or NHWC, of 1 or 3 channels");
    dtype_ = engine.inputs()[0].dtype;
  }

  void check_options() {
    for (auto [name, values, neutral] :
         {std::tuple("mean", &options_.mean, 0.0), std::tuple("std", &options_.std, 1.0)}) {
      if (values->size() <= 1)
        values->assign(channels_, values->empty() ? neutral : values->front());
      TK_REQUIRE(InputError, std::ssize(*values) == channels_,
                 "{} must have one number, or one for each of the {} channels; got {}", name,
                 channels_, *values);
    }
    TK_REQUIRE(InputError, !contains(options_.std, 0.0), "std must not be 0");
    constexpr int kLongestSide = 1 << 14;
    const std::int64_t least = std::max(height_, width_);
    TK_REQUIRE(InputError,
               !options_.resize || (*options_.resize >= least && *options_.resize <= kLongestSide),
               "resize must be from the input's {} to {}; got {}", least, kLongestSide,
               *options_.resize);
  }

  void add_images(const fs::path& folder, std::int64_t label) {
    for (const fs::path& entry : entries_of(folder)) {
      if (fs::is_directory(entry)) {
        add_images(entry, label);
      } else if (contains(kImageSuffixes, lower_case(entry.extension().native()))) {
        files_.emplace_back(entry, label);
      }
    }
  }

  /// Sizes and offsets are rounded as torchvision's `Resize` and `CenterCrop` round them.
  void prepare(const Tensor& image, float* pixels) const {
    const std::int64_t rows = image.sizes[0];
    const std::int64_t columns = image.sizes[1];
    const bool is_wide = options_.resize ? columns >= rows : columns * height_ >= rows * width_;
    const std::int64_t side = options_.resize.value_or(is_wide ? height_ : width_);
    const Tensor resized = is_wide ? resize_image(image, side, side * columns / rows)
                                   : resize_image(image, side * rows / columns, side);
    const auto margin = [](std::int64_t room) {
      return std::llrint(static_cast<double>(room) / 2);
    };
    const float* corner = resized.as<float>() +
                          margin(resized.sizes[0] - height_) * resized.strides[0] +
                          margin(resized.sizes[1] - width_) * channels_;
    const double scale = options_.scale.value_or(is_float(dtype_) ? 1.0 / 255 : 1.0);
    for (std::int64_t y = 0; y < height_; ++y) {
      for (std::int64_t x = 0; x < width_; ++x) {
        const float* pixel = corner + y * resized.strides[0] + x * channels_;
        for (std::int64_t c = 0; c < channels_; ++c) {
          const double value = std::round(pixel[options_.bgr ? channels_ - 1 - c : c]);
          *pixels++ = static_cast<float>((value * scale - options_.mean[c]) / options_.std[c]);
        }
      }
    }
  }

  fs::path folder_;
  ImageOptions options_;
  DType dtype_ = DType::float32;
  std::int64_t channels_ = 0;
  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  bool is_channels_last_ = false;
  bool has_labels_ = false;
  std::vector<std::pair<fs::path, std::int64_t>> files_;
  std::int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<DataSet> open_image_folder(const fs::path& folder, const CompiledModel& engine,
                                           const ImageOptions& images) {
  return std::make_unique<ImageFolder>(folder, engine, images);
}

}  // namespace tensorkiln::verification
