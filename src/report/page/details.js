// The card that tells all that is known of the picked kernel or line.

const MOST_LISTED = 200;

function listOf(items, draw) {
  const rest = items.length - MOST_LISTED;
  return el(
    "ul",
    items.slice(0, MOST_LISTED).map(draw),
    rest > 0 && el("li.note", `and ${countText(rest)} more`),
  );
}

function errorFacts(values) {
  const value = worstValue(values);
  if (!value) return [];
  return [
    ["Error made", [errorMark(value), ` of ${errorText(value.tolerance)} allowed`]],
    ["Inherited", errorText(value.inherited)],
  ];
}

function timeFact(model, microseconds) {
  const share = percentText(microseconds / model.microseconds, 1);
  return microseconds > 0 && ["Time", `${timeText(microseconds)}, ${share} of all kernels`];
}

function nodeDetails(model, node) {
  const callItem = (call) =>
    el("li", el("span", shortOperator(call.operator)), placeLink(call.row));
  return [
    el("h3", swatch(node.family), nodeTitle(node)),
    facts([
      ["Module", node.main?.module],
      ["Result", node.result],
      ["Runs on", [targetText(node.target), node.precision].filter(Boolean).join(", in ")],
      ["Kernel", node.kernel],
      timeFact(model, node.microseconds),
      node.bound && ["Speed", speedText(node)],
      node.operations > 0 && ["Products", operationsText(node.operations)],
      node.bytes > 0 && ["Moves", bytesText(node.bytes)],
      node.arena + node.held > 0 && ["Alive", bytesText(node.arena + node.held)],
      ...errorFacts(node.values),
    ]),
    node.calls.length > 0 && [
      el("h4", plural(node.calls.length, "call")),
      listOf(node.calls, callItem),
    ],
    button("Show in the graph", () => reveal(node, "graph"), "button.link"),
  ];
}

function rowDetails(model, row) {
  const callItem = (call) =>
    el(
      "li.call",
      el("span", [call.module, shortOperator(call.operator)].filter(Boolean).join(": ")),
      el("span.note", call.fate),
    );
  const nodeItem = (node) => {
    const time = node.microseconds === undefined ? "" : timeText(node.microseconds);
    const item = el("li", el("span", swatch(node.family), nodeTitle(node)), el("span.note", time));
    item.tabIndex = 0;
    item.classList.add("item");
    itemOfElement.set(item, node);
    return item;
  };
  const nodes = sortedDown([...row.nodes], (node) => node.microseconds ?? 0);
  return [
    el("h3", placeText(row) || "No known line"),
    el("pre", row.text.trim() || row.call),
    facts([timeFact(model, row.microseconds), ...errorFacts(row.values)]),
    nodes.length > 0 && [el("h4", "Runs in"), listOf(nodes, nodeItem)],
    el("h4", plural(row.calls.length, "call")),
    listOf(row.calls, callItem),
  ];
}

/** Gives the function that picks an item. */
function makeDetails(model) {
  const card = document.body.appendChild(el("aside"));
  card.hidden = true;
  card.ariaLive = "polite";
  const pick = (item) => {
    card.hidden = !item;
    if (!item) return highlight([]);
    const isNode = "family" in item;
    highlight([item, ...(isNode ? item.calls.map((call) => call.row) : item.nodes)]);
    const close = button("\u00d7", () => pick(), "button.close");
    close.ariaLabel = "Close";
    refill(card, close, (isNode ? nodeDetails : rowDetails)(model, item));
    card.scrollTop = 0;
  };
  return pick;
}
