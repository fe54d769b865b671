#include "targets/cuda/user_kernel.h"

#include <cxxabi.h>

#include "targets/cuda/api/gpu.h"
#include "targets/cuda/api/nvrtc.h"

namespace tensorkiln::cuda {
namespace {

/// The name of its instance spells the entry's parameters, even for one that is `extern "C"`.
constexpr const char* kProbe = "\ntemplate <class Entry> __global__ void tensorkiln_probe() {}\n";

/// From the mangled form of "void tensorkiln_probe<void (*)(float const*, int)>()".
std::vector<std::string> parameters_in(const std::string& probe) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(probe.c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string_view text = demangled ? demangled.get() : "";
  constexpr std::string_view kOpening = "(*)(";
  const std::size_t opening = text.find(kOpening);
  TK_REQUIRE(InputError, opening != std::string_view::npos,
             "the entry must be a __global__ function");
  std::vector<std::string> parameters(1);
  int depth = 0;
  for (const char letter : text.substr(opening + kOpening.size())) {
    depth += static_cast<int>(letter == '(' || letter == '<');
    depth -= static_cast<int>(letter == ')' || letter == '>');
    if (depth < 0) break;
    if (depth == 0 && letter == ',') {
      parameters.emplace_back();
    } else if (letter != ' ' || !parameters.back().empty()) {
      parameters.back() += letter;
    }
  }
  std::erase(parameters, "");
  return parameters;
}

void launch(CUfunction function, const UserLaunch& how, const std::vector<void*>& tensors,
            void* stream) {
  // The driver only reads through these.
  std::vector<void*> parameters = map(how.arguments, [&](const auto& argument) {
    const auto* bytes = std::get_if<std::string>(&argument);
    if (bytes != nullptr) return const_cast<void*>(static_cast<const void*>(bytes->data()));
    return const_cast<void*>(static_cast<const void*>(&tensors.at(std::get<0>(argument))));
  });
  TK_DRIVER(cuLaunchKernel, function, how.grid[0], how.grid[1], how.grid[2], how.block[0],
            how.block[1], how.block[2], how.shared_bytes, static_cast<CUstream>(stream),
            parameters.data(), nullptr);
}

}  // namespace

void with_gpu(int index, const std::function<void()>& work) {
  const Gpu::Scope scope(Gpu::get(index));
  work();
}

std::string describe_gpu(int index) {
  const Gpu& gpu = Gpu::get(index);
  return fmt::format("{} (SM{})", gpu.name(), gpu.machine().capability);
}

CompiledSource compile_user_source(const UserSource& source, int capability,
                                   const std::string& cache_dir) {
  const DiskCache cache(cache_dir, "kernels");
  const std::string key = fmt::format("{} custom {} {} {}{}", toolchain_fingerprint(), capability,
                                      source.entry.size(), source.entry, source.text);
  // A line for each symbol, then the code.
  std::optional<std::string> record = cache.get(key);
  if (!record) {
    const std::string probe = fmt::format("tensorkiln_probe<decltype(&{})>", source.entry);
    const Compilation result =
        compile_alone(source.text + kProbe, {source.entry, probe}, capability);
    TK_REQUIRE(InputError, result.errors.empty(),
               "the CUDA source of the kernel '{}', with the entry '{}', does not compile:\n{}",
               source.kernel, source.entry, result.errors);
    record = fmt::format("{}\n{}\n", result.symbols[0], result.symbols[1]) + result.code;
    cache.put(key, *record);
  }
  const std::size_t first = record->find('\n');
  const std::size_t second = record->find('\n', first + 1);
  return {record->substr(0, first), parameters_in(record->substr(first + 1, second - first - 1)),
          record->substr(second + 1)};
}

UserFunction load_user_function(const UserSource& source, int device,
                                const std::string& cache_dir) {
  const Gpu& gpu = Gpu::get(device);
  const CompiledSource compiled = compile_user_source(source, gpu.machine().capability, cache_dir);
  const Gpu::Scope scope(gpu);
  CUmodule loaded = nullptr;
  TK_DRIVER(cuModuleLoadData, &loaded, compiled.code.data());
  const Handle<CUmodule> module = gpu.own(loaded, TK_FUNCTION(driver, cuModuleUnload));
  CUfunction function = nullptr;
  TK_DRIVER(cuModuleGetFunction, &function, loaded, compiled.symbol.c_str());
  int fixed_bytes = 0;
  TK_DRIVER(cuFuncGetAttribute, &fixed_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  TK_DRIVER(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            gpu.machine().shared_bytes - fixed_bytes);

  return {compiled.parameters,
          [&gpu, module, function, name = source.kernel](
              const UserLaunch& how, const std::vector<void*>& tensors, void* stream) {
            if (contains(how.grid, 0U)) return;
            const Gpu::Scope current(gpu);
            try {
              launch(function, how, tensors, stream);
            } catch (const DeviceError& error) {
              fail<DeviceError>(
                  "the custom kernel '{}' cannot start with grid {}, block {} and {} "
                  "shared bytes: {}",
                  name, how.grid, how.block, how.shared_bytes, error.what());
            }
          }};
}

}  // namespace tensorkiln::cuda
