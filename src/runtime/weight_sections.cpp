#include "runtime/weight_sections.h"

namespace tensorkiln {

StoredTensor WeightWriter::add(const Tensor& tensor) {
  Tensor distinct = tensor;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides[axis] == 0 && tensor.sizes[axis] > 1) distinct.sizes[axis] = 1;
  }
  const Tensor& compact = held_.emplace_back(distinct.dense(tensor.dtype, distinct.order()));
  const std::int64_t bytes = compact.span_bytes();
  const auto [place, is_new] = numbers_.try_emplace({compact.data, bytes}, std::ssize(sections_));
  if (is_new) sections_.emplace_back(compact.as<const char>(), bytes);

  Ints strides = compact.strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (compact.sizes[axis] != tensor.sizes[axis]) strides[axis] = 0;
  }
  return {tensor.dtype, strides, place->second};
}

Tensor WeightReader::get(const StoredTensor& stored, const Ints& sizes) const {
  TK_REQUIRE(FormatError, stored.section >= 0 && stored.section < std::ssize(sections),
             "a constant is in the missing section {}", stored.section);
  const std::string_view bytes = sections[stored.section];
  // Nothing writes to a constant, and the mapping would refuse it.
  auto* data = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
  Tensor tensor{stored.dtype, sizes, stored.strides, data, owner};
  TK_REQUIRE(FormatError,
             stored.strides.size() == sizes.size() &&
                 all_of(stored.strides, [](std::int64_t stride) { return stride >= 0; }) &&
                 tensor.span_bytes() == std::ssize(bytes),
             "the constant {} with strides {} does not fit its {} bytes", tensor.type().text(),
             stored.strides, bytes.size());
  return tensor;
}

}  // namespace tensorkiln
