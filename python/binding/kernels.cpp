// Custom kernels: CUDA source that is given from Python, and plugins.

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "compiler/plugins/loader.h"
#include "data.h"
#include "frontends/common/kernel_attributes.h"
#include "runtime/external.h"
#include "support/recent.h"
#include "targets/cuda/user_kernel.h"

namespace tensorkiln::python {
namespace {

using Views = std::vector<TensorView>;

/// One node. Python is only asked how to launch for shapes that it has not seen lately.
class SourceKernel {
 public:
  SourceKernel(int number, cuda::UserFunction function, const std::string& attributes)
      : number_(number),
        function_(std::move(function)),
        attributes_(frontends::decode_attributes(attributes)) {}

  void run(const Views& inputs, const Views& outputs, void* stream) {
    Views all = inputs;
    all.insert(all.end(), outputs.begin(), outputs.end());
    const std::vector<Ints> shapes = map(all, [](const TensorView& view) { return view.shape; });
    // The lock is not held while Python runs, since a thread with the GIL may be waiting for it.
    Launch launch = remember(shapes, nullptr);
    if (!launch) launch = remember(shapes, ask_python(all));
    function_.launch(*launch, map(all, [](const TensorView& view) { return view.data; }), stream);
  }

 private:
  using Launch = std::shared_ptr<const cuda::UserLaunch>;
  static constexpr std::size_t kShapesKept = 64;

  Launch remember(const std::vector<Ints>& shapes, Launch found) {
    const std::lock_guard lock(mutex_);
    Launch& kept = launches_.get(shapes, [] { return Launch(); });
    if (found) kept = std::move(found);
    return kept;
  }

  Launch ask_python(const Views& all) const {
    const nb::gil_scoped_acquire lock;
    nb::list tensors;
    for (const TensorView& view : all) {
      tensors.append(nb::make_tuple(std::string(name_of(view.dtype)), view.shape));
    }
    nb::dict attributes;
    for (const auto& item : attributes_) attributes[to_python(item.first)] = to_python(item.second);
    const nb::object plan =
        call_package("tensorkiln._kernels", "plan_launch",
                     nb::make_tuple(number_, function_.parameters, tensors, attributes));

    using Extent = std::array<unsigned, 3>;
    cuda::UserLaunch launch{
        nb::cast<Extent>(plan[0]), nb::cast<Extent>(plan[1]), nb::cast<unsigned>(plan[2]), {}};
    const nb::object arguments = plan[3];
    for (const nb::handle argument : arguments) {
      if (nb::isinstance<nb::bytes>(argument)) {
        const auto bytes = nb::borrow<nb::bytes>(argument);
        launch.arguments.emplace_back(std::string(bytes.c_str(), bytes.size()));
      } else {
        launch.arguments.emplace_back(nb::cast<std::size_t>(argument));
      }
    }
    return std::make_shared<const cuda::UserLaunch>(std::move(launch));
  }

  int number_;  ///< Of the kernel among those that Python keeps.
  cuda::UserFunction function_;
  frontends::KernelAttributes attributes_;
  std::mutex mutex_;
  Recent<std::vector<Ints>, Launch> launches_{kShapesKept};
};

void add_cuda_kernel(const std::string& name, const std::string& text, const std::string& entry,
                     int number) {
  const auto make = [=](const ops::Custom& op, Device device,
                        const Options& options) -> CustomKernel {
    auto function = cuda::load_user_function({name, text, entry}, device.index, options.cache_dir);
    return std::bind_front(&SourceKernel::run, std::make_shared<SourceKernel>(
                                                   number, std::move(function), op.attributes));
  };
  custom_kernels().add(name, make, {"cuda"}, Author::user);
}

std::vector<std::string> compile_cuda_source(const std::string& name, const std::string& text,
                                             const std::string& entry, int capability) {
  return cuda::compile_user_source({name, text, entry}, capability, "").parameters;
}

}  // namespace

void bind_kernels(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  module.def("add_cuda_kernel", add_cuda_kernel);
  module.def("compile_cuda_source", compile_cuda_source, unlocked);
  module.def("load_plugins", load_plugins, unlocked);
}

}  // namespace tensorkiln::python
