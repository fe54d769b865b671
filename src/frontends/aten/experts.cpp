// The product of a mixture of experts: each run of rows meets its own matrix.

#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"
#include "frontends/common/ordering.h"
#include "ops/lines.h"

namespace tensorkiln::frontends::aten {
namespace {

/// The runs' lengths depend on the data, so they are cut into tiles of the average length. That
/// gives at most two tiles for each matrix, and one batched product of sizes that are known ahead.
/// Rows after the last end give zeros.
Value grouped_product(Builder& b, Value x, Value matrices, Value ends) {
  TK_SUPPORTED(b.rank(x) == 2 && b.rank(matrices) == 3,
               "only rows times a stack of matrices are supported");
  const Dim rows = b.size(x, 0);
  const Dim groups = b.size(matrices, 0);
  const Dim tile_rows = ceil_div(rows, groups);
  const Dim tiles = min(rows, groups * 2);
  const Value tile_size = size_value(b, tile_rows);
  const auto at = [&](Value table, Value places) {
    return take(b, table, 0, places, Negative::is_error);
  };
  const auto below = [&](Value places, const Dim& limit) {
    return b.min(places, size_value(b, limit - 1));
  };
  const auto group_of = [&](Value group_ends, Value places) {
    return below(search_sorted(b, group_ends, places, Side::right), groups);
  };

  const Value starts = b.slice(b.concat({b.full({1}, 0, DType::int64), ends}, 0), 0, 0, groups);
  const Value tile_counts =
      floor_divide(b, b.add(b.sub(ends, starts), size_value(b, tile_rows - 1)), tile_size);
  const Value tile_ends = b.emit(ops::Scan{}, {tile_counts});
  // How far each group's rows move when every group starts a new tile.
  const Value shifts = b.sub(b.mul(b.sub(tile_ends, tile_counts), tile_size), starts);

  const Value tile_groups = group_of(tile_ends, counting(b, tiles));
  const Value tiled_places = b.reshape(counting(b, tiles * tile_rows), {tiles, tile_rows});
  const Value sources = below(b.sub(tiled_places, b.unsqueeze(at(shifts, tile_groups), 1)), rows);
  const Value products = matmul(b, at(x, sources), at(matrices, tile_groups));

  const Value places = counting(b, rows);
  const Value moved = below(b.add(places, at(shifts, group_of(ends, places))), tiles * tile_rows);
  const Value result = at(b.reshape(products, {tiles * tile_rows, b.size(matrices, 2)}), moved);
  return b.select(b.unsqueeze(b.less(places, b.slice(ends, 0, groups - 1, 1)), 1), result, 0.0);
}

const AtLoad kConverters([] {
  define({"_grouped_mm"}, [](Builder& b, Call& call) {
    call.ignore({"out_dtype"});
    TK_SUPPORTED(call.has("offs") && !call.has("bias"), "it needs offsets, and no bias");
    return grouped_product(b, call.operand("self"), call.operand("mat2"),
                           call.operand("offs", DType::int64));
  });
  // What transformers exports in its place for every type but bfloat16.
  define({"transformers::grouped_mm_fallback"}, [](Builder& b, Call& call) {
    return grouped_product(b, call.operand("input"), call.operand("weight"),
                           call.operand("offs", DType::int64));
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
