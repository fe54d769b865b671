#include "frontends/common/scattering.h"

namespace tensorkiln::frontends {
namespace {

using ops::Update;

Value scatter(Builder& b, Value x, const Ints& axes, Values operands, Value updates, Update update,
              Negative negative) {
  if (b.dtype(x) == DType::boolean && update == Update::add) update = Update::max;
  if (b.dtype(x) == DType::boolean && update == Update::mul) update = Update::min;
  operands.insert(operands.begin(), x);
  operands.push_back(updates);
  return b.emit(ops::Scatter{{axes, negative == Negative::counts_from_end}, update}, operands);
}

}  // namespace

Value put(Builder& b, Value x, const std::vector<MaybeValue>& indices, Value updates, Update update,
          Negative negative) {
  const Indexing where(b, x, indices);
  while (b.rank(updates) > std::ssize(where.result)) updates = b.squeeze(updates, {0});
  updates = b.reshape(b.broadcast(updates, where.result), where.gathered);
  const Value written =
      scatter(b, where.source, where.axes, where.indices, updates, update, negative);
  return b.transpose(b.reshape(written, pick(b.shape(x), where.order)),
                     inverse_permutation(where.order));
}

Value put_along(Builder& b, Value x, std::int64_t axis, Value indices, Value updates, Update update,
                Negative negative) {
  Ints axes;
  Values places;
  for (int each = 0; each < b.rank(x); ++each) {
    const Dim& size = b.size(indices, each);
    if (each != axis && size == b.size(x, each)) continue;
    axes.push_back(each);
    places.push_back(each == axis ? b.cast(indices, DType::int64)
                                  : along(b, counting(b, size), each, b.rank(x)));
  }
  return scatter(b, x, axes, places, b.broadcast(updates, b.shape(indices)), update, negative);
}

}  // namespace tensorkiln::frontends
