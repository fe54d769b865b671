#include "ops/control.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Measure, If, Loop>);

const Type kCondition{DType::boolean, {}};

/// Sizes are compared when the body runs, since they may be its own.
void expect_alike(const Types& given, const Types& declared, std::string_view what) {
  const auto alike = [](const Type& a, const Type& b) {
    return a.dtype == b.dtype && a.rank() == b.rank();
  };
  TK_RULE(std::equal(given.begin(), given.end(), declared.begin(), declared.end(), alike),
          "{} differ in number, type or rank: {} and {}", what,
          map(given, std::mem_fn(&Type::text)), map(declared, std::mem_fn(&Type::text)));
}

Types types_of(const Graph& body, const std::vector<Port>& ports) {
  return map(ports, [&](const Port& port) { return body.type(port.value); });
}

}  // namespace

Type Measure::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  TK_RULE((inputs[0] == Type{DType::int64, {}}), "a size must be one int64");
  return {DType::uint8, {size, 0}};
}

Types If::infer(const Types& inputs) const {
  TK_RULE(then && otherwise, "a branch is missing");
  Types expected{kCondition};
  for (const Body& body : {then, otherwise}) {
    for (const Type& type : types_of(*body, body->inputs())) expected.push_back(type);
    expect_alike(types_of(*body, body->outputs), results, "the branches' results");
  }
  expect_alike(inputs, expected, "the inputs and the branches' parameters");
  return results;
}

Types Loop::infer(const Types& inputs) const {
  TK_RULE(body && carried >= 0 && sliced >= 0 && carried <= std::ssize(results) &&
              sliced <= std::ssize(inputs) - carried,
          "its body or its counts are wrong");
  TK_RULE(!conditional || (carried > 0 && inputs[0] == kCondition && sliced == 0 && !reverse),
          "its condition must be the first carried value, and one boolean");
  Types parameters = inputs;
  for (std::int64_t i = carried; i < carried + sliced; ++i) {
    Shape& shape = parameters[i].shape;
    TK_RULE(!shape.empty() && shape[0] == trips, "input {} must have {} slices", i, trips);
    shape.erase(shape.begin());
  }
  expect_alike(parameters, types_of(*body, body->inputs()), "the inputs and the body's parameters");
  Types given = types_of(*body, body->outputs);
  for (std::int64_t i = carried; i < std::ssize(given); ++i) {
    given[i].shape.insert(given[i].shape.begin(), trips);
  }
  expect_alike(given, results, "the body's results and the loop's");
  expect_alike({inputs.begin(), inputs.begin() + carried},
               {results.begin(), results.begin() + carried},
               "the first and the next carried values");
  return results;
}

}  // namespace tensorkiln::ops
