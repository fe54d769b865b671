#include "targets/cuda/api/cudnn.h"

#include "support/check.h"

namespace tensorkiln::cuda {

void check(cudnnStatus_t status, const char* call) {
  TK_REQUIRE(DeviceError, status == CUDNN_STATUS_SUCCESS, "{} failed: {}", call,
             TK_FUNCTION(cudnn, cudnnGetErrorString)(status));
}

Descriptor::Descriptor(const Gpu& gpu, cudnnBackendDescriptorType_t type) : gpu_(&gpu) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  TK_CUDNN(cudnnBackendCreateDescriptor, type, &descriptor);
  handle_ = gpu.own(descriptor, TK_FUNCTION(cudnn, cudnnBackendDestroyDescriptor));
}

Descriptor& Descriptor::refer(Name name, const std::vector<Descriptor>& others) {
  for (const Descriptor& other : others)
    referents_.push_back(std::make_shared<const Descriptor>(other));
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
             map(others, [](const Descriptor& other) { return other.get(); }));
}

Descriptor& Descriptor::finalize() {
  TK_CUDNN(cudnnBackendFinalize, get());
  return *this;
}

std::vector<Descriptor> Descriptor::read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                     std::int64_t most) const {
  const auto self = std::make_shared<const Descriptor>(*this);
  std::vector<Descriptor> result;
  while (std::ssize(result) < most) result.emplace_back(*gpu_, type).referents_ = {self};
  auto handles = map(result, [](const Descriptor& descriptor) { return descriptor.get(); });
  std::int64_t count = 0;
  TK_CUDNN(cudnnBackendGetAttribute, get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
           handles.data());
  result.erase(result.begin() + std::min(count, most), result.end());
  return result;
}

}  // namespace tensorkiln::cuda
