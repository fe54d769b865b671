#include "targets/cuda/backend.h"
#include "targets/cuda/survey.h"
#include "targets/cuda/user_kernel.h"

namespace tensorkiln::cuda {
namespace {
constexpr const char* kReason = "this build of TensorKiln was made without CUDA's headers";
}

std::string find_obstacle(int) { return kReason; }
std::unique_ptr<Program> build_program(const BuildRequest&) { throw DeviceError(kReason); }
int compile_kernels(const BuildRequest&, int) { throw DeviceError(kReason); }
void add_library_folders(const std::vector<std::string>&) {}
std::vector<Finding> survey() {
  return {{"headers", "build again with pip, which fetches them, or with a CUDA toolkit and cuDNN",
           false}};
}
void with_gpu(int, const std::function<void()>&) { throw DeviceError(kReason); }
std::string describe_gpu(int) { throw DeviceError(kReason); }
CompiledSource compile_user_source(const UserSource&, int, const std::string&) {
  throw DeviceError(kReason);
}
UserFunction load_user_function(const UserSource&, int, const std::string&) {
  throw DeviceError(kReason);
}

}  // namespace tensorkiln::cuda
