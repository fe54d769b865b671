// The whole run at a glance: partitions, then modules, then kernels, from left to right.

const MODULE_LEVELS = 3;
const NARROWEST_BAND = 0.004;

/** Whether a share of a wide page has room for the text, or for enough of it. */
const hasRoom = (width, text) => 1100 * width >= 12 + 6.5 * Math.min(text.length, 5);

/** ONNX's exporters part a node's name with slashes, and PyTorch a module's with dots. */
function modulePath(node) {
  const module = node.main?.module ?? "";
  return module.split(module.includes("/") ? "/" : ".").filter(Boolean);
}

function band(model, timeline, run, kind, label, title = label) {
  const width = timeline.x(run.end) - timeline.x(run.first);
  const element = el(kind, hasRoom(width, label) && el("span", label));
  const [first, end] = [timeline.first + run.first, timeline.first + run.end];
  element.addEventListener("click", () => timeline.zoom(first, end));
  return withTip(timeline.place(element, run.first, run.end), () => {
    const steps = model.steps.slice(first, end);
    const time = sum(steps, (step) => step.microseconds);
    return [title, plural(steps.length, "step"), time > 0 && timeText(time)];
  });
}

function partitionBands(model, timeline) {
  const { steps } = timeline;
  return runsOf(steps, (step) => step.target).map((run) => {
    const isFallback = steps.slice(run.first, run.end).some((step) => step.fallback);
    const kind = isFallback ? "div.band.partition.fallback" : "div.band.partition";
    return band(model, timeline, run, kind, targetText(run.key));
  });
}

/** The first few levels of modules that tell the steps in view apart. */
function moduleLevels(model, timeline) {
  const paths = timeline.steps.map(modulePath);
  const deepest = Math.min(
    largest(paths, (path) => path.length),
    32,
  );
  const levels = [];
  for (let depth = 1; depth <= deepest && levels.length < MODULE_LEVELS; depth += 1) {
    const runs = runsOf(paths, (path) =>
      path.length < depth ? "" : path.slice(0, depth).join("."),
    );
    const widthOf = (run) => timeline.x(run.end) - timeline.x(run.first);
    const shown = runs.filter((run) => run.key && widthOf(run) >= NARROWEST_BAND);
    // The top level says what was skipped.
    const label = (run) => (levels.length ? paths[run.first][depth - 1] : run.key);
    const legible = shown.filter((run) => hasRoom(widthOf(run), label(run)));
    const isAll = shown.length === 1 && widthOf(shown[0]) > 0.9 && depth < deepest;
    if (isAll || sum(levels.length ? legible : shown, widthOf) < 0.15) continue;
    levels.push(shown.map((run) => band(model, timeline, run, "div.band", label(run), run.key)));
  }
  return levels;
}

function kernelBlocks(timeline) {
  return timeline.steps.map((node, step) => {
    const width = timeline.x(step + 1) - timeline.x(step);
    const block = el(
      `div.block.${node.family}`,
      hasRoom(width, node.work) && el("span", node.work),
    );
    if (node.bound) block.style.setProperty("--solid", percentText(Math.min(node.efficiency, 1)));
    block.classList.toggle("thin", width < NARROWEST_BAND);
    return withTip(standFor(timeline.place(block, step, step + 1), node), () => nodeTip(node));
  });
}

function familyLegend(model) {
  const entries = Object.entries(FAMILIES).map(([family, name]) => {
    const steps = model.steps.filter((step) => step.family === family);
    const time = sum(steps, (step) => step.microseconds);
    const amount =
      time > 0 ? percentText(time / model.microseconds, 1) : plural(steps.length, "step");
    return steps.length > 0 && el("span", swatch(family), name, el("b", amount));
  });
  const key =
    model.timed.length > 0 &&
    el("span.key", "A kernel is filled as far as it reaches the device's limit");
  return el("div.legend", entries, key);
}

function overviewSection(model, timeline) {
  const [names, tracks] = [el("div.track-names"), timeline.zoomable(el("div.tracks"))];
  timeline.draws(() => {
    forgetItemsIn(tracks);
    const levels = moduleLevels(model, timeline);
    refill(
      names,
      el("div.track", "Partitions"),
      levels.map((_, level) => el("div.track", level === 0 && "Modules")),
      el("div.track.tall", "Kernels"),
    );
    refill(
      tracks,
      el("div.track", partitionBands(model, timeline)),
      levels.map((bands) => el("div.track", bands)),
      el("div.track.tall", kernelBlocks(timeline)),
    );
  });
  const scales = model.microseconds > 0 ? { time: "By time", order: "Even" } : {};
  return section(
    {
      id: "overview",
      title: "Overview",
      note: "One call, from left to right. Pick a kernel, or drag to zoom.",
      tools: [timeline.resetButton(), choice(scales, (scale) => timeline.scaleBy(scale))],
    },
    el("div.card.padded", el("div.timeline", names, tracks, timeline.ruler()), familyLegend(model)),
  );
}
