#include "targets/cuda/run/transfer.h"

#include "targets/cuda/device/strided_copy.cuh"

namespace tensorkiln::cuda {
namespace {

void copy_on_device(const TensorView& from, const TensorView& to, CUstream stream,
                    Resources& resources) {
  const Shape shape = to_shape(to.shape);
  const Loops loops = coalesce(shape, {to_shape(from.strides), to_shape(to.strides)},
                               order_of(shape, to_shape(to.strides)));
  TK_REQUIRE(InputError, std::ssize(loops.sizes) <= kCopyRank,
             "a strided tensor may have {} axes at most; make it contiguous", kCopyRank);
  StridedCopy copy{static_cast<const char*>(from.data),
                   static_cast<char*>(to.data),
                   product(to.shape),
                   bytes_of(to.dtype),
                   std::ssize(loops.sizes),
                   {},
                   {},
                   {}};
  for (std::size_t i = 0; i < loops.sizes.size(); ++i) {
    copy.sizes[i] = loops.sizes[i].value();
    copy.from_strides[i] = loops.strides[0][i].value();
    copy.to_strides[i] = loops.strides[1][i].value();
  }
  constexpr int kThreads = 256;
  void* parameters = &copy;
  TK_DRIVER(cuLaunchKernel, resources.function("#include \"strided_copy.cuh\"\n")->entry,
            ceil_div(copy.elements, kThreads), 1, 1, kThreads, 1, 1, 0, stream, &parameters,
            nullptr);
}

}  // namespace

void transfer(const TensorView& from, const TensorView& to, CUstream stream, Resources& resources) {
  const std::int64_t bytes = product(to.shape) * bytes_of(to.dtype);
  if (bytes == 0) return;
  if (from.device == Device{}) {
    const Tensor dense = Tensor::borrow(from).dense(from.dtype);
    TK_DRIVER(cuMemcpyHtoDAsync, address_of(to.data), dense.data, bytes, stream);
    TK_DRIVER(cuStreamSynchronize, stream);
  } else if (to.device == Device{}) {
    const Tensor target = Tensor::borrow(to);
    const Tensor dense =
        is_dense(to.shape, to.strides) ? target : Tensor::empty(to.dtype, to.shape);
    TK_DRIVER(cuMemcpyDtoHAsync, dense.data, address_of(from.data), bytes, stream);
    TK_DRIVER(cuStreamSynchronize, stream);
    if (dense.data != target.data) copy(dense, target);
  } else {
    copy_on_device(from, to, stream, resources);
  }
}

}  // namespace tensorkiln::cuda
