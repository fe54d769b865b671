// Sizes, half types, views, the registry and the disk cache.

#include <cmath>

#include "helpers.h"
#include "ir/half.h"
#include "ops/movement.h"
#include "support/disk_cache.h"

namespace tensorkiln::test {
namespace {

/// A size, and the same arithmetic done on integers.
struct Expression {
  Dim dim;
  std::int64_t value;
};

Expression random_expression(Random& random, const Graph& graph, const Bindings& at, int depth) {
  if (depth == 0 || random.one_in(6)) {
    const std::int64_t number = random.between(-6, 9);
    const Symbol symbol = random.among(graph.symbols);
    return random.one_in(3) ? Expression{number, number} : Expression{Dim(symbol), at[symbol.id]};
  }
  const Expression a = random_expression(random, graph, at, depth - 1);
  Expression b = random_expression(random, graph, at, depth - 1);
  const std::int64_t operation = random.between(0, 7);
  if (operation >= 5 && b.dim.bounds().min <= 0) b.dim = b.value = random.between(1, 8);
  const double quotient = static_cast<double>(a.value) / static_cast<double>(b.value);
  switch (operation) {
    case 0: return {a.dim + b.dim, a.value + b.value};
    case 1: return {a.dim - b.dim, a.value - b.value};
    case 2: return {a.dim * b.dim, a.value * b.value};
    case 3: return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 4: return {max(a.dim, b.dim), std::max(a.value, b.value)};
    case 5: return {ceil_div(a.dim, b.dim), std::llround(std::ceil(quotient))};
    default: return {floor_div(a.dim, b.dim), std::llround(std::floor(quotient))};
  }
}

TEST(Dim, AgreesWithIntegersAndSurvivesEncoding) {
  Model model;
  model.symbol("a", 1, 12, 4);
  model.symbol("b", 0, 7, 7);
  model.symbol("c", 3, 20, 3);
  for (int seed = 0; seed < 5000; ++seed) {
    Random random(seed);
    const Bindings at{random.between(1, 12), random.between(0, 7), random.between(3, 20)};
    const auto [dim, value] = random_expression(random, model.graph, at, 3);
    SCOPED_TRACE(fmt::format("seed {}: {} at {}", seed, dim, at));
    ASSERT_EQ(dim.at(at), value);
    ASSERT_LE(dim.bounds().min, value);
    ASSERT_GE(dim.bounds().max, value);
    ASSERT_TRUE(!dim.divisible_by(3) || value % 3 == 0);
    const Dim decoded = Dim::decode(dim.encode(), model.graph.symbols);
    ASSERT_TRUE(decoded == dim) << decoded.text();
    ASSERT_EQ(decoded.at(at), value);
  }
}

TEST(Dim, ProvesTheEqualitiesThatModelsNeed) {
  Model model;
  const Dim n = model.symbol("n", 1, 64, 8);
  const Dim h = model.symbol("h", 32, 512, 224);
  EXPECT_TRUE((n + h) * (n - h) == n * n - h * h);
  EXPECT_TRUE(floor_div(n * h * 6, n * 2) == h * 3);
  EXPECT_TRUE(ceil_div(ceil_div(h, Dim(2)), Dim(2)) == ceil_div(h, Dim(4)));
  EXPECT_FALSE(floor_div(h, Dim(2)) * 2 == h);
}

TEST(Dim, RefusesOverflowAndMalformedPrograms) {
  EXPECT_THROW(Dim(std::int64_t{1} << 62) * 2, InputError);
  for (const Ints& program : {Ints{}, Ints{1, 0}, Ints{0, 1, 2, 0}, Ints{0, 1, 0, 1, 99, 0}}) {
    EXPECT_THROW(Dim::decode(program, {}), FormatError);
  }
}

/// Checks every finite value against the format's definition, and the floats round each midpoint.
template <class Half>
void expect_exact_conversions(int fraction_bits, int bias) {
  const auto defined = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(defined(bits));
    const auto middle = static_cast<float>((defined(bits) + defined(bits + 1)) / 2);
    ASSERT_EQ(Half(value).bits, bits);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    ASSERT_EQ(static_cast<float>(Half(value)), value);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::bit_cast<float>(0x7f800001)))));
}

TEST(Half, Float16RoundsToNearestEven) { expect_exact_conversions<Float16>(10, 15); }
TEST(Half, BFloat16RoundsToNearestEven) { expect_exact_conversions<BFloat16>(7, 127); }

TEST(Reshape, ViewsKeepTheElementsInOrder) {
  int views = 0;
  int copies = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const int rank = static_cast<int>(random.between(1, 4));
    const Ints sizes = map(row_major(rank), [&](auto) { return random.between(1, 4); });
    Tensor x = random.tensor(sizes);
    if (random.one_in(2)) x = x.dense(x.dtype, random.permutation(rank));
    if (random.one_in(3)) x = ops::Slice{rank - 1, 0, ceil_div(sizes.back(), 2), 2}.evaluate({x});
    Ints to(random.between(1, 4), 1);
    for (std::int64_t left = x.elements(); left > 1; left /= left % 2 == 0 ? 2 : 3) {
      to[random.between(0, std::ssize(to) - 1)] *= left % 2 == 0 ? 2 : 3;
    }
    const auto layout = ops::Reshape{to_shape(to)}.view(to_shape(x.sizes), {to_shape(x.strides)});
    ++(layout ? views : copies);
    ASSERT_TRUE(layout || !is_dense(x.sizes, x.strides)) << "seed " << seed;
    ASSERT_TRUE(!layout || values_of(x.restrided(to, *layout)) == values_of(x)) << "seed " << seed;
  }
  EXPECT_GT(std::min(views, copies), 100);
}

TEST(Version, ComparesAsNumbers) {
  EXPECT_TRUE(Version("10.14") > Version("10.5"));
  EXPECT_TRUE(Version("8.6") == Version("8.6.0"));
  EXPECT_TRUE(Version("2.11.0+cu130") == Version("2.11"));
  const VersionRange range(">=8.6,<11");
  for (const char* inside : {"8.6", "8.10", "10.99"}) EXPECT_TRUE(range.contains(Version(inside)));
  for (const char* outside : {"8.5.9", "11.0"}) EXPECT_FALSE(range.contains(Version(outside)));
  EXPECT_THROW(VersionRange("about 8"), InputError);
}

TEST(Registry, PrefersTheUsersEntryThenTheExactOverload) {
  Registry<int> registry;
  registry.add("aten::add", 1);
  registry.add("aten::add.Tensor", 2);
  EXPECT_EQ(registry.find("aten::add.Scalar"), 1);
  EXPECT_EQ(registry.find("aten::add.Tensor"), 2);
  EXPECT_EQ(registry.find("aten::addmm"), std::nullopt);
  EXPECT_THROW(registry.add("aten::add", 3), InternalError);

  registry.add("aten::add", 4, {"cuda", {{"torch", VersionRange(">=2.10")}}}, Author::user);
  EXPECT_EQ(registry.find("aten::add.Tensor", {"cuda", {{"torch", Version("2.11")}}}), 4);
  EXPECT_EQ(registry.find("aten::add.Tensor", {"cuda", {{"torch", Version("2.9")}}}), 2);
  EXPECT_EQ(registry.find("aten::add.Tensor", {"cpu", {{"torch", Version("2.11")}}}), 2);
  EXPECT_EQ(registry.find("aten::add.Tensor", {"cuda"}), 2);
}

TEST(DiskCache, TakesAnyDamageAsAMiss) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), "section");
  EXPECT_EQ(cache.get("key"), std::nullopt);
  cache.put("key", "value");
  EXPECT_EQ(cache.get("key"), "value");
  EXPECT_EQ(cache.get("other"), std::nullopt);

  const auto entry = std::filesystem::directory_iterator(folder.path() / "section")->path();
  const std::string whole = read_file(entry);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, i), whole + "x"}) {
      write_file(entry, damaged);
      ASSERT_EQ(cache.get("key"), std::nullopt) << "at byte " << i;
    }
  }
  cache.put("key", "again");
  EXPECT_EQ(cache.get("key"), "again");
}

TEST(DiskCache, WorksOnWhereItCannotWrite) {
  const TemporaryFolder folder;
  write_file(folder.path() / "file", "not a folder");
  const DiskCache cache(folder.path() / "file", "section");
  cache.put("key", "value");
  EXPECT_EQ(cache.get("key"), std::nullopt);
}

}  // namespace
}  // namespace tensorkiln::test
