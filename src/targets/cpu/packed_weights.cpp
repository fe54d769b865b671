#include "targets/cpu/packed_weights.h"

#include "support/mapped_owner.h"

namespace tensorkiln::cpu {

std::shared_ptr<const Tensor> PackedWeights::get(const Tensor& source, std::string_view layout,
                                                 const std::function<Tensor()>& pack) {
  const std::string key = fmt::format("{} {} {} {} {}", fmt::ptr(source.data), source.dtype,
                                      source.sizes, source.strides, layout);
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Tensor> result = packed_[key].lock();
  if (result) return result;
  packed_[key] = result = std::make_shared<const Tensor>(pack());
  // A loaded engine then never holds its weights twice.
  MappedOwner::release_pages(source.owner);
  return result;
}

std::shared_ptr<const Tensor> PackedWeights::dense(const Tensor& source, const AxisOrder& order) {
  return get(source, fmt::format("dense {}", order), [&] {
    // A small tensor that stayed in its file would bring the pages around it back.
    return source.dense(DType::float32, order).clone(DType::float32);
  });
}

}  // namespace tensorkiln::cpu
