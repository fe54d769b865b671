#include "targets/cpu/pages.h"

#include <sys/mman.h>

namespace tensorkiln::cpu {

Tensor allocate_pages(std::int64_t bytes) {
  constexpr std::int64_t kHugePage = std::int64_t{2} << 20;
  if (bytes < kHugePage) return Tensor::empty(DType::uint8, {bytes});
  // What is mapped for the alignment is never touched, and so costs nothing.
  auto room = static_cast<std::size_t>(bytes) + kHugePage;
  void* start = ::mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  TK_REQUIRE(DeviceError, start != MAP_FAILED, "out of host memory for {} bytes", bytes);
  const std::shared_ptr<void> owner(start, [room](void* mapped) { ::munmap(mapped, room); });
  std::align(kHugePage, bytes, start, room);
  ::madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {DType::uint8, {bytes}, {1}, static_cast<std::byte*>(start), owner};
}

}  // namespace tensorkiln::cpu
