#pragma once

#include "ir/dim.h"
#include "ir/dtype.h"

namespace tensorkiln {

struct Type {
  DType dtype = DType::float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  Dim elements() const { return product(shape); }
  /// Such as "float32[n, 3, 224, 224]".
  std::string text() const { return fmt::format("{}[{}]", dtype, fmt::join(shape, ", ")); }

  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

}  // namespace tensorkiln
