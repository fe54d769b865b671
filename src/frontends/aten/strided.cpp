// Operators that address a tensor's memory. Capture gives them that memory as a vector.

#include "frontends/aten/call.h"
#include "frontends/common/scattering.h"

namespace tensorkiln::frontends::aten {
namespace {

Value offsets(Builder& b, Call& call) {
  const Shape memory = b.shape(call.tensor("self"));
  TK_SUPPORTED(memory.size() == 1 && call.has("storage_offset"),
               "the tensor's strides are unknown");
  const Shape sizes = call.sizes("size");
  const Shape strides = call.sizes("stride");
  const int rank = static_cast<int>(sizes.size());
  const Dim first = call.size("storage_offset");
  Dim last = first;
  Value total = size_value(b, first);
  for (int i = 0; i < rank; ++i) {
    total = b.add(total, along(b, counting(b, sizes[i], 0, strides[i]), i, rank));
    last = last + (sizes[i] - 1) * strides[i];
  }
  TK_SUPPORTED(product(sizes) == 0 || (first.opt() >= 0 && last.opt() < memory[0].opt()),
               "it reaches memory outside the tensor");
  return total;
}

const AtLoad kConverters([] {
  define({"as_strided"}, [](Builder& b, Call& call) {
    return take(b, call.tensor("self"), 0, offsets(b, call), Negative::is_error);
  });
  define({"as_strided_scatter"}, [](Builder& b, Call& call) {
    const Value places = offsets(b, call);
    const Value memory = call.operand("self");
    return put(b, memory, {places}, call.operand("src"), ops::Update::replace, Negative::is_error);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
