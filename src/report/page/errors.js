// What `verify` found: the error of every compared value.

function errorChart(values) {
  const [left, right] = [52, 1128];
  const y = logScale(
    values.flatMap((value) => [value.made, value.error, value.tolerance]),
    190,
    10,
  );
  const x = (index) => left + ((right - left) * index) / values.length;
  const at = (error) => y.at(errorValue(error)).toFixed(1);
  const steps = (errorOf) =>
    values
      .map(
        (value, index) =>
          `${index ? "V" : `M${left} `}${at(errorOf(value))}H${x(index + 1).toFixed(1)}`,
      )
      .join("");
  const dot = (value, index) => {
    const radius = value.at_fault ? 5.5 : values.length > 300 ? 1.5 : 3.5;
    const circle = svg("circle", {
      class: `dot ${value.at_fault ? "bad" : "good"}`,
      cx: x(index + 0.5),
      cy: at(value.made),
      r: radius,
    });
    if (value.node ?? value.row) standFor(circle, value.node ?? value.row);
    return withTip(circle, () => [
      shortOperator(value.operator),
      value.module,
      placeText(value.row),
      `makes ${errorText(value.made)} of ${errorText(value.tolerance)}`,
    ]);
  };
  return chart(
    "The error of each value",
    1136,
    200,
    gridLines(
      y,
      left,
      right,
      (tick) => `${tick === y.ticks[0] ? "\u2264" : ""}${tick.toExponential(0)}`,
    ),
    svg("path", { class: "tolerance", d: steps((value) => value.tolerance) }),
    svg("path", { class: "total", d: steps((value) => value.error) }),
    values.map(dot),
  );
}

function errorTable(values) {
  const worst = sortedDown(values, severity).slice(0, 6);
  return table(
    [
      "Nearest to its tolerance",
      "Where",
      "Precision",
      "Made>",
      "Tolerance>",
      "Inherited>",
      "Total>",
    ],
    worst.map((value) => [
      [shortOperator(value.operator), " ", value.row?.line > 0 && el("span.note", value.module)],
      placeLink(value.row),
      value.precision,
      errorMark(value),
      ...[value.tolerance, value.inherited, value.error].map(errorText),
    ]),
  );
}

function errorsSection({ verification }) {
  if (!verification?.operators.length) return null;
  const values = verification.operators;
  const legend = el(
    "div.legend",
    el("span", el("span.swatch.good"), "Made by the kernel alone"),
    el("span", el("span.stroke.total"), "Total so far"),
    el("span", el("span.stroke.tolerance"), "Tolerance"),
  );
  return section(
    {
      id: "errors",
      title: "Errors",
      note: `${plural(values.length, "value")} against ${verification.reference}, in the model's order.`,
    },
    el(
      "div.card",
      el("div.padded", errorChart(values), legend),
      el("div.scroller.ruled", errorTable(values)),
    ),
  );
}
