#pragma once

#include <map>

#include "ir/tensor.h"
#include "runtime/section_file.h"

namespace tensorkiln {

/// How a constant's elements lie in one of the sections that hold weights.
struct StoredTensor {
  DType dtype;
  Ints strides;
  std::int64_t section;
};

/// Gathers the sections for a graph's constants. It copies only those that have gaps.
class WeightWriter {
 public:
  StoredTensor add(const Tensor& tensor);
  /// They are valid while the writer lives.
  const Sections& sections() const { return sections_; }

 private:
  Tensors held_;
  Sections sections_;
  /// By address and size, so that views of one weight are stored once.
  std::map<std::pair<const std::byte*, std::int64_t>, std::int64_t> numbers_;
};

/// Gives tensors that point into a mapped file, and keep it mapped.
struct WeightReader {
  Sections sections;
  std::shared_ptr<const void> owner;

  /// Throws FormatError unless every element lies in the section.
  Tensor get(const StoredTensor& stored, const Ints& sizes) const;
};

}  // namespace tensorkiln
