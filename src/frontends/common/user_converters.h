#pragma once

// The converters that users register, from Python or C++, for the operators of any front end.
// A front end offers each node to them first:
//
//     if (has_user_converter(key, environment)) {
//       UserCall call{.results = the number of the node's outputs};
//       for (each input) call.add_operand(its MaybeValue);
//       for (each attribute) call.add_attribute(its name, its value);
//       const UserOutcome outcome = convert_by_user(builder, key, environment, call);
//       if (outcome.values) return *outcome.values;
//       if (there is no built-in converter) throw UnsupportedError(outcome.refusal);
//     }

#include "frontends/common/datum.h"

namespace tensorkiln::frontends {

struct UserArgument {
  std::string name;  ///< Empty for an operand that has none.
  Datum value;       ///< A Tensor reaches the converter as a constant value.
  /// Whether the converter may leave it unread. Otherwise that is an error.
  bool is_default = false;
};

/// One node of a model.
struct UserCall {
  std::vector<UserArgument> operands = {};
  std::vector<UserArgument> attributes = {};
  /// How many values the converter must give.
  std::size_t results = 1;

  void add_operand(MaybeValue value) { operands.push_back({"", value, !value}); }
  void add_attribute(std::string name, Datum value) {
    attributes.push_back({std::move(name), std::move(value)});
  }
};

/// What a converter throws for a call that it does not take.
struct Declined : Error {
  using Error::Error;
};

using UserConverter = std::function<Values(Builder&, const UserCall&)>;

/// By keys such as "aten::add.Tensor", "onnx::Relu", "com.example::Op" and "mxnet::Pooling".
Registry<UserConverter>& user_converters();

/// Checks the registration, and throws InputError. `target` may be empty.
void add_user_converter(const std::string& key, UserConverter converter, const std::string& target,
                        const std::map<std::string, std::string>& versions);

bool has_user_converter(const std::string& key, const Environment& environment);

struct UserOutcome {
  /// Absent if it declined. A result of a half type is given in float32.
  std::optional<Values> values;
  std::string refusal = {};  ///< "its converter declined: ..."
};

/// Runs the converter that applies. Throws UnsupportedError, with the reason, if it fails.
UserOutcome convert_by_user(Builder& b, const std::string& key, const Environment& environment,
                            UserCall call);

/// For an operator to which no converter applies: "K has no converter", with the versions and
/// targets for which it has one. `builtin` has the `Condition::text` of the front end's own
/// entries.
std::string describe_absence(const std::string& key, std::vector<std::string> builtin = {});

}  // namespace tensorkiln::frontends
