// Converters and kernels that a C++ program registers with no plugin.

#include "tensorkiln/converter.h"

#include <gtest/gtest.h>

#include "compiler/compiler.h"
#include "frontends/common/user_converters.h"

namespace tensorkiln {
namespace {

kiln_status add_offset(const kiln_launch* launch) {
  const auto* from = static_cast<const float*>(launch->inputs[0].data);
  std::transform(from, from + launch->inputs[0].elements,
                 static_cast<float*>(launch->outputs[0].data),
                 [&](float x) { return x + kiln_attribute(launch, "offset").real; });
  return KILN_OK;
}

plugin::Results convert_shift(plugin::Graph& graph, plugin::Call& call) {
  const plugin::Value x = graph.neg(call[0]);
  return graph.custom("test::offset", {x}, {{"offset", call["by"]}}, {{x.dtype(), x.shape()}});
}

TEST(UserConverter, ServesItsVersionsAndCallsItsKernel) {
  const std::string key = "com.example::Shift";
  plugin::registry().add_kernel("test::offset", "cpu", add_offset);
  plugin::registry().add_converter(key, convert_shift, {.versions = {{"opset", ">=9,<13"}}});
  EXPECT_FALSE(frontends::has_user_converter(key, {"cpu", {{"opset", Version("13")}}}));
  EXPECT_EQ(frontends::describe_absence(key),
            key + " has no converter here, only for opset>=9,<13");

  const Environment environment{"cpu", {{"opset", Version("11")}}};
  Graph graph;
  Builder b(graph);
  frontends::UserCall call;
  call.add_operand(graph.add_input("x", {DType::float32, {2}}));
  call.add_attribute("by", 10);
  const Values results = frontends::convert_by_user(b, key, environment, call).values.value();
  graph.outputs.push_back({"y", results.at(0)});
  call.add_attribute("unheard_of", 1);
  EXPECT_THROW(frontends::convert_by_user(b, key, environment, call), UnsupportedError);

  CompileOptions options;
  options.target = "cpu";
  Context context = Engine(compile(graph, options)).context();
  std::vector<float> x{1, 2};
  std::vector<float> y(2);
  context.bind("x", {x.data(), DType::float32, {2}});
  context.bind("y", {y.data(), DType::float32, {2}});
  context.run();
  EXPECT_EQ(y, (std::vector<float>{9, 8}));
}

TEST(UserConverter, ABadRegistrationIsRefused) {
  EXPECT_THROW(plugin::registry().add_converter("Shift", convert_shift), InputError);
  EXPECT_THROW(plugin::registry().add_converter("a::b", convert_shift, {"tpu"}), InputError);
  EXPECT_THROW(plugin::registry().add_kernel("a::b", "cpu", nullptr), InputError);
}

}  // namespace
}  // namespace tensorkiln
