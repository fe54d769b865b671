// The slowest kernels, against what the device could do at best.

const SLOWEST_AT_FIRST = 10;
const SLOWEST_AT_MOST = 200;

function slowestTable(model, count) {
  const kernels = sortedDown(model.timed, (kernel) => kernel.microseconds).slice(0, count);
  const slowest = kernels[0].microseconds || 1;
  const rows = kernels.map((kernel) => {
    const limit = Math.min(timeAtLimit(kernel), kernel.microseconds);
    return [
      el(
        "div.kernel-name",
        swatch(kernel.family),
        el("span", nodeTitle(kernel)),
        el("span.note", whereText(kernel)),
      ),
      timeText(kernel.microseconds),
      el(
        "span.meter.wide",
        bar(kernel.microseconds / slowest, "span.fill.pale"),
        bar(limit / slowest),
      ),
      [percentText(kernel.efficiency), " ", el("span.note.bound", kernel.bound)],
    ];
  });
  const element = table(["Kernel", "Time>", "", "Of the limit>"], rows);
  kernels.forEach((kernel, index) => focusable(element.tBodies[0].rows[index], kernel));
  return element;
}

/** Speed against operations for each byte. No kernel can lie above the roof but by its caches. */
function roofline(model) {
  const products = model.timed.filter((kernel) => kernel.operations > 0 && kernel.microseconds > 0);
  if (!products.length) return null;
  const intensity = (kernel) => kernel.operations / kernel.bytes;
  const speed = (kernel) => (1e6 * kernel.operations) / kernel.microseconds;
  const bandwidth = (1e6 * products[0].bytes) / products[0].memory_microseconds;
  const peaks = [
    ...new Map(
      products.map((kernel) => [
        kernel.precision,
        (1e6 * kernel.operations) / kernel.compute_microseconds,
      ]),
    ).values(),
  ];
  const ridges = peaks.map((peak) => peak / bandwidth);
  const x = logScale(
    [...products.map(intensity), ...ridges.flatMap((ridge) => [ridge / 2, ridge * 2])],
    72,
    388,
  );
  const y = logScale([...products.map(speed), ...peaks.map((peak) => 1.3 * peak)], 284, 16);
  const roof = (peak) => {
    const start = Math.max(x.least, y.least / bandwidth);
    const corners = [
      [start, start * bandwidth],
      [peak / bandwidth, peak],
      [x.most, peak],
    ];
    return [
      svg("polyline", {
        class: "roof",
        points: corners.map(([i, s]) => `${x.at(i)},${y.at(s)}`).join(" "),
      }),
      svg(
        "text",
        { class: "strong", x: x.to, y: y.at(peak) - 7, "text-anchor": "end" },
        `${operationsText(peak)}/s`,
      ),
    ];
  };
  const slowest = largest(products, (kernel) => kernel.microseconds);
  const dot = (kernel) => {
    const radius = 2.5 + 3.5 * Math.sqrt(kernel.microseconds / slowest);
    const circle = svg("circle", {
      class: `dot ${kernel.family}`,
      cx: x.at(intensity(kernel)),
      cy: y.at(speed(kernel)),
      r: radius,
    });
    return withTip(standFor(circle, kernel), () => nodeTip(kernel));
  };
  return chart(
    "Roofline",
    400,
    326,
    gridLines(y, x.from, x.to, (tick) => `${withoutZeros(operationsText(tick))}/s`),
    x.ticks.map((tick) =>
      svg("text", { x: x.at(tick), y: 301, "text-anchor": "middle" }, countText(tick)),
    ),
    svg(
      "text",
      { x: 230, y: 321, "text-anchor": "middle" },
      `Operations per byte; memory moves ${bytesText(bandwidth)}/s`,
    ),
    peaks.map(roof),
    sortedDown(products, (kernel) => kernel.microseconds).map(dot),
  );
}

function slowestSection(model) {
  if (!model.timed.length) return null;
  const list = el("div.scroller.slowest");
  const draw = (count) => {
    forgetItemsIn(list);
    refill(list, slowestTable(model, Number(count)));
  };
  draw(SLOWEST_AT_FIRST);
  const counts = { [SLOWEST_AT_FIRST]: `Top ${SLOWEST_AT_FIRST}` };
  if (model.timed.length > SLOWEST_AT_FIRST) {
    counts[SLOWEST_AT_MOST] =
      model.timed.length > SLOWEST_AT_MOST ? `Top ${SLOWEST_AT_MOST}` : "All";
  }
  const picture = roofline(model);
  return section(
    {
      id: "slowest",
      title: "Slowest kernels",
      note: "The solid part of a bar is the time at this device's measured limit, of compute or of memory.",
      tools: choice(counts, draw),
    },
    el("div.pair", el("div.card", list), picture && el("div.card.padded.figure", picture)),
    model.timed.some((kernel) => kernel.efficiency > 1.1) &&
      el(
        "p.note",
        "A kernel passes 100% if its data stays in a cache, if it can skip work, or if the device was busy while its limits were measured.",
      ),
  );
}
