// The charts' axes.

/** The least of 1, 2 or 5 times a power of ten that is not below the value. */
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

/** Whole powers of ten around the positive, finite values. */
function logScale(values, from, to) {
  const powers = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0));
  const high = Math.max(low + 1, Math.ceil(powers.reduce((a, b) => Math.max(a, b), low)));
  const stride = Math.ceil((high - low) / 6);
  const ticks = [];
  for (let power = low; power <= high; power += stride) ticks.push(Number(`1e${power}`));
  const at = (value) => {
    const share = Math.max(0, Math.min(1, (Math.log10(value) - low) / (high - low)));
    return from + share * (to - from);
  };
  return { at, ticks, from, to, least: 10 ** low, most: 10 ** high };
}

function gridLines(scale, left, right, textOf) {
  return scale.ticks.map((tick) => {
    const y = scale.at(tick);
    return [
      svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, textOf(tick)),
    ];
  });
}

function chart(label, width, height, ...content) {
  const attributes = { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" };
  return svg("svg", { ...attributes, "aria-label": label }, content);
}
