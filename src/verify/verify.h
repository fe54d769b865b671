#pragma once

#include <filesystem>

#include "verify/host_runner.h"
#include "verify/made_up_input.h"
#include "verify/report.h"
#include "verify/watch.h"

namespace tensorkiln::verification {

/// What the other side computed from the same inputs.
struct Reference {
  std::string name;  ///< Such as "PyTorch".
  /// In the order of the engine's.
  Tensors outputs = {};
  /// Any of the values between. Without them a fault can be found, but not located.
  NamedValues values = {};
  /// By label, the error that the framework itself makes in that one operator, if it is known.
  std::map<std::string, double> rounding = {};
};

/// Compares an engine with the reference at every value that both have, and finds the first call at
/// fault. `source` is the model as imported. With no reference it is a self-check, against the
/// source's reference evaluations. If a fault is found and `reproducer` names a folder, the piece
/// that fails is written there.
Report verify_engine(const SharedModel& engine, const Graph& source, const Tensors& inputs,
                     std::optional<Reference> reference,
                     const std::filesystem::path& reproducer = {});

/// The engine's inputs in the order of the source's. Throws InputError if the two are not of one
/// model.
Tensors inputs_for_source(const CompiledModel& engine, const Graph& source, const Tensors& inputs);

}  // namespace tensorkiln::verification
