// Joins the TensorRT target to its adapter, tensorkiln._tensorrt.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "compiler/support_table.h"
#include "model.h"
#include "targets/tensorrt/adapter.h"
#include "targets/tensorrt/files.h"

namespace tensorkiln::python {
namespace {

using tensorrt::Job;

nb::module_ package() { return nb::module_::import_("tensorkiln._tensorrt"); }

std::string level_of(const Options& options) {
  const Log log(options);
  const auto levels = {LogLevel::debug, LogLevel::verbose, LogLevel::info, LogLevel::warning};
  const auto* shown = std::ranges::find_if(levels, [&](LogLevel each) { return log.shows(each); });
  return std::string(enum_name(shown != levels.end() ? *shown : LogLevel::error));
}

/// Its `write` serves only as long as the job lives.
nb::object describe(const Job& job) {
  using namespace nb::literals;
  const tensorrt::Part& part = job.part;
  const auto name_and_type = [](const tensorrt::Binding& binding) {
    return std::pair(binding.name, std::string(name_of(binding.type.dtype)));
  };
  const auto write = [&part](const nb::bytes& path) {
    onnx_export::save(part.onnx, std::string(path.c_str(), path.size()));
  };
  std::vector<std::string> fp32_nodes;
  for (const auto& [name, notes] : part.notes) {
    if (notes.outputs[0] == DType::float32) fp32_nodes.push_back(name);
  }
  return package().attr("Job")(
      "nodes"_a = map(part.onnx.graph.nodes, [](const auto& node) { return node.name; }),
      "fp32_nodes"_a = fp32_nodes, "write"_a = nb::cpp_function(write),
      "inputs"_a = map(part.inputs, name_and_type), "outputs"_a = map(part.outputs, name_and_type),
      "profiles"_a =
          map(part.profiles, [](const auto& x) { return std::tie(x.min, x.opt, x.max); }),
      "fp16"_a = part.uses_fp16, "int8"_a = part.uses_int8, "tf32"_a = job.numerics.tf32,
      "strict_nan"_a = job.numerics.strict_nan, "workspace"_a = job.options.workspace,
      "gpu"_a = job.gpu, "log_level"_a = level_of(job.options));
}

auto addresses_and_shapes(const std::vector<TensorView>& tensors) {
  return map(tensors, [](const TensorView& tensor) {
    return std::pair(reinterpret_cast<std::uintptr_t>(tensor.data), tensor.shape);
  });
}

class PythonAdapter final : public tensorrt::Adapter {
 public:
  explicit PythonAdapter(nb::object adapter) : adapter_(share(std::move(adapter))) {}

  tensorrt::Release release() const override {
    return tensorrt::Release::parse(ask<std::string>("release"));
  }
  std::string obstacle(const std::string& gpu) const override {
    return ask<std::string>("obstacle", gpu);
  }
  std::string identity(const std::string& gpu) const override {
    return ask<std::string>("identity", gpu);
  }

  std::vector<tensorrt::Rejection> parse(const Job& job) const override {
    const nb::gil_scoped_acquire lock;
    return map(ask<std::vector<std::pair<std::string, std::string>>>("parse", describe(job)),
               [](const auto& each) {
                 return tensorrt::Rejection{each.first, each.second};
               });
  }

  std::string build(const Job& job, ForeignPlan& plan) const override {
    const nb::gil_scoped_acquire lock;
    const auto result = ask<nb::object>("build", describe(job));
    if (nb::isinstance<nb::str>(result)) return nb::cast<std::string>(result);
    const auto bytes = nb::cast<nb::bytes>(result);
    plan.bytes = {bytes.c_str(), bytes.size()};
    plan.owner = share(bytes);
    return "";
  }

  CustomKernel load(const Job& job, const ForeignPlan& plan) const override {
    const nb::gil_scoped_acquire lock;
    const nb::object bytes = nb::steal(PyMemoryView_FromMemory(const_cast<char*>(plan.bytes.data()),
                                                               std::ssize(plan.bytes), PyBUF_READ));
    auto loaded = ask<nb::object>("load", describe(job), bytes);
    if (loaded.is_none()) return {};
    return PythonKernel{share(std::move(loaded))};
  }

  struct PythonKernel {
    std::shared_ptr<PyObject> runner;

    void operator()(const std::vector<TensorView>& inputs, const std::vector<TensorView>& outputs,
                    void* stream) const {
      const nb::gil_scoped_acquire lock;
      nb::handle(runner.get())(addresses_and_shapes(inputs), addresses_and_shapes(outputs),
                               reinterpret_cast<std::uintptr_t>(stream));
    }
  };

 private:
  template <class Result, class... Arguments>
  Result ask(const char* method, const Arguments&... arguments) const {
    const nb::gil_scoped_acquire lock;
    return nb::cast<Result>(nb::handle(adapter_.get()).attr(method)(arguments...));
  }

  std::shared_ptr<PyObject> adapter_;
};

std::shared_ptr<const tensorrt::Adapter> find_adapter(bool prefers_rtx) {
  const nb::gil_scoped_acquire lock;
  nb::object adapter = package().attr("find_adapter")(prefers_rtx);
  return adapter.is_none() ? nullptr : std::make_shared<PythonAdapter>(std::move(adapter));
}

/// The adapter's objects that run the model's partitions.
nb::list runners(const Model& model) {
  const BuiltModel* built = nullptr;
  {
    const nb::gil_scoped_release unlocked;
    built = &model.compiled->built();
  }
  nb::list found;
  for (const auto& external : built->externals) {
    const auto* kernel = std::get_if<CustomKernel>(&external);
    if (kernel == nullptr) continue;
    if (const auto* wrapper = kernel->target<tensorrt::OnGpu>()) kernel = &wrapper->kernel;
    if (const auto* ours = kernel->target<PythonAdapter::PythonKernel>()) {
      found.append(nb::handle(ours->runner.get()));
    }
  }
  return found;
}

auto write_files(const Model& model, const nb::bytes& path_bytes) {
  const std::string path(path_bytes.c_str(), path_bytes.size());
  std::vector<tensorrt::WrittenFile> files;
  {
    const nb::gil_scoped_release unlocked;
    files = tensorrt::write_files(*model.compiled, path);
  }
  const auto bytes = [](const std::string& text) { return nb::bytes(text.data(), text.size()); };
  return map(files, [&](const auto& x) { return std::pair(bytes(x.path), bytes(x.command)); });
}

auto rows(const std::string& target) {
  return map(tensorrt_table(target), [](const SupportRow& row) {
    std::map<std::string, std::string> versions;
    for (const auto& item : row.condition.versions) versions[item.first] = item.second.text();
    return std::tuple(row.key, row.frontend, versions, row.author == Author::user, row.limits);
  });
}

}  // namespace

void bind_tensorrt(nb::module_& module) {
  tensorrt::adapter_finder() = find_adapter;
  module.def("tensorrt_runners", runners);
  module.def("write_tensorrt_files", write_files);
  module.def("tensorrt_rows", rows);
}

}  // namespace tensorkiln::python
