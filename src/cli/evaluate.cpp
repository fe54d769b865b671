#include <unistd.h>

#include <cstdio>

#include "cli/build.h"
#include "cli/report_files.h"
#include "support/progress.h"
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
  Tensors first_batch;
  report_progress("", 0, 0);  // The bar below takes over from that of the build.
  const ProgressListener deaf({});
  for (std::int64_t done = 0; done < samples->size();) {
    const Batch batch = samples->take(arguments.batch ? *arguments.batch : default_batch(engine));
    const std::int64_t count = batch.inputs[0].sizes[0];
    const Tensors ours = runner.run_samples(batch.inputs);
    evaluation.add(count, ours, recorded ? recorded->take(count) : unoptimised.run(batch.inputs),
                   batch.labels, batch.names);
    if (done == 0) first_batch = batch.inputs;
    done += count;
    if (!shows_progress) continue;
    fmt::print(stderr, "\r{}{}", evaluation.progress(samples->size()),
               done == samples->size() ? "\n" : "");
  }
  if (recorded) recorded->expect_end();
  const EvaluationReport report = evaluation.finish();
  const auto write_files = [=] {
    write_page(arguments, subject.engine, {.evaluation = to_json(report)}, &first_batch);
  };
  return {to_text(report), to_json(report), report.ok(), write_files};
}

}  // namespace tensorkiln::cli
