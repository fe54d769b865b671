// What does not run on the chosen target, and why.

/** A reason lists each call, and further indented, what stands in its way. */
function reasonLines(reason) {
  return reason
    .split("\n")
    .map((line) => el(line.startsWith("    ") ? "p.why" : "p.what", line.trim()));
}

function fallbackEntry(model, partition) {
  const rows = [...new Set(partition.calls.map((call) => call.row))];
  return el(
    "div.entry",
    el(
      "div.entry-head",
      el("span.badge.fallback", targetText(partition.target)),
      el(
        "span",
        `Partition ${model.partitions.indexOf(partition)}, ${plural(partition.calls.length, "call")}`,
      ),
      rows.slice(0, 6).map(placeLink),
    ),
    reasonLines(partition.reason),
  );
}

function fallbacksSection(model) {
  const entries = model.fallbacks.map((partition) => fallbackEntry(model, partition));
  const none = el("p.empty", `None. The whole model runs on ${targetText(model.target)}.`);
  const note =
    entries.length > 0 &&
    "These calls leave the chosen target. Only TensorKiln's own kernels are timed.";
  return section(
    { id: "fallbacks", title: "Fallbacks", note },
    el("div.card", entries.length ? el("div.scroller", entries) : none),
  );
}
