// What `evaluate` found: both sides' metrics, and the samples on which they differ most.

const isAccuracy = (metric) => /^top[15]$/.test(metric.name);

function metricText(metric, value) {
  if (value === null) return "NaN";
  return isAccuracy(metric) ? percentText(value, 2) : value.toPrecision(4);
}

function differenceText(metric, value) {
  if (value === null) return "NaN";
  const size = isAccuracy(metric)
    ? Math.abs(100 * value).toFixed(2)
    : Math.abs(value).toPrecision(3);
  return `${value < 0 ? "\u2212" : value > 0 ? "+" : ""}${size}`;
}

function metricTable(metrics) {
  const rows = metrics.map((metric) => [
    metric.name,
    metricText(metric, metric.engine),
    metricText(metric, metric.reference),
    differenceText(metric, metric.difference) + (isAccuracy(metric) ? " points" : ""),
    metric.interval?.map((end) => differenceText(metric, end)).join(" to "),
  ]);
  return table(["Metric", "Engine>", "Reference>", "Difference>", "95% interval>"], rows);
}

function worstSampleTable(samples) {
  const rows = samples.map((sample) => [
    [countText(sample.index), " ", el("span.note", sample.name)],
    errorText(sample.error),
    sample.label,
    sample.engine_class === sample.reference_class
      ? sample.engine_class
      : el("span.error.bad", sample.engine_class),
    sample.reference_class,
  ]);
  return table(["Worst samples", "Error>", "Label>", "Engine>", "Reference>"], rows);
}

function dataSetSection({ evaluation }) {
  if (!evaluation) return null;
  const figures = el(
    "div.legend",
    evaluation.agreement !== null &&
      el("span", "Same prediction", el("b", percentText(evaluation.agreement, 2))),
    el("span", "Mean error", el("b", errorText(evaluation.mean_error))),
    el("span", "Largest", el("b", errorText(evaluation.largest_error))),
  );
  const metrics =
    evaluation.metrics.length > 0 && el("div.scroller", metricTable(evaluation.metrics));
  return section(
    {
      id: "data-set",
      title: "Data set",
      note: `${plural(evaluation.samples, "sample")} against ${evaluation.reference}.`,
    },
    el(
      "div.pair.even",
      el("div.card", metrics, el("div.padded", figures)),
      evaluation.worst.length > 0 &&
        el("div.card", el("div.scroller", worstSampleTable(evaluation.worst))),
    ),
  );
}
