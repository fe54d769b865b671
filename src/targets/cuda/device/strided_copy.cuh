#pragma once

// Brings a caller's strided tensor into dense memory, or back.

constexpr int kCopyRank = 16;

struct StridedCopy {
  const char* from;
  char* to;
  long long elements;
  long long element_bytes;
  long long rank;
  long long sizes[kCopyRank];
  long long from_strides[kCopyRank];
  long long to_strides[kCopyRank];
};

#ifdef __CUDACC_RTC__
extern "C" __global__ void strided_copy(const __grid_constant__ StridedCopy copy) {
  unsigned long long index = 1ULL * blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= copy.elements) return;
  long long from = 0;
  long long to = 0;
  for (int axis = copy.rank - 1; axis >= 0; --axis) {
    const long long at = index % copy.sizes[axis];
    index /= copy.sizes[axis];
    from += at * copy.from_strides[axis];
    to += at * copy.to_strides[axis];
  }
  const auto move = [&](auto word) {
    using Word = decltype(word);
    reinterpret_cast<Word*>(copy.to)[to] = reinterpret_cast<const Word*>(copy.from)[from];
  };
  if (copy.element_bytes == 1) move(char{});
  if (copy.element_bytes == 2) move(short{});
  if (copy.element_bytes == 4) move(int{});
  if (copy.element_bytes == 8) move(0LL);
}
#endif
