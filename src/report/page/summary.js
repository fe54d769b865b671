// The top of the page: what the engine is, the verdict, and the main figures.

function tile(label, value, detail) {
  return el("div.tile", el("div.label", label), el("div.value", value), el("div.note", detail));
}

function portsText(model, kind) {
  const most = 3;
  const ports = model.nodes.filter((node) => node.kind === kind);
  const shown = ports
    .slice(0, most)
    .map((port) => el("span.port", el("b", port.work), " ", port.result));
  return [shown, ports.length > most && el("span.port", `${ports.length - most} more`)];
}

function verdict(isOk, headline, ...lines) {
  const details = lines
    .flat()
    .filter(Boolean)
    .map((line) => el("p", line));
  return el(`div.verdict.${isOk ? "good" : "bad"}`, el("strong", headline), details);
}

function verificationVerdict(found) {
  const { first_divergence: fault, first_non_finite: lost } = found;
  const call = (each) => [
    shortOperator(each.operator) || "an output",
    each.row && [" at ", placeLink(each.row)],
  ];
  return verdict(
    found.ok,
    `The engine ${found.ok ? "agrees" : "disagrees"} with ${found.reference}.`,
    [
      fault &&
        el(
          "span",
          "It first goes wrong in ",
          call(fault),
          `, with an error of ${errorText(fault.error)} where ${errorText(fault.tolerance)} is allowed.`,
        ),
      fault && `Cause: ${fault.cause}. ${fault.explanation}`,
      lost &&
        el(
          "span",
          `The first ${lost.kind === "nan" ? "NaN" : "overflow"} is in `,
          call(lost),
          lost.in_reference ? "; the reference has it too." : ".",
        ),
      found.self_check && "This is a self-check, which cannot find a wrong converter.",
    ],
    found.notes,
  );
}

function evaluationVerdict(found) {
  const outcome = found.ok ? "holds up against" : "falls short of";
  return verdict(
    found.ok,
    `Over ${plural(found.samples, "sample")}, the engine ${outcome} ${found.reference}.`,
    found.failures.map((failure) => `Failed: ${failure}.`),
    found.self_check && "This is a self-check, which cannot find a wrong converter.",
  );
}

function summaryTiles(model) {
  const { benchmark, verification, evaluation, memory, kernels, fallbacks } = model;
  const metric = evaluation?.metrics[0];
  const output =
    verification && sortedDown(verification.outputs, (each) => errorValue(each.error))[0];
  const left = sum(fallbacks, (partition) => partition.calls.length);
  const atOnce = benchmark?.concurrency > 1 ? `, ${benchmark.concurrency} at a time` : "";
  return [
    metric &&
      tile(
        metric.name,
        metricText(metric, metric.engine),
        `reference ${metricText(metric, metric.reference)}`,
      ),
    benchmark &&
      withTip(
        tile(
          "Latency",
          timeText(1000 * benchmark.median_ms),
          `p99 ${timeText(1000 * benchmark.p99_ms)}${atOnce}`,
        ),
        () => [
          `${threeDigits(benchmark.throughput)} calls a second`,
          `p90 ${timeText(1000 * benchmark.p90_ms)}`,
          `median of ${plural(benchmark.calls, "call")}`,
        ],
      ),
    model.timed.length > 0
      ? tile(
          "In kernels",
          timeText(model.microseconds),
          `${timeText(sum(model.timed, timeAtLimit))} at the limits`,
        )
      : tile("Products", operationsText(model.operations), "in TensorKiln's kernels"),
    output &&
      tile("Output error", errorText(output.error), `tolerance ${errorText(output.tolerance)}`),
    tile("Kernels", countText(kernels.length), `from ${plural(model.calls.length, "call")}`),
    tile(
      "Fallbacks",
      countText(fallbacks.length),
      fallbacks.length ? `holding ${plural(left, "call")}` : `all on ${targetText(model.target)}`,
    ),
    tile("Activations", bytesText(memory.arena), `weights ${bytesText(memory.weights)}`),
  ];
}

function summary(model) {
  const device = model.device === "cpu" ? "" : ` (${model.device})`;
  return el(
    "div.summary",
    el(
      "div.heading",
      el("h1", model.title),
      el("span.badge", targetText(model.target) + device),
      el("p.ports", portsText(model, "input"), el("span", "\u2192"), portsText(model, "output")),
    ),
    model.verification && verificationVerdict(model.verification),
    model.evaluation && evaluationVerdict(model.evaluation),
    el("div.tiles", summaryTiles(model)),
  );
}
