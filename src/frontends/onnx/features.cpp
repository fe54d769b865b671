// Operators that turn numbers into the features of a classical model.

#include "frontends/common/scattering.h"
#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Reduction;

constexpr std::int64_t kLongestGram = 64;

/// How often each of `grams` [P, n] occurs in each of `rows` [N, L] with its tokens `step` apart.
Value count_grams(Builder& b, Value rows, Value grams, std::int64_t step) {
  const std::int64_t length = b.size(grams, 1).value();
  const Dim starts = at_least(b.size(rows, 1) - (length - 1) * step, 0);
  MaybeValue found;
  for (std::int64_t i = 0; i < length; ++i) {
    const Value tokens = b.slice(rows, 1, min(b.size(rows, 1), i * step), starts);
    const Value same = b.equal(b.unsqueeze(tokens, 1), b.slice(grams, 1, i, 1));
    found = found ? b.apply(ops::Fn::bit_and, {*found, same}) : same;
  }
  return b.reduce(Reduction::sum, b.cast(found.value(), DType::int64), {2}, false);
}

Value vectorize(Builder& b, Call& call) {
  const Value given = call.operand(0, DType::int64);
  const Value rows = b.rank(given) == 1 ? b.unsqueeze(given, 0) : given;
  const Ints pool = call.integers("pool_int64s");
  const Ints places = call.integers("ngram_indexes");
  Ints starts = call.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  const std::int64_t shortest = call.integer("min_gram_length");
  const std::int64_t longest = call.integer("max_gram_length");
  const std::int64_t skips = call.integer("max_skip_count");
  TK_RULE(b.rank(rows) == 2 && !places.empty() && std::is_sorted(starts.begin(), starts.end()) &&
              starts[0] >= 0 && skips <= kLongestGram && std::ssize(starts) <= kLongestGram,
          "its attributes do not describe a pool of n-grams for {}", b.type(given).text());

  Values counts;
  for (std::int64_t length = 1; length < std::ssize(starts); ++length) {
    const std::int64_t number = (starts[length] - starts[length - 1]) / length;
    const Ints tokens = pick(pool, iota(starts[length - 1], starts[length - 1] + number * length));
    const Value grams = b.reshape(call.sizes.vector(to_shape(tokens)), {number, length});
    Value total = b.full({b.size(rows, 0), number}, 0, DType::int64);
    const bool is_counted = length >= shortest && length <= longest;
    for (std::int64_t skip = 0; is_counted && skip <= (length == 1 ? 0 : skips); ++skip) {
      total = b.add(total, count_grams(b, rows, grams, skip + 1));
    }
    counts.push_back(total);
  }
  const Dim width = Dim(*std::max_element(places.begin(), places.end())) + 1;
  const Value zeros = b.full({b.size(rows, 0), width}, 0, DType::int64);
  Value result = b.cast(put(b, zeros, {std::nullopt, call.sizes.vector(to_shape(places))},
                            b.concat(counts, 1), ops::Update::add, Negative::is_error),
                        DType::float32);

  const std::string mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = call.numbers("weights");
  if (mode == "IDF") result = b.min(result, 1.0);
  if (mode != "TF" && !weights.empty()) {
    const Tensor factors = Tensor::empty(DType::float32, {std::ssize(weights)});
    std::copy(weights.begin(), weights.end(), factors.as<float>());
    result = b.mul(result, b.constant(factors));
  }
  return b.rank(given) == 1 ? b.squeeze(result, {0}) : result;
}

const AtLoad kConverters([] {
  define({"TfIdfVectorizer"}, ">=9", vectorize);
  define({"ai.onnx.ml::Binarizer"}, ">=1", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.cast(b.less(call.number("threshold", 0), b.cast(x, DType::float64)), b.dtype(x));
  });
  define({"ai.onnx.ml::ArrayFeatureExtractor"}, ">=1", [](Builder& b, Call& call) {
    const Value x = b.rank(call.tensor(0)) < 2 ? b.unsqueeze(call.tensor(0), 0) : call.tensor(0);
    const Value places = b.reshape(call.tensor(1), {b.type(call.tensor(1)).elements()});
    return take(b, x, b.rank(x) - 1, places, Negative::is_error);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
