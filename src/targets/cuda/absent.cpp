#include "targets/cuda/backend.h"

namespace tensorkiln::cuda {
namespace {
constexpr const char* kReason = "this build of TensorKiln was made without CUDA's headers";
}

std::string find_obstacle(int) { return kReason; }
std::unique_ptr<Program> build_program(const BuildRequest&) { throw DeviceError(kReason); }
int compile_kernels(const BuildRequest&, int) { throw DeviceError(kReason); }
void add_library_folders(const std::vector<std::string>&) {}

}  // namespace tensorkiln::cuda
