// A plugin's kernel as the runtime calls it.

#include "compiler/plugins/host.h"
#include "frontends/common/kernel_attributes.h"
#include "runtime/external.h"
#include "targets/cuda/user_kernel.h"
#include "tensorkiln/values.h"

namespace tensorkiln::plugins {
namespace {

std::vector<kiln_tensor> to_c(const std::vector<TensorView>& views) {
  using plugin::detail::KnownType;
  return map(views, [](const TensorView& view) {
    return kiln_tensor{view.data, plugin::detail::known_type(&KnownType::dtype, view.dtype).code,
                       static_cast<std::int32_t>(view.shape.size()), view.shape.data(),
                       product(view.shape)};
  });
}

class Node {
 public:
  Node(const ops::Custom& op, Device device, kiln_kernel kernel, void* user_data)
      : name_(op.kernel),
        device_(device),
        kernel_(kernel),
        user_data_(user_data),
        decoded_(frontends::decode_attributes(op.attributes)) {
    for (const auto& item : decoded_) {
      attributes_.push_back({item.first.c_str(), exported_.add(item.second)});
    }
  }

  void run(const std::vector<TensorView>& input_views, const std::vector<TensorView>& output_views,
           void* stream) const {
    const std::vector<kiln_tensor> inputs = to_c(input_views);
    const std::vector<kiln_tensor> outputs = to_c(output_views);
    const kiln_launch launch{&host(),        user_data_,     inputs.data(),      inputs.size(),
                             outputs.data(), outputs.size(), attributes_.data(), attributes_.size(),
                             stream};
    const auto call = [&] {
      const auto outcome = call_out([&] { return kernel_(&launch); });
      TK_REQUIRE(InputError, outcome.first != KILN_BAD_INPUT,
                 "the custom kernel '{}' refuses its input: {}", name_, outcome.second);
      TK_REQUIRE(DeviceError, outcome.first == KILN_OK, "the custom kernel '{}' failed: {}", name_,
                 outcome.second);
    };
    device_.kind == Device::Kind::cuda ? cuda::with_gpu(device_.index, call) : call();
  }

 private:
  std::string name_;
  Device device_;
  kiln_kernel kernel_;
  void* user_data_;
  frontends::KernelAttributes decoded_;
  Exported exported_;
  std::vector<kiln_argument> attributes_;  ///< Points into the two above.
};

}  // namespace

void add_kernel(const std::string& name, const std::string& target, kiln_kernel kernel,
                void* user_data) {
  TK_REQUIRE(InputError, !name.empty() && kernel != nullptr,
             "a kernel needs a name and a function");
  TK_REQUIRE(InputError, target == "cpu" || target == "cuda",
             "the target of the kernel '{}' must be cpu or cuda; got '{}'", name, target);
  const auto make = [=](const ops::Custom& op, Device device, const Options&) -> CustomKernel {
    return std::bind_front(&Node::run, std::make_shared<const Node>(op, device, kernel, user_data));
  };
  custom_kernels().add(name, make, {target}, Author::user);
}

}  // namespace tensorkiln::plugins
