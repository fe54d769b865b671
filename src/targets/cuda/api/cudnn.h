#pragma once

#include <cudnn.h>

#include <vector>

#include "support/algorithms.h"
#include "targets/cuda/api/gpu.h"

#define TK_CUDNN(name, ...) ::tensorkiln::cuda::check(TK_FUNCTION(cudnn, name)(__VA_ARGS__), #name)

namespace tensorkiln::cuda {

void check(cudnnStatus_t status, const char* call);

/// An object of cuDNN's graph API: it is given attributes, finalised, and then read.
/// It keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  Descriptor(const Gpu& gpu, cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    TK_CUDNN(cudnnBackendSetAttribute, get(), name, type, std::ssize(values), values.data());
    return *this;
  }
  template <class T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, T value) {
    TK_CUDNN(cudnnBackendSetAttribute, get(), name, type, 1, &value);
    return *this;
  }
  Descriptor& set(Name name, const Ints& values) { return set(name, CUDNN_TYPE_INT64, values); }
  Descriptor& refer(Name name, const std::vector<Descriptor>& others);
  Descriptor& finalize();

  /// Up to `most` values.
  template <class T>
  std::vector<T> read(Name name, cudnnBackendAttributeType_t type, std::int64_t most) const {
    std::vector<T> values(most);
    std::int64_t count = 0;
    TK_CUDNN(cudnnBackendGetAttribute, get(), name, type, most, &count, values.data());
    values.resize(std::min(count, most));
    return values;
  }
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                           std::int64_t most) const;

 private:
  const Gpu* gpu_;
  std::vector<std::shared_ptr<const Descriptor>> referents_;
  std::shared_ptr<void> handle_;
};

}  // namespace tensorkiln::cuda
