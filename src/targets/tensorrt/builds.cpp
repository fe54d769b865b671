#include "targets/tensorrt/builds.h"

#include <utility>

#include "support/hash.h"
#include "targets/cuda/target.h"
#include "targets/cuda/user_kernel.h"

namespace tensorkiln::tensorrt {
namespace {

std::string find_gpu(const Options& options) {
  return cuda::target().obstacle(options).empty() ? cuda::describe_gpu(options.device) : "";
}

}  // namespace

void OnGpu::operator()(const std::vector<TensorView>& inputs,
                       const std::vector<TensorView>& outputs, void* stream) const {
  cuda::with_gpu(index, [&] { kernel(inputs, outputs, stream); });
}

std::function<std::shared_ptr<const Adapter>(bool)>& adapter_finder() {
  static std::function<std::shared_ptr<const Adapter>(bool)> finder;
  return finder;
}

std::shared_ptr<const Adapter> find_adapter(bool prefers_rtx) {
  return adapter_finder() ? adapter_finder()(prefers_rtx) : nullptr;
}

std::string find_obstacle(const Release& release, const Options& options) {
  if (!adapter_finder()) {
    return "the engine requires tensorrt, and so is built and run only from Python; here, "
           "`tensorkiln export` takes out its plan or its ONNX, and the target cuda runs it "
           "without TensorRT";
  }
  if (const auto adapter = find_adapter(release.is_rtx))
    return adapter->obstacle(find_gpu(options));
  return fmt::format(
      "TensorRT is not installed: run `pip install {}`, or only plan, with tk.inspect or "
      "tk.export_tensorrt",
      release.is_rtx ? "tensorrt-rtx" : "tensorrt");
}

Builds::Builds(Release release, Options options, Numerics numerics,
               const std::vector<ForeignPlan>& stored)
    : release_(std::move(release)), options_(std::move(options)), numerics_(numerics) {
  for (const ForeignPlan& plan : stored) plans_.emplace(plan.digest, plan);
}

std::vector<Rejection> Builds::parse(const Part& part) {
  const std::lock_guard lock(mutex_);
  std::vector<Rejection> rejections;
  if (!is_current(digest_of(part))) on_gpu([&] { rejections = adapter().parse(job(part)); });
  return rejections;
}

std::string Builds::try_to_build(const Part& part) {
  const std::lock_guard lock(mutex_);
  const std::string digest = digest_of(part);
  if (is_current(digest)) return "";
  ForeignPlan plan{digest, adapter().identity(gpu_), {}, {}};
  const Log log(options_);
  if (plans_.contains(digest)) {
    log(LogLevel::warning, "The stored TensorRT plan is for {}, so it is built again for {}.",
        plans_[digest].built_by, plan.built_by);
  }
  log(LogLevel::info, "Building {} ONNX nodes with {}", part.onnx.graph.nodes.size(),
      plan.built_by);
  std::string failure;
  on_gpu([&] { failure = adapter().build(job(part), plan); });
  if (failure.empty()) plans_[digest] = std::move(plan);
  return failure;
}

ForeignPlan Builds::build(const Part& part) {
  const std::string failure = try_to_build(part);
  TK_REQUIRE(UnsupportedError, failure.empty(), "TensorRT cannot build a partition: {}", failure);
  return find(part).value();
}

void Builds::forget(const Part& part) {
  const std::lock_guard lock(mutex_);
  plans_.erase(digest_of(part));
}

CustomKernel Builds::load(const Part& part, Device device) {
  const std::lock_guard lock(mutex_);
  CustomKernel kernel;
  const auto try_to_load = [&] { kernel = adapter().load(job(part), build(part)); };
  adapter();
  on_gpu(try_to_load);
  if (!kernel) {
    Log{options_}(LogLevel::warning, "TensorRT refuses its stored plan, so it is built again.");
    forget(part);
    on_gpu(try_to_load);
  }
  TK_REQUIRE(DeviceError, kernel, "{} cannot load the plan that it has just built",
             adapter().identity(gpu_));
  return device == Device{} ? kernel : OnGpu{kernel, device.index};
}

std::optional<ForeignPlan> Builds::find(const Part& part) const {
  const std::lock_guard lock(mutex_);
  const auto found = plans_.empty() ? plans_.end() : plans_.find(digest_of(part));
  return found != plans_.end() ? std::optional(found->second) : std::nullopt;
}

const Adapter& Builds::adapter() {
  if (!adapter_) {
    const std::string obstacle = find_obstacle(release_, options_);
    TK_REQUIRE(UnsupportedError, obstacle.empty(), "{}", obstacle);
    gpu_ = find_gpu(options_);
    adapter_ = find_adapter(release_.is_rtx);
  }
  return *adapter_;
}

std::string Builds::digest_of(const Part& part) const {
  std::string text = fmt::format("{} {} {} {} {}", TENSORKILN_VERSION, release_.target(),
                                 numerics_.tf32, numerics_.strict_nan, to_text(part.graph));
  for (const Profile& sizes : part.profiles) {
    text += fmt::format(" {} {} {}", sizes.min, sizes.opt, sizes.max);
  }
  for (Value value{0}; value.id < part.graph.value_count(); ++value.id) {
    if (const Tensor* data = part.graph.data(value)) {
      const Tensor dense = data->dense(data->dtype, data->order());
      text += digest({dense.as<char>(), static_cast<std::size_t>(dense.span_bytes())});
    }
  }
  return digest(text);
}

bool Builds::is_current(const std::string& digest) {
  const Adapter& installed = adapter();
  return plans_.contains(digest) && plans_[digest].built_by == installed.identity(gpu_);
}

void Builds::on_gpu(const std::function<void()>& work) const {
  gpu_.empty() ? work() : cuda::with_gpu(options_.device, work);
}

}  // namespace tensorkiln::tensorrt
