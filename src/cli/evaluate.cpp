#include <unistd.h>

#include <cstdio>

#include "cli/build.h"
#include "verify/data_files.h"
#include "verify/evaluation.h"
#include "verify/source.h"

namespace tensorkiln::cli {

Report evaluate(const Arguments& arguments) {
  using namespace verification;
  const EngineAndModel subject = open_engine_or_model(arguments);
  const CompiledModel& engine = *subject.engine;
  const std::unique_ptr<DataSet> samples =
      open_data_set(arguments.dataset, engine, arguments.images);
  std::optional<RecordedOutputs> recorded;
  if (!arguments.reference.empty()) recorded.emplace(arguments.reference, engine);
  UnoptimisedModel unoptimised(subject.engine, subject.model, subject.import);
  Evaluation evaluation(engine, arguments.evaluation,
                        recorded ? "the recording " + arguments.reference : unoptimised.name(),
                        !recorded);

  const bool shows_progress =
      arguments.progress > 0 || (arguments.progress == 0 && isatty(STDERR_FILENO) != 0);
  HostRunner runner(subject.engine);
  for (std::int64_t done = 0; done < samples->size();) {
    const Batch batch = samples->take(arguments.batch ? *arguments.batch : default_batch(engine));
    const std::int64_t count = batch.inputs[0].sizes[0];
    const Tensors ours = runner.run_samples(batch.inputs);
    evaluation.add(count, ours, recorded ? recorded->take(count) : unoptimised.run(batch.inputs),
                   batch.labels, batch.names);
    done += count;
    if (!shows_progress) continue;
    fmt::print(stderr, "\r{}{}", evaluation.progress(samples->size()),
               done == samples->size() ? "\n" : "");
  }
  if (recorded) recorded->expect_end();
  const EvaluationReport report = evaluation.finish();
  return {to_text(report), to_json(report), report.ok()};
}

}  // namespace tensorkiln::cli
