#include "verify/verify.h"

#include "cli/build.h"
#include "cli/inputs.h"
#include "cli/report_files.h"
#include "compiler/model_files.h"
#include "verify/recording.h"
#include "verify/source.h"

namespace tensorkiln::cli {
namespace {

Tensors choose_inputs(const CompiledModel& engine, const Arguments& arguments,
                      const NamedArrays& recording) {
  if (arguments.inputs.empty() && !arguments.reference.empty()) {
    return verification::recorded_inputs(engine, recording, arguments.reference);
  }
  const std::vector<std::optional<Tensor>> given = read_inputs(engine.inputs(), arguments.inputs);
  return map(iota(0, std::ssize(given)), [&](std::int64_t i) {
    const TensorInfo& info = engine.inputs()[i];
    TK_REQUIRE(InputError, given[i] || arguments.inputs.empty(),
               "no array was given for input '{}', {}", info.name, type_text(info));
    const Ints tuned = map(info.shape, [](const AxisRange& axis) { return axis.opt; });
    return given[i] ? *given[i] : verification::made_up_input(info, tuned);
  });
}

}  // namespace

Report verify(const Arguments& arguments) {
  const EngineAndModel subject = open_engine_or_model(arguments);
  const CompiledModel& engine = *subject.engine;
  const bool is_recorded = !arguments.reference.empty();
  const NamedArrays recording = is_recorded ? read_arrays(arguments.reference) : NamedArrays();
  const Tensors inputs = choose_inputs(engine, arguments, recording);
  verification::HostRunner(subject.engine)
      .run(inputs);  // Its errors for bad inputs are the clearest.
  const Graph source = subject.model.empty() ? engine.graph()
                                             : verification::import_for_inputs(
                                                   engine, subject.model, subject.import,
                                                   map(inputs, std::mem_fn(&Tensor::type)));
  std::optional<verification::Reference> reference;
  if (is_recorded) {
    reference = verification::read_recording(engine, source, inputs, recording,
                                             "the recording " + arguments.reference);
  }
  verification::Report found =
      verification::verify_engine(subject.engine, source, inputs, reference, arguments.reproducer);
  if (arguments.inputs.empty() && !is_recorded)
    found.notes.emplace_back("The inputs were made up.");
  if (subject.model.empty()) {
    found.notes.emplace_back(
        "With no --model, the engine's own graph stood for it, so its passes were not checked.");
  }
  const auto write_files = [=] {
    write_page(arguments, subject.engine, {.verification = to_json(found)}, &inputs);
  };
  return {to_text(found), to_json(found), found.ok(), write_files};
}

}  // namespace tensorkiln::cli
