// Memory over the run: each buffer where it lies in the arena, for as long as it is alive.

const aliveBytes = (step) => step.arena + step.held;

/** Where steps are too narrow to tell apart, the line follows the highest of them. */
function aliveOutline(timeline, x, y) {
  const { steps } = timeline;
  const columns = steps.length > 400 ? 150 : 1e6;
  const runs = runsOf([...steps.keys()], (step) => Math.floor(columns * timeline.x(step)));
  const level = ({ first, end }) => y(largest(steps.slice(first, end), aliveBytes));
  return runs.map((run) => `${run.first ? "V" : "M0 "}${level(run)}H${x(run.end)}`).join("");
}

function memoryPicture(model, timeline, top) {
  const { steps } = timeline;
  const x = (step) => (1000 * timeline.x(step)).toFixed(2);
  const y = (bytes) => (1000 * (1 - bytes / top)).toFixed(2);
  const firstId = steps[0].id;
  const boxes = model.memory.buffers.map(([first, last, offset, bytes]) => {
    const [left, right] = [x(first - firstId), x(last + 1 - firstId)];
    if (left === right) return null;
    const writer = model.nodes[first];
    const box = svg("rect", {
      class: `buffer ${writer.family}`,
      x: left,
      width: right - left,
      y: y(offset + bytes),
      height: (1000 * bytes) / top,
    });
    box.classList.toggle("thin", right - left < 4);
    return withTip(standFor(box, writer), () => [
      bytesText(bytes),
      `from ${nodeTitle(writer)}`,
      whereText(writer),
      `alive for ${plural(last - first + 1, "step")}`,
    ]);
  });
  const attributes = { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", role: "img" };
  return svg(
    "svg",
    { ...attributes, "aria-label": "Memory over the run" },
    boxes,
    svg("path", { class: "alive", d: aliveOutline(timeline, x, y) }),
  );
}

function memorySection(model, timeline) {
  const { memory, steps } = model;
  const peak = sortedDown(steps, aliveBytes)[0];
  const most = Math.max(memory.arena, peak ? aliveBytes(peak) : 0);
  const figures = el(
    "div.legend",
    most > 0 &&
      el("span", el("span.stroke"), "Alive, at most", el("b", bytesText(aliveBytes(peak)))),
    el("span", "Arena", el("b", bytesText(memory.arena))),
    memory.workspace !== null && el("span", "Workspace", el("b", bytesText(memory.workspace))),
    el("span", "Weights", el("b", bytesText(memory.weights))),
  );
  const heading = { id: "memory", title: "Memory" };
  if (most === 0)
    return section(
      { ...heading, note: "No value is stored between kernels." },
      el("div.card.padded", figures),
    );

  const step = roundStep(Math.max(most / 4, 1));
  const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
  const atTick = (element, tick) => styled(element, { bottom: `${(100 * tick) / ticks.at(-1)}%` });
  const plot = timeline.zoomable(el("div.plot"));
  timeline.draws(() => {
    forgetItemsIn(plot);
    refill(
      plot,
      ticks.map((tick) => atTick(el("div.rule"), tick)),
      memoryPicture(model, timeline, ticks.at(-1)),
    );
  });
  const labels = ticks.map((tick) => atTick(el("span", withoutZeros(bytesText(tick))), tick));
  return section(
    {
      ...heading,
      note: "Each box is a buffer, at its place in the arena while it is alive. Sizes are for the tuned shape.",
      tools: timeline.resetButton(),
    },
    el(
      "div.card.padded",
      el("div.timeline.memory", el("div.axis", labels), plot, timeline.ruler()),
      figures,
    ),
  );
}
