// The small pieces by which every section shows a kernel, a place and an error.

function swatch(family) {
  return el(`span.swatch.${family}`);
}

/** A kernel as the user's calls that were fused into it. */
function capsule(node) {
  const most = 5;
  const names = node.calls.length ? node.calls.map((call) => shortOperator(call.operator)) : [];
  const shown =
    names.length > most ? [...names.slice(0, most - 1), `+${names.length - most + 1}`] : names;
  const parts = shown.length ? shown : [node.work];
  return el(
    `span.capsule.${node.family}`,
    parts.map((name) => el("span", name)),
  );
}

const speedText = (node) => `${percentText(node.efficiency)} of the ${node.bound} limit`;

function nodeTip(node) {
  const time = node.microseconds !== undefined && timeText(node.microseconds);
  return [nodeTitle(node), whereText(node), node.result, time, node.bound && speedText(node)];
}

function errorMark(value) {
  if (!value) return null;
  const level = value.at_fault ? "bad" : value.ratio > 0.5 ? "near" : "good";
  const mark = el(`span.error.${level}`, errorText(value.made));
  return withTip(mark, () => [
    `Error ${errorText(value.made)}`,
    `tolerance ${errorText(value.tolerance)}`,
  ]);
}

/** Picks the row, and goes there. */
function placeLink(row) {
  if (!row) return null;
  const link = button(
    row.line ? placeText(row) : row.text || row.call,
    () => reveal(row, "source"),
    "button.link",
  );
  itemOfElement.set(link, row);
  return link;
}

function facts(pairs) {
  const known = pairs.filter((pair) => pair && pair[1]);
  return el(
    "dl.facts",
    known.map(([name, value]) => el("div", el("dt", name), el("dd", value))),
  );
}
